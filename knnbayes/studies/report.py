"""The evidence in a report: one model tried on a test table, or else by cross-validation of its whole fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.model import Model
from knnbayes.pipeline.comparison import design_of, read_test
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.sets import set_members
from knnbayes.pipeline.study_design import LEAK
from knnbayes.pipeline.threshold import threshold_for
from knnbayes.requests import Scoring, Validating
from knnbayes.settings import Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.anonymity import hidden_levels
from knnbayes.studies.case_mix import Contrast, contrasts
from knnbayes.studies.crossval import compare_on_splits
from knnbayes.studies.effects import Effect, effects
from knnbayes.studies.performance import Performance, performance_of
from knnbayes.studies.relevance import Relevance, Swaps, affordable_predictions, feature_blocks, plan_swaps
from knnbayes.studies.runner import Runner, gathered
from knnbayes.studies.subgroups import Subgroups, of_cells, of_feature_or_label, training_subgroups
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import set_thresholds
from knnbayes.uncertainty.estimates import Estimate, tested_once

SET_LEVEL = 0.95
"""That of `predict --sets`, unless it is told another."""
_RARE = 0.2
"""A class is rare below this part of an equal share, which for two classes is a tenth of the rows."""
_WORK_ON_SWAPS_IN_FOLDS = 15e8
_WORK_ON_SWAPS_IN_A_TEST = 3e8
_WORK_ON_EFFECTS = 1e8
"""These three are for `affordable_predictions`. They keep relevance and effects from doubling the cost of a report."""
_MOST_EFFECTS = 6
_FEWEST_TASKS = 4
_MOST_ROWS_IN_A_TASK = 4_096


class TestTable(NamedTuple):
    name: str
    unlabelled: int
    of_other_classes: int
    """Both are counts of rows that could not be scored."""
    findings: list[Finding]
    """Of the check against the training rows."""
    contrasts: list[Contrast]


class Sets(NamedTuple):
    """How prediction sets did on the cases of each class."""

    coverage: list[Estimate]
    size: list[float]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    model: Model
    performance: Performance
    logistic: Performance | None
    """Of ridge logistic regression on the same cases, unless that is the model."""
    grouped: bool
    """Whether the independent units are groups."""
    in_sets: Flags
    """(cases, classes): each case's prediction set."""
    subgroups: Subgroups | None
    """With a code for each case."""
    relevances: list[Relevance]
    swapped_rows: int
    effects: list[Effect]
    test: TestTable | None = None
    folds: int | None = None
    seed: int | None = None

    @cached_property
    def leak_warnings(self) -> list[str]:
        return [finding.message for finding in self.model.findings if finding.kind == LEAK]

    @cached_property
    def guessing(self) -> Performance:
        """The class shares of the tested rows themselves, unless those are all of one class and leave no guess."""
        is_one_class = np.count_nonzero(self.performance.class_cases) == 1
        return self.performance.guessing(self.model.class_shares if is_one_class else None)

    @cached_property
    def headline_class(self) -> int | None:
        """The class that a threshold is for, or else a rare one. The error over all rows says little of either."""
        performance = self.performance
        shares = np.where(performance.class_cases, performance.class_shares, np.inf)
        least = _RARE / len(shares)
        if shares[performance.positive] < (least if performance.thresholds is None else np.inf):
            return performance.positive
        return int(shares.argmin()) if shares.min() < least else None

    @cached_property
    def sets(self) -> Sets:
        performance = self.performance
        sets = Sets([], [])
        for label, is_in_set in enumerate(self.in_sets.T):
            members = performance.truth == label
            sets.coverage.append(performance.design.mean(is_in_set, members))
            sets.size.append(self.in_sets[members].sum(axis=1).mean() if members.any() else np.nan)
        return sets

    @cached_property
    def by_subgroup(self) -> dict[str, Performance]:
        if self.subgroups is None:
            return {}
        _, names, codes = self.subgroups
        return {names[code]: self.performance.subset(codes == code) for code in np.unique(codes)}


def assess_by_crossval(model: Model, request: Scoring, seed: int, runner: Runner) -> Assessment:
    training = model.training
    subgroups = None if request.subgroup is None else training_subgroups(training, request.subgroup)
    probe = _plan_probe(model, training.values, training.labels, _WORK_ON_SWAPS_IN_FOLDS, seed)
    simple = _logistic(model.settings)
    compared = [model.settings, simple] if simple else [model.settings]
    study = Validating(positive=request.positive, threshold=request.threshold, sensitivity=request.sensitivity)
    comparison = compare_on_splits(training, compared, study, seed, runner, probe=probe)

    performance = comparison.performances[0]
    rows = comparison.rows
    outcomes = comparison.first_outcomes
    rises = gathered(outcomes, "rises")
    relevances = probe.swaps.relevances(rises, performance.design, rows)
    return Assessment(
        model=model,
        performance=performance,
        logistic=comparison.performances[1] if simple else None,
        grouped=training.groups is not None,
        in_sets=gathered(outcomes, "sets"),
        subgroups=subgroups and subgroups._replace(codes=subgroups.codes[rows]),
        relevances=relevances,
        swapped_rows=len(rises),
        effects=_effects(model, relevances, rows, performance),
        folds=comparison.splits.folds,
        seed=seed,
    )


def assess_on_table(
    model: Model, name: str, blocks: Iterable[QueryBlock], request: Scoring, runner: Runner
) -> Assessment:
    subgroup = request.subgroup
    training = model.training
    block, labels, is_new, findings = read_test(model, blocks)
    scored = (labels >= 0) & is_new
    design = design_of(block, scored)
    subgroups = None
    if block.subgroup:
        subgroups = of_cells(subgroup, block.subgroup, training.schema)
        if not request.ids:
            is_name = block.subgroup in (block.ids, block.groups)
            subgroups = subgroups._replace(names=hidden_levels(subgroup, subgroups.names, len(scored), is_name))
    elif subgroup is not None:
        subgroups = of_feature_or_label(training.schema, subgroup, block.values, labels)
    tell(*findings)

    values = block.values[scored]
    truth = labels[scored]
    probe = _plan_probe(model, values, truth, _WORK_ON_SWAPS_IN_A_TEST, model.seed)
    simple = _logistic(model.settings)
    logistic = fit_rows(training, None, simple, model.seed, runner.workers) if simple else None
    parts = min(max(_FEWEST_TASKS, -(-len(truth) // _MOST_ROWS_IN_A_TASK)), len(truth))
    outcomes = runner.run(_TestRows(model, logistic, probe, parts, model.seed), parts, "Test rows")

    def scored_by(fitted: Model, key: str) -> Performance:
        outcome = {"probabilities": gathered(outcomes, key)}
        if request.has_threshold:
            threshold, finding = threshold_for(fitted, request)
            outcome["thresholds"] = np.full(len(truth), threshold)
            if fitted is model:
                tell(finding)
        return performance_of(training, request, truth, [outcome], design)

    performance = scored_by(model, "probabilities")
    relevances = probe.swaps.relevances(gathered(outcomes, "rises"), design, np.arange(len(truth)))
    cases = model.held_out
    own = {"probabilities": cases.probabilities}
    held_out = performance_of(training, request, cases.labels, [own], tested_once(cases.units, cases.weights))
    unlabelled = int(np.sum(labels == NO_LABEL))
    of_other_classes = int(np.sum(labels == UNSEEN_CLASS))
    return Assessment(
        model=model,
        performance=performance,
        logistic=scored_by(logistic, "logistic") if logistic else None,
        grouped=bool(block.groups),
        in_sets=gathered(outcomes, "sets"),
        subgroups=subgroups and subgroups._replace(codes=subgroups.codes[scored]),
        relevances=relevances,
        swapped_rows=len(probe.swaps.rows),
        effects=_effects(model, relevances, model.scored.rows, held_out),
        test=TestTable(name, unlabelled, of_other_classes, findings, contrasts(training, values)),
    )


@dataclass(frozen=True)
class _Probe:
    """What a report needs of a fit, on some rows of `swaps`: a fold's, or a part of a test table."""

    swaps: Swaps

    def __call__(self, model: Model, tested: Ints) -> Outcome:
        """A fold calibrates its own sets, since the whole table's thresholds do not suit fewer rows."""
        values = self.swaps.values[tested]
        probabilities = model.probabilities(values)
        sets = set_members(model, values, probabilities, set_thresholds(model.held_out, SET_LEVEL))
        return {"probabilities": probabilities, "sets": sets} | self.swaps(model, tested)


@dataclass(frozen=True)
class _TestRows:
    """Task number t is the t-th of `parts` runs of the probe's rows."""

    model: Model
    logistic: Model | None
    probe: _Probe
    parts: int
    seed: int

    def __call__(self, number: int) -> Outcome:
        values = self.probe.swaps.values
        rows = np.arange(number * len(values) // self.parts, (number + 1) * len(values) // self.parts)
        outcome = self.probe(self.model, rows)
        if self.logistic:
            outcome["logistic"] = self.logistic.probabilities(values[rows])
        return outcome


def _logistic(settings: Settings) -> Settings | None:
    """The simple model to compare with, on features that are prepared alike. None if it is the model itself."""
    simple = Settings(model="logistic", preprocess=settings.preprocess)
    return None if settings.kind == simple.kind else simple


def _plan_probe(model: Model, values: Floats, labels: Ints, work: float, seed: int) -> _Probe:
    predictions = affordable_predictions(model, values, work)
    return _Probe(plan_swaps(feature_blocks(model), values, labels, predictions, seed))


def _effects(model: Model, relevances: list[Relevance], rows: Ints, held_out: Performance) -> list[Effect]:
    """Of the strongest features. A band of a spectrum has no one value to draw against."""
    blocks = [block for block, rise in relevances[:_MOST_EFFECTS] if rise.value > 0 and not block.is_band]
    predictions = affordable_predictions(model, model.training.values, _WORK_ON_EFFECTS)
    return effects(model, blocks, rows, held_out, predictions)
