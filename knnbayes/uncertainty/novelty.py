"""How far a new row lies from the training rows, against how far they lie from one another."""

import numpy as np

from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.neighbours.search import Searcher
from knnbayes.support.arrays import Floats

_PAIRS_AFFORDED, _FEWEST_ROWS = 40_000_000, 2_000


def nearest_distances(rows: Rows, metric: str) -> Floats:
    """Each training row's distance to the nearest other, sorted. A large table gives an evenly spaced sample."""
    count = len(rows.labels)
    sample = np.linspace(0, count - 1, min(count, max(_PAIRS_AFFORDED // count, _FEWEST_ROWS))).astype(int)
    sites, site_of_row = _sites(rows.points)
    alone = sample[np.bincount(site_of_row)[site_of_row[sample]] == 1]
    lists = Searcher(sites, metric, rows.resolution).nearest(rows.points[alone], 2)
    return np.concatenate([np.zeros(len(sample) - len(alone)), np.sort(lists.distances[lists.offsets[:-1] + 1])])


class Novelty:
    def __init__(self, rows: Rows, metric: str, own_distances: Floats) -> None:
        self._searcher = Searcher(_sites(rows.points)[0], metric, rows.resolution)
        self._own = own_distances * (1 + 1e-9) + rows.resolution

    def measure(self, points: Floats) -> tuple[Floats, Floats]:
        """Each point's distance to its nearest row, as a rank among the rows' own and as a multiple of the largest."""
        lists = self._searcher.nearest(points, 1)
        distances = lists.distances[lists.offsets[:-1]]
        return np.searchsorted(self._own, distances) / len(self._own), distances / max(self._own[-1], 1e-200)


def _sites(points: Floats) -> tuple[Floats, np.ndarray]:
    """The points without their repeats, which lie next to one another, and each row's place among them."""
    site_of_row = site_of_each_row(points)
    return points[np.diff(site_of_row, prepend=-1) > 0], site_of_row
