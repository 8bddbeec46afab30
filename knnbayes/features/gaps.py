"""What the gaps of a row might hold, given its other values.

A missing number is its regression on the other values, plus the residual of a donor: a training row for which that
regression predicts nearly the same. A missing category is the donor's. The regression is that of probabilistic
principal components, so that one factorisation serves every pattern of gaps.
"""

import numpy as np

from knnbayes.features.coordinates import standard_preparation
from knnbayes.features.dataset import Training
from knnbayes.features.inner_folds import proportional_sample
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Flags, Floats, Ints

COMPLETIONS = 32
_MOST_DONORS = 1000
_SHARE_OF_DONORS = 0.2
"""So many of the nearest are used."""
_FEWEST_DONORS = 8
_MOST_COMPONENTS = 64
_ROWS_PER_COMPONENT = 4
_LEAST_NOISE = 1e-4
"""The variance outside the components, in standardised units. Collinear columns have none of their own."""
_FARTHEST = 1e6


class Donors:
    def __init__(self, training: Training, used: Ints, rows: Rows) -> None:
        """`rows` are the prepared forms of the `used` training rows. Only their ranks count, to order the donors."""
        donors, class_places = proportional_sample(rows, _MOST_DONORS)
        self._values = training.values[used[donors]]
        self._classes = class_places[rows.labels[donors]]
        self._preparation = standard_preparation(training, self._values)
        points = self._preparation.apply(self._values)
        self._centre = points.mean(axis=0)
        self._points = points - self._centre
        _, strengths, axes = np.linalg.svd(self._points, full_matrices=False)
        variances = strengths**2 / len(points)
        count = min(_MOST_COMPONENTS, len(points) // _ROWS_PER_COMPONENT + 1, len(axes))
        self._noise = max(variances[count:].sum() / max(points.shape[1] - count, 1), _LEAST_NOISE)
        self._loadings = axes[:count].T * np.sqrt(np.maximum(variances[:count] - self._noise, 0))
        self._products = self._loadings.T @ self._loadings
        self._scores = self._points @ self._loadings

    def completions(self, values: Floats) -> Floats:
        """(rows, completions, features), equally likely. A gap that no donor can fill stays a gap."""
        completed = np.repeat(values[:, None], COMPLETIONS, axis=1)
        points = np.clip(self._preparation.apply(values), -_FARTHEST, _FARTHEST) - self._centre
        patterns, pattern_of_row = np.unique(np.packbits(np.isnan(values), axis=1), axis=0, return_inverse=True)
        for pattern in range(len(patterns)):
            alike = np.flatnonzero(pattern_of_row == pattern)
            gaps = np.isnan(values[alike[0]])
            completed[np.ix_(alike, np.arange(COMPLETIONS), gaps)] = self._fillings(points[alike], gaps)
        return completed

    def _fillings(self, points: Floats, gaps: Flags) -> Floats:
        """(points, completions, gaps).

        With loadings W and noise variance s, the hidden coordinates h are expected from the observed ones o at

            W_h (W_o' W_o + s I)^-1 W_o' x_o.
        """
        preparation = self._preparation
        hidden = gaps[preparation.sources]
        lacking = np.isnan(self._values[:, gaps]).sum(axis=1)
        donors = np.flatnonzero(lacking <= np.sort(lacking)[:_FEWEST_DONORS][-1])
        loadings = self._loadings[hidden]
        held = self._points[np.ix_(donors, hidden)]
        information = self._products - loadings.T @ loadings + self._noise * np.eye(loadings.shape[1])
        regression = np.linalg.solve(information, loadings.T)
        expected = points[:, ~hidden] @ self._loadings[~hidden] @ regression
        of_donors = (self._scores[donors] - held @ loadings) @ regression

        # Donors lined up by class and residual are sampled evenly, which is far less noisy than at random.
        order = np.lexsort(((held - of_donors).sum(axis=1).round(6), self._classes[donors]))
        donors = donors[order]
        of_donors = of_donors[order]
        count = min(max(int(_SHARE_OF_DONORS * len(donors)), _FEWEST_DONORS), len(donors))
        numbers = preparation.numbers()[hidden] & (preparation.factors[hidden] > 0)
        columns = np.flatnonzero(gaps).searchsorted(preparation.sources[hidden][numbers])
        # These turn the hidden coordinates that are numbers back into table values.
        factors = preparation.factors[hidden][numbers]
        limits = preparation.limits[:, hidden][:, numbers]
        centres = preparation.centres[hidden][numbers]
        fillings = np.empty((len(points), COMPLETIONS, gaps.sum()))
        for filling, mean in zip(fillings, expected, strict=True):
            distances = ((of_donors - mean) ** 2).sum(axis=1)
            near = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1] * (1 + 1e-6) + 1e-9)
            chosen = near[((np.arange(COMPLETIONS) + 0.5) * len(near) / COMPLETIONS).astype(np.int64)]
            filling[:] = self._values[np.ix_(donors[chosen], gaps)]
            shifts = (mean - of_donors[chosen])[:, numbers] / factors
            own = np.clip(filling[:, columns], *limits)
            typical = centres + (mean + self._centre[hidden])[numbers] / factors
            filling[:, columns] = np.where(np.isnan(own), typical, own + shifts)
        return fillings
