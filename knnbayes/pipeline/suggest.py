"""`suggest`: the rows, or whole groups, of a table whose labels would teach a model most.

Which labels would teach most: a greedy I-optimal design for a Gaussian field of log odds.

With C the field's covariance given the labels so far, a label at i lowers the variance at j by

    C[i, j]^2 / (C[i, i] + 1 / information[i]).

A row's gain sums that over the rows j, weighted by how doubtful they are. So a row gains little if it is an outlier, if
its doubt is of the kind that many labels nearby have failed to remove, or if a row like it is already in the batch.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from knnbayes.features.splits import evenly_spaced
from knnbayes.metrics.maps import Metric, squared_distances
from knnbayes.pipeline.batches import joined, numbered, single_rows
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.results import plain_prediction, renamed_inputs, unused_name
from knnbayes.settings import check_number
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.wording import counted, quoted
from knnbayes.tables.queries import NO_LABEL
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.pooling import mean_by_unit

log = logging.getLogger(__name__)

_MOST_SUGGESTED, _MOST_CANDIDATES, _MOST_LABELLED = 1_000, 2_000, 1_500
_ROWS_AT_ONCE = 4_096

_REACH = 0.15
"""Of the kernel 1 / (1 + separation / reach), in median separations: it spans a row's near neighbours."""
_LEARNED_SHARE = 0.7
"""Of the kernel. Plain distance keeps the rest, as a metric learned from few labels overlooks features."""
_PRIOR_VARIANCE = 30.0
"""Log odds of 5 or so are usual far from a boundary."""
_LABELLED_INFORMATION = 0.125
"""p (1 - p) of a row that has its label: half the most that it can be."""
_LEAST_INFORMATION = 1e-4


def suggestions(model: StoredModel, blocks: Iterable[QueryBlock], count: int) -> dict[str, Any]:
    """The columns that the command writes."""
    training = model.training
    table = joined(blocks, 24 * training.class_count, "a choice", "give a sample of the rows")
    rows, gains = suggest_rows(model, table, count)
    cells = ({training.schema.group or "group": table.groups} if table.groups else {}) | table.kept
    prediction = plain_prediction(
        training.schema.classes, model.fitted.probabilities(table.values[rows])[:, training.class_codes]
    )
    kept = {name: [column[row] for row in rows] for name, column in cells.items()}
    results = {"row": rows + 1, "gain": gains}
    answers = prediction.columns()
    columns = results | renamed_inputs(kept, results | answers) | answers
    if (name := table.id_column) is None or table.ids is None:
        return columns
    return {unused_name(name, "id_", columns): [table.ids[row] for row in rows]} | columns


def suggest_rows(model: StoredModel, table: QueryBlock, count: int) -> tuple[Ints, Floats]:
    """Positions in the table, best first, and their gains. With groups, `count` is of groups."""
    check_number("--count", count, int, 1, _MOST_SUGGESTED)
    fitted, rows = model.fitted, _unlabelled(table)
    if not len(rows):
        return rows, np.empty(0)
    if (column := model.training.schema.group) and table.groups is None:
        log.warning(f"The table lacks the group column {quoted(column)}, so single rows are suggested.")
    units = np.arange(len(rows)) if table.groups is None else numbered([table.groups[row] for row in rows])
    noun, values = "row" if table.groups is None else "group", table.values[rows]

    doubt, information = doubts(mean_by_unit(single_rows(values).means(fitted.probabilities, _ROWS_AT_ONCE), units))
    # A row of gaps is doubtful, and its label would still teach nothing.
    doubt *= mean_by_unit(np.isfinite(values).mean(axis=1), units)
    if count > len(doubt):
        log.info(f"The table has only {counted(len(doubt), noun)} to suggest.")
    if len(doubt) > _MOST_CANDIDATES:
        log.info(f"The batch is chosen among the {_MOST_CANDIDATES:,} most doubtful of {counted(len(doubt), noun)}.")
    shortlist = np.sort(np.argsort(-doubt, kind="stable")[:_MOST_CANDIDATES])
    listed = np.isin(units, shortlist)
    points = mean_by_unit(fitted.preparation.apply(values[listed]), np.searchsorted(shortlist, units[listed]))

    labelled = mean_by_unit(fitted.rows.points, fitted.rows.units())
    if len(labelled) > _MOST_LABELLED:
        log.info(f"A sample of {_MOST_LABELLED:,} training rows stands for where labels are already plentiful.")
    labelled = labelled[evenly_spaced(len(labelled), _MOST_LABELLED)]
    metrics = [(1.0, fitted.learned_metric)] if fitted.learned_metric else fitted.classifier.learned_metrics()
    chosen, gains = choose_batch(
        labelled, points, metrics, doubt[shortlist], information[shortlist], min(count, len(points))
    )
    members = [rows[units == unit] for unit in shortlist[chosen]]
    return np.concatenate(members), np.repeat(gains, list(map(len, members)))


def _unlabelled(table: QueryBlock) -> Ints:
    """Where some rows have a label and some have none, only those are candidates."""
    waiting = np.empty(0, np.int64) if table.labels is None else np.flatnonzero(table.labels == NO_LABEL)
    if 0 < len(waiting) < len(table.values):
        log.info(f"Left out {counted(len(table.values) - len(waiting), 'row')} with a label.")
        return waiting
    return np.arange(len(table.values))


def doubts(probabilities: Floats) -> tuple[Floats, Floats]:
    """How near each row's two likeliest classes are, from 0 to 1, and its label's information on their log odds."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return 1 - (first - second), first * second + _LEAST_INFORMATION


def choose_batch(
    labelled: Floats,
    points: Floats,
    metrics: Sequence[tuple[float, Metric]],
    doubt: Floats,
    information: Floats,
    count: int,
) -> tuple[Ints, Floats]:
    """`count` of the points, best first, and their gains as shares of the weighted variance.

    `metrics` are those that the model learned, each after its share.
    """
    known, everything = len(labelled), np.vstack([labelled, points])
    prior = np.zeros((len(everything), len(everything)))
    for share, separations in _separations(everything, metrics):
        reach = _REACH * (np.median(separations[separations > 0]) if separations.any() else 1.0)
        prior += share * _PRIOR_VARIANCE / (1 + separations / reach)
    noisy = prior[:known, :known] + np.eye(known) / _LABELLED_INFORMATION
    covariance = prior[known:, known:] - prior[known:, :known] @ np.linalg.solve(noisy, prior[:known, known:])
    total, chosen, gains = doubt @ np.diag(covariance) or 1.0, np.empty(count, np.int64), np.empty(count)
    # A copy of a chosen row waits until every different row has been taken.
    is_copy, taken = np.zeros(len(points), bool), np.zeros(len(points), bool)
    for turn in range(count):
        variances = np.diag(covariance) + 1 / information
        # The field stands in for the model, so a row that the model is sure of is discounted once more.
        gain = doubt * (doubt @ covariance**2) / variances / total * ~is_copy
        best = chosen[turn] = np.argmax(np.where(taken, -2, gain - is_copy))
        gains[turn], taken[best] = gain[best], True
        is_copy |= (points == points[best]).all(axis=1)
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    order = np.argsort(-gains, kind="stable")
    return chosen[order], gains[order]


def _separations(points: Floats, metrics: Sequence[tuple[float, Metric]]) -> Iterator[tuple[float, Floats]]:
    """Each metric's share of the kernel, and its separations between the points."""
    centred = points - np.median(points, axis=0)
    yield 1 - _LEARNED_SHARE * bool(metrics), squared_distances(centred, centred)
    for share, metric in metrics:
        mapped = metric.apply(points)
        yield _LEARNED_SHARE * share, metric.squared_distances(mapped, mapped)
