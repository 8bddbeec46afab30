"""Training rows as the models see them."""

from dataclasses import dataclass

import numpy as np

from knnbayes.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Rows:
    """Prepared training rows, in an order that does not depend on how the user's table was arranged.

    Rows are sorted by point and then by label, so identical rows lie next to one another.
    """

    points: Floats
    """(rows, coordinates): gaps filled, categories spread into indicators, and scaled."""
    labels: Ints
    """The class of each row, from 0. In a fold or a resample some classes may have no row."""
    copies: Ints
    """How often each row counts: 1, or more in a bootstrap resample. A row's copies are never its neighbours."""
    class_count: int
    resolution: float = 0.0
    """How far the rounding of the user's numbers can move a distance. Distances closer than this are tied."""

    def class_sizes(self) -> Floats:
        return np.bincount(self.labels, self.copies, self.class_count).astype(np.float64)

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
