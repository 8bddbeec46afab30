"""Rows that lie far closer to others than a smooth spread would put them: near copies, and rows made by SMOTE."""

import numpy as np

from knnbayes.design.agreement import agreement
from knnbayes.features.dataset import Training
from knnbayes.features.rows import site_of_each_row
from knnbayes.features.splits import evenly_spaced
from knnbayes.support.arrays import Floats, Ints

_PROBES = 200
_FEWEST_PROBES = 20
_MOST_TERMS = 10_000_000
_COLUMNS = 3, 200
"""The fewest and the most that are used. In fewer, rounding makes clumps and lines by itself."""
_LARGEST_CLUMP = 24
_CLEAR_GAP = 10.0
"""In median gaps. Of rows spread smoothly, about 2% have one so large among their nearest."""
_SHARE_IN_CLUMPS = 0.35
_LEAST_KAPPA = 0.5
_COMMONEST_VALUE = 0.2
_FEWEST_VALUES = 20
"""A column with fewer values, or with one in more of the rows, makes clumps by itself."""
_STRAIGHT = 0.9999
"""The cosine of less than a degree."""
_LEAST_DEPTH = 0.2
_SHARE_ON_LINES = 0.02, 0.25
"""The most in a class of real rows, and the least in one that was filled up."""


class Neighbourhoods:
    """The nearest rows to some evenly spaced probes, among the distinct rows and by the columns that vary freely."""

    def __init__(self, training: Training, points: Floats, sites: Ints) -> None:
        self._training = training
        self._points = points
        self._sites = sites
        self._labels = training.labels[np.diff(sites, prepend=-1) > 0]
        self._probes = evenly_spaced(len(points), min(max(_MOST_TERMS // len(points), _FEWEST_PROBES), _PROBES))
        lengths = np.einsum("ij,ij->i", points, points)
        count = min(_LARGEST_CLUMP, len(points) // 2)
        nearest = np.array(
            [np.argpartition(lengths - 2 * points @ points[at], count)[: count + 1] for at in self._probes]
        )
        distances = np.linalg.norm(points[nearest] - points[self._probes, None], axis=2)
        order = np.argsort(distances, axis=1)[:, 1:]
        self._nearest = np.take_along_axis(nearest, order, 1)
        self._distances = np.take_along_axis(distances, order, 1) + 1e-12

    @classmethod
    def of(cls, training: Training) -> "Neighbourhoods | None":
        """None for a table with too few rows or continuous columns to tell."""
        columns = [place for place in training.column_order if not training.schema.features[place].categories]
        numbers = training.values[:, np.array(columns, int)[evenly_spaced(len(columns), _COLUMNS[1])]]
        sample = numbers[evenly_spaced(len(numbers), _PROBES)]
        counts = [np.unique(column, return_counts=True)[1] for column in sample.T]
        are_free = [len(each) > _FEWEST_VALUES and each.max() < _COMMONEST_VALUE * len(sample) for each in counts]
        numbers = numbers[:, np.array(are_free, bool)]
        sites = site_of_each_row(np.nan_to_num(numbers, nan=np.inf))
        if numbers.shape[1] < _COLUMNS[0] or sites[-1] < _LARGEST_CLUMP:
            return None
        known = np.ma.masked_invalid(numbers[np.diff(sites, prepend=-1) > 0])
        return cls(training, ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0), sites)

    def clumps(self) -> Ints | None:
        """A number for each row's clump, if many rows lie in tight clumps that agree in their class.

        Where rows are spread smoothly, j log(d[j + 1] / d[j]) has the same exponential distribution for each j-th
        nearest row, whatever the dimension. The edge of a clump is an outlier among these gaps.
        """
        distances = self._distances
        gaps = np.diff(np.log(distances), axis=1) * np.arange(1, distances.shape[1])
        last = gaps.argmax(axis=1)
        has_edge = gaps.max(axis=1) > _CLEAR_GAP * np.median(gaps[gaps > 1e-9])
        # A small class that lies apart is a clump too, and no set of copies.
        has_edge &= 3 * (last + 2) <= np.bincount(self._labels)[self._labels[self._probes]]
        if max(has_edge.mean(), self._by_class(has_edge).max() / 2) < _SHARE_IN_CLUMPS:
            return None
        from scipy.sparse.csgraph import connected_components
        from scipy.spatial import KDTree

        inside, outside = (distances[has_edge, last[has_edge] + step] for step in (0, 1))
        tree = KDTree(self._points)
        near = tree.sparse_distance_matrix(tree, np.median(np.sqrt(inside * outside)), output_type="coo_matrix")
        clumps = connected_components(near, directed=False)[1][self._sites].astype(np.int64)
        labels = self._training.labels
        is_one_class = np.ptp(labels[np.bincount(clumps)[clumps] > 1]) == 0
        are_small = np.bincount(clumps[np.diff(self._sites, prepend=-1) > 0]).max() <= min(
            _LARGEST_CLUMP, len(clumps) / 4
        )
        return clumps if are_small and (is_one_class or agreement(clumps, labels).reaches(_LEAST_KAPPA)) else None

    def interpolated_class(self) -> int | None:
        """A class in which many rows lie on the line between two others, where in another class hardly any do."""
        directions = (self._points[self._nearest] - self._points[self._probes, None]) / self._distances[..., None]
        directions *= (self._labels[self._nearest] == self._labels[self._probes, None])[..., None]
        cosines = directions @ directions.swapaxes(1, 2)
        # Where a class fills only a line or a plane, its rows lie between others by themselves.
        is_between = _has_depth(directions) & (cosines.min(axis=(1, 2)) < -_STRAIGHT)
        shares = self._by_class(is_between)
        label = int(shares.argmax())
        # Rounded values lie on a lattice, which has many lines.
        own = self._points[self._labels == label]
        is_fine = np.median([len(np.unique(column)) for column in own.T]) > len(own) / 2
        has_real_class = (shares[shares >= 0] <= _SHARE_ON_LINES[0]).any()
        if shares[label] < _SHARE_ON_LINES[1] or not is_fine or not has_real_class:
            return None
        # Lines that are all parallel come from a design, or from columns that were computed from one another.
        lines = directions[np.arange(len(cosines)), cosines.min(axis=2).argmin(axis=1)]
        return label if _has_depth(lines[is_between & (self._labels[self._probes] == label)]) else None

    def _by_class(self, hits: np.ndarray) -> Floats:
        """Their share among the probes of each class, or -1 for a class with few probes."""
        labels = self._labels[self._probes]
        counts = np.bincount(labels)
        return np.where(counts >= _FEWEST_PROBES, np.bincount(labels, hits) / np.maximum(counts, 1), -1)


def _has_depth(directions: Floats) -> np.ndarray:
    """Whether directions, which lie along the last two axes, span three dimensions or more."""
    strengths = np.linalg.svd(directions, compute_uv=False)
    return strengths[..., 2] > _LEAST_DEPTH * strengths[..., 0]
