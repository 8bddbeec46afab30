"""`--novelty` and `--reject`: each case's novelty score against those of the held-out training rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from knnbayes.features.dataset import Training, missing_cells
from knnbayes.findings import Finding, tell, warning
from knnbayes.model import Model
from knnbayes.pipeline.cases import Cases
from knnbayes.requests import Predicting
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.messages import listed
from knnbayes.support.workers import Workers
from knnbayes.uncertainty.conformal import classes_in_error, least_usual
from knnbayes.uncertainty.novelty import MOST_REFERENCE_ROWS, LearnedNovelty, PlainNovelty, nearest_distances
from knnbayes.uncertainty.per_group import cut_groups, mean_by_unit

_ROWS_AT_ONCE = 4_096
_COMPLETIONS_SCORED = slice(2, None, 4)
_FEWEST_UNITS = 5
"""For a class to have a novelty score of its own."""
_FEWEST_TYPICAL = 15
"""For the new rows of an updated model to set the scale without the old."""
_RARE_BLANKS = 0.1
"""A blank among categories is a gap, and no level, where under this share of the training rows have it."""


@dataclass(frozen=True)
class Screening:
    """An entry for each case."""

    ranks: Floats
    is_rejected: Flags
    is_too_empty: Flags
    """Rejected for having too few values."""


class _UsualGaps:
    def __init__(self, training: Training) -> None:
        gaps = missing_cells(training.schema, training.values)
        counts = (~gaps).sum(axis=1)
        self.by_column = gaps.mean(axis=0)
        self.fewest_values = max(min(np.median(counts) / 2, np.quantile(counts, 0.01)), 1)
        """For a call: half the values of a typical training row, unless training rows often have fewer."""


class _Calibrated:
    """A novelty score, with its values for held-out rows, and for held-out groups of any size."""

    def __init__(self, novelty: LearnedNovelty | PlainNovelty, labels: Ints, units: Ints) -> None:
        self.novelty = novelty
        self.labels = labels[novelty.held_out_rows]
        self.units = units[novelty.held_out_rows]
        self._largest = int(np.bincount(self.units).max())
        self._usual: dict[int, Floats] = {}
        self._limits: dict[tuple[int, float], float] = {}

    def _held_out(self, size: int) -> tuple[Floats, Ints, Floats]:
        """The scores, units and weights of groups of this size. Size 0 stands for rows that are answered singly."""
        scores = self.novelty.held_out
        if not size:
            return scores, self.units, np.ones(len(scores))
        members, parts, owners = cut_groups(self.units, size)
        return mean_by_unit(scores[members], parts), owners, 1 / np.bincount(owners)[owners]

    def usual(self, size: int) -> Floats:
        """The held-out scores, sorted."""
        size = min(size, self._largest)
        if size not in self._usual:
            self._usual[size] = np.sort(self._held_out(size)[0])
        return self._usual[size]

    def limit(self, size: int, rate: float) -> float:
        """The greatest score that is not rejected. It is infinite if too few cases were held out to show the rate."""
        size = min(size, self._largest)
        if (size, rate) not in self._limits:
            scores, units, weights = self._held_out(size)
            self._limits[size, rate] = -least_usual(-scores, units, weights, 1 - rate)
        return self._limits[size, rate]


class Screen:
    def __init__(self, model: Model, request: Predicting, workers: Workers) -> None:
        self._model = model
        self._request = request
        self._is_learned = model.settings.metric == "learned" or model.settings.kind.learns_features
        self._names = model.classes
        self._scales = self._class_scales(workers) if self._is_by_class(workers) else [self._scale(None, workers)]
        if len(model.used) < len(model.training.labels):
            return  # The folds of a study have nothing to tell.
        self._note_samples()
        if (
            request.reject
            and len(self._scales) == 1
            and np.isinf(self._scales[0].limit(request.per_group, request.reject))
        ):
            found = f"There are too few training {model.training.unit}s to show a rate of {request.reject:g}."
            tell(warning("few rows", found, "All that lies beyond them is rejected.", "Raise `reject`."))

    def screen(self, cases: Cases) -> Screening:
        """With several scales, a case is only as novel as it is on the one that it fits best."""
        scores = cases.means(self._scores, _ROWS_AT_ONCE)
        sizes = cases.sizes * self._request.per_group
        ranks, furthest, limits = (np.empty(scores.shape) for _ in range(3))
        for size in np.unique(sizes).tolist():
            alike = sizes == size
            for place, scale in enumerate(self._scales):
                usual = scale.usual(size)
                ranks[alike, place] = np.searchsorted(usual, scores[alike, place]) / len(usual)
                furthest[alike, place] = usual[-1]
                limits[alike, place] = scale.limit(size, self._request.reject) if self._request.reject else np.inf
        is_too_empty = np.zeros(len(scores), bool)
        if self._request.reject is not None:
            is_too_empty = cases.means(self._has_enough_values, _ROWS_AT_ONCE) == 0
        return Screening(
            ranks=np.where(is_too_empty, 1.0, ranks.min(axis=1)),
            is_rejected=is_too_empty | (scores > np.minimum(limits, furthest)).all(axis=1) & bool(self._request.reject),
            is_too_empty=is_too_empty,
        )

    def _scores(self, values: Floats) -> Floats:
        """(rows, scales). A row with gaps gets the median over its completions.

        One stand-in, such as a mean, would break the correlations or lie between the categories, and pass for novelty.
        """

        model = self._model

        def scores_of(points: Floats) -> Floats:
            return np.column_stack([scale.novelty.scores(points) for scale in self._scales])

        scores = scores_of(model.preparation.apply(values))
        is_gap = missing_cells(self._model.training.schema, values) & (self._usual_gaps().by_column < _RARE_BLANKS)
        for rows, completed in model.completions.of_table_values(np.where(is_gap, np.nan, values)):
            each = scores_of(model.preparation.apply(completed[:, _COMPLETIONS_SCORED].reshape(-1, values.shape[1])))
            scores[rows] = np.median(each.reshape(len(rows), -1, len(self._scales)), axis=1)
        return scores

    def _has_enough_values(self, values: Floats) -> Floats:
        return 1.0 * (
            (~missing_cells(self._model.training.schema, values)).sum(axis=1) >= self._usual_gaps().fewest_values
        )

    def _usual_gaps(self) -> _UsualGaps:
        return self._model.once("usual gaps", lambda: _UsualGaps(self._model.training))

    def _is_by_class(self, workers: Workers) -> bool:
        """By default, if one limit for all the rows would reject far too many of some class."""
        rate = self._request.reject
        if rate is None or len(self._names) == 1 or self._request.by_class is not None:
            return bool(rate and len(self._names) > 1 and self._request.by_class)
        scale = self._scale(None, workers)
        rejected = scale.novelty.held_out > scale.limit(0, rate)
        return bool(classes_in_error(rejected, scale.labels, scale.units, np.ones(len(rejected)), rate))

    def _class_scales(self, workers: Workers) -> list[_Calibrated]:
        """A row is rejected only if each class would reject it, so no class loses more than the rate.

        A class that is too small to show the rate also has the scale of all the rows to speak for it.
        """
        training = self._model.training
        rate = self._request.reject or 0.0
        scales = []
        small = []
        for label, name in enumerate(self._names):
            has_scale = len(np.unique(training.units[training.labels == label])) >= _FEWEST_UNITS
            if has_scale:
                scales.append(self._scale(label, workers))
            if not has_scale or np.isinf(scales[-1].limit(int(self._request.per_group), rate)):
                small.append(name)
        if small:
            tell(
                warning(
                    "few rows",
                    f"Too few rows of {listed(sorted(small))} were held out to hold a rate of {rate:g} there.",
                )
            )
            scales.append(self._scale(None, workers))
        return scales

    def _scale(self, label: int | None, workers: Workers) -> _Calibrated:
        """Of one class, or of all the rows."""
        make = partial(_calibrated, self._model, label, self._is_learned, workers)
        return self._model.once(("novelty", label, self._is_learned), make)

    def _note_samples(self) -> None:
        count = len(self._model.training.labels)
        held_out = sum(len(scale.labels) for scale in self._scales)
        if held_out < count:
            is_sampled = self._is_learned and count > MOST_REFERENCE_ROWS
            reference = f", by distance to {MOST_REFERENCE_ROWS:,}" * is_sampled
            tell(
                Finding("approximation", f"Novelty is a rank among a sample of {held_out:,} training rows{reference}.")
            )


def _calibrated(model: Model, label: int | None, is_learned: bool, workers: Workers) -> _Calibrated:
    training = model.training
    own = model.used if label is None else np.flatnonzero(training.labels == label)
    rows = model.rows if label is None else model.rows.subset(own)
    novelty: LearnedNovelty | PlainNovelty
    if is_learned:
        novelty = LearnedNovelty(rows, model.preparation.spectrum(), workers)
    else:
        metric = model.settings.distance
        novelty = PlainNovelty(
            rows, metric, model.nearest_distances if label is None else nearest_distances(rows, metric)
        )
    if (is_typical := np.isin(own[novelty.held_out_rows], model.typical_rows)).sum() >= _FEWEST_TYPICAL:
        novelty.held_out, novelty.held_out_rows = novelty.held_out[is_typical], novelty.held_out_rows[is_typical]
    return _Calibrated(novelty, training.labels[own], training.units[own])
