"""Column names: what they suggest, and how a user's spelling finds a column."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Sequence

from knnbayes.support.errors import InputError
from knnbayes.support.wording import listed, quoted

log = logging.getLogger(__name__)

LABEL_NAMES = ("class", "label", "target")
ID_NAMES = frozenset({"id", "rowid", "rowname", "rownames", "unnamed:0", "indexlevel0"})
COUNTER_NAMES = frozenset({"#", "index", "idx", "row", "no", "nr", "number", "obs", "case", "sample"})
ID_ENDING = re.compile(r"[ _.\-](?i:id)$|[a-z](?:Id|ID)$|^(?i:id)[ _.\-]")


def name_key(name: str) -> str:
    """The same for `Sepal.Length`, `sepal length` and `SepalLength`, and for `400` and `400.0`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    if re.fullmatch(r"-?[0-9]{1,15}([.,][0-9]+)?", name):
        return repr(float(name.replace(",", ".")))
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s._\-]+", "_", name))


def complete_names(header: Sequence[str]) -> tuple[str, ...]:
    """Give each unnamed column a name after its position."""
    return tuple(name or f"column_{position}" for position, name in enumerate(header, 1))


def find_column(names: Sequence[str], wanted: str, option: str, source: str) -> int:
    """The index of the column that an option names: by its name, a loose spelling of it, or its position from 1."""
    wanted = unicodedata.normalize("NFC", str(wanted).strip())
    position = int(wanted) if re.fullmatch(r"[0-9]{1,9}", wanted) else 0
    is_position = 1 <= position <= len(names)
    matches = [index for index, name in enumerate(names) if name == wanted]
    if not matches and is_position:
        return position - 1
    key = name_key(wanted)
    matches = matches or [index for index, name in enumerate(names) if name_key(name) == key]
    if len(matches) > 1:
        raise InputError(f"{source}: {option} {quoted(wanted)} fits several columns: give its position from 1")
    if matches:
        if is_position and matches[0] != position - 1:
            log.warning(f"{source}: {option} {wanted} is taken as the name of column {matches[0] + 1}, not a position")
        return matches[0]
    nearest = difflib.get_close_matches(wanted, names, n=1)
    hint = f"did you mean {quoted(nearest[0])}?" if nearest else f"its {len(names):,} columns are {listed(names)}"
    raise InputError(f"{source}: {option} {quoted(wanted)} is not a column; {hint}")


def find_columns(names: Sequence[str], wanted: Sequence[str], option: str, source: str) -> list[int]:
    """Each entry is one column, or several with commas between them."""
    parts = [part for entry in wanted for part in ([entry] if entry in names else str(entry).split(","))]
    return list(dict.fromkeys(find_column(names, part, option, source) for part in parts))
