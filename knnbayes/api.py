"""The library interface. docs/library.md describes it; everything outside `knnbayes.__all__` is private."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.features.splits import plan_splits
from knnbayes.pipeline.batches import joined
from knnbayes.pipeline.build import build_model
from knnbayes.pipeline.classify import Forecaster
from knnbayes.pipeline.describe import summarise
from knnbayes.pipeline.design import announce, study_design
from knnbayes.pipeline.labelling import suggest_rows
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Prediction
from knnbayes.settings import Settings, check_number, check_texts, resolve_seed
from knnbayes.store.hdf5 import load_model, save_model
from knnbayes.studies import comparison as comparing
from knnbayes.studies import percentiles as bootstrapping
from knnbayes.studies.replicates import Runner
from knnbayes.support.blas import one_blas_thread
from knnbayes.support.errors import InputError
from knnbayes.support.workers import Workers, available_cores
from knnbayes.tables.frames import given_column
from knnbayes.tables.hints import ColumnRoles, TableFormat
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import LabelledTable, QueryBlock
from knnbayes.tables.training import read_training

Data = Any
"""The path of a table, a data frame, an Arrow table, a dict of columns, or a two-dimensional array."""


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
        with one_blas_thread():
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
        na: Any = None,
        transpose: bool = False,
        keep: Any = None,
        joint: bool = False,
        seed: int | None = None,
        jobs: int | None = None,
    ) -> Prediction:
        """The options are those of `knnbayes predict`. `seed`, for `joint`, is by default the fit's own."""
        asked: dict[str, Any] = {
            "sets": sets,
            "by_class": by_class,
            "novelty": novelty,
            "per_group": per_group,
            "joint": joint,
        }
        asked["seed"] = self._stored.seed if seed is None else resolve_seed(seed)
        request = Request(
            interval=interval, level=level, explain=explain, costs=costs, reject=reject, prevalence=prevalence, **asked
        )
        block = self._queries(data, na, transpose, keep, groups)
        with one_blas_thread():
            ((block, prediction),) = Forecaster(self._stored, request, _workers(jobs)).answers([block])
        return replace(prediction, kept=block.kept or None)

    def bootstrap(
        self,
        data: Data,
        *,
        replicates: int = 500,
        level: float = 0.95,
        na: Any = None,
        transpose: bool = False,
        keep: Any = None,
        seed: int | None = None,
        jobs: int | None = None,
    ) -> Prediction:
        """Intervals from repeating the whole fit on resamples of the training rows."""
        block, runner = self._queries(data, na, transpose, keep), Runner(_workers(jobs))
        with one_blas_thread():
            prediction = bootstrapping.bootstrap(self._stored, block, replicates, level, resolve_seed(seed), runner)
        return replace(prediction, kept=block.kept or None)

    def suggest(self, data: Data, count: int = 10, *, groups: Any = None) -> np.ndarray:
        """Positions, from 0, of the rows whose labels would teach most: those of `count` groups, if there are any."""
        with one_blas_thread():
            return suggest_rows(self._stored, self._queries(data, None, False, None, groups), count)[0]

    def save(self, path: str | PathLike[str]) -> None:
        save_model(self._stored, Path(path))

    def __repr__(self) -> str:
        return f"<knnbayes.Model {self.settings.model}: {len(self.features)} features, {len(self.classes)} classes>"

    def _queries(self, data: Data, na: Any, transpose: bool, keep: Any, groups: Any = None) -> QueryBlock:
        training, (column, each) = self._stored.training, _name_or_values(groups)
        blocks = read_queries(
            data,
            training.schema,
            TableFormat(transpose=transpose, na=check_texts("na", na)),
            group_column=column,
            keep=check_texts("keep", keep),
            training_values=training.values,
        )
        block = joined(blocks, 0, "a prediction", "split the table")
        return block if each is None else replace(block, groups=tuple(given_column(each, len(block.values), "group")))


def fit(
    data: Data,
    labels: Any = None,
    settings: Settings | None = None,
    *,
    groups: Any = None,
    seed: int | None = None,
    jobs: int | None = None,
) -> Model:
    """Fit a model. `labels` and `groups` are each row's class and group, or the names of the columns that have them."""
    settings = _checked(Settings() if settings is None else settings)
    table = _labelled(data, labels, groups, settings)
    with one_blas_thread():
        return Model(build_model(table, settings, resolve_seed(seed), _workers(jobs)))


def load(path: str | PathLike[str]) -> Model:
    """Open a model file."""
    return Model(load_model(Path(path)))


def crossval(
    data: Data,
    labels: Any = None,
    models: Sequence[Settings] | None = None,
    *,
    groups: Any = None,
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
    entrants = [_checked(each) for each in ([models] if isinstance(models, Settings | str) else models or [Settings()])]
    if len({(each.na, each.numeric, each.transpose) for each in entrants}) > 1:
        raise InputError("the models share one table: give them the same na, numeric and transpose")
    (training, design), runner = study_design(_labelled(data, labels, groups, entrants[0])), Runner(_workers(jobs))
    announce(design)
    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with one_blas_thread():
        comparison = comparing.crossval(training, entrants, splits, resolve_seed(seed), runner, costs=costs)
    return comparison.per_class() if per_class else comparison.scores()


def _workers(jobs: int | None) -> Workers:
    return Workers(available_cores() if jobs is None else check_number("jobs", jobs, int, 1, 1_024))


def _checked(settings: Any) -> Settings:
    if not isinstance(settings, Settings):
        example = settings if isinstance(settings, str) else "dnn"
        raise InputError(
            f"pass a knnbayes.Settings, such as Settings(model={example!r}), not {type(settings).__name__}"
        )
    return settings


def _name_or_values(column: Any) -> tuple[str | None, Any]:
    return (column, None) if isinstance(column, str) else (None, column)


def _labelled(data: Data, labels: Any, groups: Any, settings: Settings) -> LabelledTable:
    if labels is None and isinstance(data, np.ndarray | list):
        raise InputError("labels must be each row's class: an array has only features")
    (label, labels), (group, groups) = _name_or_values(labels), _name_or_values(groups)
    table_format = TableFormat(transpose=settings.transpose, na=settings.na or ())
    roles = ColumnRoles(label, group=group, numeric=settings.numeric or ())
    table = read_training(data, table_format, roles, labels=labels, groups=groups)
    if label and hasattr(data, "keys") and label in data and np.asarray(data[label]).dtype.kind == "f":
        # Classes are named as Python prints them, 1.0 and not 1, whether their column is named or passed as `labels`.
        return replace(table, schema=replace(table.schema, classes=tuple(str(float(c)) for c in table.schema.classes)))
    return table
