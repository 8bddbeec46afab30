"""Rows that repeat others exactly, more often than chance explains."""

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.rows import site_of_each_row
from knnbayes.support.arrays import Floats, Ints

_FEWEST_DISTINCT_ROWS = 20
"""The chance that so many counts are all even is one in a million."""
_FEWEST_GROUPS = 10
"""Fewer distinct rows are a design, and too few to hold out."""
_MOST_TIMES_WRITTEN = 3
"""A small design with more replicates of every cell is likelier than a table written out so often."""
_FEWEST_REPEATS = 5
_TIMES_CHANCE = 5
"""A full factorial design repeats up to four times the cells that shuffling it does."""
_LEAST_KAPPA = 0.6
"""Cohen's kappa. Copies have one label, but for slips. Different cases that look alike often have not."""
_LEAST_KAPPA_WITHOUT_CHANCE = 0.4
"""The same, in a table so varied that no row would repeat by chance."""


def row_hashes(values: Floats) -> Ints:
    """Equal for rows that agree to about seven digits, so that they survive being written out and read again."""
    with np.errstate(over="ignore"):
        cells = values.astype(np.float32) + np.float32(0)  # turns -0.0 into 0.0
    cells[np.isnan(cells)] = np.nan  # NaN has many bit patterns
    multipliers = np.random.default_rng(0).integers(2**64, size=values.shape[1], dtype=np.uint64) | np.uint64(1)
    return cells.view(np.uint32).astype(np.uint64) @ multipliers


def chance_of_equal_rows(values: Floats) -> float:
    """That two rows are equal, were the columns independent: the product of each column's sum of squared shares."""
    ordered = np.sort(np.nan_to_num(values, nan=np.inf), axis=0)
    places = np.arange(1, len(ordered))[:, None]
    run_starts = np.maximum.accumulate(np.where(ordered[1:] != ordered[:-1], places, 0), axis=0)
    equal_pairs = (places - run_starts).sum(axis=0)
    # Half a pair is added, as a column with no ties may still have them among more rows.
    return float(np.prod(np.minimum((2 * equal_pairs + 1) / (len(ordered) * (len(ordered) - 1)), 1)))


def find_copies(training: Training) -> Ints | None:
    """A group for each row and its copies, if the rows repeat more than chance explains.

    A site is a set of equal rows, and a run is a site's rows of one class. The training order keeps each together.
    """
    cells = np.nan_to_num(training.values, nan=np.inf)
    sites = site_of_each_row(cells)
    runs = np.cumsum(np.diff(sites * training.class_count + training.labels, prepend=-1) != 0) - 1
    run_sizes = np.bincount(runs)
    if sites.max() + 1 < _FEWEST_GROUPS and len(run_sizes) < _FEWEST_DISTINCT_ROWS:
        return None
    has_many_runs = len(run_sizes) >= _FEWEST_DISTINCT_ROWS
    repeated = np.count_nonzero(np.bincount(sites) > 1)
    if repeated >= _FEWEST_REPEATS and repeated > (when_shuffled := _repeated(_shuffled(cells))):
        by_chance = _chance_repeats(cells[np.diff(sites, prepend=-1) > 0])
        kappa = _kappa_of_equal_rows(sites, runs, training.labels)
        if when_shuffled + by_chance:
            are_copies = has_many_runs and kappa >= _LEAST_KAPPA
        else:
            most_rows_repeat = 2 * repeated > sites.max()
            are_copies = most_rows_repeat or kappa >= _LEAST_KAPPA_WITHOUT_CHANCE
        if are_copies and repeated >= _TIMES_CHANCE * by_chance + _FEWEST_REPEATS:
            return sites
    # The whole table may have been written out several times.
    times = np.gcd.reduce(run_sizes)
    return np.arange(len(runs)) // times if has_many_runs and 1 < times <= _MOST_TIMES_WRITTEN else None


def _kappa_of_equal_rows(sites: Ints, runs: Ints, labels: Ints) -> float:
    """Cohen's kappa: 1 - P(two equal rows differ in class) / P(any two rows do)."""
    site_sizes = np.bincount(sites)
    run_sizes = np.bincount(runs)
    site_of_run = sites[np.diff(runs, prepend=-1) > 0]
    agreeing_pairs = np.bincount(site_of_run, run_sizes * (run_sizes - 1))
    repeated = site_sizes > 1
    agreement = np.mean(agreeing_pairs[repeated] / (site_sizes * (site_sizes - 1))[repeated])
    shares = np.bincount(labels) / len(labels)
    return float(1 - (1 - agreement) / ((1 - shares @ shares) or 1.0))


def _chance_repeats(distinct: Floats) -> int:
    """Among the distinct rows, with all columns shuffled, or just the most varied one, which keeps correlations."""
    shuffled = _shuffled(distinct)
    partly = distinct.copy()
    varied = np.argmin([(np.unique(column, return_counts=True)[1] ** 2).sum() for column in distinct.T])
    partly[:, varied] = shuffled[:, varied]
    return max(_repeated(shuffled), _repeated(partly))


def _shuffled(cells: Floats) -> Floats:
    return np.random.default_rng(0).permuted(cells, axis=0)


def _repeated(cells: Floats) -> int:
    """How many different rows occur more than once."""
    return int(np.count_nonzero(np.unique(row_hashes(cells), return_counts=True)[1] > 1))
