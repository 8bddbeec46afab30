"""The formats that declare their columns' types and roles: Weka's ARFF, and Orange's headers."""

import re
from collections.abc import Iterable

import numpy as np

from knnbayes.support.errors import InputError, import_extra
from knnbayes.tables.files.text import Row
from knnbayes.tables.frames import typed_column
from knnbayes.tables.grid import Block, Declared, Grid

_ARFF_KEYWORD = re.compile(r"^(\s*@\w+)\s+")
_ARFF_TYPE = re.compile(r"""^(\s*@attribute (?:'.*?'|".*?"|\S+))\s+(?:(?P<date>date)|integer)\b.*""", re.IGNORECASE)

_ORANGE_TYPES = {"c": "C", "continuous": "C", "numeric": "C", "n": "C", "d": "D", "discrete": "D", "categorical": "D"}
_ORANGE_TYPES |= {"s": "S", "string": "S", "text": "S", "t": "T", "time": "T"}
_ORANGE_ROLES = re.compile(r"(?:(?P<role>class|meta|ignore|weight|[cmiw])(?: |$))?(?:\S+=.*)?")
_ORANGE_PREFIX = re.compile(r"(?:(?=[cmiCDST])(?P<role>[cmi]?)(?P<type>[CDST]?)#)?(?P<name>.*)", re.DOTALL)


def arff_grid(lines: Iterable[str], source: str) -> Grid:
    arff = import_extra("arff", "formats", f"reading the ARFF file {source}")
    try:
        content = arff.load(map(_plain_arff, lines))
    except InputError:
        raise
    except (arff.ArffException, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{source} is not valid ARFF: {' '.join(_explained(error).split())[:200]}") from None
    names, kinds = zip(*content["attributes"], strict=True) if content["attributes"] else ((), ())
    cells = np.array(content["data"], object).reshape(len(content["data"]), len(names))
    block = Block(np.arange(1, len(cells) + 1), [typed_column(column) for column in cells.T])
    nominal = frozenset(index for index, kind in enumerate(kinds) if isinstance(kind, list))
    return Grid(source, names, iter([block]), has_types=True, declared=Declared(categorical=nominal))


def _plain_arff(line: str) -> str:
    """The library wants a space after a keyword, has no dates, and cuts off the fraction of an `integer`."""
    line = _ARFF_KEYWORD.sub(r"\1 ", line)
    return _ARFF_TYPE.sub(lambda match: f"{match[1]} {'string' if match['date'] else 'real'}", line)


def _explained(error: Exception) -> str:
    try:
        return str(error)
    except (TypeError, ValueError):  # The library's messages break on a cell with a per cent sign.
        return f"line {getattr(error, 'line', '?')} does not fit the attributes"


def orange_header(rows: list[Row]) -> tuple[list[Row], Declared] | None:
    """The rows with a plain header, and what Orange declares in two more rows, or in prefixes such as `cD#`."""
    if not rows:
        return None
    (line, names), width = rows[0], len(rows[0][1])
    if len(rows) > 2:
        types, flags = ((cells + [""] * width)[:width] for _, cells in rows[1:3])
        found = [_ORANGE_ROLES.fullmatch(flag) for flag in flags]
        kinds = [_ORANGE_TYPES.get(kind, "D" if " " in kind else kind and "?") for kind in types]
        roles = [(match["role"] or "")[:1] for match in found if match]
        is_declared = any(roles) or all(kind in _ORANGE_TYPES for kind in types)
        if all(found) and "" in roles and "?" not in kinds and is_declared and width > 1:
            return [rows[0], *rows[3:]], _orange_roles(kinds, roles)
    parts = [match for name in names if (match := _ORANGE_PREFIX.fullmatch(name))]
    if not any(part["role"] and part["type"] for part in parts):
        return None
    declared = _orange_roles([part["type"] for part in parts], [part["role"] for part in parts])
    return [(line, [part["name"] for part in parts]), *rows[1:]], declared


def _orange_roles(kinds: list[str], roles: list[str]) -> Declared:
    labels = [index for index, role in enumerate(roles) if role == "c"]
    label = labels[0] if len(labels) == 1 else None
    ids = tuple(index for index, kind in enumerate(kinds) if kind == "S" and roles[index] in ("m", "", None))
    return Declared(
        label,
        ids,
        dropped=frozenset(index for index, role in enumerate(roles) if role and index not in (label, *ids)),
        categorical=frozenset(index for index, kind in enumerate(kinds) if kind == "D" and not roles[index]),
    )
