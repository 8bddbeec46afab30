"""For `update`: a gain and an offset for each column, which move old rows to where a new setting would measure them."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from knnbayes.features.ordering import GOLDEN_RATIO
from knnbayes.features.rows import site_of_each_row
from knnbayes.features.splits import evenly_spaced
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.tables.schema import LabelledTable

FEWEST_GUIDES = 3
_FEWEST_VALUES = 5
_AMOUNTS = np.linspace(0, 1, 11)
_LEAST_GAIN = 0.15
"""In log squared distance. Merely drawing the old rows together gains about this much."""
_MOST_HELD_OUT = 50
_MOST_ROWS = 300
_NEAREST = 3
_WILD = 3.0
"""In standard deviations. One value further out would set its column's gain."""
_CLEAR_RESEMBLANCE = -1.3
"""A mean of n ranks, each uniform from -1 to 1, falls below -1.3 / sqrt(n) about once in a hundred times."""


class Transfer:
    """Its guides are new rows, each with counterparts among the old: the rows of its sample, or else of its class.

    Whatever cannot be estimated is NaN, and moves nothing. The caller silences NumPy's warnings about that.
    """

    def __init__(self, table: LabelledTable, is_old: Flags, counterparts: Mapping[int, Ints]) -> None:
        guides = _sample(np.array([*counterparts], int))
        self._table = table
        self._is_old = is_old
        self._counterparts = [_sample(counterparts[guide]) for guide in guides]
        self._groups = np.array(table.groups)[guides]
        self.count = len(set(self._groups))
        self._held_out = evenly_spaced(len(guides), _MOST_HELD_OUT)
        self._root_count = min(self.count, _MOST_HELD_OUT) ** 0.5
        # Categories, dates and codes such as 0 and 1 mean the same everywhere.
        is_measured = [
            each.is_number and len(np.unique(column)) > _FEWEST_VALUES
            for each, column in zip(table.schema.features, table.values.T, strict=True)
        ]
        new = table.values[guides]
        mean, variance = _moments(new)
        self._new = np.where(is_measured & (abs(new - mean) <= _WILD * variance**0.5), new, np.nan)
        self._variances = _moments(table.values[is_old])[1] + variance
        self._old_moments = np.array([_moments(table.values[rows]) for rows in self._counterparts])

    def moved(self, rows: Ints, held_out: Ints | None = None) -> Floats:
        """The values of these rows of the table. The groups of any `held_out` rows have no say in the move.

        A move that is not made whole is in doubt. So for an amount t, the old rows' own amounts are spread evenly
        within min(t, 3 (1 - t)) of it, and the fit learns not to rely on the direction of the move.
        """
        values = self._table.values[rows]
        if not self.amounts.any():
            return values
        used = ~np.isin(self._groups, [] if held_out is None else np.array(self._table.groups)[held_out])
        places = 2 * (site_of_each_row(self._table.values)[rows, None] * GOLDEN_RATIO % 1) - 1
        amounts = self.amounts + places * np.minimum(self.amounts, 3 * (1 - self.amounts))
        return values + amounts * self._steps(values, used) * self._is_old[rows, None]

    @cached_property
    def amounts(self) -> Floats:
        """For each column, the share of the whole move that is made.

        It is the least that brings held-out guides as near to their counterparts as any does, within the noise.
        It takes a clearer gain to move at all.
        A column whose old and new values hardly overlap is in other units, and is moved all the way.
        """
        if self.count < FEWEST_GUIDES:
            return np.zeros(1)
        nearest = [np.sort(self._distances(guide, self._counterparts[guide]))[:, :_NEAREST] for guide in self._held_out]
        losses = np.nan_to_num(np.log([_mean(each.T) + 1e-12 for each in nearest]))
        excess = losses - losses[:, [losses.mean(axis=0).argmin()]]
        tolerances = excess.std(axis=0) / self._root_count
        tolerances[0] = 2 * tolerances[0] + _LEAST_GAIN
        is_enough = excess.mean(axis=0) <= tolerances
        values = self._table.values
        alike = values[np.unique(np.concatenate(self._counterparts))]
        is_apart = (_outside(self._new, values[self._is_old]) > 0.5) | (_outside(alike, self._new) > 0.95)
        is_apart[[*self._table.schema.spectrum]] = False
        return np.where(is_apart & (self.count >= _FEWEST_VALUES), 1, _AMOUNTS[is_enough.argmax()])

    def are_pairs(self) -> bool:
        """Whether the whole move brings held-out guides nearer to their counterparts than to others of the class."""
        labels, ranks = self._table.labels, []
        for guide in self._held_out:
            own = self._counterparts[guide]
            others = _sample(np.flatnonzero(self._is_old & np.isin(labels, labels[own])))
            differences = np.subtract.outer(self._distances(guide, own)[-1], self._distances(guide, others)[-1])
            ranks.append(np.nan_to_num(np.sign(differences)).mean())
        return bool(np.mean(ranks) < _CLEAR_RESEMBLANCE / self._root_count)

    def _steps(self, values: Floats, used: Flags) -> Floats:
        """What the whole move adds to old values x, by the `used` guides: (x - m) s' / s + m' - x.

        The guides have the mean m' and the standard deviation s', and their counterparts m and s. So other class
        shares alone move nothing. A column that most guides lack stays as it is.
        """
        new = self._new[used]
        means, variances = self._old_moments[used].swapaxes(0, 1) + 0 * new  # Missing where the guide's value is.
        new_mean, new_variance = _moments(new)
        mean, between = _moments(means)
        gains = np.sqrt(new_variance / (between + _mean(variances)))
        steps = (values - mean) * np.where(np.isfinite(np.log(gains)), gains, 1) + new_mean - values
        return np.nan_to_num(steps) * (_mean(np.isnan(new)) < 0.5)

    def _distances(self, guide: int, rows: Ints) -> Floats:
        """(amounts, rows): mean squares from a guide to old rows that were moved without the help of its group."""
        values = self._table.values[rows]
        moved = values + _AMOUNTS[:, None, None] * self._steps(values, self._groups != self._groups[guide])
        return _mean(((moved - self._new[guide]) ** 2 / self._variances).T).T


def _sample(rows: Ints) -> Ints:
    return rows[evenly_spaced(len(rows), _MOST_ROWS)]


def _mean(values: np.ndarray) -> Floats:
    return np.nansum(values, 0) / np.sum(~np.isnan(values), 0)


def _moments(values: Floats) -> tuple[Floats, Floats]:
    mean = _mean(values)
    return mean, _mean((values - mean) ** 2)


def _outside(values: Floats, others: Floats) -> Floats:
    """The share of each column's values that lie beyond the range of the others."""
    return _mean((values < np.fmin.reduce(others)) | (values > np.fmax.reduce(others)))
