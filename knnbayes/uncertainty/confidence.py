"""Intervals for the true class probabilities, from the training rows alone. docs/confidence.md has the formulas."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.uncertainty.covariance import MOST_SEPARATE_REACHES
from knnbayes.uncertainty.densities import Densities, fit_densities, obstacle_to_densities
from knnbayes.uncertainty.field import MOST_LANDMARKS, Field, fit_field

# Limits on time: the classes' fields share the first number of rows, but each may have the second.
_ROWS_FOR_ALL_FIELDS = 16_000
_ROWS_FOR_ANY_FIELD = 1_000
_POINTS_PER_BLOCK = 64
# In units of the rows' spread. Every kernel has vanished long before this, and squares cannot overflow.
_FARTHEST = 1e6
_NORMAL_QUANTILES = ndtri((np.arange(50) + 0.5) / 50)
_SMALLEST_PROBABILITY = 1e-9
# Labels test the densities only as far as they predict, so the field, which assumes less, always keeps a say.
_MOST_DENSITY_WEIGHT = 0.8
# No table can tell a probability from zero if, over all its rows, it comes to less than this many.
_FEWEST_EXPECTED_ROWS = 0.01


@dataclass(frozen=True)
class ConfidenceBand:
    """A field of log odds for each class against the rest and, where the rows suit them, class densities too."""

    centre: Floats
    spread: float
    extent: Floats
    """(2, coordinates): the least and greatest of the centred and scaled training points."""
    row_count: int
    class_count: int
    fields: list[Field]
    """Two classes share the field of the first."""
    sampling_offsets: Floats
    """How far fitting to a sample of the rows raised each field's log odds."""
    shortcuts: list[str]
    densities: Densities | None = None
    density_weight: float = 0.0
    """The densities' share in the ends of an interval among the training rows."""

    def bounds(self, queries: Floats, level: float) -> tuple[Floats, Floats]:
        """The lower and upper ends, each (queries, classes).

        In log odds, each end is a weighted mean of the field's, mean ± z · deviation, and the densities' quantile.
        """
        if not 0 < level < 1:
            raise InputError(f"the level of an interval must lie between 0 and 1, such as 0.95, not {level}")
        limit, tail = _FARTHEST * self.spread, (1 - level) / 2
        points = np.clip(np.asarray(queries, dtype=np.float64) - self.centre, -limit, limit) / self.spread
        ends = np.empty((2, len(points), self.class_count))
        for block in _blocks(len(points)):
            means, deviations = self.log_odds(points[block])
            ends[:, block] = [means + ndtri(tail) * deviations, means - ndtri(tail) * deviations]
            if self.densities is not None:
                quantiles = np.quantile(self.densities.probabilities(points[block]), [tail, 1 - tail], axis=2)
                quantiles = logit(np.clip(quantiles, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY))
                ends[:, block] += self._density_weights(points[block]) * (quantiles - ends[:, block])
        lower, upper = expit(ends)
        faintest = _FEWEST_EXPECTED_ROWS / self.row_count
        return np.where(lower < faintest, 0.0, lower), np.where(upper > 1 - faintest, 1.0, upper)

    def log_odds(self, points: Floats) -> tuple[Floats, Floats]:
        """The fields' means and standard deviations, each (points, classes), at centred and scaled points."""
        means, deviations = np.stack([field.log_odds(points) for field in self.fields], axis=2)
        means -= self.sampling_offsets
        if self.class_count == 2:
            return np.hstack([means, -means]), np.hstack([deviations, deviations])
        return means, deviations

    def notes(self) -> list[str]:
        """A note for each shortcut taken."""
        return list(self.shortcuts)

    def _density_weights(self, points: Floats) -> Floats:
        """Beyond the training rows nothing has tested the normals' tails, so their weight fades."""
        gaps = points - np.clip(points, *self.extent)
        return self.density_weight * np.exp(-0.5 * (gaps**2).sum(axis=1, keepdims=True))


def fit_confidence(rows: Rows) -> ConfidenceBand:
    """Fit the band. It is the same for every model and metric: the truth has none, and it learns its own scales."""
    points = np.asarray(rows.points, dtype=np.float64)
    # Measured from the first row, a constant coordinate is exactly zero however large it is.
    centre = points[0] + (points - points[0]).mean(axis=0)
    points = points - centre
    spread = float(np.sqrt(np.einsum("ij,ij->", points, points) / len(points))) or 1.0
    points /= spread

    # With no densities to follow the bends where classes meet, a smooth field is too sure of itself.
    obstacle = obstacle_to_densities(points)
    field_count = 1 if rows.class_count == 2 else rows.class_count
    most_rows = max(_ROWS_FOR_ALL_FIELDS // field_count, _ROWS_FOR_ANY_FIELD)
    fields, offsets = [], np.zeros(field_count)
    for label in range(field_count):
        inside = rows.labels == label
        sample, offsets[label] = case_control_sample(inside, most_rows)
        fields.append(fit_field(points[sample], inside[sample], rough=bool(obstacle)))
    shortcuts = _shortcuts(points, most_rows, fields, obstacle)
    extent = np.array([points.min(axis=0), points.max(axis=0)])
    band = ConfidenceBand(centre, spread, extent, len(points), rows.class_count, fields, offsets, shortcuts)
    if obstacle:
        return band
    densities = fit_densities(points, rows.labels, rows.class_count)
    weight = _MOST_DENSITY_WEIGHT * _chance_densities_win(band, densities, points, rows.labels)
    return replace(band, densities=densities, density_weight=weight)


def _chance_densities_win(band: ConfidenceBand, densities: Densities, points: Floats, labels: Ints) -> float:
    """The probability that the densities predict new labels better than the fields do: Φ(mean gain / its error)."""
    gains = np.empty(len(points))
    for block in _blocks(len(points)):
        inside = labels[block, None] == np.arange(band.class_count)
        means, deviations = band.log_odds(points[block])
        field_score = _held_out_score(expit(means[..., None] + deviations[..., None] * _NORMAL_QUANTILES), inside)
        gains[block] = (_held_out_score(densities.probabilities(points[block]), inside) - field_score).sum(axis=1)
    standard_error = max(gains.std(), _SMALLEST_PROBABILITY) / np.sqrt(len(points))
    return float(ndtr(gains.mean() / standard_error))


def _held_out_score(draws: Floats, inside: Flags) -> Floats:
    """Watanabe's estimate (WAIC) of each label's log probability had it been left out: log E[p] - Var[log p]."""
    likelihoods = np.maximum(np.where(inside[..., None], draws, 1 - draws), _SMALLEST_PROBABILITY)
    return np.log(likelihoods.mean(axis=2)) - np.log(likelihoods).var(axis=2)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _POINTS_PER_BLOCK) for start in range(0, count, _POINTS_PER_BLOCK))


def case_control_sample(inside: Flags, size: int) -> tuple[Ints, float]:
    """At most `size` rows, as evenly from the class and from the rest as can be, and the rise in the log odds.

    Keeping a share s of the class and t of the rest adds exactly log(s / t) to the log odds everywhere.
    """
    sides = [np.flatnonzero(inside), np.flatnonzero(~inside)]
    kept, log_shares = [], []
    for side, other in (sides, sides[::-1]):
        count = min(len(side), max(size // 2, size - len(other)))
        # Each side has the same seed, so that the order of the classes does not matter.
        kept.append(np.random.default_rng(0).choice(side, count, replace=False))
        log_shares.append(np.log(count / len(side)) if count else 0.0)
    return np.sort(np.concatenate(kept)), float(log_shares[0] - log_shares[1])


def _shortcuts(points: Floats, most_rows: int, fields: list[Field], obstacle: str | None) -> list[str]:
    notes = []
    if len(points) > most_rows:
        notes.append(
            f"Each class's confidence interval uses a sample of {most_rows:,} of the {len(points):,} training rows, "
            "so it is wider than all the rows would allow."
        )
    if len(points) > MOST_LANDMARKS and any(len(field.landmarks) == MOST_LANDMARKS for field in fields):
        notes.append(
            f"Confidence intervals follow the class probabilities through {MOST_LANDMARKS} landmark rows. "
            "Finer detail is counted as uncertainty, which widens them."
        )
    if points.shape[1] > MOST_SEPARATE_REACHES:
        notes.append(
            f"With more than {MOST_SEPARATE_REACHES} coordinates, confidence intervals treat all as equally relevant."
        )
    if obstacle:
        notes.append(
            f"With {obstacle}, confidence intervals do not use class densities. "
            "They cover less reliably where a probability is near 0 or 1."
        )
    return notes
