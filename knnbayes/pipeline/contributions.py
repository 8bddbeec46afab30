"""`--contributions`: how much each feature moves a row's probability from that of a typical training row.

Shapley values of a function of a row, against background rows.

The value of a coalition S of players is the mean, over the background rows b, of f(the row's cells for S, and b's for
the rest). Player j's Shapley value is the mean of what it adds to the coalition before it, over all orders of players.
Either way of finding it is a weighted sum of f at such hybrid rows, with weights that do not depend on the row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from knnbayes.features.gaps import COMPLETIONS
from knnbayes.features.splits import evenly_spaced
from knnbayes.metrics.learners import class_contrast
from knnbayes.model import Model
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.workers import Workers

_MOST_NAMED = 20
_BANDS = 8
_MOST_PLAYERS_TO_ENUMERATE = 6
_HYBRIDS_TO_ENUMERATE = 4_096
_HYBRIDS_TO_SAMPLE = 640
"""For each row. They set the size of the background."""
_MOST_BACKGROUND_ROWS = 256
_MOST_CANDIDATES = 1_000
_CELLS_AT_ONCE = 1 << 21
_HYBRIDS_AT_ONCE = 8_192
_TRIAL_HYBRIDS = 16_000
"""For choosing the background. Exact values, which cost more anyway, get four times as many."""
_PROBES = 3

Probabilities = Callable[[Floats], Floats]


class Attribution:
    """The players, background and coalitions of a model's Shapley values. No row to predict has a say in them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._trained = model.training.values
        preparation = replace(model.preparation, credibilities=np.ceil(model.preparation.credibilities))
        self.probabilities = replace(model, preparation=preparation).probabilities
        """The model's, for completed rows. It takes a rare category as it stands, and does not complete it again."""
        names, self._membership, self._output_order = _players(model)
        self.output_names = [names[player] for player in self._output_order]
        self._players = players = len(names)
        self._is_exact = players <= _MOST_PLAYERS_TO_ENUMERATE
        size = _HYBRIDS_TO_ENUMERATE >> players if self._is_exact else _HYBRIDS_TO_SAMPLE // (2 * players)
        self.background = self._background(min(size, _MOST_BACKGROUND_ROWS))
        """(rows, features): training rows, with any gaps completed."""
        self._hybrids = self._hybrids_from(0)
        self.note = self._note()

    def explain(
        self, values: Floats, probabilities: Floats, classes: Ints, function: Probabilities, workers: Workers
    ) -> tuple[Floats, Floats]:
        """The baseline and the contributions (rows, players) to each row's probability of one class.

        A row with gaps or rare categories meets each background row with another of its completions. What that leaves
        of its probability, such as what a gap itself says, goes to the features that were completed.
        """
        baselines = function(self.background).mean(axis=0)[classes]
        step = max(_HYBRIDS_AT_ONCE // len(self._hybrids.weights), 1)

        def of_some(start: int) -> Floats:
            return self._shapley(values[start : start + step], classes[start : start + step], function, self._hybrids)

        parts = workers.map(of_some, range(0, len(values), step), "Contributions")
        contributions = np.concatenate([np.empty((0, self._players)), *parts])
        left = probabilities[np.arange(len(values)), classes] - baselines - contributions.sum(axis=1)
        # A whole row has only rounding left, which all the players share.
        gaps = (np.isnan(values) | self._is_rare(values)) @ self._membership.T + 1e-9
        contributions += left[:, None] * gaps / gaps.sum(axis=1, keepdims=True)
        return baselines, contributions[:, self._output_order]

    def _shapley(self, values: Floats, classes: Ints, function: Probabilities, hybrids: "Hybrids") -> Floats:
        versions = self._completed(values, len(self.background))
        count = len(hybrids.weights)
        results = np.empty(len(values) * count)
        step = max(_CELLS_AT_ONCE // values.shape[1], 1)
        for start in range(0, len(results), step):
            rows, places = np.divmod(np.arange(start, min(start + step, len(results))), count)
            backgrounds = hybrids.backgrounds[places]
            shares = hybrids.coalitions[places] @ self._membership
            mixed = _blend(versions[rows, backgrounds], self.background[backgrounds], shares)
            results[start : start + step] = function(mixed)[np.arange(len(rows)), classes[rows]]
        return results.reshape(len(values), count) @ hybrids.weights

    def _completed(self, values: Floats, count: int) -> Floats:
        """(rows, count, features): each row so many times, with its completions in turn."""
        versions = np.repeat(values[:, None], count, axis=1)
        turns = ((np.arange(count) + 0.5) * COMPLETIONS / count).astype(int)
        for rows, completed in self._model.completions.of_table_values(values):
            versions[rows] = completed[:, turns]
        is_rare = self._is_rare(values)
        for rows, completed, _ in self._model.completions.for_prediction(
            self._model.preparation.preprocessed(values), 0
        ):
            levels = completed.reshape(len(rows), COMPLETIONS, -1)[:, turns]
            versions[rows] = np.where(is_rare[rows, None], levels, versions[rows])
        return versions

    def _is_rare(self, values: Floats) -> Flags:
        is_rare = np.zeros(values.shape, bool)
        for place, rows in self._model.preparation.rare_cells(values):
            is_rare[rows, self._model.preparation.sources[place]] = True
        return is_rare & ~np.isnan(values)

    def _background(self, size: int) -> Floats:
        """Training rows whose mean probability is that of them all, whichever players' cells come from another row."""
        chosen = evenly_spaced(len(self._trained), _MOST_CANDIDATES)
        values = self._completed(self._trained[chosen], 1)[:, 0]
        if len(values) <= size:
            return values
        rng = np.random.default_rng(0)
        trials = _TRIAL_HYBRIDS * (4 if self._is_exact else 1)
        statistics = [self.probabilities(values)]
        for _ in range(max(min(_CELLS_AT_ONCE // values.size, trials // len(values)), 2)):
            shares = (rng.random(self._players) < rng.random()) @ self._membership
            statistics.append(self.probabilities(_blend(values[rng.integers(len(values))], values, shares)))
        return values[herded(np.hstack(statistics), size)]

    def _hybrids_from(self, seed: int) -> "Hybrids":
        if self._is_exact:
            return all_coalitions(self._players, len(self.background))
        return sampled_orders(self._players, len(self.background), np.random.default_rng(seed))

    def _note(self) -> str:
        against = f"Each row is compared with {len(self.background)} of the {len(self._trained):,} training rows."
        if self._is_exact:
            return f"The contributions are exact Shapley values. {against}"
        probes = self._trained[evenly_spaced(len(self._trained), _PROBES + 2)[1:-1]]
        classes = self.probabilities(probes).argmax(axis=1)
        first = self._shapley(probes, classes, self.probabilities, self._hybrids)
        second = self._shapley(probes, classes, self.probabilities, self._hybrids_from(1))
        error = np.sqrt(np.mean((first - second) ** 2) / 2)
        return f"The contributions are estimated Shapley values, with a sampling error of about {error:.1g}. {against}"


def _blend(own: Floats, other: Floats, shares: Floats) -> Floats:
    """`shares` of each cell come from `own`. They are 0 or 1, except where two bands of a spectrum meet."""
    chosen = np.where(shares > 0.5, own, other)
    between = (shares > 1e-9) & (shares < 1 - 1e-9)
    return np.where(between, other + shares * (own - other), chosen) if between.any() else chosen


def _players(model: Model) -> tuple[list[str], Floats, Ints]:
    """Their names, their share of each feature as (players, features), and their order in the table.

    The players come in the order of their content, so that the sampled orders do not depend on that of the columns.
    """
    schema = model.training.schema
    features = [feature.name for feature in schema.features]
    single = model.training.column_order[~np.isin(model.training.column_order, schema.spectrum)]
    names = [features[column] for column in single]
    bands = _bands(model)
    relevance = feature_strengths(model)
    importance = np.concatenate([relevance[single], [shares @ relevance for shares in bands.values()]])
    names += bands
    named = np.sort(np.argsort(-importance.round(12), kind="stable")[:_MOST_NAMED])

    membership = np.zeros((len(named), len(features)))
    for shares, player in zip(membership, named, strict=True):
        shares[:] = np.arange(len(features)) == single[player] if player < len(single) else bands[names[player]]
    order = np.argsort(membership.argmax(axis=1), kind="stable")
    kept = [names[player] for player in named]
    if len(named) == len(names):
        return kept, membership, order
    others = "others"
    while others in kept:
        others += "_"
    return [*kept, others], np.vstack([membership, 1 - membership.sum(axis=0)]), np.append(order, len(named))


def _bands(model: Model) -> dict[str, Floats]:
    """Equal stretches of a spectrum, each with its share of every feature.

    Neighbours fade into one another over half a band, since a step where two spectra join would be like no real one.
    """
    schema = model.training.schema
    if not schema.spectrum:
        return {}
    columns = np.array(schema.spectrum)
    places = (np.arange(len(columns)) + 0.5) * _BANDS / len(columns)
    past_edge = np.clip(2 * (places - np.arange(1, _BANDS)[:, None]) + 0.5, 0, 1)
    shares = np.zeros((_BANDS, len(schema.features)))
    shares[:, columns] = -np.diff(past_edge, axis=0, prepend=1, append=0)
    ends = (columns[places.astype(int) == band][[0, -1]] for band in range(_BANDS))
    names = (f"{schema.features[first].name}_to_{schema.features[last].name}" for first, last in ends)
    return dict(zip(names, shares, strict=True))


def feature_strengths(model: Model) -> Floats:
    """Of each feature: as the model learned it, or else how far apart the classes lie in it."""
    if (learned := model.feature_relevance()) is not None:
        return learned
    return np.bincount(model.preparation.sources, class_contrast(model.rows), len(model.features)) * 1.0


@dataclass(frozen=True)
class Hybrids:
    """The Shapley values are `weights.T @ f(hybrids)`. They sum to the full coalitions' mean less the empty ones'."""

    coalitions: Flags
    """(hybrids, players): whose cells come from the row."""
    backgrounds: Ints
    """(hybrids,): the background row that gives the other cells."""
    weights: Floats
    """(hybrids, players)."""


def all_coalitions(players: int, backgrounds: int) -> "Hybrids":
    """Exact. Of d players, a coalition with s besides j weighs 1 / (d C(d-1, s)) for j, negated if it lacks j."""
    coalitions = np.arange(2**players)[:, None] >> np.arange(players) & 1 == 1
    others = coalitions.sum(axis=1, keepdims=True) - coalitions
    ways = np.array([players * comb(players - 1, size) for size in range(players)])
    weights = np.where(coalitions, 1, -1) / ways[others] / backgrounds
    each = np.repeat(np.arange(backgrounds), len(coalitions))
    return Hybrids(np.tile(coalitions, (backgrounds, 1)), each, np.tile(weights, (backgrounds, 1)))


def sampled_orders(players: int, backgrounds: int, rng: np.random.Generator) -> "Hybrids":
    """For each background row, one random order and its reverse, which is exact unless three players interact."""
    coalitions = []
    weights = []
    sizes = np.arange(players + 1)[:, None]
    for _ in range(backgrounds):
        places = rng.permutation(players)
        forward = places < sizes
        # A player is credited with the coalition that it completes, less the one before.
        steps = 1.0 * (places + 1 == sizes) - (places == sizes)
        # The reverse order passes through the complements, and shares the empty and the full coalition.
        both = steps.copy()
        both[[0, -1]] -= steps[[-1, 0]]
        coalitions += [forward, ~forward[1:-1]]
        weights += [both, -steps[1:-1]]
    each = np.repeat(np.arange(backgrounds), 2 * players)
    return Hybrids(np.concatenate(coalitions), each, np.concatenate(weights) / (2 * backgrounds))


def herded(statistics: Floats, count: int) -> Ints:
    """`count` different rows whose mean statistics are near those of all the rows: greedy choice, then exchanges."""
    centred = statistics - statistics.mean(axis=0)
    lengths = (centred**2).sum(axis=1)
    chosen = np.full(count, -1)
    total = np.zeros(centred.shape[1])
    for place in list(range(count)) * 4:
        if chosen[place] >= 0:
            total -= centred[chosen[place]]
        chosen[place] = -1
        # |total + row|^2, less what is the same for every row
        costs = (2 * centred @ total + lengths).round(9)
        costs[chosen[chosen >= 0]] = np.inf
        chosen[place] = costs.argmin()
        total += centred[chosen[place]]
    return np.sort(chosen)
