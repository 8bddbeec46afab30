"""The library interface. docs/library.md describes it; everything outside `knnbayes.__all__` is private."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import plan_splits
from knnbayes.pipeline.cases import joined
from knnbayes.pipeline.drift_check import TableCheck, check_table, warn_of
from knnbayes.pipeline.fit import build_model, check_several_classes
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.predict import Forecaster
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Prediction
from knnbayes.pipeline.study_design import announce, study_design
from knnbayes.pipeline.suggest import suggest_rows
from knnbayes.pipeline.summary import stamp_of, summarise
from knnbayes.settings import Settings, check_number, check_texts, resolve_seed
from knnbayes.store.hdf5 import identified, load_model, save_model
from knnbayes.studies import bootstrap as bootstrapping
from knnbayes.studies import crossval as study
from knnbayes.studies.runner import Runner
from knnbayes.studies.subgroups import Subgroups, of_cells, training_subgroups
from knnbayes.support.errors import InputError
from knnbayes.support.workers import Workers, available_cores, one_blas_thread
from knnbayes.tables.files.frames import given_column
from knnbayes.tables.options import ColumnRoles, TableFormat
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import LabelledTable, QueryBlock
from knnbayes.tables.training import read_training

Data = Any
"""The path of a table, a data frame, an Arrow table, a dict of columns, or a two-dimensional array."""


def workers_for(jobs: int | None) -> Workers:
    return Workers(available_cores() if jobs is None else check_number("jobs", jobs, int, 1, 1_024))


def checked_settings(settings: Any) -> Settings:
    if not isinstance(settings, Settings):
        example = settings if isinstance(settings, str) else "dnn"
        raise InputError(
            f"pass a knnbayes.Settings, such as Settings(model={example!r}), not {type(settings).__name__}"
        )
    return settings


def name_or_values(column: Any) -> tuple[str | None, Any]:
    return (column, None) if isinstance(column, str) else (None, column)


def labelled_table(data: Data, labels: Any, groups: Any, settings: Settings) -> LabelledTable:
    if labels is None and isinstance(data, np.ndarray | list):
        raise InputError("labels must be each row's class: an array has only features")
    (label, labels) = name_or_values(labels)
    (group, groups) = name_or_values(groups)
    table_format = TableFormat(transpose=settings.transpose, na=settings.na or ())
    roles = ColumnRoles(label, categorical=settings.categorical or (), group=group, numeric=settings.numeric or ())
    table = read_training(data, table_format, roles, labels=labels, groups=groups)
    if label and hasattr(data, "keys") and label in data and np.asarray(data[label]).dtype.kind == "f":
        # Classes are named as Python prints them, 1.0 and not 1, whether their column is named or passed as `labels`.
        return replace(table, schema=replace(table.schema, classes=tuple(str(float(c)) for c in table.schema.classes)))
    return table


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
    positive: Any = None,
    subgroup: Any = None,
    per_subgroup: bool = False,
    learning_curve: bool = False,
    seed: int | None = None,
    jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """The columns that `knnbayes crossval` writes, with a row for each of `models`.

    `per_class`, `per_subgroup` or `learning_curve` gives that option's table instead. `subgroup` is the name of a
    column or each row's value, and alone it implies `per_subgroup`.
    """
    listed = [models] if isinstance(models, Settings | str) else models or [Settings()]
    compared = [checked_settings(each) for each in listed]
    if len({(each.na, each.numeric, each.categorical, each.transpose) for each in compared}) > 1:
        raise InputError("the models share one table: give them the same na, numeric, categorical and transpose")
    if per_subgroup and subgroup is None:
        raise InputError("per_subgroup needs subgroup: the name of a column, or each row's value")
    if sum(map(bool, [per_class, subgroup is not None, learning_curve])) > 1:
        raise InputError("crossval returns one table: ask for only one of per_class, subgroup and learning_curve")

    table = labelled_table(data, labels, groups, compared[0])
    training, design = study_design(table)
    announce(design)
    subgroups = None if subgroup is None else _subgroups(subgroup, table, training)
    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with one_blas_thread():
        comparison = study.crossval(
            training,
            compared,
            splits,
            resolve_seed(seed),
            Runner(workers_for(jobs)),
            costs=costs,
            positive=positive,
            learning_curve=learning_curve,
        )
        if subgroups:
            return comparison.per_subgroup(subgroups)
        if learning_curve:
            return comparison.learning_curve()
        return comparison.per_class() if per_class else comparison.scores()


def _subgroups(subgroup: Any, table: LabelledTable, training: Training) -> Subgroups:
    if isinstance(subgroup, str):
        return training_subgroups(training, subgroup, table)
    # Rows without a label were left out. Only if there were some can the table be longer than its last labelled row.
    last = int(table.row_numbers.max())
    rows = max(last, len(subgroup)) if last > len(table.labels) and isinstance(subgroup, Sized) else last
    cells = given_column(subgroup, rows, "subgroup")
    return of_cells("subgroup", cells[training.row_numbers - 1].tolist(), training.schema)
