"""A posterior of beta and position, held as a density that is constant on each cell of a grid."""

from typing import NamedTuple

import numpy as np

from knnbayes.samplers.target import Box
from knnbayes.support.arrays import Floats, Ints


def cell_centres(low: float, high: float, cells: int) -> Floats:
    return low + (np.arange(cells) + 0.5) * (high - low) / cells


class Surface(NamedTuple):
    box: Box
    log_density: Floats
    """(beta cells, position cells), up to a constant."""

    def masses(self) -> Floats:
        density = np.exp(self.log_density - self.log_density.max())
        return density / density.sum()

    def axes(self) -> tuple[Floats, Floats]:
        betas, positions = self.log_density.shape
        return cell_centres(*self.box[:2], betas), cell_centres(*self.box[2:], positions)

    def cell_sizes(self) -> Floats:
        return np.diff(np.reshape(self.box, (2, 2)))[:, 0] / self.log_density.shape

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the standard deviations of beta and position."""
        masses = self.masses()
        margins = list(zip(self.axes(), (masses.sum(axis=1), masses.sum(axis=0)), strict=True))
        means = np.array([axis @ margin for axis, margin in margins])
        variances = [(axis - mean) ** 2 @ margin for (axis, margin), mean in zip(margins, means, strict=True)]
        return means, np.sqrt(variances + self.cell_sizes() ** 2 / 12)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """(count, 2) independent draws of beta and position."""
        cells = np.unravel_index(
            rng.choice(self.log_density.size, count, p=self.masses().ravel()), self.log_density.shape
        )
        return np.array(self.box[::2]) + (np.transpose(cells) + rng.random((count, 2))) * self.cell_sizes()

    def region(self, drop: float) -> Box:
        """The smallest box around the cells whose log density is within `drop` of the highest."""
        cells = np.argwhere(self.log_density >= self.log_density.max() - drop)
        low, high = np.array(self.box[::2]) + np.array([cells.min(axis=0), cells.max(axis=0) + 1]) * self.cell_sizes()
        return Box(low[0], high[0], low[1], high[1])


def narrowed(values: Floats, drop: float) -> Ints:
    """(curves, 2): the first and the last node around all of each concave curve that is within `drop` of its top."""
    live, last = values >= values.max(axis=1, keepdims=True) - drop, values.shape[1] - 1
    return np.clip(np.column_stack([live.argmax(axis=1) - 1, last + 1 - live[:, ::-1].argmax(axis=1)]), 0, last)
