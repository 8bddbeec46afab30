"""How well one model did on cases that it had not seen: its scores with their intervals, and its curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.results import first_best, losses
from knnbayes.pipeline.threshold import calls
from knnbayes.requests import Thresholding
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.calibration import Band, Calibration
from knnbayes.studies.runner import gathered
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.uncertainty.estimates import UNDEFINED, Design, Estimate

_BINS = 10
_FEWEST_IN_BIN = 10
_WORST_BRIER = 2.0


class Bin(NamedTuple):
    """Cases that were given about the same probability."""

    start: float
    stop: float
    probability: float
    observed: Estimate
    cases: int


class Curves(NamedTuple):
    """One class against the rest, as the threshold on its probability falls through every value that was given."""

    sensitivity: Floats
    false_alarms: Floats
    precision: Floats


@dataclass(frozen=True)
class Performance:
    truth: Ints
    probabilities: Floats
    """(cases, classes)."""
    design: Design
    costs: Floats | None = None
    """(true, predicted). With these, the prediction is the class of least expected cost, as in `predict`."""
    positive: int = 1
    """The class that the calibration slope, its intercept and observed over expected are about."""
    positive_was_named: bool = False
    thresholds: Floats | None = None
    """For each case, the probability from which the positive class is predicted."""

    def subset(self, chosen: Flags) -> "Performance":
        return replace(
            self,
            truth=self.truth[chosen],
            probabilities=self.probabilities[chosen],
            design=self.design.subset(chosen),
            thresholds=None if self.thresholds is None else self.thresholds[chosen],
        )

    @cached_property
    def predicted(self) -> Ints:
        if self.thresholds is not None:
            return calls(self.probabilities, self.positive, self.thresholds)
        return first_best(self.probabilities if self.costs is None else -self.probabilities @ self.costs)

    @cached_property
    def losses(self) -> Floats:
        return losses(self.probabilities, self.truth, self.predicted)

    @cached_property
    def class_cases(self) -> Ints:
        return np.bincount(self.truth, minlength=self.probabilities.shape[1])

    @cached_property
    def class_weights(self) -> Floats:
        return np.bincount(self.truth, self.design.weights, len(self.class_cases)) * 1.0

    @property
    def class_shares(self) -> Floats:
        return self.class_weights / self.class_weights.sum()

    @property
    def curve_class(self) -> int | None:
        """The one class that curves and thresholds are about. Of more than two, none is unless it was chosen."""
        is_chosen = self.positive_was_named or self.thresholds is not None
        return self.positive if len(self.class_cases) == 2 or is_chosen else None

    def error(self) -> Estimate:
        return self.design.mean(self.losses[:, 0])

    def brier(self) -> Estimate:
        return self.design.mean(self.losses[:, 1], high=_WORST_BRIER)

    def log_loss(self) -> Estimate:
        """It has no worst value, so the interval takes the worst that was seen, or log(1 + units) if that is more."""
        log_losses = self.losses[:, 2]
        return self.design.mean(log_losses, high=max(log_losses.max(), np.log1p(self.design.unit_count)))

    def cost(self) -> Estimate:
        assert self.costs is not None
        return self.design.mean(self.costs[self.truth, self.predicted], low=self.costs.min(), high=self.costs.max())

    def balanced_error(self) -> Estimate:
        """The mean of the error rates of the classes that were tested."""
        wrong = self.losses[:, 0]
        tested = np.flatnonzero(self.class_cases)
        shares = self.design.weights / self.class_weights[self.truth]
        rates = np.bincount(self.truth, wrong * shares)
        influence = (wrong - rates[self.truth]) * shares / len(tested)
        return self.design.bounded(float(rates[tested].mean()), influence, len(tested) * self._fewest_units())

    def auc(self) -> Estimate:
        """The mean, over the classes that were tested, of each against the rest."""
        tested = np.flatnonzero(self.class_cases)
        if len(tested) < 2:
            return UNDEFINED
        value = 0.0
        influence = np.zeros(len(self.truth))
        for label in tested:
            area, class_influence = _area(self.probabilities[:, label], self.truth == label, self.design.weights)
            value += area / len(tested)
            influence += class_influence / len(tested)
        # A unit is all of its own class's positives, and one among the negatives of each other class.
        return self.design.bounded(value, influence, len(tested) / 2 * self._fewest_units())

    def average_precision(self) -> Estimate:
        """The mean, over the cases of the positive class, of the precision at a threshold of the case's probability.

        A case has influence as a term of that mean, and as a part of the precision at every lower threshold.
        """
        members = self.truth == self.positive
        if not members.any():
            return UNDEFINED
        weights = self.design.weights
        levels = np.unique(-self.probabilities[:, self.positive].round(12), return_inverse=True)[1]
        called = np.bincount(levels, weights).cumsum()
        hits = np.bincount(levels, weights * members)
        precision = hits.cumsum() / called
        value = float(hits @ precision / hits.sum())
        gain, loss = np.cumsum([hits[::-1] / called[::-1], (hits * precision / called)[::-1]], axis=1)[:, ::-1]
        influence = weights * (members * ((precision + gain)[levels] - value) - loss[levels]) / hits.sum()
        return self.design.bounded(value, influence, self.design.effective_units(members))

    def calibration_error(self) -> Estimate:
        """The mean gap between probability and frequency in ten bins. Noise widens every gap, and the interval allows
        for that: its lower end is lowered by the gaps that a perfectly calibrated model would show."""
        stated, happened, bins = self._claims(1 if len(self.class_cases) == 2 else None)
        shares = self.design.weights / self.design.weights.sum()
        surprises = (happened - stated) * shares
        gaps = np.bincount(bins, surprises)
        value = float(np.abs(gaps).sum())
        influence = np.where(gaps < 0, -1, 1)[bins] * surprises - value * shares
        estimate = self.design.bounded(value, influence, self.design.effective_units())
        variances = [self.design.variance((bins == b) * surprises - gaps[b] * shares) for b in np.unique(bins)]
        # A normal gap with mean 0 and variance v has a mean size of sqrt(2 v / pi).
        gaps_from_noise = np.sqrt(2 / np.pi * np.array(variances)).sum()
        return estimate._replace(lower=float(np.fmax(estimate.lower - gaps_from_noise, 0)))

    def calibration_slope(self) -> Estimate:
        return self._calibration(self.positive).slope()

    def calibration_intercept(self) -> Estimate:
        return self._calibration(self.positive).intercept()

    def observed_over_expected(self) -> Estimate:
        return self._calibration(self.positive).observed_over_expected()

    def calibration_curve(self) -> Band | None:
        """The smooth counterpart of `reliability`."""
        return self._calibration(self.curve_class).smooth_curve()

    def net_benefit(self, threshold: float) -> Estimate:
        """Of acting on the cases whose probability of the positive class reaches the threshold t:

        (true positives - false positives * t / (1 - t)) / cases.
        """
        harm = threshold / (1 - threshold)
        gains = np.where(self.truth == self.positive, 1, -harm) * self.called(threshold)
        return self.design.mean(gains, low=-harm)

    def called(self, threshold: float) -> Flags:
        """The cases whose probability of the positive class reaches the threshold."""
        return calls(self.probabilities, self.positive, threshold) == self.positive

    def reliability(self) -> list[Bin]:
        """Neighbouring bins that are too sparse to say anything alone are joined."""
        stated, happened, bins = self._claims(self.curve_class)
        counts = np.bincount(bins)
        enough = _FEWEST_IN_BIN * self.design.repeat_count
        runs: list[list[int]] = []
        for number in np.flatnonzero(counts).tolist():
            if not runs or max(counts[runs[-1]].sum(), counts[number]) >= enough:
                runs.append([])
            runs[-1].append(number)
        members = {(run[0] / _BINS, (run[-1] + 1) / _BINS): np.isin(bins, run) for run in runs}
        return [
            Bin(*ends, self.design.mean(stated, among).value, self.design.mean(happened, among), int(among.sum()))
            for ends, among in members.items()
        ]

    def guessing(self, shares: Floats | None = None) -> "Performance":
        """Of giving every case these class shares, or else those of the cases."""
        probabilities = np.broadcast_to(self.class_shares if shares is None else shares, self.probabilities.shape)
        return replace(self, probabilities=probabilities, costs=None, thresholds=None)

    def brier_gap(self, other: "Performance") -> Estimate:
        """How much worse this is than another model on the same cases."""
        return self.design.difference(self.losses[:, 1] - other.losses[:, 1])

    @cached_property
    def by_class(self) -> list[dict[str, Estimate]]:
        """The sensitivity, specificity, precision and AUC of each class against the rest."""
        return [self._of_class(label) for label in range(len(self.class_cases))]

    def _of_class(self, label: int) -> dict[str, Estimate]:
        members = self.truth == label
        area = UNDEFINED
        if 0 < members.sum() < len(members):
            units = min(self.design.effective_units(members), self.design.effective_units(~members))
            area = self.design.bounded(*_area(self.probabilities[:, label], members, self.design.weights), units)
        return self.rates(label, self.predicted == label) | {"auc": area}

    def rates(self, label: int, called: Flags) -> dict[str, Estimate]:
        """Of the rule that gives the class to the cases `called`."""
        members = self.truth == label
        one_sided = replace(self.design, one_sided=True)
        return {
            "sensitivity": one_sided.mean(called, members),
            "specificity": one_sided.mean(~called, ~members),
            "precision": self.design.mean(members, called),
        }

    def curves(self, label: int) -> Curves:
        """For a class that some of the cases have, and not all."""
        levels = np.unique(-self.probabilities[:, label], return_inverse=True)[1]
        called = np.cumsum(np.bincount(levels, self.design.weights))
        hits = np.cumsum(np.bincount(levels, self.design.weights * (self.truth == label)))
        return Curves(hits / hits[-1], (called - hits) / (called[-1] - hits[-1]), hits / called)

    def confusion(self) -> Ints:
        """(true, predicted)."""
        count = len(self.class_cases)
        return np.bincount(self.truth * count + self.predicted, minlength=count**2).reshape(count, count)

    def _calibration(self, label: int | None) -> Calibration:
        stated, happened, _ = self._claims(label)
        return Calibration(stated, happened, self.design)

    def _fewest_units(self) -> float:
        return min(self.design.effective_units(self.truth == label) for label in np.flatnonzero(self.class_cases))

    def _claims(self, label: int | None) -> tuple[Floats, Flags, Ints]:
        """The probability of this class, or else of each case's likeliest; whether that was true; and its bin."""
        claimed = first_best(self.probabilities) if label is None else np.full(len(self.truth), label)
        stated = self.probabilities[np.arange(len(claimed)), claimed]
        # Rounding keeps a vote of 3 in 10 in one bin, however its shares were summed.
        return stated, claimed == self.truth, np.searchsorted(np.arange(1, _BINS) / _BINS, stated.round(12))


def tested_cases(training: Training, splits: Splits, outcomes: Sequence[Outcome]) -> tuple[Ints, Ints, Design]:
    """The row and the split of each case, and their design, from an outcome for each split."""
    rows = gathered(outcomes, "rows")
    numbers = np.repeat(np.arange(len(splits)), [len(outcome["rows"]) for outcome in outcomes])
    design = Design(training.units[rows], numbers // splits.folds, len(splits) > 1, training.weights_of(rows))
    return rows, numbers, design


def performance_of(
    training: Training,
    request: Thresholding,
    truth: Ints,
    outcomes: Sequence[Outcome],
    design: Design,
    costs: Floats | None = None,
) -> Performance:
    """From the `probabilities` of one model's tasks, and their `thresholds` if they have any."""
    positive = positive_class(training, request.positive)
    thresholds = gathered(outcomes, "thresholds") if "thresholds" in outcomes[0] else None
    is_named = request.positive is not None
    return Performance(truth, gathered(outcomes, "probabilities"), design, costs, positive, is_named, thresholds)


def _area(scores: Floats, members: Flags, weights: Floats) -> tuple[float, Floats]:
    """The chance that a member scores above a non-member, ties counting half, and DeLong's influence of each case.

    A case's placement is the share of the other side that it is ranked correctly against. Either side's mean placement
    is the area.
    """
    levels = np.unique(scores.round(12), return_inverse=True)[1]
    shares = weights / np.where(members, weights[members].sum(), weights[~members].sum())
    inside, outside = (np.bincount(levels, side * shares) for side in (members, ~members))
    placements = np.where(
        members, (np.cumsum(outside) - outside / 2)[levels], (1 - np.cumsum(inside) + inside / 2)[levels]
    )
    area = float(placements[members] @ shares[members])
    return area, (placements - area) * shares
