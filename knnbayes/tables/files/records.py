"""Tables that come as a record for each row: JSON, JSON Lines, and a program's dicts."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from knnbayes.support.errors import InputError
from knnbayes.tables.files.frames import plain_text
from knnbayes.tables.files.text import blocks_of, take_sample
from knnbayes.tables.grid import Grid, Origin


def as_columns(data: Any) -> Any:
    """One record, or a list of them, as a dict of columns. Any other table stays as it is."""
    if isinstance(data, Mapping) and all(map(_is_scalar, data.values())):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(record, Mapping) for record in data):
        return {key: [record.get(key) for record in data] for key in dict.fromkeys(chain(*data))}
    return data


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def json_grid(lines: Iterator[str], has_lines: bool, source: Origin) -> Grid:
    """The columns are the keys of all records or, in a table to predict, of the first ones."""
    records: Iterator[tuple[int, Any]] = _records(lines if has_lines else ["".join(lines)], source)
    if source.is_training:
        sample = list(records)
    else:
        sample, records = take_sample(records, lambda record: len(record[1]), source, fewest=1)
    keys = tuple(dict.fromkeys(key for _, record in sample for key in record))
    rows = (
        (row, [plain_text(record.get(key)) for key in keys] if row else []) for row, record in chain(sample, records)
    )
    return Grid(source, keys, blocks_of(rows, len(keys)))


def _records(documents: Iterable[str], source: Origin) -> Iterator[tuple[int, Any]]:
    """Each with its row from 1, and a pause as it is among rows. Numbers stay as they were written."""
    decode = json.JSONDecoder(parse_float=str, parse_int=str).decode
    row = 0
    for document in documents:
        if not document:
            yield 0, []
        try:
            content = decode(document.strip() or "[]")
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source} is not valid JSON from row {row + 1} on ({error})") from None
        for record in content if isinstance(content, list) else [content]:
            row += 1
            if not isinstance(record, dict) or {dict, list} & set(map(type, record.values())):
                raise InputError(f"{source}: row {row} of the JSON must be an object with one value for each column")
            yield row, record
