"""Find a model's columns in a table to predict: by name, or by position when either table has no header."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, listed, quoted
from knnbayes.tables.columns.categories import UNSEEN, Codebook
from knnbayes.tables.columns.numbers import Gaps, is_number, is_reading
from knnbayes.tables.grid import ID_ENDING, ID_NAMES, Block, Grid, find_column, name_key, texts
from knnbayes.tables.schema import Schema
from knnbayes.tables.wavelengths import Regridding, plan_regridding

log = logging.getLogger(__name__)


ROWS_TO_TRUST_NUMERIC_LABELS = 10


@dataclass(frozen=True)
class Match:
    features: list[int]
    label: int | None
    id: int | None
    group: int | None = None
    regridding: Regridding | None = None
    """For a spectrum on another grid, whose places in `features` are then those of the nearest wavelengths."""


def locate_names(wanted: Sequence[str], names: Sequence[str], others: Sequence[str], source: str) -> dict[str, int]:
    """Where the wanted names are. A loose spelling counts only if it cannot mean another, or one of the `others`."""
    exact: defaultdict[str, list[int]] = defaultdict(list)
    loose: defaultdict[str, list[int]] = defaultdict(list)
    known = {*wanted, *others}
    for index, name in enumerate(names):
        (exact[name] if name in known else loose[name_key(name)]).append(index)
    claims = Counter(name_key(name) for name in known if name not in exact)
    found = {}
    for name in wanted:
        indices = exact.get(name) or (loose[name_key(name)] if claims[name_key(name)] == 1 else [])
        if len(indices) > 1:
            raise InputError(
                f"{source}: columns {indices[0] + 1} and {indices[1] + 1} are both named {quoted(name)}: rename one"
            )
        if indices:
            found[name] = indices[0]
    return found


def match_columns(grid: Grid, schema: Schema, id_column: str | None, group_column: str | None, first: Block) -> Match:
    given_id = None if id_column is None else find_column(grid.names, id_column, "--id", grid.source)
    if group_column is None:
        return _match(grid, schema, given_id, first)
    group = find_column(grid.names, group_column, "--group", grid.source)
    match = _match(grid, schema, given_id, first)
    return replace(match, group=group, id=None if match.id == group != given_id else match.id)


def _match(grid: Grid, schema: Schema, given_id: int | None, first: Block) -> Match:
    features = [feature.name for feature in schema.features]
    if grid.has_header:
        wanted = [*features, *filter(None, (schema.label, schema.id, schema.group))]
        found = locate_names(wanted, grid.names, schema.columns, grid.source)
        regridding, spectrum = None, [features[place] for place in schema.spectrum]
        if schema.has_header and not found.keys() >= set(spectrum):
            taken = {given_id, *(found[name] for name in found.keys() - spectrum)}
            if regridding := plan_regridding(grid.names, taken, schema, grid.source):
                found |= zip(spectrum, regridding.columns[regridding.nearest()].tolist(), strict=True)
        absent = [name for name in features if name not in found]
        if not absent:
            indices, label, group = (
                [found[name] for name in features],
                found.get(schema.label),
                found.get(schema.group or ""),
            )
            if given_id is None:
                given_id = found.get(schema.id or "", _id_by_name(grid, {*indices, label, group}, first))
            if regridding:
                log.info(f"{grid.source}: {regridding.note()}")
            return Match(indices, label, given_id, group, regridding)
        if schema.has_header:
            is_transposed = not set(absent).isdisjoint(texts(first.columns[0]))
            raise InputError(
                f"{grid.source} lacks {counted(len(absent), 'column')} that the model needs: {listed(absent)}; "
                + ("if its samples are columns, give --transpose" if is_transposed else f"it has {listed(grid.names)}")
            )
    return _match_by_position(grid, schema, given_id, first)


def _id_by_name(grid: Grid, taken: set[int | None], first: Block) -> int | None:
    free = [(index, name) for index, name in enumerate(grid.header) if index not in taken]
    named = [index for index, name in free if name_key(name) in ID_NAMES or index in grid.declared.ids]
    unnamed = [index for index, name in free if not name and all(texts(first.columns[index]))]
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
            f"{counted(len(schema.features), 'feature')}, with or without the training file's other columns: "
            f"add a header with the names {listed(feature.name for feature in schema.features)}, or give --id"
        )
    match = _choose(matches, schema, sample, grid.source)
    log.info(f"{grid.source}: columns are matched by position, in the order of the training file")
    return match


def _has_right_kinds(match: Match, schema: Schema, sample: Sequence[Sequence[str]]) -> bool:
    """Whether every feature's place holds a number or a known category, as it should, in at least one row."""
    gaps = Gaps(schema.gap_spellings)
    for feature, index in zip(schema.features, match.features, strict=True):
        cells = [cell for cell in sample[index][:20] if not gaps.among_numbers(cell)]
        codebook = Codebook(feature.categories, gaps)
        if (
            cells
            and not feature.is_date
            and not any(codebook.code(cell) != UNSEEN or is_reading(cell) for cell in cells)
        ):
            return False
    return True


def _choose(matches: list[Match], schema: Schema, sample: Sequence[Sequence[str]], source: str) -> Match:
    """Tell the arrangements of one width apart by their cells, above all by whether the label's place holds classes."""
    classes = Codebook(schema.classes, Gaps(schema.gap_spellings))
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
    may_be_chance = len(sample[0]) < ROWS_TO_TRUST_NUMERIC_LABELS and all(map(is_number, schema.classes))
    likely = labelled + unlabelled if may_be_chance else labelled or unlabelled
    if not likely or any(match.features != likely[0].features for match in likely):
        raise InputError(
            f"{source}: the order of the columns is unclear: add a header with the names "
            f"{listed(feature.name for feature in schema.features)}, or name the id column with --id"
        )
    return likely[0]
