"""`crossval`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knnbayes.api.arguments import Data, checked_settings, labelled_table, workers_for
from knnbayes.features.splits import plan_splits
from knnbayes.pipeline.design import announce, study_design
from knnbayes.settings import Settings, resolve_seed
from knnbayes.studies import comparison as comparing
from knnbayes.studies.replicates import Runner
from knnbayes.support.blas import one_blas_thread
from knnbayes.support.errors import InputError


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
    entrants = [
        checked_settings(each) for each in ([models] if isinstance(models, Settings | str) else models or [Settings()])
    ]
    if len({(each.na, each.numeric, each.transpose) for each in entrants}) > 1:
        raise InputError("the models share one table: give them the same na, numeric and transpose")
    (training, design), runner = (
        study_design(labelled_table(data, labels, groups, entrants[0])),
        Runner(workers_for(jobs)),
    )
    announce(design)
    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with one_blas_thread():
        comparison = comparing.crossval(training, entrants, splits, resolve_seed(seed), runner, costs=costs)
    return comparison.per_class() if per_class else comparison.scores()
