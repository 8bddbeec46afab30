"""Sources whose columns have types: data frames, dicts, arrays, Arrow tables and Parquet files."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.messages import counted, quoted
from knnbayes.tables import limits
from knnbayes.tables.files.layout import Expected
from knnbayes.tables.files.text import Source, clean_text, reader_faults, seekable_stream
from knnbayes.tables.grid import Block, Declared, Grid, Origin, block_rows, cell_text, texts

PARQUET_SIGNATURE = b"PAR1\x15"
IN_MEMORY = "the table"
_LABEL_TYPES = {"bool": "b", "int": "iu", "float": "iuf"}
"""Each with the kinds of NumPy types that it takes in."""
_EXACT_INTEGERS = 2**53
_NO_FRACTION = re.compile(r"\.0+$")


def typed_column(column: Any, name: str = "") -> np.ndarray:
    """An array of numbers, of booleans, or of text with "" for a gap."""
    if type(column).__module__.startswith("pyarrow"):
        column = _from_arrow(column)
    if np.ma.is_masked(column):
        unmasked = _objects(typed_column(np.ma.getdata(column), name))
        column = np.where(np.ma.getmaskarray(column), _objects(None), unmasked)
    array = np.asarray(column) if hasattr(column, "dtype") else np.array(column, object)
    if array.ndim != 1 or array.dtype.kind in "cV":
        raise InputError(f"column {quoted(name)} must hold one real number or one text for each row")
    if array.dtype.kind == "M":
        stamps = (_NO_FRACTION.sub("", stamp).replace("T", " ") for stamp in np.datetime_as_string(array).tolist())
        return np.where(np.isnat(array), "", _objects(list(stamps)))
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "D")
    if array.dtype.kind == "f" and array.itemsize < 8:
        return array.astype(np.dtypes.StringDType()).astype(np.float64)  # 0.1 as it is printed, as in a text file.
    if array.dtype.kind in "biuf":
        return array
    values = [None if _is_gap(value) else value for value in array.tolist()]
    if all(value is None or _is_number(value) for value in values):
        return np.array(values, np.float64)
    return _objects([plain_text(value) for value in values])


def plain_text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif isinstance(value, timedelta):
        value /= timedelta(days=1)
    elif isinstance(value, time):  # To a spreadsheet, a time of day and a duration differ only in their format.
        value = (datetime.combine(date.min, value, None) - datetime.min) / timedelta(days=1)
    return "" if value is None else clean_text(cell_text(value)).strip()


def _objects(values: Any) -> np.ndarray:
    return np.array(values, object)


def _is_gap(value: Any) -> bool:
    if isinstance(value, Real | Decimal):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _is_number(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return not isinstance(value, bool) and abs(int(value)) <= _EXACT_INTEGERS
    return isinstance(value, Real | Decimal)


def _from_arrow(column: Any) -> Any:
    """Python has no times finer than a microsecond, so pyarrow would need pandas to make objects of them."""
    import pyarrow as arrow

    if arrow.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if arrow.types.is_time(kind):
        return column.cast(arrow.string()).to_pylist()
    has_nan = arrow.types.is_floating(kind) or arrow.types.is_timestamp(kind) or arrow.types.is_duration(kind)
    if has_nan or (arrow.types.is_integer(kind) and not column.null_count):
        return column.to_numpy(zero_copy_only=False)
    return np.fromiter(column.to_pylist(), object, len(column))


def parquet_grid(source: Source) -> Grid:
    is_training = source.origin.is_training
    parquet = import_extra("pyarrow.parquet", "formats", f"reading the Parquet file {source.origin}")
    fault = f"{source.origin} is a Parquet file that is cut short or damaged, or has a type that cannot be read"
    with reader_faults(fault):
        file = parquet.ParquetFile(seekable_stream(source), buffer_size=1 << 16, pre_buffer=False)
        schema = file.schema_arrow
        limits.check_size(file.metadata.num_rows * is_training, len(schema.names), source.origin)
        header, declared = _arrow_header(schema)

    def blocks() -> Iterator[Block]:
        with reader_faults(fault):
            batches = file.iter_batches(batch_size=max(64, block_rows(len(header))), use_threads=False)
            start = 0
            for batch in [file.read(use_threads=False)] if is_training else batches:
                rows = np.arange(start, start := start + batch.num_rows)
                yield Block(rows + 1, _arrow_columns(batch, schema, rows))

    return Grid(source.origin, header, blocks(), has_types=True, declared=declared)


def _pandas_index(schema: Any) -> tuple[list[str], list[dict[str, Any]]]:
    """The levels of a data frame's index that are stored as columns, and the named ones that are only a range."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [level for level in levels if isinstance(level, dict) and level["name"] not in (None, *schema.names)]
    return [level for level in levels if level in schema.names], ranges


def _arrow_header(schema: Any) -> tuple[tuple[str, ...], Declared]:
    stored, ranges = _pandas_index(schema)
    names = [*schema.names, *(level["name"] for level in ranges)]
    ids = (*map(names.index, stored), *range(len(schema.names), len(names)))
    # Parquet keeps a categorical of numbers as plain numbers, so only pandas' own notes tell.
    entries = (schema.pandas_metadata or {}).get("columns", [])
    noted = {entry.get("field_name"): entry["pandas_type"] for entry in entries}
    factors = _factors(f"{field.type} {noted.get(field.name)}" for field in schema)
    return tuple(map(plain_text, names)), Declared(ids=ids, factors=factors)


def _factors(types: Iterable[Any]) -> frozenset[int]:
    return frozenset(index for index, kind in enumerate(types) if re.search("(?i)categor|dictionary|enum", str(kind)))


def _arrow_columns(table: Any, schema: Any, rows: np.ndarray) -> list[np.ndarray]:
    columns = [typed_column(column, name) for name, column in zip(schema.names, table.columns, strict=True)]
    return columns + [level["start"] + level["step"] * rows for level in _pandas_index(schema)[1]]


def memory_grid(data: Any, expected: Expected) -> Grid:
    """An array's columns are all features. They take the first of the expected names that fits, or else x1, x2, ..."""
    if hasattr(data, "column_names"):
        header, declared = _arrow_header(data.schema)
        passed = data.columns
        with reader_faults("the Arrow table has a type that cannot be read"):
            columns = _arrow_columns(data, data.schema, np.arange(data.num_rows))
    elif isinstance(data, Mapping) or hasattr(data, "columns"):
        keys = list(data if isinstance(data, Mapping) else data.columns)
        if len(set(map(str, keys))) < len(keys):
            raise InputError("two columns have the same name")
        named = {str(key): data[key] for key in keys}
        declared = Declared(factors=_factors(getattr(column, "dtype", "") for column in named.values()))
        for name in getattr(getattr(data, "index", None), "names", ()):
            if name is not None and str(name) not in named:
                declared = replace(declared, ids=(*declared.ids, len(named)))
                named[str(name)] = data.index.get_level_values(name)
        header = tuple(named)
        passed = named.values()
        columns = [typed_column(column, name) for name, column in named.items()]
    else:
        header, array = _named_array(data, expected.array_names)
        passed = array.T
        if array.dtype.kind in "biuf":
            array = np.ma.filled(array.astype(np.float64), np.nan)
        columns = list(map(typed_column, array.T, header))
        declared = Declared(features=frozenset(range(len(header))))
    if not columns:
        raise InputError("the table has no feature columns")
    if len({len(column) for column in columns}) > 1:
        raise InputError("the columns of the table differ in length")
    block = Block(np.arange(1, len(columns[0]) + 1), columns)
    return Grid(
        Origin(IN_MEMORY, expected.is_training),
        header,
        iter([block]),
        has_types=True,
        declared=declared,
        passed=dict(enumerate(passed)),
    )


def _named_array(data: Any, choices: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], np.ndarray]:
    if hasattr(data, "toarray"):
        raise InputError("a sparse matrix is not accepted. Pass the dense array that its toarray() gives")
    array = data if np.ma.isMaskedArray(data) else np.asarray(data, dtype=None if hasattr(data, "dtype") else object)
    fitting = [names for names in choices if array.shape[1:] == (len(names),)]
    if array.ndim != 2 or (choices and not fitting):
        width = len(choices[0]) if choices else "features"
        raise InputError(
            f"an array must be shaped (rows, {width}), not {array.shape}. Pass one such, a data frame or a path"
        )
    return tuple(fitting[0] if choices else (f"x{place + 1}" for place in range(array.shape[1]))), array


def given_values(values: Any, noun: str) -> np.ndarray:
    """Each row's label or group as it was passed, in one dimension."""
    if isinstance(values, Iterator):
        values = list(values)
    elif hasattr(values, "to_pylist") and hasattr(values, "type"):
        values = _from_arrow(values)
    # As objects, narrow floats would gain digits. As an array, integers with gaps would become floats.
    is_floats = "float" in str(getattr(values, "dtype", "")).lower()
    array = np.asanyarray(values) if is_floats or isinstance(values, np.ndarray) else _objects(values)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"{noun}s must be one {noun} for each row or the name of a column, not shaped {array.shape}")
    return array.ravel()


def given_column(values: Any, rows: int | None, noun: str) -> np.ndarray:
    """Each row's label or group as text, with "" for none. `rows` is the table's length, if that is known yet.

    A text stays as it is. Any other value is named as in a column of a table, so that 1.0 is "1".
    """
    array = given_values(values, noun)
    if rows is not None:
        check_length(array, rows, noun)
    cells = texts(typed_column(array, noun))
    return _objects([str(value) if isinstance(value, str) else cell for value, cell in zip(array, cells, strict=True)])


def type_of_labels(values: Any) -> str:
    """bool, int or float if all of them but the gaps are such, and otherwise str."""
    types = {type(value) for value in given_values(values, "label") if not _is_gap(value)}
    kinds = {np.dtype(each).kind for each in types}
    return next((name for name, allowed in _LABEL_TYPES.items() if kinds and kinds <= set(allowed)), "str")


def check_length(values: np.ndarray, rows: int, noun: str) -> None:
    if len(values) != rows:
        raise InputError(f"the table has {counted(rows, 'row')} but {counted(len(values), noun)}")
