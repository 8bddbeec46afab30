"""How much less the rows of one group say than as many independent rows."""

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats


def label_correlation(rows: Rows) -> float:
    """The correlation of two labels of one group: how far their agreement goes from chance towards certainty."""
    if rows.groups is None:
        return 0.0
    _, cells = np.unique(rows.groups * rows.class_count + rows.labels, return_counts=True)
    sizes, shares = np.bincount(rows.groups), np.bincount(rows.labels) / len(rows.labels)
    pairs, chance = sizes @ (sizes - 1), shares @ shares
    if pairs == 0 or chance == 1:
        return 0.0
    return max(float((cells @ (cells - 1) / pairs - chance) / (1 - chance)), 0.0)


def independence(rows: Rows) -> Floats:
    """Each row's worth in independent rows: 1 / (1 + (rows in its group - 1) * correlation), after Kish."""
    if rows.groups is None:
        return np.ones(len(rows.labels))
    return 1 / (1 + (np.bincount(rows.groups)[rows.groups] - 1) * label_correlation(rows))
