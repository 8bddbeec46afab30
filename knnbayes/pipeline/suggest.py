"""`suggest`: the rows, or whole groups, of a table whose labels would teach a model most.

The choice is a greedy I-optimal design for a Gaussian process on the log odds. With C its covariance given the labels
so far, a label at row i lowers the variance at row j by

    C[i, j]^2 / (C[i, i] + 1 / information[i]).

A row's gain sums that over the rows j, each weighted by its uncertainty: 1 less the margin between its two likeliest
classes. So a row gains little if it is an outlier, if the classes still overlap among many labelled rows nearby, or if
a row like it is already in the batch.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from knnbayes.design.names import numbered
from knnbayes.features.splits import evenly_spaced
from knnbayes.findings import Finding, tell, warning
from knnbayes.metrics.maps import Metric, squared_distances
from knnbayes.model import Model
from knnbayes.options import check_number
from knnbayes.pipeline.cases import joined, single_rows
from knnbayes.pipeline.results import plain_prediction, renamed_inputs, unused_name
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.messages import counted, quoted
from knnbayes.tables.queries import NO_LABEL
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.per_group import mean_by_unit

_MOST_SUGGESTED = 1_000
_MOST_CANDIDATES = 2_000
_MOST_LABELLED = 1_500
_ROWS_AT_ONCE = 4_096

_SQUARED_LENGTH_SCALE = 0.15
"""l^2 of the Cauchy kernel 1 / (1 + d^2 / l^2), as a share of the median d^2: it spans a row's near neighbours."""
_LEARNED_SHARE = 0.7
"""Of the kernel. Plain distance keeps the rest, as a metric learned from few labels overlooks features."""
_PRIOR_VARIANCE = 30.0
"""Log odds of 5 or so are usual far from a boundary."""
_LABELLED_INFORMATION = 0.125
"""p (1 - p) of a row that has its label: half the most that it can be."""
_LEAST_INFORMATION = 1e-4


def suggestions(model: Model, blocks: Iterable[QueryBlock], count: int) -> dict[str, Any]:
    """The columns that the command writes."""
    model.require_classes("suggest")
    training = model.training
    table = joined(blocks, 24 * training.class_count, "a choice", "give a sample of the rows")
    rows, gains = suggest_rows(model, table, count)
    cells = ({training.schema.group or "group": table.groups} if table.groups else {}) | table.kept
    prediction = plain_prediction(model.classes, QueryBlock(table.values), model.probabilities(table.values[rows]))
    kept = {name: [column[row] for row in rows] for name, column in cells.items()}
    results = {"row": rows + 1, "gain": gains}
    answers = prediction.columns()
    columns = results | renamed_inputs(kept, results | answers) | answers
    if (name := table.id_column) is None or table.ids is None:
        return columns
    return {unused_name(name, "id_", columns): [table.ids[row] for row in rows]} | columns


def suggest_rows(model: Model, table: QueryBlock, count: int) -> tuple[Ints, Floats]:
    """Positions in the table, best first, and their gains. With groups, `count` is of groups."""
    check_number("count", count, int, 1, _MOST_SUGGESTED)
    rows = _unlabelled(table)
    if not len(rows):
        return rows, np.empty(0)
    if (column := model.training.schema.group) and table.groups is None:
        tell(warning("no groups", f"The table lacks the group column {quoted(column)}, so single rows are suggested."))
    units = np.arange(len(rows)) if table.groups is None else numbered([table.groups[row] for row in rows])
    noun = "row" if table.groups is None else "group"
    values = table.values[rows]

    probabilities = mean_by_unit(single_rows(values).means(model.probabilities, _ROWS_AT_ONCE), units)
    runner_up, likeliest = np.sort(probabilities, axis=1)[:, -2:].T
    # Fisher's information in a label, about the log odds of those two classes.
    information = likeliest * runner_up + _LEAST_INFORMATION
    uncertainty = 1 - (likeliest - runner_up)
    # A row of gaps is uncertain, and its label would still teach nothing.
    uncertainty *= mean_by_unit(np.isfinite(values).mean(axis=1), units)
    available = counted(len(uncertainty), noun)
    if count > len(uncertainty):
        tell(Finding("suggest", f"The table has only {available} to suggest."))
    if len(uncertainty) > _MOST_CANDIDATES:
        tell(Finding("suggest", f"The batch is chosen among the {_MOST_CANDIDATES:,} most uncertain of {available}."))
    shortlist = np.sort(np.argsort(-uncertainty, kind="stable")[:_MOST_CANDIDATES])
    listed = np.isin(units, shortlist)
    points = mean_by_unit(model.preparation.apply(values[listed]), np.searchsorted(shortlist, units[listed]))

    labelled = mean_by_unit(model.rows.points, model.rows.units())
    if len(labelled) > _MOST_LABELLED:
        tell(
            Finding(
                "suggest",
                f"A sample of {_MOST_LABELLED:,} training rows stands for where labels are already plentiful.",
            )
        )
    labelled = labelled[evenly_spaced(len(labelled), _MOST_LABELLED)]
    metrics: Any = [(1.0, model.learned_metric)] if model.learned_metric else model.classifier.learned_metrics()
    chosen, gains = choose_batch(
        labelled, points, metrics, uncertainty[shortlist], information[shortlist], min(count, len(points))
    )
    members = [rows[units == unit] for unit in shortlist[chosen]]
    return np.concatenate(members), np.repeat(gains, list(map(len, members)))


def _unlabelled(table: QueryBlock) -> Ints:
    """Where some rows have a label and some have none, only those are candidates."""
    waiting = np.empty(0, np.int64) if table.labels is None else np.flatnonzero(table.labels == NO_LABEL)
    if 0 < len(waiting) < len(table.values):
        labelled_already = counted(len(table.values) - len(waiting), "row has", "rows have")
        tell(Finding("suggest", f"{labelled_already} a label already, and will not be suggested."))
        return waiting
    return np.arange(len(table.values))


def choose_batch(
    labelled: Floats,
    points: Floats,
    metrics: Sequence[tuple[float, Metric]],
    uncertainty: Floats,
    information: Floats,
    count: int,
) -> tuple[Ints, Floats]:
    """`count` of the points, best first, and their gains as shares of the weighted variance.

    `metrics` are those that the model learned, each after its share.
    """
    covariance = _posterior_covariance(labelled, points, metrics)
    total_variance = uncertainty @ np.diag(covariance) or 1.0
    chosen = np.empty(count, np.int64)
    gains = np.empty(count)
    is_taken = np.zeros(len(points), bool)
    is_copy = np.zeros(len(points), bool)
    for turn in range(count):
        label_variances = np.diag(covariance) + 1 / information
        # The Gaussian process only stands in for the model, so a row that the model is sure of is discounted again.
        gain = uncertainty * (uncertainty @ covariance**2) / label_variances / total_variance
        gain[is_copy] = 0
        # A copy of a chosen row waits until every different row has been taken.
        best = np.argmax(np.select([is_taken, is_copy], [-2, -1], gain))
        chosen[turn] = best
        gains[turn] = gain[best]
        is_taken[best] = True
        is_copy |= (points == points[best]).all(axis=1)
        covariance -= np.outer(covariance[best], covariance[best] / label_variances[best])
    order = np.argsort(-gains, kind="stable")
    return chosen[order], gains[order]


def _posterior_covariance(labelled: Floats, points: Floats, metrics: Sequence[tuple[float, Metric]]) -> Floats:
    """K_pp - K_pl (K_ll + I / information)^-1 K_lp, for the prior covariance K of the points p and labelled rows l."""
    known = len(labelled)
    everything = np.vstack([labelled, points])
    prior = np.zeros((len(everything), len(everything)))
    for share, squares in _squared_distances_by_metric(everything, metrics):
        typical = np.median(squares[squares > 0]) if squares.any() else 1.0
        prior += share * _PRIOR_VARIANCE / (1 + squares / (_SQUARED_LENGTH_SCALE * typical))
    noisy = prior[:known, :known] + np.eye(known) / _LABELLED_INFORMATION
    return prior[known:, known:] - prior[known:, :known] @ np.linalg.solve(noisy, prior[:known, known:])


def _squared_distances_by_metric(
    points: Floats, metrics: Sequence[tuple[float, Metric]]
) -> Iterator[tuple[float, Floats]]:
    """The share of the kernel, and the squared distances between the points: plain first, then in each metric."""
    centred = points - np.median(points, axis=0)
    yield 1 - _LEARNED_SHARE * bool(metrics), squared_distances(centred, centred)
    for share, metric in metrics:
        mapped = metric.apply(points)
        yield _LEARNED_SHARE * share, metric.squared_distances(mapped, mapped)
