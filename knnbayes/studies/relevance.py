"""Permutation importance: the rise in held-out loss when a feature's values are swapped for those of other rows.

A feature that says nothing about the class, or about the other features, has an expected rise of exactly 0 under any
model. So an interval above 0 is evidence that the feature helps.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knnbayes.features.gaps import COMPLETIONS
from knnbayes.features.splits import deal
from knnbayes.model import Model
from knnbayes.pipeline.contributions import feature_strengths
from knnbayes.pipeline.results import losses
from knnbayes.store.checkpoint import Outcome
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.seeds import stream
from knnbayes.uncertainty.estimates import Design, Estimate

STRONG_CORRELATION = 0.9
"""Features as alike as this are swapped together. Apart, they would make rows that cannot exist."""
_MOST_BLOCKS = 24
_BANDS = 8
_MOST_ROWS_FOR_CORRELATIONS = 2_000
_FEWEST_ROWS = 100
_MOST_SWAPS = 8
_STRIDE = 13
"""It has no factor in common with the number of completions."""
_COST_OF_A_RARE_CATEGORY = 4
"""In further predictions."""
_COST_OF_DRAWS = 8
"""How much dearer a prediction is if it is averaged over posterior draws."""


class FeatureBlock(NamedTuple):
    """Features that are swapped as one: a feature and its near copies, or a band of a spectrum."""

    columns: Ints
    """Places in the schema: the leading feature first, or a band's in rising order of wavelength."""
    is_band: bool = False
    partner: int | None = None
    """The feature outside the block whose ranks correlate most with those of the leading one."""
    correlation: float = 0.0


class Relevance(NamedTuple):
    block: FeatureBlock
    rise: Estimate
    """In the Brier score."""


def feature_blocks(model: Model) -> list[FeatureBlock]:
    """The bands of any spectrum, then the other features, likeliest to matter first, for as long as there is room."""
    training = model.training
    schema = training.schema
    promise = feature_strengths(model)
    order = training.column_order[np.argsort(-promise[training.column_order], kind="stable")]

    bands = np.array_split(np.array(schema.spectrum), min(_BANDS, len(schema.spectrum))) if schema.spectrum else []
    blocks = [FeatureBlock(band, is_band=True) for band in bands]
    is_number = np.array([not feature.categories for feature in schema.features])
    ranks = _unit_ranks(training.values[:: 1 + len(training.values) // _MOST_ROWS_FOR_CORRELATIONS]) * is_number
    is_free = ~np.isin(np.arange(len(order)), schema.spectrum)
    for leader in order:
        if is_free[leader] and len(blocks) < _MOST_BLOCKS:
            is_free[leader] = False
            correlations = ranks[:, leader] @ ranks
            companions = order[(is_free & (np.abs(correlations) >= STRONG_CORRELATION))[order]]
            is_free[companions] = False
            columns = np.append(leader, companions)
            correlations[columns] = 0
            partner = int(np.abs(correlations).argmax())
            blocks.append(FeatureBlock(columns, partner=partner, correlation=float(correlations[partner])))
    return blocks


@dataclass(frozen=True)
class Swaps:
    """Which rows of a labelled table are scored, and whose values each is given."""

    blocks: tuple[FeatureBlock, ...]
    values: Floats
    labels: Ints
    rows: Ints
    """In rising order."""
    donors: Ints
    """(rows, swaps)."""

    def relevances(self, rises: Floats, design: Design, tested: Ints) -> list[Relevance]:
        """Largest first, from the (cases, blocks) rises of all the fits together. `design` is that of `tested`."""
        is_swapped = np.isin(tested, self.rows)
        labels = self.labels[tested]
        stands_for = np.bincount(labels) / np.maximum(np.bincount(labels, is_swapped), 1)
        design = replace(design, weights=design.weights * stands_for[labels]).subset(is_swapped)
        found = [Relevance(block, design.difference(rise)) for block, rise in zip(self.blocks, rises.T, strict=True)]
        return sorted(found, key=lambda each: -each.rise.value)

    def __call__(self, model: Model, held_out: Ints) -> Outcome:
        """For those of `rows` that this fit has not seen, and each block:

        rise = mean over the donors of Brier(the row with the donor's block) - Brier(the row as it is).
        """
        is_chosen = np.isin(self.rows, held_out)
        rows = self.rows[is_chosen]
        rises = np.zeros((len(rows), len(self.blocks)))
        if len(rows) == 0:
            return {"rises": rises}
        swaps = self.donors.shape[1]
        owners = np.repeat(np.arange(len(rows)), swaps)
        donors = self.donors[is_chosen].ravel()
        needed, places = np.unique(np.concatenate([rows, donors]), return_inverse=True)
        completed = completed_once(model, self.values[needed])
        values = completed[places[: len(rows)]]
        donated = completed[places[len(rows) :]]
        # A value that was never measured has no information to lose.
        was_filled = np.isnan(self.values[rows]) & ~np.isnan(values)

        before = _brier(model, values, self.labels[rows])
        own = values[owners]
        for place, block in enumerate(self.blocks):
            swapped = np.where(was_filled[owners], own, _swapped(own, donated, block))
            differs = ((swapped != own) & ~(np.isnan(swapped) & np.isnan(own))).any(axis=1)
            if len(changed := owners[differs]):
                after = _brier(model, swapped[differs], self.labels[rows[changed]])
                rises[:, place] = np.bincount(changed, after - before[changed], len(rows)) / swaps
        return {"rises": rises}


def plan_swaps(blocks: list[FeatureBlock], values: Floats, labels: Ints, predictions: int, seed: int) -> Swaps:
    """About so many `predictions` are spent: on as many rows as they allow, and then on more swaps for each row."""
    rng = stream(seed, 3)
    each_block = max(predictions // len(blocks), _FEWEST_ROWS)
    rows = balanced_sample(labels, each_block, rng)
    donors = [rng.permutation(len(labels))[rows] for _ in range(min(each_block // len(rows), _MOST_SWAPS))]
    return Swaps(tuple(blocks), values, labels, rows, np.transpose(donors))


def balanced_sample(labels: Ints, most: int, rng: np.random.Generator) -> Ints:
    """Random rows in rising order, as many of each class as of any other until a class has no more."""
    places = deal(labels, None, rng)
    sizes = np.bincount(labels)
    return np.sort(np.argsort(places - (sizes.cumsum() - sizes)[labels], kind="stable")[:most])


def completed_once(model: Model, values: Floats) -> Floats:
    """Each gap with one value that it might hold, as averaging over them all makes a prediction many times dearer.

    A gap stays in a column where the model has learned that gaps tell of the class.
    """
    completed = values.copy()
    if np.isnan(values).any():
        for rows, completions in model.completions.of_table_values(values):
            # The completions are lined up by class, so neighbouring rows take ones that lie far apart.
            completed[rows] = completions[np.arange(len(rows)), rows * _STRIDE % COMPLETIONS]
        telling = _columns_with_telling_gaps(model)
        completed[:, telling] = values[:, telling]
    return completed


def _columns_with_telling_gaps(model: Model) -> Ints:
    preparation = model.preparation
    is_flag = (preparation.categories < 0) & ~preparation.numbers()
    return preparation.sources[is_flag]


def affordable_predictions(model: Model, values: Floats, work: float) -> int:
    """How many rows like these can be predicted for so much `work`, of which a second holds about 1e9.

    This is a count and not a clock, so that a report is the same on every machine. A prediction compares the row with
    up to 2,000 training rows. A row whose gaps stay is predicted again for each of their completions, and a row with
    a rare category for each category that might take its place.
    """
    rows, coordinates = model.rows.points.shape
    repeats = np.ones(len(values))
    for place, having in model.preparation.rare_cells(values):
        if model.preparation.categories[place] >= 0:
            repeats[having] += _COST_OF_A_RARE_CATEGORY
    repeats[np.isnan(values[:, _columns_with_telling_gaps(model)]).any(axis=1)] = 1 + COMPLETIONS
    cost = min(rows, 2_000) * (60 + coordinates) * repeats.mean()
    return int(work / (cost * (_COST_OF_DRAWS if model.classifier.parameter_posterior() else 1)))


def midranks(values: Floats) -> Floats:
    """From 0 to 1, with ties at their mean rank, and gaps in the middle."""
    known = np.sort(values[~np.isnan(values)])
    ranks = (known.searchsorted(values, "left") + known.searchsorted(values, "right")) / (2 * max(len(known), 1))
    return np.where(np.isnan(values), 0.5, ranks)


def _unit_ranks(values: Floats) -> Floats:
    """Each column's ranks, centred and of length 1, so that the product of two is Spearman's correlation."""
    centred = np.column_stack([midranks(column) for column in values.T]) - 0.5
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)


def _swapped(values: Floats, donated: Floats, block: FeatureBlock) -> Floats:
    """A donor's band is tilted to meet the row's own spectrum at both ends, since a step would be a peak of its own."""
    swapped = values.copy()
    swapped[:, block.columns] = donated[:, block.columns]
    if block.is_band and len(block.columns) > 2:
        ends = block.columns[[0, -1]]
        steps = np.nan_to_num(values[:, ends] - donated[:, ends])
        swapped[:, block.columns] += np.linspace(steps[:, 0], steps[:, 1], len(block.columns), axis=1)
    return swapped


def _brier(model: Model, values: Floats, labels: Ints) -> Floats:
    return losses(model.probabilities(values), labels)[:, 1]
