"""`Model.check`, `predict` and `report --test`: is a table like the training rows? docs/methods.md has the rules."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from knnbayes.design.copies import chance_of_equal_rows, row_hashes
from knnbayes.design.names import numbered, spelling_key
from knnbayes.features.dataset import missing_cells
from knnbayes.features.splits import evenly_spaced
from knnbayes.findings import Finding, warning
from knnbayes.model import Model
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables.columns.categories import UNSEEN
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.two_sample import (
    Shares,
    divergence,
    effective_units,
    excess,
    mahalanobis_terms,
    shares_by_class,
    shares_of,
)

_CELLS_IN_A_SAMPLE = 200_000
_ROWS_IN_A_SAMPLE = (200, 2_000)
_FEWEST_OF_A_CLASS = 20
_ROWS_FOR_DRIFT = 300
_COLUMNS_FOR_DRIFT = 400
_FOLDS = 4
_QUANTILES = np.array([0, 0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1, 1])
_FENCES = [0, -1]
_ENDS = [1, -2]
_MEDIAN = 5
"""Places among the quantiles. The fences lie beyond the ends, by a share of the ends' distance from the median."""
_FENCE_MARGIN = 0.2
_UNITS_FOR_THE_UNHEARD_OF = 40
"""A small class counts as this large for gaps and for values beyond the fences, which no small sample explains."""
_DISTANCE_QUANTILES = (0.5, 0.75, 0.9, 0.98)
_MANY = 0.2
"""A share of the rows."""
_OTHER_SIZE = 2.0
"""A factor, in the 95% point of a column's absolute values."""
_OTHER_UNIT = 6.0
_MOST_DESCRIBED = 4


def check_table(model: Model, blocks: Iterable[QueryBlock]) -> list[Finding]:
    """Rows like the training rows give none."""
    return TableCheck(model, blocks).findings()


class _Reference:
    """What new rows are compared with: a sample of each class of the training rows, and the hashes of them all."""

    def __init__(self, model: Model) -> None:
        training = model.training
        self.schema = training.schema
        self.preprocessed = model.preparation.preprocessed
        features = self.schema.features
        self.is_category = np.array([bool(feature.categories) for feature in features])
        # Later dates are what a model in use should expect.
        self.is_number = ~self.is_category & ~np.array([feature.is_date for feature in features])
        self.sample_size = int(np.clip(_CELLS_IN_A_SAMPLE // len(features), *_ROWS_IN_A_SAMPLE))

        self.size_quantile = 0.5 if training.parent_id else 0.95
        """What shows a column's unit. The few rows of an update cannot show how long a tail is."""
        rows = model.typical_rows
        classes = (np.flatnonzero(training.labels == label) for label in range(training.class_count))
        members = [typical if len(typical := np.intersect1d(own, rows)) else own for own in classes]
        each = max(self.sample_size // len(members), _FEWEST_OF_A_CLASS)
        chosen = np.sort(np.concatenate([own[evenly_spaced(len(own), each)] for own in members]))
        units = training.units
        self.values = training.values[chosen]
        self.typical = training.values[rows[evenly_spaced(len(rows), self.sample_size)]]
        """With the classes in their own shares, for the messages."""
        self.labels = training.labels[chosen]
        self.units = units[chosen]
        self.rows_per_unit = len(units) / effective_units(units)
        self.least_units = min(_UNITS_FOR_THE_UNHEARD_OF, effective_units(self.units))
        self.group_keys = frozenset(map(spelling_key, filter(None, training.group_names)))

        hashes = row_hashes(training.values)
        self.hashes, kinds = np.unique(hashes, return_inverse=True)
        kinds_in_units = np.unique(kinds * len(units) + units) // len(units)
        has_twin = (np.bincount(kinds_in_units) > 1)[kinds, None]
        self.twins = shares_by_class(has_twin, training.labels, units)
        self.chance_of_a_twin = len(self.hashes) * chance_of_equal_rows(self.values)

    def by_class(self, hits: Flags, unknown: Flags | None = None) -> Shares:
        return shares_by_class(hits, self.labels, self.units, unknown)

    @cached_property
    def measured(self) -> Floats:
        return self.measurements(self.values)

    @cached_property
    def typical_measured(self) -> Floats:
        return self.measurements(self.typical)

    def measurements(self, values: Floats) -> Floats:
        """As the model sees them, after any `--preprocess`, with NaN for gaps and unseen categories."""
        unknown = missing_cells(self.schema, values) | (self.is_category & (values == UNSEEN))
        return np.where(unknown, np.nan, self.preprocessed(values))

    def sizes_beside(self, measured: Floats) -> Floats:
        """(2, features): a quantile of the absolute values, here and in other rows, with the smaller first."""
        return np.sort(
            [_quantiles(np.abs(each), [self.size_quantile])[0] for each in (self.measured, measured)], axis=0
        )

    @cached_property
    def cuts(self) -> Floats:
        """(cuts, features): quantiles of a number, and the commonest levels of a category."""
        cuts = _quantiles(self.measured, _QUANTILES)
        cuts[_FENCES] += _FENCE_MARGIN * (cuts[_ENDS] - cuts[_MEDIAN])
        for column in np.flatnonzero(self.is_category):
            levels, counts = np.unique(self.measured[:, column], return_counts=True)
            cuts[:, column] = np.resize(levels[np.argsort(-counts, kind="stable")], len(cuts))
        return cuts

    def tails(self, measured: Floats) -> Flags:
        """(cuts, rows, features): whether a number is beyond each cut, away from the median, or a category is it."""
        is_low = _QUANTILES < 0.5
        tails = np.concatenate([measured < self.cuts[is_low, None], measured > self.cuts[~is_low, None]])
        tails[..., self.is_category] = measured[:, self.is_category] == self.cuts[:, None, self.is_category]
        return tails

    @cached_property
    def tail_shares(self) -> Shares:
        least = np.zeros(self.cuts.shape)
        least[_FENCES] = self.least_units * self.is_number
        return self.by_class(self.tails(self.measured), np.isnan(self.measured)).with_at_least(least)

    @cached_property
    def gap_shares(self) -> Shares:
        return self.by_class(missing_cells(self.schema, self.values)).with_at_least(self.least_units)

    @cached_property
    def unseen_shares(self) -> Shares:
        """Good and Turing's estimate: a new row has an unseen category as often as a held-out unit has."""
        is_lone = np.zeros(self.values.shape, bool)
        for column in np.flatnonzero(self.is_category):
            levels = np.unique(self.values[:, column], return_inverse=True)[1]
            levels_in_units = np.unique([levels, self.units], axis=1)[0]
            is_lone[:, column] = np.bincount(levels_in_units)[levels] == 1
        return self.by_class(is_lone)


class TableCheck:
    """Takes a table a block at a time. It counts repeats in every row, and tests the rest on a sample of fixed size."""

    def __init__(self, model: Model, blocks: Iterable[QueryBlock] = ()) -> None:
        self._reference = model.once("check", lambda: _Reference(model))
        self._names = np.array([feature.name for feature in model.training.schema.features], object)
        self._rng = np.random.default_rng(0)
        self._values: Floats = np.empty((0, len(self._names)))
        self._priorities = np.empty(0)
        self._groups = np.empty(0, object)
        self._known_groups: dict[str, None] = {}
        self._rows = 0
        self.repeated_rows = 0
        """How many have exactly the values of a training row."""
        for block in blocks:
            self.add(block)

    def watching(self, blocks: Iterable[QueryBlock]) -> Iterator[QueryBlock]:
        for block in blocks:
            self.add(block)
            yield block

    def add(self, block: QueryBlock) -> None:
        reference = self._reference
        count = len(block.values)
        self._rows += count
        self.repeated_rows += int(self._is_repeat(block).sum())
        if block.groups and reference.group_keys:
            names = filter(None, dict.fromkeys(block.groups))
            self._known_groups |= dict.fromkeys(name for name in names if spelling_key(name) in reference.group_keys)

        # The rows of least random priority are a uniform sample, however the table is cut into blocks.
        priorities = self._rng.random(count)
        is_full = len(self._priorities) == reference.sample_size
        entering = np.flatnonzero(priorities < (self._priorities.max() if is_full else 1))
        groups = np.array([block.groups[row] if block.groups else "" for row in entering], object)
        priorities = np.concatenate([self._priorities, priorities[entering]])
        kept = np.argsort(priorities, kind="stable")[: reference.sample_size]
        self._priorities = priorities[kept]
        self._values = np.concatenate([self._values, block.values[entering]])[kept]
        self._groups = np.concatenate([self._groups, groups])[kept]

    def _is_repeat(self, block: QueryBlock) -> Flags:
        known, hashes = self._reference.hashes, row_hashes(block.values)
        is_repeat = known.take(known.searchsorted(hashes), mode="clip") == hashes
        is_repeat[is_repeat] = ~np.isnan(block.values[is_repeat]).all(axis=1)
        return is_repeat

    def familiarity(self, block: QueryBlock) -> Ints:
        """Of rows that were added: 2 for one of a training group, 1 for one with a training row's values, else 0."""
        is_of_group = [name in self._known_groups for name in block.groups] if block.groups else False
        return np.where(is_of_group, 2, self._is_repeat(block))

    def least_known(self) -> int:
        """The `familiarity` from which a row counts as one that training had."""
        return 1 if self._repeats_beyond_chance() else 2

    def findings(self) -> list[Finding]:
        # One row proves nothing about a batch, and `predict` names a row that lies far out by itself.
        found = self._about_the_batch() if self._units(len(self._values)) > 1 else []
        return [finding for finding in (*found, self._overlap()) if finding]

    def other_scales(self, are_far_out: Flags, are_unfit: Flags) -> Finding | None:
        """Of the rows so far: the columns that are clearly in other units, and not merely shifted or selected.

        `are_far_out` marks columns with most values beyond their fences, and `are_unfit` those whose sizes say nothing.
        """
        reference = self._reference
        measured = reference.measurements(self._values)
        smaller, larger = reference.sizes_beside(measured)
        is_resized = (larger > _OTHER_UNIT * smaller) & (smaller > 0) & ~are_unfit
        if not (suspects := (are_far_out | is_resized) & reference.is_number).any():
            return None
        return self._scale(measured, suspects & self._is_rescaled(measured, self._excess(measured)))

    def _excess(self, measured: Floats) -> Floats:
        tails = self._shares(self._reference.tails(measured), np.isnan(measured))
        return excess(tails, self._reference.tail_shares, len(self._names))

    def _about_the_batch(self) -> list[Finding | None]:
        reference = self._reference
        measured = reference.measurements(self._values)
        beyond = self._excess(measured)
        has_moved = beyond.any(axis=0) & (reference.is_number | reference.is_category)
        is_rescaled = self._is_rescaled(measured, beyond)
        return [
            self._scale(measured, is_rescaled),
            self._gaps(),
            self._categories(),
            self._drift(measured, has_moved & ~is_rescaled, reference.is_number & ~is_rescaled),
        ]

    def _units(self, rows: int) -> float:
        """How many independent units the first rows of the sample hold. Unnamed groups are as large as in training."""
        if self._groups.any():
            return effective_units(numbered(self._groups[:rows].tolist()))
        return min(rows, self._rows / self._reference.rows_per_unit)

    def _shares(self, hits: Flags, unknown: Flags | None = None) -> Shares:
        return shares_of(hits, self._units(hits.shape[-2]), unknown)

    def _is_rescaled(self, measured: Floats, beyond: Floats) -> Flags:
        """Numbers of which many lie beyond the training range, or that differ and have also changed their size."""
        reference = self._reference
        is_outside = (beyond[_FENCES + _ENDS] > _MANY).any(axis=0)
        # Logs of counts can lie within the range of the counts, but are not whole numbers.
        were_whole = ~(reference.measured % 1 > 0).any(axis=0)
        fractions = self._shares(measured % 1 > 0, np.isnan(measured))
        none = reference.by_class(np.zeros(reference.values.shape, bool))
        are_fractions = were_whole & (excess(fractions, none, len(self._names)) > _MANY)

        smaller, larger = reference.sizes_beside(measured)
        is_resized = (are_fractions | beyond.any(axis=0)) & (larger > _OTHER_SIZE * smaller)
        is_rescaled = reference.is_number & (is_outside | is_resized)
        # A spectrum has one unit. Whatever else moves it, or a part of it, is drift.
        if spectrum := list(reference.schema.spectrum):
            is_rescaled[spectrum] &= is_resized[spectrum].mean() > 0.9
        return is_rescaled

    def _scale(self, measured: Floats, is_rescaled: Flags) -> Finding | None:
        columns = np.flatnonzero(is_rescaled)
        remedy = "Convert to the training units, and check for codes such as 0 that stand for a missing value."
        if len(self._reference.schema.classes) == 1:
            remedy = "Many rows of other classes would do that. So would other units, or 0 for a missing value."
        return self._finding(
            "scale",
            columns,
            f"{counted(len(columns), 'column is', 'columns are')} on another scale than in training",
            (self._comparison(measured, column) for column in columns.tolist()),
            remedy,
        )

    def _comparison(self, measured: Floats, column: int) -> str:
        reference = self._reference
        new = measured[:, [column]]
        usual = reference.typical_measured[:, [column]]
        if reference.is_number[column]:
            return f"is mostly {_range_in_words(new)}, and was {_range_in_words(usual)}"
        levels = reference.cuts[:, column]
        shares, usual_shares = ((each == levels).sum(axis=0) / max(np.isfinite(each).sum(), 1) for each in (new, usual))
        most = np.abs(shares - usual_shares).argmax()
        name = reference.schema.features[column].categories[int(levels[most])]
        return f"is {quoted(name)} in {shares[most]:.0%} of the rows, and was in {usual_shares[most]:.0%}"

    def _gaps(self) -> Finding | None:
        reference = self._reference
        gaps = self._shares(missing_cells(reference.schema, self._values))
        columns = _largest_first(excess(gaps, reference.gap_shares, len(self._names)))
        usual = missing_cells(reference.schema, reference.typical).mean(axis=0)
        return self._finding(
            "gaps",
            columns,
            f"{counted(len(columns), 'column has', 'columns have')} far more missing values than in training",
            (f"is {gaps.shares[column]:.0%} missing, and was {usual[column]:.0%}" for column in columns),
            "Expect more errors than the held-out scores say. Supply the values, or fit again with `drop`.",
        )

    def _categories(self) -> Finding | None:
        reference = self._reference
        unseen = self._shares(reference.is_category & (self._values == UNSEEN))
        columns = _largest_first(excess(unseen, reference.unseen_shares, int(reference.is_category.sum())))
        return self._finding(
            "categories",
            columns,
            f"{counted(len(columns), 'column has', 'columns have')} many categories that training never saw",
            (f"in {unseen.shares[column]:.0%} of the rows" for column in columns),
            "Spell them as in training, or fit again with rows that have them.",
        )

    def _drift(self, measured: Floats, has_moved: Flags, is_usable: Flags) -> Finding | None:
        columns: Ints = np.flatnonzero(has_moved)
        details: Iterable[str] = (self._comparison(measured, column) for column in columns.tolist())
        subject = "The rows have drifted from the training rows, by more than other class shares would explain"
        if not len(columns):
            columns = self._jointly_moved(measured, np.flatnonzero(is_usable))
            details = ("" for _ in columns)
            subject += ". The columns no longer vary together as they did, above all"
        remedy = (
            "The held-out scores, sets and intervals may not hold here. Look for a change of instrument, site or "
            "population. If there is one, bring the model to it with update."
        )
        if len(self._reference.schema.classes) == 1:
            remedy = "Many rows of other classes would do that. If some are known to be its own, check those alone."
        return self._finding("drift", columns, subject, details, remedy)

    def _jointly_moved(self, measured: Floats, usable: Ints) -> Ints:
        """If the rows' Mahalanobis distances are clearly longer than held-out rows' are, the columns that add most."""
        reference = self._reference
        usable = usable[evenly_spaced(len(usable), _COLUMNS_FOR_DRIFT)]
        chosen = evenly_spaced(len(reference.labels), _ROWS_FOR_DRIFT)
        labels = reference.labels[chosen]
        units = reference.units[chosen]
        folds = np.unique(units, return_inverse=True)[1] % _FOLDS
        if len(usable) < 2 or folds.max() + 1 < _FOLDS:
            return usable[:0]
        trained = reference.measured[np.ix_(chosen, usable)]
        usual_terms, new_terms = mahalanobis_terms(trained, folds, measured[:_ROWS_FOR_DRIFT, usable])
        usual = usual_terms.sum(axis=1)
        new = new_terms.sum(axis=1)
        cuts = np.quantile(usual, _DISTANCE_QUANTILES) * (1 + 1e-6)
        is_far = usual[:, None] > cuts
        by_class = shares_by_class(is_far, labels, units)
        if not (excess(self._shares(new[:, None] > cuts), by_class) > 0).any():
            return usable[:0]
        rises = np.median(np.abs(new_terms), axis=0) - np.median(np.abs(usual_terms), axis=0)
        return usable[np.argsort(-rises, kind="stable")[:_MOST_DESCRIBED]]

    def _overlap(self) -> Finding | None:
        parts = []
        columns = []
        if self._known_groups:
            names = listed(self._known_groups, _MOST_DESCRIBED)
            parts.append(f"{counted(len(self._known_groups), 'group was', 'groups were')} also in training ({names})")
            columns.append(self._reference.schema.group or "")
        if self._repeats_beyond_chance():
            have = "has" if self.repeated_rows == 1 else "have"
            parts.append(f"{self.repeated_rows:,} of {counted(self._rows, 'row')} {have} the values of a training row")
            columns += self._names.tolist()
        if not parts:
            return None
        action = "They are predicted, but left out of any score on this table."
        return Finding("overlap", f"{', and '.join(parts)}.", action, columns=tuple(columns))

    def _repeats_beyond_chance(self) -> bool:
        """A table of a few categories repeats rows by chance, as often as its training rows repeat one another."""
        if not self.repeated_rows:
            return False
        reference = self._reference
        share = np.array([self.repeated_rows / self._rows])
        units = np.array([self._units(len(self._values))])
        if excess(Shares(share, units), reference.twins, least_effect=0.2)[0] > 0:
            return True
        # Where twins are all but impossible, even one is too many.
        chance = 3 * max(reference.twins.shares.max(), reference.chance_of_a_twin)
        return bool(share > chance and self._rows * divergence(share, np.array(chance)) > np.log(1e3))

    def _finding(self, kind: str, columns: Ints, subject: str, details: Iterable[str], remedy: str) -> Finding | None:
        if not len(columns):
            return None
        names = self._names[columns].tolist()
        pairs = zip(names[:_MOST_DESCRIBED], details, strict=False)
        described = [f"{quoted(name)} {detail}".strip() for name, detail in pairs]
        if others := names[_MOST_DESCRIBED:]:
            described.append(f"also {listed(others)}")
        return warning(kind, f"{subject}: {'; '.join(described)}.", remedy=remedy, columns=tuple(names))


def _quantiles(values: Floats, shares: Floats | list[float]) -> Floats:
    """(shares, columns): the nearest of each column's values. `np.nanquantile` is slow on many columns."""
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    return np.take_along_axis(np.sort(values, axis=0), np.outer(shares, last).round().astype(int), axis=0)


def _range_in_words(column: Floats) -> str:
    low, high = _quantiles(column, [0.05, 0.95])[:, 0]
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


def _largest_first(values: Floats) -> Ints:
    """The places of the positive ones."""
    return np.argsort(-values, kind="stable")[: np.count_nonzero(values > 0)]
