"""Conditional logit: the regression that turns class scores into probabilities."""

import numpy as np

from knnbayes.support.arrays import Floats

_MOST_STEPS = 100
_TOLERANCE = 1e-10
"""Newton's method stops when its next step would lower the loss by less than this share."""


def fit_softmax(
    scores: Floats, counts: Floats, offsets: Floats, precision: Floats, centre: Floats | float = 0.0
) -> tuple[Floats, float]:
    """The posterior mode of the slopes b >= 0, followed by the intercepts a, and the negative log posterior there, in

        p(y_i = g)  proportional to  exp(offsets[g] + a[g] + sum over m of b[m] * scores[m, i, g]).

    Row i was seen `counts[i, g]` times with class g. `precision` is that of a normal prior about `centre`, which
    keeps the mode finite when the classes separate. If it covers the slopes alone, there are no intercepts.
    """
    # Classes come before rows, as NumPy sums slowly along a short last axis.
    scores = np.ascontiguousarray(scores.swapaxes(1, 2))
    counts = np.ascontiguousarray(counts.T)
    slopes = len(scores)
    size = len(precision)
    row_totals = counts.sum(axis=0)

    def evaluate(values: Floats) -> tuple[float, Floats]:
        """The negative log posterior, and the (classes, rows) probabilities."""
        levels = offsets + values[slopes:] if size > slopes else offsets
        logs = np.einsum("m,mgi->gi", values[:slopes], scores) + levels[:, None]
        logs -= logs.max(axis=0)  # SciPy's log_softmax takes several times as long on arrays this small.
        logs -= np.log(np.exp(logs).sum(axis=0))
        return float((values - centre) @ precision @ (values - centre) / 2 - np.vdot(counts, logs)), np.exp(logs)

    values = np.zeros(size) + centre
    floors = np.where(np.arange(size) < slopes, 0, -np.inf)
    loss, probabilities = evaluate(values)
    for _ in range(_MOST_STEPS):
        # The gradient is expected less observed, and the Hessian a covariance, of the scores and the class indicators.
        expected = probabilities * row_totals
        centred = scores - (scores * probabilities).sum(axis=1, keepdims=True)
        weighted = centred * expected
        gradient = precision @ (values - centre)
        hessian = precision.copy()
        gradient[:slopes] -= np.einsum("mgi,gi->m", centred, counts)
        hessian[:slopes, :slopes] += weighted.reshape(slopes, -1) @ centred.reshape(slopes, -1).T
        if size > slopes:
            gradient[slopes:] += (expected - counts).sum(axis=1)
            hessian[:slopes, slopes:] += weighted.sum(axis=2)
            hessian[slopes:, :slopes] = hessian[:slopes, slopes:].T
            hessian[slopes:, slopes:] += np.diag(expected.sum(axis=1)) - expected @ probabilities.T

        # Projected Newton: a slope at 0 that would go lower stays out of the step, which is halved until it helps.
        free = (values > floors) | (gradient < 0)
        step = np.zeros(size)
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        if step @ gradient < _TOLERANCE * (1 + loss):
            return np.maximum(values - step, floors), loss
        while (trial := evaluate(np.maximum(values - step, floors)))[0] > loss:
            step /= 2
        values = np.maximum(values - step, floors)
        loss, probabilities = trial
    return values, loss
