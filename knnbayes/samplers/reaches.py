"""The reaches at which log Z is measured, and the finer ones between them at which the posterior is worked out."""

import numpy as np

from knnbayes.neighbours.weights import NEAREST, STEP, observed_fields, weights_at
from knnbayes.samplers.surface import cell_centres
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.support.arrays import Floats, Ints

ROUGH_RULES = (NEAREST, STEP)
"""Under these the observed agreement moves in steps with the reach, so it cannot be interpolated."""


class ReachAxis:
    """`nodes` span a range of positions. `cells` divide it evenly, and for k they are every k."""

    def __init__(
        self, target: Target, low: float, high: float, node_count: int, cell_count: int, known: dict[float, float]
    ) -> None:
        """`known` keeps the observed agreement at each reach, from one axis to the next."""
        self._target, self.low, self.high, self._known = target, low, high, known
        if target.rule == NEAREST:
            self.cells = reaches_at(NEAREST, cell_centres(low, high, round(high - low)))
            self.nodes = self.cells
            if len(self.cells) > node_count:
                self.nodes = _whole_geometric(self.cells[0], self.cells[-1], node_count)
        else:
            self.cells = np.exp(cell_centres(low, high, cell_count))
            self.nodes = np.exp(np.linspace(low, high, node_count))

    def interpolation(self, thinned: bool = False) -> Floats:
        """(cells, nodes). If `thinned`, every other node is left out, to show what the spacing costs."""
        return spline_matrix(np.log(self.nodes), np.log(self.cells), thinned and len(self.nodes) < len(self.cells))

    def observed(self, thinned: bool = False) -> Floats:
        """The agreement S(y) of the observed labels in each cell."""
        (graph, rule, class_count, _), known = self._target, self._known
        reaches = (self.cells if rule in ROUGH_RULES else self.nodes).tolist()
        for reach in set(reaches) - set(known):
            fields = observed_fields(graph, weights_at(graph, rule, reach), class_count, False)
            known[reach] = float(graph.sizes @ fields[np.arange(len(fields)), graph.labels])
        values = np.array([known[reach] for reach in reaches])
        return values if rule in ROUGH_RULES else self.interpolation(thinned) @ values


def _whole_geometric(first: float, last: float, count: int) -> Floats:
    """Whole numbers that rise by one until equal ratios take over."""
    values = [first]
    for left in range(count - 1, 0, -1):
        values.append(max(values[-1] + 1, np.round(values[-1] * (last / values[-1]) ** (1 / left))))
    return np.array(values)


def every_other(size: int) -> Ints:
    return np.unique([*range(0, size, 2), size - 1])


def spline_matrix(nodes: Floats, points: Floats, thinned: bool = False) -> Floats:
    """(points, nodes): what takes values at the nodes to their not-a-knot cubic spline at the points.

    Importing scipy.interpolate for this would take a third of the time of a small fit.
    """
    if thinned:
        matrix, kept = np.zeros((len(points), len(nodes))), every_other(len(nodes))
        matrix[:, kept] = spline_matrix(nodes[kept], points)
        return matrix
    count, steps, unit = len(nodes), np.diff(nodes), np.eye(len(nodes))
    if count < 4:
        return np.vander(points - nodes[0], count) @ np.linalg.inv(np.vander(nodes - nodes[0]))
    # The second derivatives make the first continuous at every inner node, and the third at the outermost two.
    slopes = np.diff(unit, axis=0) / steps[:, None]
    continuity = (steps[:-1, None] * (unit[:-2] + 2 * unit[1:-1]) + steps[1:, None] * (2 * unit[1:-1] + unit[2:])) / 6
    kinks = np.diff(slopes, axis=0)
    bends = np.linalg.solve(np.vstack([continuity, kinks[[0, -1]]]), np.vstack([kinks, np.zeros((2, count))]))
    piece = np.clip(np.searchsorted(nodes, points) - 1, 0, count - 2)
    after = ((points - nodes[piece]) / steps[piece])[:, None]
    before = 1 - after
    curve = (before**3 - before) * bends[piece] + (after**3 - after) * bends[piece + 1]
    return before * unit[piece] + after * unit[piece + 1] + curve * steps[piece, None] ** 2 / 6
