"""`crossval`."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from knnbayes.api.arguments import Data, checked_settings, labelled_table, workers_for
from knnbayes.features.dataset import Training
from knnbayes.features.splits import plan_splits
from knnbayes.pipeline.design import announce, study_design
from knnbayes.settings import Settings, resolve_seed
from knnbayes.studies import crossval as study
from knnbayes.studies.runner import Runner
from knnbayes.studies.subgroups import Subgroups, of_cells, training_subgroups
from knnbayes.support.errors import InputError
from knnbayes.support.workers import one_blas_thread
from knnbayes.tables.files.frames import given_column
from knnbayes.tables.schema import LabelledTable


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
