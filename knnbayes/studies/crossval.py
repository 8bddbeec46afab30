"""Compare models on the same splits. All preparation is fitted inside each split."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from knnbayes.classifiers.diagnostics import telling
from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.classifiers.leave_one_out import shared_lists, vote_without
from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits, deal, plan_splits
from knnbayes.findings import tell
from knnbayes.model import Data, Model
from knnbayes.neighbours.search import NeighbourLists
from knnbayes.options import with_keywords
from knnbayes.pipeline.advice import settled
from knnbayes.pipeline.fit import check_trainable, checked_settings, fit_rows
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.study_design import study_design
from knnbayes.pipeline.threshold import threshold_for
from knnbayes.requests import Study, Thresholding, Validating
from knnbayes.settings import Settings, TrainingReading
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.comparison import Columns, Comparison
from knnbayes.studies.fold_warnings import relay_warnings, warn_of_lone_rows, warnings_outcome
from knnbayes.studies.one_class import rejections_on_splits
from knnbayes.studies.performance import Performance, performance_of, tested_cases
from knnbayes.studies.permutation import permuted
from knnbayes.studies.runner import Runner
from knnbayes.studies.subgroups import training_subgroups
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.training import read_training
from knnbayes.uncertainty.costs import cost_matrix

Probe = Callable[[Model, Ints], Outcome]
"""More to measure on a split, from the first model's fit and the rows that are tested. A frozen dataclass."""

_EIGHTHS = (1, 2, 4, 6)
"""A learning curve also trains on so many eighths of each split's training rows."""
_ORDER_OF_EIGHTHS = np.array([0, 4, 2, 6, 1, 5, 3, 7])
"""When each of eight neighbouring units joins the sample, so that every sample is evenly spaced."""
_FEWEST_UNITS_TO_LEARN_FROM = 10


@dataclass(frozen=True)
class _Trial:
    """A task is one model on one split, trained on all the split's training rows or on a sample of them.

    After those come the permutations, each of which is one task.
    """

    training: Training
    models: tuple[Settings, ...]
    splits: Splits
    seed: int
    k_curve: Settings | None
    shared: tuple[NeighbourLists | None, ...]
    """For each model."""
    eighths: tuple[int, ...]
    """The sizes of the samples, ending with all eight eighths."""
    probe: Probe | None
    thresholding: Thresholding
    costs: Floats | None

    @property
    def shape(self) -> tuple[int, int, int]:
        """Tasks are numbered as the cells of an array of this shape."""
        return len(self.eighths), len(self.splits), len(self.models)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __call__(self, number: int) -> Outcome:
        if number >= len(self):
            shuffled = permuted(self.training, stream(self.seed, 4, number - len(self)))
            trial = replace(self, training=shuffled, k_curve=None, eighths=(8,), thresholding=Thresholding())
            return {"gains": _gains(trial.performances(list(map(trial, range(len(trial))))))}
        size, split, place = map(int, np.unravel_index(number, self.shape))
        training = self.training
        settings = self.models[place]
        is_whole = size == len(self.eighths) - 1
        tested, trained = self.splits.rows(training, self.seed, split)
        trained = trained if is_whole else self._sample(trained, self.eighths[size], split)
        outcome = {"rows": np.flatnonzero(tested), "trained": np.array(trained.sum())}
        probe = self.probe if is_whole and place == 0 else None
        shared = self.shared[place] if (trained != tested).all() and not probe else None
        if found := shared and vote_without(training, settings, tested, shared):
            probabilities, diagnostics = found
        else:
            model = fit_rows(training, trained, settings, fresh_seed(stream(self.seed, 1, split)))
            probabilities, diagnostics = model.probabilities(training.values[tested]), model.diagnostics
            if self.thresholding.has_threshold:
                threshold, finding = threshold_for(model, self.thresholding)
                outcome["thresholds"] = np.full(len(probabilities), threshold)
                diagnostics |= telling(finding)
            if probe:
                outcome |= probe(model, outcome["rows"])
        outcome |= {"probabilities": probabilities, "method": np.array(diagnostics.method)}
        if self.k_curve and is_whole and place == 0:
            outcome["errors"] = self._errors_by_k(self.k_curve, tested, trained)
        return outcome | warnings_outcome(diagnostics.findings)

    def performances(self, outcomes: list[Outcome]) -> list[Performance]:
        """Of each model, from the tasks of one size."""
        count = len(self.models)
        rows, _, design = tested_cases(self.training, self.splits, outcomes[::count])
        truth = self.training.labels[rows]
        return [
            performance_of(self.training, self.thresholding, truth, outcomes[place::count], design, self.costs)
            for place in range(count)
        ]

    def _sample(self, available: Flags, eighths: int, split: int) -> Flags:
        """Stratified, in whole groups, and holding every smaller sample. Blocks of time are thinned."""
        rows = np.flatnonzero(available)
        groups = None if self.splits.is_forward else self.training.groups_of(rows)
        places = deal(self.training.strata[rows], groups, stream(self.seed, 2, split))
        sample = np.zeros_like(available)
        sample[rows] = _ORDER_OF_EIGHTHS[places % 8] < eighths
        return sample

    def _errors_by_k(self, settings: Settings, tested: Flags, trained: Flags) -> Floats:
        vote = fit_rows(self.training, trained, settings, self.seed)
        points = vote.mapped(vote.preparation.apply(self.training.values[tested]))
        return cast(VoteClassifier, vote.classifier).errors_on(points, self.training.strata[tested])


def _gains(models: list[Performance]) -> Floats:
    """How far each model's Brier score lies below that of guessing."""
    return np.round([each.guessing().brier_gap(each).value for each in models], 12)


def _validate(
    data: Data,
    labels: Any = None,
    models: Sequence[Settings] | None = None,
    *,
    groups: Any = None,
    k_curve: bool = False,
    learning_curve: bool = False,
    request: Validating,
    study: Study,
) -> Comparison | Columns:
    """Compare models on rows that they have not seen. The result gives each table that `knnbayes crossval` writes.

    With `one_class` there is only one table, and its columns are the result.

    data: A table, as for `fit`, or a `Model`, which has its rows and settings.
    labels: Each row's class, or the name of the column that has them.
    models: The `Settings` of each model to compare. They must all read the table alike.
    groups: Each row's sample, subject or batch, or the name of the column that has them.
    k_curve: Whether to measure the majority vote's error at each k as well.
    learning_curve: Whether to train on fewer rows as well.
    """
    listed = [models] if isinstance(models, Settings | str) else models or [getattr(data, "settings", Settings())]
    compared = [replace(each, one_class=request.one_class or each.one_class) for each in map(checked_settings, listed)]
    if len({tuple(map(vars(each).get, [*TrainingReading.declarations(), "one_class"])) for each in compared}) > 1:
        raise InputError("the models share one table: give them all the same options for reading it, and `one_class`")
    is_one_class = compared[0].one_class is not None
    request.check_for(is_one_class)
    table = None
    if isinstance(data, Model):
        if request.keep:
            raise InputError("`keep` copies a table's cells, which a model does not hold: give the table in its place")
        training = data.training
        tell(*(finding for finding in data.findings if finding.is_warning))
    else:
        column = request.subgroup if isinstance(request.subgroup, str) else None
        table = read_training(data, compared[0], labels=labels, groups=groups, keep=request.keep or (), subgroup=column)
        training = study_design(table, compared[0])
    subgroups = None if request.subgroup is None else training_subgroups(training, request.subgroup, table)
    seed = study.told_seed()
    with study.workers() as workers:
        runner = Runner(workers, study.checkpoint, study.scheduler)
        if is_one_class:
            return rejections_on_splits(training, compared, request, seed, runner)
        comparison = compare_on_splits(training, compared, request, seed, runner, k_curve, learning_curve)
    return replace(comparison, subgroups=subgroups, table=table)


validate = with_keywords(_validate)


@with_keywords
def crossval(
    data: Data,
    labels: Any = None,
    models: Sequence[Settings] | None = None,
    *,
    groups: Any = None,
    per_class: bool = False,
    per_subgroup: bool = False,
    learning_curve: bool = False,
    request: Validating,
    study: Study,
) -> Columns:
    """The columns that `knnbayes crossval` writes, with a row for each model. With `one_class`, for each class too.

    data, labels, models, groups: As for `validate`.
    per_class, per_subgroup, learning_curve: Give that option's table instead. `subgroup` alone implies `per_subgroup`.
    """
    if per_subgroup and request.subgroup is None:
        raise InputError("`per_subgroup` needs `subgroup`, which says how to divide the rows")
    if sum(map(bool, [per_class, request.subgroup is not None, learning_curve])) > 1:
        raise InputError("crossval returns one table: ask for only one of `per_class`, `subgroup` and `learning_curve`")
    result = _validate(data, labels, models, groups=groups, learning_curve=learning_curve, request=request, study=study)
    if isinstance(result, dict):
        return result
    if result.subgroups:
        return result.per_subgroup()
    return result.learning_curve() if learning_curve else result.per_class() if per_class else result.scores()


def compare_on_splits(
    training: Training,
    models: list[Settings],
    request: Validating,
    seed: int,
    runner: Runner,
    k_curve: bool = False,
    learning_curve: bool = False,
    probe: Probe | None = None,
) -> Comparison:
    splits = plan_splits(training, request.folds, request.repeats, request.train_fraction, request.train_size)
    matrix = None if request.costs is None else cost_matrix(request.costs, training.schema)
    positive_class(training, request.positive)  # A wrong name is refused before any work.
    for settings in models:
        check_trainable(training, settings)
    models = [settled(training, settings) for settings in models]
    eighths = (*(_smaller_samples(training, models, splits) if learning_curve else ()), 8)
    cases = len(eighths) * splits.repeats * len(training.labels) * len(models)
    check_memory(32 * cases * training.class_count, f"{cases:,} held-out predictions", "lower `repeats`")
    warn_of_lone_rows(training)

    shared = tuple(None if request.has_threshold else shared_lists(training, settings, splits) for settings in models)
    vote = _k_curve_settings(models) if k_curve else None
    thresholding = Thresholding(positive=request.positive, threshold=request.threshold, sensitivity=request.sensitivity)
    trial = _Trial(training, tuple(models), splits, seed, vote, shared, eighths, probe, thresholding, matrix)
    finished = runner.run(trial, len(trial) + (request.permutations or 0), "Cross-validation")
    outcomes = np.array(finished[: len(trial)]).reshape(trial.shape)

    names = []
    for settings, results in zip(models, outcomes[-1].T.tolist(), strict=True):
        relay_warnings(results, f"{settings.model} fits")
        names.append((settings.model, "+".join(sorted({str(result["method"]) for result in results}))))
    first = outcomes[-1, :, 0].tolist()
    rows, split_numbers, _ = tested_cases(training, splits, first)
    by_size = {
        round(np.mean([result["trained"] for result in of_size[:, 0]])): trial.performances(of_size.ravel().tolist())
        for of_size in outcomes
    }
    p_values = None
    if shuffled := [outcome["gains"] for outcome in finished[len(trial) :]]:
        p_values = (1 + np.sum(shuffled >= _gains(by_size[max(by_size)]), axis=0)) / (1 + len(shuffled))
    return Comparison(training, splits, names, rows, split_numbers, by_size, first, p_values)


def _smaller_samples(training: Training, models: list[Settings], splits: Splits) -> list[int]:
    """In eighths: those that are large enough for every model."""
    rows = len(training.labels)
    share = 1 - 1 / splits.folds if splits.train_size is None else splits.train_size / rows
    fewest_rows = 1 + max(settings.k or settings.k_max or 0 for settings in models)
    fewest_units = max(_FEWEST_UNITS_TO_LEARN_FROM, 2 * training.class_count)
    least = max(fewest_rows / rows, fewest_units / (rows if splits.is_forward else training.unit_count))
    if samples := [eighths for eighths in _EIGHTHS if share * eighths / 8 >= least]:
        return samples
    raise InputError(
        "`learning_curve` trains on three quarters of the rows and fewer, which leaves too few here: "
        f"it needs {fewest_units} {training.unit}s, and more rows than any `k` or `k_max`"
    )


def _k_curve_settings(models: list[Settings]) -> Settings:
    metric = next((settings.metric for settings in models if settings.metric), None)
    k_max = next((settings.k_max for settings in models if settings.k_max and "k_max" in settings.kind.options), None)
    first = models[0]
    return Settings(
        model="knn", scale=first.scale, metric=metric, k_max=k_max, calibrate=False, preprocess=first.preprocess
    )
