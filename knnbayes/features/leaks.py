"""Signs that a table gives its labels away, or that its rows are not independent. docs/checks.md gives the rules."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.rows import site_of_each_row
from knnbayes.features.splits import evenly_spaced
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.tables.schema import Schema

_FEWEST_UNITS = 20
_MOST_UNITS = 5_000
_UNITS_PER_CODE = 4
_SLIPS = 0.07
"""A copy of the label may make this share of the errors that guessing makes."""
_STRAY_GAPS = 0.03
"""The share of gaps in the other classes, over that in the one."""
_LEAST_MARKED = 0.25
"""The share of a class that its own gaps must reach."""
_LEAST_FILLED = 0.95
"""The share of a class that has a number in place of a blank."""
_MOST_LEVELS_OF_A_TRAIT = 10
"""One of a few levels may well mark a class: only insects have six legs."""
_FALSE_ALARMS = 1e-3
"""Over all the columns and classes."""
_LETTER = r"[^\W\d_]|[\u0900-\u1cff]"
"""With the vowel signs of the scripts of South and Southeast Asia, which are no letters to `re`."""
_PARTS_OF_A_NAME = re.compile(rf"(\d+)(?:\.0+$)?|((?:{_LETTER})+|^-|[+*'#])")
_ACCENTS = re.compile(r"[\u0300-\u036f]")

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

_PROBES = 200
_FEWEST_PROBES = 20
_MOST_TERMS = 10_000_000
_MOST_COLUMNS = 200
_LARGEST_CLUMP = 24
_CLEAR_GAP = 10.0
"""In median gaps. Of rows spread smoothly, about 2% have one so large among their nearest."""
_SHARE_IN_CLUMPS = 0.4
_SHARE_IN_RUNS = 0.75
"""Runs need more, since sorting by size puts over half the rows beside their nearest where all columns follow size."""
_COMMONEST_VALUE = 0.2
"""A column with one value in more of the rows makes clumps by itself."""
_COLUMNS_TO_RULE_OUT_SORTING = 4


def missing_cells(schema: Schema, values: Floats) -> Flags:
    """Gaps, and blanks among categories, which have a level of their own. A blank among ticks means no."""
    has_blank_level = np.array([each.categories[:1] == ("",) and not each.is_ticks for each in schema.features])
    return np.isnan(values) | (has_blank_level & (values == 0))


def label_copies(training: Training) -> list[int]:
    """The features that are the label recoded, in one column of a few codes or in an indicator for each class."""
    values, labels = _independent_rows(training)
    if len(labels) < _FEWEST_UNITS:
        return []
    gaps = missing_cells(training.schema, values)
    cells = np.where(gaps, np.inf, values)
    ordered = np.sort(cells, axis=0)
    code_counts = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
    found = set(_class_indicators(cells, np.flatnonzero(code_counts == 2), labels))
    for column in np.flatnonzero(code_counts * _UNITS_PER_CODE <= len(labels)).tolist():
        is_number = not training.schema.features[column].categories
        known = ~gaps[:, column]
        # A gap may be one of the codes, or a row where the code was not written down.
        if _gives_the_class(cells[:, column], labels, is_number) or (
            0.5 <= known.mean() < 1 and _gives_the_class(cells[known, column], labels[known], is_number)
        ):
            found.add(column)
    return sorted(found)


def _gives_the_class(cells: Floats, labels: Ints, is_number: bool) -> bool:
    """Whether each code belongs to one class, so that the codes tell all the classes apart. A gap is infinite.

    A measurement may do so too. It varies within every class, and each class has one run of its values.
    """
    class_sizes = np.bincount(labels)
    guessing_errors = len(labels) - class_sizes.max()
    codes, places = np.unique(cells, return_inverse=True)
    counts = np.zeros((len(codes), len(class_sizes)), int)
    np.add.at(counts, (places, labels), 1)
    # A code that occurs once would be a guess if its row were held out.
    errors = len(labels) - counts.max(axis=1)[counts.sum(axis=1) > 1].sum()
    if guessing_errors < _UNITS_PER_CODE or errors > _SLIPS * guessing_errors:
        return False
    class_of_code = counts.argmax(axis=1)[np.isfinite(codes)]
    runs = 1 + np.count_nonzero(np.diff(class_of_code))
    codes_by_class = np.unique(class_of_code, return_counts=True)[1]
    is_measurement = is_number and runs == len(codes_by_class) and codes_by_class.min() > 1
    return not is_measurement


def _class_indicators(cells: Floats, two_valued: Ints, labels: Ints) -> list[int]:
    """The columns that each mark exactly one class, if every class but at most one has such a column.

    One alone is no leak: only birds have feathers.
    """
    classes, sizes = np.unique(labels, return_counts=True)
    if len(classes) < 3 or np.median(sizes) < _UNITS_PER_CODE:
        return []
    by_class = []
    for label in classes:
        own = labels == label
        is_marked = cells[:, two_valued] == cells[own.argmax(), two_valued]
        by_class.append(two_valued[(is_marked == own[:, None]).all(axis=0)])
    classes_without = sum(not len(columns) for columns in by_class)
    return np.concatenate(by_class).tolist() if classes_without <= 1 else []


def gaps_of_one_class(training: Training) -> list[tuple[int, int, bool]]:
    """(feature, class, whether blank) where much of one class is blank, or filled in, and hardly any other row."""
    values, labels = _independent_rows(training)
    gaps = missing_cells(training.schema, values)
    tests = gaps.shape[1] * training.class_count
    found: dict[int, tuple[int, int, bool]] = {}
    for is_blank, cells in ((True, gaps), (False, ~gaps)):
        for label in np.unique(labels).tolist():
            for column in np.flatnonzero(_marks_out(cells, labels == label, tests)).tolist():
                found.setdefault(column, (column, label, is_blank))
    return sorted(found.values())


def fillers_of_one_class(training: Training) -> list[tuple[int, int]]:
    """(feature, class) where a number of many values has one, such as 0 or -999, throughout that class alone.

    Such a value stands for "does not apply", as a blank would.
    """
    values, labels = _independent_rows(training)
    is_number = np.array([not feature.categories for feature in training.schema.features])
    value_counts = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1
    varied = np.flatnonzero(is_number & (value_counts > _MOST_LEVELS_OF_A_TRAIT))
    cells = values[:, varied]
    found = []
    for label in np.unique(labels).tolist():
        own = labels == label
        # Gaps sort last, so the middle row holds any value that most of the class has.
        is_filler = cells == np.sort(cells[own], axis=0)[own.sum() // 2]
        is_throughout = is_filler[own].mean(axis=0) >= _LEAST_FILLED
        is_marked = is_throughout & _marks_out(is_filler, own, values.shape[1] * training.class_count)
        found += [(column, label) for column in varied[is_marked].tolist()]
    return found


def _marks_out(cells: Flags, own: Flags, tests: int) -> Flags:
    """For each column, whether it marks many of the `own` rows and hardly any other, beyond chance.

    Were the marks placed at random, i of them among the c own rows and o among the r others would have the
    hypergeometric probability C(c, i) C(r, o) / C(c + r, i + o), which for so few o is about Fisher's p-value.
    """
    if own.all():
        return np.zeros(cells.shape[1], bool)
    log_factorials = np.cumsum(np.log(np.maximum(np.arange(len(own) + 1), 1)))

    def log_choose(total: int, chosen: Ints) -> Floats:
        return log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen]

    own_rows = int(own.sum())
    other_rows = len(own) - own_rows
    inside = cells[own].sum(axis=0)
    outside = cells[~own].sum(axis=0)
    log_chance = log_choose(own_rows, inside) + log_choose(other_rows, outside) - log_choose(len(own), inside + outside)
    is_marked = inside / own_rows >= _LEAST_MARKED
    is_exclusive = outside / other_rows <= _STRAY_GAPS * inside / own_rows
    return is_marked & is_exclusive & (log_chance < np.log(_FALSE_ALARMS / tests))


def _independent_rows(training: Training) -> tuple[Floats, Ints]:
    """One row for each class of each group, and a sample of many."""
    rows = np.arange(len(training.labels))
    if training.groups is not None:
        rows = np.unique(training.groups * training.class_count + training.labels, return_index=True)[1]
    rows = rows[evenly_spaced(len(rows), _MOST_UNITS)]
    return training.values[rows], training.labels[rows]


def spelling_key(name: str) -> str:
    """The same for P01, p01 and P-1, for 7, 007 and 7.0, and for Mc Lean and McLéan."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", name)).casefold()
    parts = _PARTS_OF_A_NAME.findall(unicodedata.normalize("NFKC", plain))
    # Numbers are kept apart, so that 1-11 is not 11-1.
    return "".join(word or f"({digits.lstrip('0')})" for digits, word in parts) or name


def lookalike_names(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of different names with one `spelling_key`."""
    firsts: dict[str, str] = {}
    pairs = ((firsts.setdefault(spelling_key(name), name), name) for name in dict.fromkeys(names))
    return [(first, name) for first, name in pairs if first != name]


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


def is_clumped(training: Training) -> bool:
    """Whether most rows lie in tight clumps of one class, by the columns that vary continuously.

    Where rows are spread smoothly, j log(d[j + 1] / d[j]) has the same exponential distribution for each j-th nearest
    row, whatever the dimension. The edge of a clump is an outlier among these gaps.
    """
    numbers = _continuous_columns(training)
    distinct = np.diff(site_of_each_row(np.nan_to_num(numbers, nan=np.inf)), prepend=-1) > 0
    labels = training.labels[distinct]
    if len(labels) <= 2 * _LARGEST_CLUMP:
        return False
    known = np.ma.masked_invalid(numbers[distinct])
    points = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)
    probes = evenly_spaced(len(points), min(max(_MOST_TERMS // len(points), _FEWEST_PROBES), _PROBES))
    nearest, distances = _nearest_rows(points, probes)
    class_sizes = np.bincount(labels)[labels[probes]]

    gaps = np.diff(np.log(distances[:, 1:] + 1e-12), axis=1) * np.arange(1, _LARGEST_CLUMP)
    clump_sizes = gaps.argmax(axis=1) + 2
    has_edge = gaps.max(axis=1) > _CLEAR_GAP * np.median(gaps[gaps > 1e-9])
    is_pure = np.cumprod(labels[nearest] == labels[probes, None], axis=1).sum(axis=1) >= clump_sizes
    # A small class that lies apart is a clump too, and needs no warning.
    is_part_of_class = 3 * clump_sizes <= class_sizes
    if np.mean(has_edge & is_pure & is_part_of_class) > _SHARE_IN_CLUMPS:
        return True

    # Repeated measures are mostly written one below the other. In few columns, sorting the table would do that too.
    lines = training.row_numbers[distinct]
    is_beside_nearest = np.abs(lines[nearest[:, 1]] - lines[probes]) <= 2
    in_runs = is_beside_nearest & (labels[nearest[:, 1]] == labels[probes]) & (class_sizes > _LARGEST_CLUMP)
    return bool(points.shape[1] >= _COLUMNS_TO_RULE_OUT_SORTING and in_runs.mean() > _SHARE_IN_RUNS)


def _continuous_columns(training: Training) -> Floats:
    columns = [place for place in training.column_order if not training.schema.features[place].categories]
    numbers = training.values[:, np.array(columns, int)[evenly_spaced(len(columns), _MOST_COLUMNS)]]
    sample = numbers[evenly_spaced(len(numbers), _PROBES)]
    commonest = [np.unique(column, return_counts=True)[1].max() for column in sample.T]
    return numbers[:, np.less(commonest, _COMMONEST_VALUE * len(sample))]


def _nearest_rows(points: Floats, probes: Ints) -> tuple[Ints, Floats]:
    """Each probe itself and its nearest rows, in order, and their distances."""
    lengths = np.einsum("ij,ij->i", points, points)
    nearest = np.empty((len(probes), _LARGEST_CLUMP + 1), np.int64)
    for row, probe in zip(nearest, probes, strict=True):
        row[:] = np.argpartition(lengths - 2 * (points @ points[probe]), _LARGEST_CLUMP)[: _LARGEST_CLUMP + 1]
    distances = np.linalg.norm(points[nearest] - points[probes, None], axis=2)
    order = np.argsort(distances, axis=1)
    return np.take_along_axis(nearest, order, 1), np.take_along_axis(distances, order, 1)
