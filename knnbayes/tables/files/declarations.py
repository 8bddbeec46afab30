"""The formats that declare their columns' types and roles: Weka's ARFF, and Orange's headers."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

import numpy as np

from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.messages import quoted
from knnbayes.tables.columns.dates import full_year
from knnbayes.tables.files.frames import typed_column
from knnbayes.tables.files.text import Row
from knnbayes.tables.grid import Block, Declared, Grid, Origin

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ARFF_COMMENT = re.compile(rf"({_QUOTED})|\s%.*")
_ARFF_SPACE = re.compile(rf"({_QUOTED})|(?<=[^\s,])\s+(?=[^\s,])")
_ARFF_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?P<type>\w*)\s*(?P<rest>.*)")
_JAVA_FIELD = re.compile(r"'([^']*)'|([a-zA-Z])\2*")
_STRPTIME = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A", "y": "%Y", "M": "%m", "d": "%d", "E": "%a", "H": "%H"}
_STRPTIME |= {"h": "%I", "a": "%p", "m": "%M", "s": "%S", "SSS": "%f", "D": "%j", "Z": "%z", "X": "%z", "z": "UTC"}

_ORANGE_TYPES = {"c": "C", "continuous": "C", "numeric": "C", "n": "C", "d": "D", "discrete": "D", "categorical": "D"}
_ORANGE_TYPES |= {"s": "S", "string": "S", "text": "S", "t": "T", "time": "T", "": ""}
_ORANGE_FLAGS = re.compile(r"(?:(?P<role>class|meta|ignore|weight|[cmiw])(?: |$))*(?:(?:\\ |\S)+=.*)?")
_ORANGE_PREFIX = re.compile(r"(?:(?=\w+#.)(?P<role>[cmiw]?)(?P<type>[CDST]?)#)?(?P<name>.*)", re.DOTALL)
ORANGE_GAPS = frozenset({"?", ".", "~", "NA", "nan"})


def arff_grid(lines: Iterable[str], source: Origin) -> Grid:
    arff = import_extra("arff", "formats", f"reading the ARFF file {source}")
    date_formats: list[str] = []
    try:
        content = arff.load(_plain_arff(lines, date_formats))
    except InputError:
        raise
    except (arff.ArffException, ValueError, IndexError, OverflowError) as error:
        place = f", line {error.line}" if hasattr(error, "line") else ""
        remedy = "Check that each attribute has a name and a type, and that each row has a fitting value for each"
        raise InputError(f"{source}{place} cannot be read as ARFF. {remedy} and no weight") from None
    names, kinds = zip(*content["attributes"], strict=True) if content["attributes"] else ((), ())
    cells = np.array(content["data"], object).reshape(len(content["data"]), len(names))
    for index, pattern in enumerate(date_formats):
        for row, cell in enumerate(cells[:, index] if pattern else ()):
            cells[row, index] = cell and _iso_date(cell, pattern, f"{source}, row {row + 1}, column {index + 1}")
    block = Block(np.arange(1, len(cells) + 1), [typed_column(column) for column in cells.T])
    nominal = frozenset(index for index, kind in enumerate(kinds) if isinstance(kind, list))
    return Grid(source, names, iter([block]), has_types=True, declared=Declared(categorical=nominal))


def _plain_arff(lines: Iterable[str], date_formats: list[str]) -> Iterator[str]:
    """Weka's lines as the stricter library needs them. It has no dates, and cuts off the fraction of an `integer`."""
    for line in lines:
        line = _ARFF_COMMENT.sub(r"\1", line).strip()
        if match := _ARFF_ATTRIBUTE.fullmatch(line):
            kind = match["type"].lower()
            unquoted = re.sub(r"""^(['"])(.*)\1$""", r"\2", match["rest"]).replace("\\", "")
            date_formats.append(unquoted if kind == "date" else "")
            kind = {"date": "string", "integer": "real", "": match["rest"]}.get(kind, kind)
            yield f"@attribute {match['name']} {kind}"
        elif line.startswith(("@", "%", "{")):
            yield re.sub(r"^(@\w+)\s+", r"\1 ", line)
        else:
            yield _ARFF_SPACE.sub(lambda match: match[1] or ",", line)


def _iso_date(cell: str, java_format: str, place: str) -> str:
    pattern = _JAVA_FIELD.sub(
        lambda field: field[1] or _STRPTIME.get(field[0]) or _STRPTIME.get(field[2], "?"), java_format
    )
    try:
        moment = datetime.strptime(cell, pattern)
    except (ValueError, re.error):
        raise InputError(f"{place}: {quoted(cell)} cannot be read by its date format, {quoted(java_format)}") from None
    return str(moment.replace(year=full_year(moment.year % 100)) if "%y" in pattern else moment)


def orange_rows(rows: list[Row]) -> tuple[list[Row], Declared] | None:
    """If the names have a row of types and one of flags below them: the rows without those, and what they declare."""
    if len(rows) < 3:
        return None
    width = len(rows[0][1])
    types, flags = ((cells + [""] * width)[:width] for _, cells in rows[1:3])
    matches = [match for flag in flags if (match := _ORANGE_FLAGS.fullmatch(flag))]
    if len(matches) < width or not all(kind in _ORANGE_TYPES or " " in kind for kind in types):
        return None
    roles = [(match["role"] or "")[:1] for match in matches]
    # Letters, or texts with a space, above a blank row might be data. But then they do not list the values below.
    has_keyword = any(kind in ("continuous", "discrete") for kind in types) or "class" in flags
    lists_fit = all(
        cell in kind or cell in ORANGE_GAPS
        for _, cells in rows[3:]
        for cell, kind in zip(cells, types, strict=False)
        if " " in kind
    )
    if not has_keyword and not (width > 1 and "" in roles and (any(roles) or (any(types) and lists_fit))):
        return None
    return [rows[0], *rows[3:]], _orange_roles([_ORANGE_TYPES.get(kind, "D") for kind in types], roles)


def orange_prefixes(rows: list[Row]) -> tuple[list[Row], Declared] | None:
    """Likewise for names such as `cD#kind`. `S#1` alone is more likely a sample's name."""
    parts = [match for _, names in rows[:1] for name in names if (match := _ORANGE_PREFIX.fullmatch(name))]
    if not any(part["role"] or (part["type"] and part["name"][0].isalpha()) for part in parts):
        return None
    declared = _orange_roles([part["type"] for part in parts], [part["role"] for part in parts])
    return [(rows[0][0], [part["name"] for part in parts]), *rows[1:]], declared


def _orange_roles(kinds: list[str], roles: list[str]) -> Declared:
    labels = [index for index, role in enumerate(roles) if role == "c"]
    label = labels[0] if len(labels) == 1 else None
    ids = tuple(index for index, kind in enumerate(kinds) if kind == "S" and roles[index] in ("m", "", None))
    weight = roles.index("w") if "w" in roles else None
    dropped = frozenset(index for index, role in enumerate(roles) if role and index not in (label, weight, *ids))
    categorical = frozenset(index for index, kind in enumerate(kinds) if kind == "D" and not roles[index])
    return Declared(label, ids, dropped, categorical, weight=weight)
