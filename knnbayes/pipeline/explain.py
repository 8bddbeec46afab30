"""`--explain`: the training rows that weigh most in a prediction."""

import numpy as np

from knnbayes.classifiers.bundle import Fitted
from knnbayes.pipeline.batches import Cases
from knnbayes.pipeline.completions import completed_points
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.results import Explanation
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

_WEIGHTS_AT_ONCE = 2_000_000
_TIE = 1e-12


def explain(model: StoredModel, cases: Cases, count: int) -> Explanation:
    training = model.training
    labels = training.schema_labels
    step = max(_WEIGHTS_AT_ONCE // len(labels), 1)
    parts = []
    for part in cases.parts(step):
        shares = part.means(lambda values: _influence(model.fitted, values), step)
        parts.append(_heaviest(np.ascontiguousarray(shares), count, labels, training.class_count))
    rows, weights, totals = map(np.concatenate, zip(*parts, strict=True))
    ids = np.array(training.row_names(rows.ravel()), object).reshape(rows.shape)
    classes = np.array(training.schema.classes, object)[labels[rows]]
    ids[weights == 0] = classes[weights == 0] = None
    return Explanation(ids=ids, classes=classes, weights=weights, class_weights=totals)


def _influence(fitted: Fitted, values: Floats) -> Floats:
    """(rows, training rows): shares of the weight. A row with gaps gets their mean over its completions."""
    shares = fitted.predictor.influence(fitted.map(fitted.preparation.apply(values)))
    for rows, completed in completed_points(fitted, values, shares.shape[1]):
        each = fitted.predictor.influence(fitted.map(completed.reshape(-1, completed.shape[2])))
        shares[rows] = each.reshape(*completed.shape[:2], -1).mean(axis=1)
    return shares


@kernel
def _heaviest(shares: Floats, count: int, labels: Ints, class_count: int) -> tuple[Ints, Floats, Floats]:
    """The `count` heaviest training rows of each query, their weights, and each class's total, in one pass.

    Of weights that differ only by rounding, the earlier row comes first.
    """
    rows = np.zeros((len(shares), count), np.int64)
    weights = np.zeros((len(shares), count))
    totals = np.zeros((len(shares), class_count))
    for query in range(len(shares)):
        for row in range(shares.shape[1]):
            share = shares[query, row]
            if share == 0:
                continue
            totals[query, labels[row]] += share
            place = count
            while place > 0 and (share > weights[query, place - 1] + _TIE or weights[query, place - 1] == 0):
                place -= 1
                if place + 1 < count:
                    rows[query, place + 1] = rows[query, place]
                    weights[query, place + 1] = weights[query, place]
            if place < count:
                rows[query, place] = row
                weights[query, place] = share
    return rows, weights, totals
