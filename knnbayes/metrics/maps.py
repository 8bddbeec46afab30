"""The kinds of metric: a linear map, ranks, distances to the classes, and the leaves of a `forest`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from knnbayes.metrics.filter_bank import FilterBank
from knnbayes.metrics.forest import ForestMetric
from knnbayes.neighbours.search import manhattan_distances
from knnbayes.support.arrays import Floats, Ints, block_slices, require_numbers

# Coordinates are held within this, where squares cannot overflow and every training row is equally far already.
_FARTHEST = 1e30
_POINTS_PER_BLOCK = 1024


class SpatialMetric:
    """A metric whose `apply` gives coordinates, which can be searched and drawn. It is Euclidean by default."""

    is_spatial = True

    def squared_distances(self, first: Floats, second: Floats) -> Floats:
        """Between two sets of mapped points."""
        return squared_distances(first, second)


@dataclass(frozen=True)
class LinearMetric(SpatialMetric):
    """Euclidean distance after x -> ((x - centre) * scales) @ axes."""

    kind: ClassVar[str] = "linear"
    name: str
    centre: Floats
    scales: Floats
    axes: Floats | None
    """(coordinates, dimensions), or None for a metric that only weighs each coordinate."""
    relevance: Floats
    """How much each coordinate matters: non-negative, and summing to 1."""

    def apply(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = np.clip((points - self.centre) * self.scales, -_FARTHEST, _FARTHEST)
        return scaled if self.axes is None else scaled @ self.axes

    def check(self, coordinates: int) -> None:
        for values in (self.centre, self.scales, self.relevance):
            require_numbers(values, (coordinates,), f"the {self.name} metric")
        if self.axes is not None:
            require_numbers(self.axes, (coordinates, None), f"the {self.name} metric")


@dataclass(frozen=True)
class RankMetric(SpatialMetric):
    """Manhattan distance between weighted ranks. A value beyond the training range takes the rank of its end."""

    kind: ClassVar[str] = "ranks"
    name: str
    columns: Ints
    """The coordinates used."""
    knots: Floats
    """(columns, knots): rising quantiles of each column."""
    ranks: Floats
    """(columns, knots): the rank of each knot times the column's weight. Equal values share their mean rank."""
    relevance: Floats

    def apply(self, points: Floats) -> Floats:
        mapped = np.empty((len(points), len(self.columns)))
        for place, column in enumerate(self.columns):
            mapped[:, place] = np.interp(points[:, column], self.knots[place], self.ranks[place])
        return mapped

    def squared_distances(self, first: Floats, second: Floats) -> Floats:
        """Manhattan distances between two sets of mapped points. They are squared Euclidean ones in a larger space."""
        return manhattan_distances(np.ascontiguousarray(first), np.ascontiguousarray(second.T))


@dataclass(frozen=True)
class ClassMetric(SpatialMetric):
    """Euclidean distance between points' lists of Mahalanobis distances, one to each class under its own covariance.

    With z = pooled.apply(x) - means[g], the squared distance to class g is
    precisions[g] * |z|^2 - the sum of (z @ axis)^2 over the axes that g owns.
    """

    kind: ClassVar[str] = "classwise"
    name: str
    pooled: LinearMetric
    means: Floats
    """(classes with rows, dimensions)."""
    precisions: Floats
    axes: Floats
    """(dimensions, axes): at least one for each class, and no more than it has rows."""
    first_axes: Ints
    """Where each class's run of axes starts."""
    centre: Floats
    """The training rows' mean list, which is subtracted."""

    relevance: ClassVar[None] = None

    def apply(self, points: Floats) -> Floats:
        owners = np.searchsorted(self.first_axes, np.arange(self.axes.shape[1]), side="right") - 1
        offsets = np.einsum("ad,da->a", self.means[owners], self.axes)
        squares = np.empty((len(points), len(self.means)))
        for block in block_slices(len(points), _POINTS_PER_BLOCK):
            mapped = self.pooled.apply(points[block])
            along_axes = np.add.reduceat((mapped @ self.axes - offsets) ** 2, self.first_axes, axis=1)
            squares[block] = self.precisions * squared_distances(mapped, self.means) - along_axes
        return np.sqrt(np.maximum(squares, 0)) - self.centre


@dataclass(frozen=True)
class SpectralMetric:
    """Another metric, between the standardised bands that a filter bank makes of a spectrum."""

    kind: ClassVar[str] = "spectral"
    name: str
    filters: FilterBank
    centre: Floats
    scales: Floats
    inner: "Metric"
    relevance: Floats

    @property
    def is_spatial(self) -> bool:
        return self.inner.is_spatial

    def apply(self, points: Floats) -> Floats:
        return self.inner.apply((self.filters.apply(points) - self.centre) * self.scales)

    def squared_distances(self, first: Floats, second: Floats) -> Floats:
        return self.inner.squared_distances(first, second)


@dataclass(frozen=True)
class Unskew:
    """Each coordinate becomes log(1 + c (x - median)) / c, for its curvature c. At c = 0 that is x - median.

    Where c (x - median) is below -bend, the logarithm goes on as its tangent, so that every value has an image.
    """

    medians: Floats
    curvatures: Floats
    bends: Floats

    def apply(self, points: Floats) -> Floats:
        images = np.clip(points - self.medians, -_FARTHEST, _FARTHEST)
        curved = np.flatnonzero(self.curvatures)
        scaled = images[:, curved] * self.curvatures[curved]
        within = np.maximum(scaled, -self.bends[curved])
        images[:, curved] = (np.log1p(within) + (scaled - within) / (1 + within)) / self.curvatures[curved]
        return images


@dataclass(frozen=True)
class TransformedMetric(SpatialMetric):
    """A linear metric between unskewed points."""

    kind: ClassVar[str] = "transformed"
    name: str
    transform: Unskew
    inner: LinearMetric

    @property
    def relevance(self) -> Floats:
        return self.inner.relevance

    def apply(self, points: Floats) -> Floats:
        return self.inner.apply(self.transform.apply(points))


@dataclass(frozen=True)
class MatchingMetric:
    """The mean of a linear metric and the share of the many-level categories in which two rows differ.

    It reads a point followed by the codes of those categories, so every level counts, with or without an indicator.
    """

    kind: ClassVar[str] = "matching"
    name: str
    inner: LinearMetric

    is_spatial: ClassVar[bool] = False
    relevance: ClassVar[None] = None

    def apply(self, points: Floats) -> Floats:
        width = len(self.inner.centre)
        return np.column_stack([self.inner.apply(points[:, :width]), np.nan_to_num(points[:, width:], nan=-1)])

    def squared_distances(self, first: Floats, second: Floats) -> Floats:
        width = len(self.inner.centre)
        differing = np.mean(first.T[width:, :, None] != second.T[width:, None], axis=0)
        return (squared_distances(first[:, :width], second[:, :width]) + differing) / 2


Metric = LinearMetric | RankMetric | ClassMetric | ForestMetric | SpectralMetric | TransformedMetric | MatchingMetric


def squared_distances(first: Floats, second: Floats) -> Floats:
    """For centred points, where expanding the square loses nothing that a smooth kernel would notice."""
    squares = (-2 * first) @ second.T
    squares += np.einsum("ij,ij->i", first, first)[:, None]
    squares += np.einsum("ij,ij->i", second, second)
    return np.maximum(squares, 0, out=squares)
