"""`fit`, `load` and the `Model` that they return."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.api.arguments import Data, checked_settings, labelled_table, name_or_values, workers_for
from knnbayes.pipeline.batches import joined
from knnbayes.pipeline.check import TableCheck, check_table, warn_of
from knnbayes.pipeline.fit import build_model, check_several_classes
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.predict import Forecaster
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Prediction
from knnbayes.pipeline.suggest import suggest_rows
from knnbayes.pipeline.summary import stamp_of, summarise
from knnbayes.settings import Settings, check_texts, resolve_seed
from knnbayes.store.hdf5 import identified, load_model, save_model
from knnbayes.studies import bootstrap as bootstrapping
from knnbayes.studies.runner import Runner
from knnbayes.support.errors import InputError
from knnbayes.support.workers import one_blas_thread
from knnbayes.tables.files.frames import given_column
from knnbayes.tables.options import TableFormat
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import QueryBlock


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
            return summarise(self._identified())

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
        contributions: bool = False,
        positive: Any = None,
        stamp: bool = False,
        strict: bool = False,
        seed: int | None = None,
        jobs: int | None = None,
    ) -> Prediction:
        """The options are those of `knnbayes predict`. `seed`, for `joint`, is by default the fit's own.

        With `strict`, any finding of `check` raises InputError.
        """
        request = Request(
            interval=interval,
            level=level,
            sets=sets,
            by_class=by_class,
            novelty=novelty,
            explain=explain,
            costs=costs,
            per_group=per_group,
            reject=reject,
            prevalence=prevalence,
            joint=joint,
            seed=self._stored.seed if seed is None else resolve_seed(seed),
            contributions=contributions,
            positive=positive,
        )
        block = self._queries(data, na, transpose, keep, groups)
        with one_blas_thread():
            check = TableCheck(self._stored)
            ((block, prediction),) = Forecaster(self._stored, request, workers_for(jobs)).answers([block], check)
        if strict and check.findings():
            raise InputError(" ".join(finding["message"] for finding in check.findings()))
        prediction = replace(prediction, stamp=stamp_of(self._identified()) if stamp else None)
        return replace(prediction, kept=block.kept or None)

    def check(self, data: Data, *, groups: Any = None, na: Any = None, transpose: bool = False) -> list[dict[str, Any]]:
        """How a table differs from the training rows: dicts of `kind`, `columns` and `message`, or an empty list."""
        with one_blas_thread():
            return check_table(self._stored, self._queries(data, na, transpose, None, groups))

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
        check_several_classes(self.settings, "bootstrap")
        block = self._queries(data, na, transpose, keep)
        runner = Runner(workers_for(jobs))
        with one_blas_thread():
            prediction = bootstrapping.bootstrap(self._stored, block, replicates, level, resolve_seed(seed), runner)
            warn_of(check_table(self._stored, block))
        return replace(prediction, kept=block.kept or None)

    def suggest(self, data: Data, count: int = 10, *, groups: Any = None) -> np.ndarray:
        """Positions, from 0, of the rows whose labels would teach most: those of `count` groups, if there are any."""
        check_several_classes(self.settings, "suggest")
        with one_blas_thread():
            return suggest_rows(self._stored, self._queries(data, None, False, None, groups), count)[0]

    def save(self, path: str | PathLike[str]) -> None:
        save_model(self._stored, Path(path))

    def __repr__(self) -> str:
        return f"<knnbayes.Model {self.settings.model}: {len(self.features)} features, {len(self.classes)} classes>"

    def _identified(self) -> StoredModel:
        return self._stored if self._stored.model_id else self._stored.once("id", lambda: identified(self._stored))

    def _queries(self, data: Data, na: Any, transpose: bool, keep: Any, groups: Any = None) -> QueryBlock:
        training = self._stored.training
        column, each = name_or_values(groups)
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
    settings = checked_settings(Settings() if settings is None else settings)
    table = labelled_table(data, labels, groups, settings)
    with one_blas_thread():
        return Model(build_model(table, settings, resolve_seed(seed), workers_for(jobs)))


def load(path: str | PathLike[str]) -> Model:
    """Open a model file."""
    return Model(load_model(Path(path)))
