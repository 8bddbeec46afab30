"""Training rows as the models see them."""

from dataclasses import dataclass, replace

import numpy as np

from knnbayes.support.arrays import Floats, Ints

_MAPPED_RESOLUTION = 1e-12


def site_of_each_row(points: Floats) -> Ints:
    """Number the distinct points from 0. Identical rows lie next to one another."""
    return np.concatenate([[0], np.cumsum((points[1:] != points[:-1]).any(axis=1))])


@dataclass(frozen=True)
class Rows:
    """Prepared training rows, in an order that does not depend on how the user's table was arranged.

    Rows are sorted by point and then by label, so identical rows lie next to one another.
    """

    points: Floats
    """(rows, coordinates): gaps filled, categories spread into indicators, and scaled."""
    labels: Ints
    """The class of each row, by its code. In a fold or a resample some classes may have no row."""
    copies: Ints
    """How often each row counts: 1, or more in a bootstrap resample. A row's copies are never its neighbours."""
    class_count: int
    resolution: float = 0.0
    """How far the rounding of the user's numbers can move a distance. Distances closer than this are tied."""
    groups: Ints | None = None
    """A number for each row's subject, sample or batch. Rows of one group are never one another's neighbours."""
    levels: Floats | None = None
    """(rows, categories): the codes of the categories that have too many levels to be spread. A gap is NaN."""
    weights: Floats | None = None
    """Sampling weights, with a mean of 1 over the whole table. A row counts by its weight, and is still one case."""

    def subset(self, chosen: Ints) -> "Rows":
        return replace(
            self,
            points=self.points[chosen],
            labels=self.labels[chosen],
            copies=self.copies[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            levels=None if self.levels is None else self.levels[chosen],
            weights=None if self.weights is None else self.weights[chosen],
        )

    def mapped_to(self, points: Floats | None) -> "Rows":
        """At the points to which a learned metric has mapped them, if there is one."""
        return self if points is None else replace(self, points=points, resolution=_MAPPED_RESOLUTION)

    def units(self) -> Ints:
        """Each row's group, or without groups its own number."""
        return np.arange(len(self.labels)) if self.groups is None else self.groups

    def largest_group(self) -> int:
        """In rows, with copies counted once."""
        return 1 if self.groups is None else int(np.bincount(self.groups).max())

    def weighted_copies(self) -> Floats:
        """How much of the population each row stands for."""
        return self.copies * (1.0 if self.weights is None else self.weights)

    def class_shares(self) -> Floats:
        return self.class_sizes() / self.weighted_copies().sum()

    def class_sizes(self) -> Floats:
        return np.bincount(self.labels, self.weighted_copies(), self.class_count).astype(np.float64)

    def check(self) -> None:
        """Raise ValueError unless compiled code can index with these rows."""
        if not (
            self.points.ndim == 2
            and self.points.dtype == np.float64
            and self.labels.dtype.kind == self.copies.dtype.kind == "i"
            and self.labels.shape == self.copies.shape == self.points.shape[:1]
            and 0 <= self.labels.min() <= self.labels.max() < self.class_count
            and self.copies.min() > 0
            and np.isfinite(self.points).all()
            and 0 <= self.resolution < np.inf
        ):
            raise ValueError("its prepared rows do not fit together")


def label_correlation(rows: Rows) -> float:
    """The correlation of two labels of one group: how far their agreement goes from chance towards certainty."""
    if rows.groups is None:
        return 0.0
    _, cells = np.unique(rows.groups * rows.class_count + rows.labels, return_counts=True)
    sizes = np.bincount(rows.groups)
    shares = np.bincount(rows.labels) / len(rows.labels)
    pairs = sizes @ (sizes - 1)
    chance = shares @ shares
    if pairs == 0 or chance == 1:
        return 0.0
    return max(float((cells @ (cells - 1) / pairs - chance) / (1 - chance)), 0.0)


def independence(rows: Rows) -> Floats:
    """Each row's part of the effective sample size: 1 / (1 + (rows in its group - 1) * correlation), after Kish."""
    if rows.groups is None:
        return np.ones(len(rows.labels))
    return 1 / (1 + (np.bincount(rows.groups)[rows.groups] - 1) * label_correlation(rows))


def effective_sizes(rows: Rows) -> Floats:
    """How far each row counts in a likelihood. The sum is the number of independent rows that would say as much.

    Sampling weights w are scaled by sum(w) / sum(w^2), so that they add up to Kish's effective sample size.
    """
    weighted = rows.weighted_copies()
    return weighted * independence(rows) * (weighted.sum() / (weighted @ (weighted / rows.copies)))
