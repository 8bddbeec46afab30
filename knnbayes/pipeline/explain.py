"""`--explain`: the training rows that weigh most in a prediction."""

import numpy as np
from scipy.sparse import csr_array

from knnbayes.features.gaps import COMPLETIONS
from knnbayes.model import Model
from knnbayes.pipeline.cases import Cases
from knnbayes.pipeline.results import Explanation
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

_ROWS_AT_ONCE = 1_024
_WEIGHTS_AT_ONCE = 4_000_000
_TIE = 1e-12


def explain(model: Model, cases: Cases, count: int) -> Explanation:
    training = model.training
    labels = training.labels
    may_weigh_every_row = model.classifier.neighbour_graph() is None
    step = max(_WEIGHTS_AT_ONCE // len(labels), 1) if may_weigh_every_row else _ROWS_AT_ONCE
    parts = []
    for part in cases.parts(step):
        shares = _mean_shares(model, part, step)
        arrays = shares.indptr.astype(np.int64), shares.indices.astype(np.int64), shares.data
        parts.append(_heaviest(*arrays, count, labels, training.class_count))
    rows, weights, totals = map(np.concatenate, zip(*parts, strict=True))
    ids = np.array(training.row_names(rows.ravel()), object).reshape(rows.shape)
    classes = np.array(training.schema.classes, object)[labels[rows]]
    ids[weights == 0] = None
    classes[weights == 0] = None
    return Explanation(ids=ids, classes=classes, weights=weights, class_weights=totals)


def _mean_shares(model: Model, cases: Cases, step: int) -> csr_array:
    """(cases, training rows): shares of the weight, averaged over a group's rows and over a row's completions."""
    owners = np.repeat(np.arange(len(cases.sizes)), cases.sizes)
    total = csr_array((len(cases.sizes), len(model.rows.labels)))

    def summed(points: Floats, rows: Ints, weight: float) -> csr_array:
        """The shares of some points, each added to the case of its row."""
        places = owners[rows], np.arange(len(rows))
        averaging = csr_array((weight / cases.sizes[owners[rows]], places), (len(cases.sizes), len(rows)))
        return averaging @ model.classifier.influence(model.mapped(points))

    is_whole = np.ones(len(owners), bool)
    for gappy, completed, gaps in model.completions.for_prediction(model.preparation.preprocessed(cases.values), 0):
        is_whole[gappy] = False
        points = model.preparation.points(completed, gaps)
        rows = np.repeat(gappy, COMPLETIONS)
        for start in range(0, len(rows), step):
            total += summed(points[start : start + step], rows[start : start + step], 1 / COMPLETIONS)
    whole = np.flatnonzero(is_whole)
    for rows in (whole[start : start + step] for start in range(0, len(whole), step)):
        total += summed(model.preparation.apply(cases.values[rows]), rows, 1.0)
    return total


@kernel
def _heaviest(
    offsets: Ints, columns: Ints, shares: Floats, count: int, labels: Ints, class_count: int
) -> tuple[Ints, Floats, Floats]:
    """Of each row of a sparse matrix: its `count` heaviest columns, their weights, and each class's total.

    Of weights that differ only by rounding, the earlier column comes first.
    """
    rows = np.zeros((len(offsets) - 1, count), np.int64)
    weights = np.zeros((len(rows), count))
    totals = np.zeros((len(rows), class_count))
    for case in range(len(rows)):
        for entry in range(offsets[case], offsets[case + 1]):
            row = columns[entry]
            share = shares[entry]
            totals[case, labels[row]] += share
            place = count
            while place > 0:
                rival = weights[case, place - 1]
                wins_tie = share >= rival - _TIE and row < rows[case, place - 1]
                if not (rival == 0 or share > rival + _TIE or wins_tie):
                    break
                place -= 1
                if place + 1 < count:
                    rows[case, place + 1] = rows[case, place]
                    weights[case, place + 1] = weights[case, place]
            if place < count:
                rows[case, place] = row
                weights[case, place] = share
    return rows, weights, totals
