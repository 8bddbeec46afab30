"""Find a model's columns in a table to predict: by name, or by position when either table has no header."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from knnbayes.findings import Finding, tell
from knnbayes.settings import Reading
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables.columns.categories import UNSEEN, Codebook
from knnbayes.tables.columns.numbers import Gaps, is_number, is_reading
from knnbayes.tables.grid import ID_ENDING, ID_NAMES, Block, Grid, Origin, name_key, r_name, texts
from knnbayes.tables.schema import Schema
from knnbayes.tables.wavelengths import Regridding, plan_regridding

_ROWS_TO_RULE_OUT_CHANCE = 10


@dataclass(frozen=True)
class Match:
    features: list[int]
    label: int | None
    id: int | None
    group: int | None = None
    regridding: Regridding | None = None
    """For a spectrum on another grid, whose places in `features` are then those of the nearest wavelengths."""
    weight: int | None = None


def _locate_names(wanted: Sequence[str], names: Sequence[str], others: Sequence[str], source: Origin) -> dict[str, int]:
    """Where the wanted names are. A looser spelling counts only if it cannot mean another, or one of the `others`."""
    found: dict[str, int] = {}
    lacking = {*wanted, *others}
    free = dict(enumerate(names))
    for key in (str, r_name, name_key):
        places: defaultdict[str, list[int]] = defaultdict(list)
        for index, name in free.items():
            places[key(name)].append(index)
        claims = Counter(map(key, lacking))
        for name in [name for name in lacking if claims[key(name)] == 1 and key(name) in places]:
            first, *more = places[key(name)]
            if key is r_name and key(name) not in (name, names[first]):
                continue  # Such as CD4+ and CD4-, neither of which R wrote.
            if more and name in wanted:
                both = f"columns {first + 1} and {more[0] + 1} are both named {quoted(name)}"
                raise InputError(f"{source}: {both}. Rename one")
            found[name] = first
            lacking.remove(name)
            free.pop(first)
    return {name: found[name] for name in wanted if name in found}


def match_columns(grid: Grid, schema: Schema, reading: Reading, first: Block) -> Match:
    given_id = grid.find_if_given(reading.id, "`id`")
    group = grid.find_if_given(reading.group, "`group`")
    match = _match_by_name(grid, schema, given_id, first) if grid.has_header else None
    match = match or _match_by_position(grid, schema, given_id, first)
    if group is None:
        return match
    return replace(match, group=group, id=None if match.id == group != given_id else match.id)


def _match_by_name(grid: Grid, schema: Schema, given_id: int | None, first: Block) -> Match | None:
    features = [feature.name for feature in schema.features]
    wanted = [*features, *filter(None, (schema.label, schema.id, schema.group, schema.weight))]
    found = _locate_names(wanted, grid.names, schema.columns, grid.source)
    spectrum = [features[place] for place in schema.spectrum]
    regridding = None
    if schema.has_header and not found.keys() >= set(spectrum):
        taken = {given_id, *(found[name] for name in found.keys() - spectrum)}
        if regridding := plan_regridding(grid.names, taken, schema, grid.source):
            found |= zip(spectrum, regridding.columns[regridding.nearest()].tolist(), strict=True)
    if absent := [name for name in features if name not in found]:
        if not schema.has_header:
            return None
        is_transposed = not set(absent).isdisjoint(first.texts(0))
        raise InputError(
            f"{grid.source} lacks {counted(len(absent), 'column')} that the model needs: {listed(absent)}. "
            + ("If its samples are columns, give `transpose`" if is_transposed else f"It has {listed(grid.names)}")
        )
    indices = [found[name] for name in features]
    label = found.get(schema.label)
    group = found.get(schema.group or "")
    if given_id is None:
        given_id = found.get(schema.id or "", _id_by_name(grid, {*indices, label, group}, first))
    if regridding:
        tell(regridding.finding(grid.source, spectrum))
    return Match(indices, label, given_id, group, regridding, found.get(schema.weight or ""))


def _id_by_name(grid: Grid, taken: set[int | None], first: Block) -> int | None:
    free = [(index, name) for index, name in enumerate(grid.header) if index not in taken]
    named = [index for index, name in free if name_key(name) in ID_NAMES or index in grid.declared.ids]
    unnamed = [index for index, name in free if not name and all(first.texts(index))]
    return next(iter(named or unnamed or [index for index, name in free if ID_ENDING.search(name)]), None)


def _arrangements(schema: Schema, without_id: bool) -> list[tuple[str, ...]]:
    """The training file's columns in their order, with or without the label, the id and the dropped ones."""
    features = [feature.name for feature in schema.features]
    columns = schema.columns or (*features, schema.label)
    dropped = set(columns) - {*features, schema.label, schema.id, schema.group}
    omissions = [
        {label, identifier, group, *others}
        for label in (None, schema.label)
        for identifier in ((schema.id,) if without_id else (None, schema.id))
        for group in (None, schema.group)
        for others in (set(), dropped)
    ]
    return list(dict.fromkeys(tuple(name for name in columns if name not in omitted) for omitted in omissions))


def _match_by_position(grid: Grid, schema: Schema, given_id: int | None, first: Block) -> Match:
    sample = [texts(column) for column in first.columns]
    if given_id is None and grid.has_header:
        given_id = _id_by_name(grid, {index for index, name in enumerate(grid.header) if index and not name}, first)
    everything = [index for index in range(len(grid.header)) if index != given_id]
    filled = [index for index in everything if grid.header[index] or any(sample[index])]
    without_trailing = [index for index in everything if index <= max(filled, default=0)]
    for indices in (everything, without_trailing, filled):
        matches = []
        for arrangement in _arrangements(schema, given_id is not None):
            if len(arrangement) == len(indices):
                at = dict(zip(arrangement, indices, strict=True))
                identifier = at.get(schema.id or "", given_id)
                places = [at[feature.name] for feature in schema.features]
                matches.append(Match(places, at.get(schema.label), identifier, at.get(schema.group or "")))
        if matches and (indices == filled or any(set(match.features) <= set(filled) for match in matches)):
            break
    else:
        matches = [Match(everything, None, given_id)] if len(everything) == len(schema.features) else []
    if not matches:
        raise InputError(
            f"{grid.source} has {counted(len(everything), 'column')} to match by position, but the model needs "
            f"{counted(len(schema.features), 'feature')}, with or without the training file's other columns. "
            f"Add a header with the names {listed(feature.name for feature in schema.features)}, or give `id`"
        )
    match = _choose(matches, schema, sample, grid.source)
    found = f"{grid.source.prefix}This table or the training table has no header."
    action = "The columns are matched by position, in the order of the training file."
    action += " The first row is read as a header: if it is data, give `header=False`." * grid.has_header
    tell(Finding("by_position", found, action))
    return match


def _has_right_kinds(match: Match, schema: Schema, sample: Sequence[Sequence[str]]) -> bool:
    """Whether every feature's place holds a number or a known category, as it should, in at least one row."""
    gaps = Gaps(schema.gap_spellings)
    for feature, index in zip(schema.features, match.features, strict=True):
        cells = [cell for cell in sample[index][:20] if not gaps.among_numbers(cell)]
        codebook = Codebook(feature.categories, gaps)
        fits = feature.is_date or any(codebook.code(cell) != UNSEEN or is_reading(cell) for cell in cells)
        if cells and not fits:
            return False
    return True


def _choose(matches: list[Match], schema: Schema, sample: Sequence[Sequence[str]], source: Origin) -> Match:
    """Tell the arrangements of one width apart by their cells, above all by whether the label's place holds classes."""
    classes = Codebook(schema.classes, Gaps(schema.gap_spellings), are_classes=True)
    has_rivals = len(matches) > 1
    if has_rivals:
        matches = [match for match in matches if _has_right_kinds(match, schema, sample)] or matches

    def holds_classes(index: int) -> bool:
        cells = sample[index]
        known = sum(classes.code(cell) != UNSEEN for cell in cells)
        if has_rivals:
            return known >= 0.9 * len(cells)
        return 2 * known >= len(cells) or not any(map(is_number, cells))

    labelled = [match for match in matches if match.label is not None and holds_classes(match.label)]
    unlabelled = [match for match in matches if match.label is None]
    may_be_chance = len(sample[0]) < _ROWS_TO_RULE_OUT_CHANCE and all(map(is_number, schema.classes))
    likely = labelled + unlabelled if may_be_chance else labelled or unlabelled
    if not likely or any(match.features != likely[0].features for match in likely):
        raise InputError(
            f"{source}: the order of the columns is unclear. Add a header with the names "
            f"{listed(feature.name for feature in schema.features)}, or name the id column with `id`"
        )
    return likely[0]
