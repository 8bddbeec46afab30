"""The evidence in a report: one model tried on a test table, or else by cross-validation of its whole fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import plan_splits
from knnbayes.pipeline.batches import numbered
from knnbayes.pipeline.classify import Forecaster
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import first_best
from knnbayes.studies.comparison import crossval
from knnbayes.studies.estimates import Design, Estimate
from knnbayes.studies.performance import Performance
from knnbayes.studies.replicates import Runner
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.wording import quoted
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut, set_thresholds
from knnbayes.uncertainty.pooling import mean_by_unit

SET_LEVEL = 0.95
"""That of `predict --sets`, unless it is told another."""
GLARING_ODDS = 10
"""Against a label, and for the likeliest class. Classes that merely overlap seldom reach these."""


class TestTable(NamedTuple):
    """What became of its rows. All but the name are counts of them."""

    name: str
    unlabelled: int
    of_other_classes: int
    also_in_training: int


class Suspect(NamedTuple):
    """A training row whose label is doubted, or the first of several in a group. Classes are in the schema's order."""

    name: str
    rows: int
    label: int
    likeliest: int
    probabilities: Floats


class Sets(NamedTuple):
    """How prediction sets did on the cases of each class."""

    coverage: list[Estimate]
    size: list[float]


@dataclass(frozen=True)
class Assessment:
    model: StoredModel
    performance: Performance
    guessing: Performance
    grouped: bool
    """Whether the independent units are groups."""
    held_out_rows: Ints
    held_out: Floats
    """(held-out rows, classes): the best probabilities at hand for training rows, made without their labels."""
    test: TestTable | None = None
    folds: int | None = None
    seed: int | None = None

    def sets(self, by_class: bool) -> Sets:
        """With the thresholds that `predict` would use."""
        model, training, performance = self.model, self.model.training, self.performance
        rows, chosen = model.fitted.rows, model.held_out_rows
        held_out = HeldOut(model.held_out, rows.labels[chosen], rows.units()[chosen], np.ones(len(chosen)))
        members = performance.probabilities >= set_thresholds(held_out, SET_LEVEL, by_class)[training.class_codes]
        covered, sizes = members[np.arange(len(members)), performance.truth], members.sum(axis=1)
        classes: list[Flags] = [performance.truth == label for label in range(training.class_count)]
        return Sets(
            [performance.design.mean(covered, among) for among in classes],
            [sizes[among].mean() if among.any() else np.nan for among in classes],
        )

    def suspects(self, most: int) -> list[Suspect]:
        """Least believable first. The rows of a group that share a label are judged together, by their mean."""
        training, in_file = self.model.training, np.argsort(self.model.training.row_numbers[self.held_out_rows])
        rows = self.held_out_rows[in_file]
        kinds = self.model.fitted.rows.units()[rows] * training.class_count + training.labels[rows]
        _, firsts, owners, sizes = np.unique(kinds, return_index=True, return_inverse=True, return_counts=True)
        means, labels = mean_by_unit(self.held_out[in_file], owners), training.schema_labels[rows[firsts]]
        odds = means[np.arange(len(labels)), labels] / means.max(axis=1)
        doubted = np.argsort(odds, kind="stable")[: min(np.count_nonzero(odds < 1), most)]
        names, means = training.row_names(rows[firsts[doubted]]), means[doubted]
        return list(map(Suspect, names, sizes[doubted], labels[doubted], first_best(means), means))

    def glaring_labels(self) -> tuple[int, float]:
        """How many labels face glaring odds, and how many would if every label and probability were right."""
        glaring = GLARING_ODDS * self.held_out < self.held_out.max(axis=1, keepdims=True)
        labels = self.model.training.schema_labels[self.held_out_rows]
        return int(glaring[np.arange(len(labels)), labels].sum()), float(self.held_out[glaring].sum())


def assess_by_crossval(model: StoredModel, seed: int, runner: Runner) -> Assessment:
    training = model.training
    splits = plan_splits(training.labels, training.groups, None, None, None, None)
    comparison = crossval(training, [model.settings], splits, seed, runner)
    (performance,), grouped = comparison.performances, training.groups is not None
    held_out = comparison.rows, performance.probabilities
    return Assessment(model, performance, performance.guessing(), grouped, *held_out, folds=splits.folds, seed=seed)


def assess_on_table(model: StoredModel, name: str, blocks: Iterable[QueryBlock]) -> Assessment:
    training, forecaster = model.training, Forecaster(model, Request())
    seen = set(_fingerprints(training.values))
    labels, probabilities, repeated, groups = [], [], 0, list[str]()
    for block, prediction in forecaster.answers(blocks):
        if block.labels is None:
            raise InputError(f"--test needs each row's class, and {name} has no column {quoted(training.schema.label)}")
        labels.append(block.labels)
        probabilities.append(prediction.probabilities)
        repeated += sum(row in seen for row in _fingerprints(block.values[block.labels >= 0]))
        groups += block.groups or ()

    truth = np.concatenate(labels)
    scored = truth >= 0
    units = np.arange(len(truth))
    if groups:  # A row without a group is one of its own.
        units = np.where(np.array(groups, object) == "", len(truth) + units, numbered(groups))
    units = units[scored]
    if len(np.unique(units)) < 2:
        raise InputError(f"{name} needs at least two {'groups' if groups else 'rows'} of classes that the model has")
    design = Design(units, np.zeros_like(units), crossed=False)
    performance = Performance(truth[scored], np.concatenate(probabilities)[scored], design)
    guessing = performance.guessing(np.bincount(training.schema_labels) / len(training.labels))
    test = TestTable(name, int(np.sum(truth == NO_LABEL)), int(np.sum(truth == UNSEEN_CLASS)), repeated)
    held_out = model.held_out_rows, model.held_out[:, training.class_codes]
    return Assessment(model, performance, guessing, bool(groups), *held_out, test=test)


def separation(training: Training) -> Floats:
    """For each feature alone, the share of its variance that lies between the classes."""
    shares = np.zeros(len(training.schema.features))
    for place, feature in enumerate(training.schema.features):
        known = ~np.isnan(training.values[:, place])
        values, labels = training.values[known, place], training.labels[known]
        if len(values) and np.ptp(values) > 0:
            cells = values[:, None] == np.unique(values) if feature.categories else values[:, None] / np.ptp(values)
            cells = cells - cells.mean(axis=0)
            sums = np.array([np.bincount(labels, column) for column in cells.T])
            shares[place] = (sums**2 / np.maximum(np.bincount(labels), 1)).sum() / np.square(cells).sum()
    return shares


def _fingerprints(values: Floats) -> Iterable[bytes]:
    return (row.tobytes() for row in np.nan_to_num(values, nan=np.inf) + 0.0)
