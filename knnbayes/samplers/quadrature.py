"""The posterior and the evidence that measured series for Z give, and the errors that measuring leaves in them."""

import math
from typing import NamedTuple

import numpy as np

from knnbayes.samplers.reaches import ReachAxis
from knnbayes.samplers.series import Doubts, Series
from knnbayes.samplers.surface import Surface, cell_centres, narrowed
from knnbayes.samplers.target import Box
from knnbayes.support.arrays import Floats, Ints

DROP = 12.0
"""Where the log density is this far below its peak, the posterior is taken to be zero."""
_BETA_NODES = 17
_CELLS_ACROSS_RIDGE, _MOST_BETA_CELLS = 64, 2048
"""On the jump the posterior is a thin, slanting ridge. Cells of beta are sized by its width at the best reach."""
_POINTS = 256
"""Draws at which errors and needs are worked out."""
_LAG_LEFT, _SPACING_LEFT = 1 / 8, 1 / 4
"""The error of the mean of rising and falling ramps, as a share of the gap between them, and the error of a spline,
as a share of the change on leaving out every other node. The first is what clumps with a known Z show."""


class Errors(NamedTuple):
    monte_carlo: float
    hysteresis: float
    """The gap between rising and falling ramps."""
    spacing: float
    """The change on leaving out every other node."""

    @property
    def lag(self) -> float:
        return _LAG_LEFT * self.hysteresis

    @property
    def interpolation(self) -> float:
        return _SPACING_LEFT * self.spacing

    @property
    def total(self) -> float:
        return math.hypot(self.monte_carlo, self.lag, self.interpolation)


class Quadrature:
    """log L(beta, reach) = beta S(y) - the sum over the graph's parts of log Z, for beta up to `beta_high`."""

    def __init__(self, axis: ReachAxis, parts: list[Series], beta_high: float, rng: np.random.Generator) -> None:
        self.parts, self._axis, self._observed, self._rng = parts, axis, axis.observed(), rng
        ranges, heights = self._beta_ranges(beta_high)
        live = heights >= heights.max() - DROP
        low, high = ranges[live, 0].min(), ranges[live, 1].max()
        count = math.ceil(_CELLS_ACROSS_RIDGE * (high - low) / np.ptp(ranges[heights.argmax()]))
        betas = cell_centres(low, high, min(count, _MOST_BETA_CELLS))
        rows, cells = np.nonzero(live & (ranges[:, 0] <= betas[:, None]) & (betas[:, None] <= ranges[:, 1]))
        log_likelihoods = np.full((len(betas), len(heights)), -np.inf)
        log_likelihoods[rows, cells] = self._log_likelihoods(betas[rows], cells)
        self.surface = Surface(Box(low, high, axis.low, axis.high), log_likelihoods)

    def log_evidence(self, prior: Box) -> float:
        """The log of the likelihood's mean over the prior."""
        log_likelihoods = self.surface.log_density
        cell_share = (self.surface.cell_sizes() / np.diff(np.reshape(prior, (2, 2)))[:, 0]).prod()
        return float(log_likelihoods.max() + np.log(cell_share * np.exp(log_likelihoods - log_likelihoods.max()).sum()))

    def errors(self) -> tuple[Errors, Errors]:
        """Of the posterior, and of the log evidence.

        To first order, a change d in log Z moves the log evidence by -E[d], and the posterior mean of f by -Cov(f, d).
        The worst f counts, in its standard deviations, among the two parameters and their centred squares.
        """
        betas, cells = self.points()
        of_parts = [part.doubts(betas, cells) for part in self.parts]
        noise, lag, spacing = (np.sum(each, axis=0) for each in zip(*of_parts, strict=True))
        doubts = Doubts(noise, lag, spacing - betas * (self._axis.observed(thinned=True) - self._observed)[cells])
        parameters = _standardised(np.column_stack([betas, cells]))
        watched = np.hstack([parameters, _standardised(parameters**2)])
        return _errors(doubts, watched), _errors(doubts, np.ones((len(cells), 1)))

    def points(self, tempering: float = 1.0) -> tuple[Floats, Ints]:
        """Draws of beta and the reach's cell, from the posterior raised to a power."""
        betas, positions = Surface(self.surface.box, tempering * self.surface.log_density).draw(self._rng, _POINTS).T
        cells = ((positions - self._axis.low) / self.surface.cell_sizes()[1]).astype(np.int64)
        return betas, np.minimum(cells, len(self._axis.cells) - 1)

    def _log_likelihoods(self, betas: Floats, cells: Ints) -> Floats:
        return betas * self._observed[cells] - sum(part.log_z(betas, cells) for part in self.parts)

    def _beta_ranges(self, beta_high: float) -> tuple[Floats, Floats]:
        """For each cell of the reach, the range of beta around its peak, and the peak's height. log L is concave."""
        count = len(self._axis.cells)
        ranges, heights, cells = np.tile([0.0, beta_high], (count, 1)), np.empty(count), np.arange(count)
        while len(cells):
            betas = np.linspace(ranges[cells, 0], ranges[cells, 1], _BETA_NODES, axis=1)
            values = self._log_likelihoods(betas, cells[:, None])
            ends = narrowed(values, DROP)
            heights[cells], ranges[cells] = values.max(axis=1), np.take_along_axis(betas, ends, 1)
            cells = cells[ends[:, 1] - ends[:, 0] < _BETA_NODES // 2]
        return ranges, heights


def _standardised(values: Floats) -> Floats:
    spreads = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spreads > 0, spreads, 1)


def _errors(doubts: Doubts, watched: Floats) -> Errors:
    shifts = (np.atleast_2d(doubt @ watched) / len(watched) for doubt in doubts)
    return Errors(*(float(np.sqrt((shift**2).mean(axis=0)).max()) for shift in shifts))
