"""Posteriors on a grid of beta and position: finding where they lie, interpolating in the reach, and drawing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import NEAREST, STEP
from knnbayes.samplers.target import POSITION, Box, reaches_at
from knnbayes.support.arrays import Floats, Ints

DROP = 12.0
"""Where the log density is this far below its peak, the posterior is taken to be zero."""
ROUGH_RULES = (NEAREST, STEP)
"""Under these the observed agreement moves in steps with the reach, so it cannot be interpolated."""
_MOST_ZOOMS = 16
"""A curve with a jump at its peak would be narrowed for ever."""


def cell_centres(low: float, high: float, cells: int) -> Floats:
    """Of so many equal cells between `low` and `high`."""
    return low + (np.arange(cells) + 0.5) * (high - low) / cells


def cell_reaches(rule: int, box: Box, rho_cells: int) -> Floats:
    """The reaches at the centres of equal cells of the box's positions: so many values of rho, or every k."""
    cells = round(box.widths[POSITION]) if rule == NEAREST else rho_cells
    return reaches_at(rule, cell_centres(*box[2:], cells))


def _cells_at(box: Box, cells: int, positions: Floats) -> Ints:
    """Which of so many equal cells of the box's positions holds each of these, or is nearest to it."""
    return np.clip((positions - box.position_low) / box.widths[POSITION] * cells, 0, cells - 1).astype(np.int64)


class GridDensity(NamedTuple):
    """A density that is constant on each cell of a box."""

    box: Box
    log_density: Floats
    """(beta cells, position cells), up to a constant."""

    def masses(self) -> Floats:
        """The probability of each cell."""
        density = np.exp(self.log_density - self.log_density.max())
        return density / density.sum()

    def axes(self) -> tuple[Floats, Floats]:
        """The centres of the cells of beta, and of those of position."""
        betas, positions = self.log_density.shape
        return cell_centres(*self.box[:2], betas), cell_centres(*self.box[2:], positions)

    def cell_sizes(self) -> Floats:
        return self.box.widths / self.log_density.shape

    def tempered(self, power: float) -> "GridDensity":
        return GridDensity(self.box, power * self.log_density)

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the standard deviations of beta and position."""
        masses = self.masses()
        margins = list(zip(self.axes(), (masses.sum(axis=1), masses.sum(axis=0)), strict=True))
        means = np.array([axis @ margin for axis, margin in margins])
        variances = [(axis - mean) ** 2 @ margin for (axis, margin), mean in zip(margins, means, strict=True)]
        return means, np.sqrt(variances + self.cell_sizes() ** 2 / 12)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """(count, 2) independent draws of beta and position."""
        return self.points_in(self.draw_cells(rng, count), rng)

    def draw_cells(self, rng: np.random.Generator, count: int) -> Ints:
        """Independent draws of a cell, as indices into the flattened grid."""
        return rng.choice(self.log_density.size, count, p=self.masses().ravel())

    def points_in(self, flat_cells: Ints, rng: np.random.Generator) -> Floats:
        """A uniform point in each of these cells."""
        cells = np.transpose(np.unravel_index(flat_cells, self.log_density.shape))
        return self.box.lows + (cells + rng.random(cells.shape)) * self.cell_sizes()

    def position_cells(self, positions: Floats) -> Ints:
        return _cells_at(self.box, self.log_density.shape[1], positions)

    def log_density_at(self, points: Floats) -> Floats:
        cells = np.floor((points - self.box.lows) / self.cell_sizes()).astype(np.int64)
        inside = ((cells >= 0) & (cells < self.log_density.shape)).all(axis=1)
        return np.where(inside, self.log_density[tuple(cells.T * inside)], -np.inf)

    def region(self, drop: float) -> Box:
        """The smallest box around the cells whose log density is within `drop` of the highest."""
        cells = np.argwhere(self.log_density >= self.log_density.max() - drop)
        return Box.between(*self.box.lows + np.array([cells.min(axis=0), cells.max(axis=0) + 1]) * self.cell_sizes())

    def log_mean_over(self, prior: Box) -> float:
        """log of the mean of exp(log_density) over a box that holds this one. For a likelihood, the log evidence."""
        cell_share = (self.cell_sizes() / prior.widths).prod()
        top = self.log_density.max()
        return float(top + np.log(cell_share * np.exp(self.log_density - top).sum()))


class Profiles(NamedTuple):
    """Log densities of one variable, each at evenly spaced points of its own. Both are (curves, points)."""

    points: Floats
    values: Floats

    def bracket_indices(self, drop: float) -> Ints:
        """(curves, 2): the indices just outside all the points within `drop` of each curve's peak, or else the ends."""
        high = self.values >= self.values.max(axis=1, keepdims=True) - drop
        last = high.shape[1] - 1
        before = high.argmax(axis=1) - 1
        after = last + 1 - high[:, ::-1].argmax(axis=1)
        return np.clip(np.column_stack([before, after]), 0, last)

    def ranges(self, drop: float) -> Floats:
        """(curves, 2): the values of the variable at the `bracket_indices`."""
        return np.take_along_axis(self.points, self.bracket_indices(drop), 1)


def zoom(
    log_density: Callable[[Ints, Floats], Floats],
    curves: int,
    ends: tuple[float, float],
    points: int,
    drop: float = DROP,
    filled: float = 1 / 2,
) -> Profiles:
    """Narrow each curve's range from `ends`, until what is within `drop` of its peak spans the share `filled` of it.

    `log_density(chosen, points)` gives the values of the chosen curves, each at its own row of points.
    """
    found = Profiles(np.empty((curves, points)), np.empty((curves, points)))
    chosen = np.arange(curves)
    ranges = np.tile(ends, (curves, 1))
    for _ in range(_MOST_ZOOMS):
        at = np.ascontiguousarray(np.linspace(ranges[:, 0], ranges[:, 1], points, axis=1))
        latest = Profiles(at, log_density(chosen, at))
        found.points[chosen], found.values[chosen] = latest
        bracket = latest.bracket_indices(drop)
        too_wide = bracket[:, 1] - bracket[:, 0] < filled * (points - 1)
        if not too_wide.any():
            break
        chosen = chosen[too_wide]
        ranges = np.take_along_axis(at, bracket, 1)[too_wide]
    return found


class ReachAxis:
    """A range of positions. log Z is measured at the reaches `nodes`, and interpolated to the finer `cells`.

    The cells divide the range evenly, and for k they are every k.
    """

    def __init__(self, rule: int, box: Box, node_count: int, cell_count: int) -> None:
        self._rough = rule in ROUGH_RULES
        self.box = box
        self.cells = cell_reaches(rule, box, cell_count)
        if rule != NEAREST:
            self.nodes = np.exp(np.linspace(*box[2:], node_count))
        elif len(self.cells) > node_count:
            self.nodes = _whole_geometric(self.cells[0], self.cells[-1], node_count)
        else:
            self.nodes = self.cells

    def cells_at(self, positions: Floats) -> Ints:
        return _cells_at(self.box, len(self.cells), positions)

    def with_neighbours(self, node: int) -> Floats:
        """The reach of a node, of the previous one and of the next. At an end the node stands in for its neighbour."""
        return self.nodes[np.clip([node, node - 1, node + 1], 0, len(self.nodes) - 1)]

    def interpolation(self, thinned: bool = False) -> Floats:
        """(cells, nodes). If `thinned`, every other node is left out, to show what the spacing costs."""
        return spline_matrix(np.log(self.nodes), np.log(self.cells), thinned and len(self.nodes) < len(self.cells))

    def in_cells(self, function: Callable[[float], float], thinned: bool = False) -> Floats:
        """A function of the reach, such as S(y), in each cell. It is interpolated unless it moves in steps."""
        if self._rough:
            return np.array([function(reach) for reach in self.cells])
        return self.interpolation(thinned) @ [function(reach) for reach in self.nodes]


def _whole_geometric(first: float, last: float, count: int) -> Floats:
    """`count` whole numbers from `first` to `last`, in equal ratios where those are steps of at least 1."""
    values = [first]
    for left in range(count - 1, 0, -1):
        ratio = (last / values[-1]) ** (1 / left)
        values.append(max(values[-1] + 1, np.round(values[-1] * ratio)))
    return np.array(values)


def every_other(size: int) -> Ints:
    """The even indices below `size`, and the last."""
    return np.unique([*range(0, size, 2), size - 1])


def spline_matrix(nodes: Floats, points: Floats, thinned: bool = False) -> Floats:
    """(points, nodes): the matrix that takes values at the nodes to their not-a-knot cubic spline at the points.

    At the share t of the way across a piece of width h, between values y0, y1 with second derivatives m0, m1,

        spline = (1 - t) y0 + t y1 + (((1 - t)^3 - (1 - t)) m0 + (t^3 - t) m1) h^2 / 6

    If `thinned`, every other node is left out. Importing scipy.interpolate would take a third of a small fit's time.
    """
    count = len(nodes)
    if thinned:
        matrix = np.zeros((len(points), count))
        matrix[:, every_other(count)] = spline_matrix(nodes[every_other(count)], points)
        return matrix
    if count < 4:
        return np.vander(points - nodes[0], count) @ np.linalg.inv(np.vander(nodes - nodes[0]))

    # The second derivatives make the first continuous at every inner node, and the third at the outermost two.
    unit = np.eye(count)
    widths = np.diff(nodes)[:, None]
    continuity = (widths[:-1] * (unit[:-2] + 2 * unit[1:-1]) + widths[1:] * (2 * unit[1:-1] + unit[2:])) / 6
    slope_changes = np.diff(np.diff(unit, axis=0) / widths, axis=0)
    second_derivatives = np.linalg.solve(
        np.vstack([continuity, slope_changes[[0, -1]]]), np.vstack([slope_changes, np.zeros((2, count))])
    )
    piece = np.clip(np.searchsorted(nodes, points) - 1, 0, count - 2)
    t = (points - nodes[piece])[:, None] / widths[piece]
    curve = ((1 - t) ** 3 - (1 - t)) * second_derivatives[piece] + (t**3 - t) * second_derivatives[piece + 1]
    return (1 - t) * unit[piece] + t * unit[piece + 1] + curve * widths[piece] ** 2 / 6
