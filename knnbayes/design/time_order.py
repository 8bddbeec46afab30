"""Order in time: whether rows that are near in time are alike, and the blocks that are then held out."""

import re

import numpy as np

from knnbayes.design.agreement import agreement
from knnbayes.features.splits import cut_in_time
from knnbayes.support.arrays import Floats
from knnbayes.tables.schema import LabelledTable

BLOCKS = 10
_ROWS_IN_A_WINDOW = 4
_LEAST_KAPPA = 0.1
_MOST_UNDATED = 0.1
_BIRTH = re.compile(r"(?i)birth|born|dob")
"""Such a date is an age, and no time of measurement."""


def find_time(table: LabelledTable) -> tuple[str, Floats] | None:
    """The column of dates whose neighbouring rows agree most in their class, if they agree clearly."""
    found = []
    for name, days in table.dates.items():
        if not _BIRTH.search(name) and np.isnan(days).mean() <= _MOST_UNDATED:
            times = np.fmax(days, np.nanmin(days))  # A row with no date is then never used as a test.
            windows = agreement(cut_in_time(times, len(times) // _ROWS_IN_A_WINDOW + 1), table.labels)
            if windows.reaches(_LEAST_KAPPA):
                found.append((windows.kappa, name, times))
    return max(found, key=lambda each: each[:2])[1:] if found else None
