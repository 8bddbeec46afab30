"""The library interface. docs/library.md describes it; everything outside `knnbayes.__all__` is private."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from knnbayes.features.splits import plan_splits
from knnbayes.pipeline.build import build_model
from knnbayes.pipeline.classify import Forecaster
from knnbayes.pipeline.describe import summarise
from knnbayes.pipeline.design import announce, study_design
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Prediction
from knnbayes.settings import Settings, check_number, resolve_seed
from knnbayes.store.hdf5 import load_model, save_model
from knnbayes.studies import comparison as comparing
from knnbayes.studies import percentiles as bootstrapping
from knnbayes.studies.replicates import Runner
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.workers import Workers, available_cores
from knnbayes.tables.frames import table_from_columns, values_from_columns
from knnbayes.tables.hints import ColumnRoles
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import LabelledTable, QueryBlock
from knnbayes.tables.training import read_training

Data = Any
"""The path of a table, a data frame, a dict of columns, or a two-dimensional array."""


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A fitted model. Get one from `fit` or `load`."""

    _stored: StoredModel

    @property
    def classes(self) -> tuple[str, ...]:
        return self._stored.training.schema.classes

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self._stored.training.schema.features)

    @property
    def settings(self) -> Settings:
        return self._stored.settings

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """`beta` and `rho` or `k`, each shaped (chain, draw). Empty for `auto` and `knn`."""
        return {name: draws.copy() for name, draws in self._stored.fitted.classifier.parameter_draws().items()}

    def summary(self) -> dict[str, Any]:
        """What `knnbayes summary --format json` prints."""
        return summarise(self._stored)

    def predict(
        self,
        data: Data,
        *,
        interval: str | None = None,
        level: float = 0.95,
        sets: bool = False,
        by_class: bool = False,
        novelty: bool = False,
        explain: int = 0,
        costs: Mapping[str, Mapping[str, float]] | None = None,
        per_group: bool = False,
        groups: Any = None,
        reject: float | None = None,
        prevalence: Mapping[str, float] | str | None = None,
    ) -> Prediction:
        """The options are those of `knnbayes predict`."""
        asked = {"sets": sets, "by_class": by_class, "novelty": novelty, "per_group": per_group}
        request = Request(
            interval=interval, level=level, explain=explain, costs=costs, reject=reject, prevalence=prevalence, **asked
        )
        block = QueryBlock(self._values(data), groups=None if groups is None else tuple(map(str, groups)))
        ((_, prediction),) = Forecaster(self._stored, request).answers([block])
        return prediction

    def bootstrap(
        self,
        data: Data,
        *,
        replicates: int = 500,
        level: float = 0.95,
        seed: int | None = None,
        jobs: int | None = None,
    ) -> Prediction:
        """Intervals from repeating the whole fit on resamples of the training rows."""
        values, runner = self._values(data), Runner(_workers(jobs))
        with threadpool_limits(1):
            return bootstrapping.bootstrap(self._stored, values, replicates, level, resolve_seed(seed), runner)

    def save(self, path: str | PathLike[str]) -> None:
        save_model(self._stored, Path(path))

    def __repr__(self) -> str:
        return f"<knnbayes.Model {self.settings.model}: {len(self.features)} features, {len(self.classes)} classes>"

    def _values(self, data: Data) -> Floats:
        schema = self._stored.training.schema
        if isinstance(data, str | PathLike):
            return np.concatenate([block.values for block in read_queries(Path(data), schema)])
        return values_from_columns(_columns(data, self.features), schema)


def fit(
    data: Data,
    labels: Any = None,
    settings: Settings | None = None,
    *,
    seed: int | None = None,
    jobs: int | None = None,
) -> Model:
    """Fit a model. `labels` is each row's class, or the name of the column that has them."""
    table = _labelled(data, labels)
    with threadpool_limits(1):
        return Model(build_model(table, settings or Settings(), resolve_seed(seed), _workers(jobs)))


def load(path: str | PathLike[str]) -> Model:
    """Open a model file."""
    return Model(load_model(Path(path)))


def crossval(
    data: Data,
    labels: Any = None,
    models: Sequence[Settings] | None = None,
    *,
    folds: int | str | None = None,
    repeats: int | None = None,
    train_fraction: float | None = None,
    train_size: int | None = None,
    costs: Mapping[str, Mapping[str, float]] | None = None,
    per_class: bool = False,
    seed: int | None = None,
    jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """The columns that `knnbayes crossval` writes, with a row for each of `models`, or those of `--per-class`."""
    (training, design), runner = study_design(_labelled(data, labels)), Runner(_workers(jobs))
    announce(design)
    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with threadpool_limits(1):
        entrants = list(models or [Settings()])
        comparison = comparing.crossval(training, entrants, splits, resolve_seed(seed), runner, costs=costs)
    return comparison.per_class() if per_class else comparison.scores()


def _workers(jobs: int | None) -> Workers:
    return Workers(available_cores() if jobs is None else check_number("jobs", jobs, int, 1, 1_024))


def _labelled(data: Data, labels: Any) -> LabelledTable:
    if isinstance(data, str | PathLike):
        if not isinstance(labels, str | None):
            raise InputError("with the path of a table, labels must be the name of a column, or None")
        return read_training(Path(data), roles=ColumnRoles(label=labels))
    columns = _columns(data, None)
    classes = columns.pop(labels, None) if isinstance(labels, str) else labels
    if classes is None:
        raise InputError(f"labels must be each row's class, or the name of a column, not {labels!r}")
    return table_from_columns(columns, list(classes))


def _columns(data: Data, names: Sequence[str] | None) -> dict[str, Any]:
    """Columns by name. Those of an array take `names` in order, or else x1, x2, ..."""
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        keys = list(data if isinstance(data, Mapping) else data.columns)
        if len(set(map(str, keys))) < len(keys):
            raise InputError("two columns have the same name")
        return {str(key): data[key] for key in keys}
    array = np.asarray(data, dtype=None if hasattr(data, "dtype") else object)
    if array.ndim != 2 or (names and array.shape[1] != len(names)):
        raise InputError(f"an array must be shaped (rows, {len(names) if names else 'features'}), not {array.shape}")
    return dict(zip(names or [f"x{place + 1}" for place in range(array.shape[1])], array.T, strict=True))
