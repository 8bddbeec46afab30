"""Give draws of class probabilities exactly the means that they should have (Sinkhorn's scaling)."""

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import kernel

_MOST_TILTS = 500
_TILT_TOLERANCE = 1e-10


def tilted(draws: Floats, means: Floats) -> Floats:
    """Rescale each class of (points, classes, draws), in place, until the draws sum to 1 and have these means."""
    _sinkhorn(draws, np.ascontiguousarray(means))
    return draws


@kernel
def _sinkhorn(draws: Floats, means: Floats) -> None:
    """Rescale the draws and the classes in turn. The classes come last, so their means are exact.

    With d = one point's (classes, draws), each round takes

        d[g, j]     <-  factors[g] d[g, j] / (sum over classes h of factors[h] d[h, j])
        factors[g]  <-  means[g] / (mean over draws j of d[g, j]).
    """
    classes, count = draws.shape[1:]
    factors = np.empty(classes)
    inverses = np.empty(count)
    for point in range(len(draws)):
        own = draws[point]
        factors[:] = 1.0
        for _ in range(_MOST_TILTS):
            inverses[:] = 1e-300
            for label in range(classes):
                for draw in range(count):
                    inverses[draw] += factors[label] * own[label, draw]
            for draw in range(count):
                inverses[draw] = 1 / inverses[draw]
            worst = 0.0
            for label in range(classes):
                total = 0.0
                for draw in range(count):
                    own[label, draw] *= factors[label] * inverses[draw]
                    total += own[label, draw]
                worst = max(worst, abs(total / count - means[point, label]))
                factors[label] = means[point, label] * count / total if total > 0 else 1.0
            if worst < _TILT_TOLERANCE:
                break
        for label in range(classes):
            for draw in range(count):
                own[label, draw] = min(own[label, draw] * factors[label], 1.0)
