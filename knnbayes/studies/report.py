"""The evidence in a report: one model tried on a test table, or else by cross-validation of its whole fit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.model import Model
from knnbayes.pipeline.cases import joined, numbered
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.results import first_best
from knnbayes.pipeline.sets import set_members
from knnbayes.pipeline.study_design import LEAK
from knnbayes.requests import Scoring, Validating
from knnbayes.settings import Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.case_mix import Contrast, contrasts
from knnbayes.studies.crossval import compare_on_splits, gathered
from knnbayes.studies.effects import Effect, effects
from knnbayes.studies.performance import Performance
from knnbayes.studies.relevance import Relevance, Swaps, affordable_predictions, feature_blocks, plan_swaps
from knnbayes.studies.runner import Runner
from knnbayes.studies.subgroups import Subgroups, tested_subgroups, training_subgroups
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut, set_thresholds
from knnbayes.uncertainty.estimates import Estimate, tested_once
from knnbayes.uncertainty.per_group import mean_by_unit

SET_LEVEL = 0.95
"""That of `predict --sets`, unless it is told another."""
GLARING_ODDS = 10
"""Against a label, and for the likeliest class. Classes that merely overlap seldom reach these."""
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


class Suspect(NamedTuple):
    """A training row that may be mislabelled, or the first of several in a group."""

    name: str
    rows: int
    label: int
    likeliest: int
    probabilities: Floats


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
    """(cases, 2, classes): each case's prediction set, without and with `--by-class`."""
    subgroups: Subgroups | None
    """With a code for each case."""
    relevances: list[Relevance]
    swapped_rows: int
    effects: list[Effect]
    held_out_rows: Ints
    held_out: Floats
    """(held-out rows, classes): the best probabilities at hand for training rows, made without their labels."""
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

    def sets(self, by_class: bool) -> Sets:
        performance = self.performance
        members = self.in_sets[:, int(by_class)]
        covered = members[np.arange(len(members)), performance.truth]
        sizes = members.sum(axis=1)
        classes: list[Flags] = [performance.truth == label for label in range(len(performance.class_cases))]
        return Sets(
            [performance.design.mean(covered, among) for among in classes],
            [sizes[among].mean() if among.any() else np.nan for among in classes],
        )

    @cached_property
    def by_subgroup(self) -> dict[str, Performance]:
        if self.subgroups is None:
            return {}
        _, names, codes = self.subgroups
        return {names[code]: self.performance.subset(codes == code) for code in np.unique(codes)}

    def suspects(self, most: int) -> list[Suspect]:
        """Least believable first. The rows of a group that share a label are judged together, by their mean."""
        training = self.model.training
        in_file = np.argsort(training.row_numbers[self.held_out_rows])
        rows = self.held_out_rows[in_file]
        unit_and_label = training.units[rows] * training.class_count + training.labels[rows]
        _, firsts, owners, sizes = np.unique(unit_and_label, return_index=True, return_inverse=True, return_counts=True)
        means = mean_by_unit(self.held_out[in_file], owners)
        labels = training.labels[rows[firsts]]
        odds = means[np.arange(len(labels)), labels] / means.max(axis=1)
        suspected = np.argsort(odds, kind="stable")[: min(np.count_nonzero(odds < 1), most)]
        names = training.row_names(rows[firsts[suspected]])
        return list(
            map(Suspect, names, sizes[suspected], labels[suspected], first_best(means[suspected]), means[suspected])
        )

    def glaring_labels(self) -> tuple[int, float]:
        """How many labels face glaring odds, and how many would if every label and probability were right."""
        glaring = GLARING_ODDS * self.held_out < self.held_out.max(axis=1, keepdims=True)
        labels = self.model.training.labels[self.held_out_rows]
        return int(glaring[np.arange(len(labels)), labels].sum()), float(self.held_out[glaring].sum())


def assess_by_crossval(model: Model, request: Scoring, seed: int, runner: Runner) -> Assessment:
    training = model.training
    subgroups = None if request.subgroup is None else training_subgroups(training, request.subgroup)
    swaps = _swaps(model, training.values, training.labels, _WORK_ON_SWAPS_IN_FOLDS, seed)
    probe = _FoldProbe(swaps, model.held_out)
    simple = _logistic(model.settings)
    compared = [model.settings, simple] if simple else [model.settings]
    comparison = compare_on_splits(training, compared, Validating(positive=request.positive), seed, runner, probe=probe)

    performance = comparison.performances[0]
    rows = comparison.rows
    outcomes = comparison.first_outcomes
    swapped = np.isin(rows, swaps.rows)
    relevances = swaps.relevances(gathered(outcomes, "rises"), performance.design.subset(swapped))
    return Assessment(
        model=model,
        performance=performance,
        logistic=comparison.performances[1] if simple else None,
        grouped=training.groups is not None,
        in_sets=gathered(outcomes, "sets"),
        subgroups=subgroups and subgroups._replace(codes=subgroups.codes[rows]),
        relevances=relevances,
        swapped_rows=len(swaps.rows),
        effects=_effects(model, relevances, rows, performance, runner),
        held_out_rows=rows,
        held_out=performance.probabilities,
        folds=comparison.splits.folds,
        seed=seed,
    )


def assess_on_table(
    model: Model, name: str, blocks: Iterable[QueryBlock], request: Scoring, runner: Runner
) -> Assessment:
    positive = request.positive
    subgroup = request.subgroup
    training = model.training
    event = positive_class(training, positive)
    block = joined(blocks, 100 * training.class_count, "a report", "test on fewer rows")
    if block.labels is None:
        raise InputError(f"`test` needs each row's class, and {name} has no column {quoted(training.schema.label)}")
    check = TableCheck(model, [block])
    is_new = check.familiarity(block) < check.least_known()
    scored = (block.labels >= 0) & is_new
    units = (numbered(block.groups) if block.groups else np.arange(len(scored)))[scored]
    if len(np.unique(units)) < 2:
        noun = "groups" if block.groups else "rows"
        raise InputError(f"{name} needs at least two {noun} that training did not have, of classes that it had")
    subgroups = None if subgroup is None else tested_subgroups(training.schema, subgroup, block)

    findings = check.findings()
    tell(*findings)

    values = block.values[scored]
    truth = block.labels[scored]
    swaps = _swaps(model, values, truth, _WORK_ON_SWAPS_IN_A_TEST, model.seed)
    simple = _logistic(model.settings)
    logistic = fit_rows(training, None, simple, model.seed, runner.workers) if simple else None
    parts = min(max(_FEWEST_TASKS, -(-len(truth) // _MOST_ROWS_IN_A_TASK)), len(truth))
    task = _TestRows(model, logistic, swaps, parts, model.seed)
    outcomes = runner.run(task, parts, "Test rows")

    design = tested_once(units, None if block.weights is None else block.weights[scored])
    performance = Performance(truth, gathered(outcomes, "probabilities"), design, None, event, positive is not None)
    relevances = swaps.relevances(gathered(outcomes, "rises"), design.subset(swaps.rows))
    rows = model.scored.rows
    held_out = replace(
        performance,
        truth=training.labels[rows],
        probabilities=model.scored.probabilities,
        design=tested_once(training.units[rows], training.weights_of(rows)),
    )
    test = TestTable(
        name=name,
        unlabelled=int(np.sum(block.labels == NO_LABEL)),
        of_other_classes=int(np.sum(block.labels == UNSEEN_CLASS)),
        findings=findings,
        contrasts=contrasts(training, values),
    )
    return Assessment(
        model=model,
        performance=performance,
        logistic=replace(performance, probabilities=gathered(outcomes, "logistic")) if logistic else None,
        grouped=bool(block.groups),
        in_sets=gathered(outcomes, "sets"),
        subgroups=subgroups and subgroups._replace(codes=subgroups.codes[scored]),
        relevances=relevances,
        swapped_rows=len(swaps.rows),
        effects=_effects(model, relevances, rows, held_out, runner),
        held_out_rows=rows,
        held_out=held_out.probabilities,
        test=test,
    )


@dataclass(frozen=True)
class _FoldProbe:
    """What a report needs of each fold's fit, beside its probabilities."""

    swaps: Swaps
    held_out: HeldOut
    """The saved model's."""

    def __call__(self, model: Model, tested: Ints) -> Outcome:
        """A fold calibrates its own sets, as a saved model does: the whole table's thresholds do not suit fewer rows.

        With a learned metric that would take five more fits. There the saved model's held-out probabilities are from
        folds as well, and so they serve.
        """
        training = model.training
        held_out = self.held_out if model.learned_metric else model.held_out
        values = training.values[tested]
        sets = _sets(model, held_out, values, model.probabilities(values))
        return {"sets": sets} | self.swaps(model, tested)


@dataclass(frozen=True)
class _TestRows:
    """Task number t is the t-th of `parts` runs of the rows of `swaps`."""

    model: Model
    logistic: Model | None
    swaps: Swaps
    parts: int
    seed: int

    def __call__(self, number: int) -> Outcome:
        count = len(self.swaps.values)
        rows = np.arange(number * count // self.parts, (number + 1) * count // self.parts)
        values = self.swaps.values[rows]
        probabilities = self.model.probabilities(values)
        outcome = {
            "probabilities": probabilities,
            "sets": _sets(self.model, self.model.held_out, values, probabilities),
        }
        if self.logistic:
            outcome["logistic"] = self.logistic.probabilities(values)
        return outcome | self.swaps(self.model, rows)


def _sets(model: Model, held_out: HeldOut, values: Floats, probabilities: Floats) -> Flags:
    """As `Assessment.in_sets`, by the rule of `predict --sets`."""
    thresholds = [set_thresholds(held_out, SET_LEVEL, by_class) for by_class in (False, True)]
    return set_members(model, values, probabilities, np.array(thresholds)).swapaxes(0, 1)


def _logistic(settings: Settings) -> Settings | None:
    """The simple model to compare with, on features that are prepared alike. None if it is the model itself."""
    simple = Settings(model="logistic", preprocess=settings.preprocess)
    return None if settings.kind == simple.kind else simple


def _swaps(model: Model, values: Floats, labels: Ints, work: float, seed: int) -> Swaps:
    predictions = affordable_predictions(model, values, work)
    return plan_swaps(feature_blocks(model), values, labels, predictions, seed)


def _effects(
    model: Model, relevances: list[Relevance], rows: Ints, held_out: Performance, runner: Runner
) -> list[Effect]:
    """Of the strongest features. A band of a spectrum has no one value to draw against."""
    blocks = [block for block, rise in relevances[:_MOST_EFFECTS] if rise.value > 0 and not block.is_band]
    predictions = affordable_predictions(model, model.training.values, _WORK_ON_EFFECTS)
    return effects(model, blocks, rows, held_out, predictions, model.seed, runner)
