"""How much say a category or a blank has when few training rows show it: its credibility, as actuaries call it."""

import numpy as np

from knnbayes import tuning
from knnbayes.features.ordering import places_among_equals
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.fading import ramp


def credibility_by_count(counts: Floats, usual_counts: Floats, is_blank: Flags) -> Floats:
    """From 0 to 1. A value lacks some only if it has few rows, and far fewer than is usual in its column."""
    absolute = np.where(is_blank, ramp(counts, *tuning.CREDIBLE_BLANKS), ramp(counts, *tuning.CREDIBLE_ROWS))
    return np.maximum(absolute, ramp(counts / np.maximum(usual_counts, 1), 0.1, 0.5))


def credibility_by_labels(labels: Ints, expected: Floats) -> float:
    """From 0 to 1: how clearly a level's rows agree on labels that were not `expected` of them without it.

    The evidence is the log Bayes factor for class shares of the level's own, with the prior Dirichlet(expected).
    One row gives none.
    """
    chances = np.maximum(expected[labels], 1e-6)
    after_earlier_rows = (places_among_equals(labels) + chances) / (np.arange(len(labels)) + 1)
    return float(ramp(np.log(after_earlier_rows / chances).sum(), 0, tuning.CREDIBLE_EVIDENCE))
