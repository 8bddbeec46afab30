"""Pieces of the wording of messages."""

from collections.abc import Iterable, Sequence
from typing import Any


def quoted(text: str) -> str:
    """A cell or a name, cut short and with its control characters made visible. It cannot pass for an option."""
    return repr(text if len(text) <= 40 else text[:37] + "...").replace("`", r"\x60")


def listed(texts: Iterable[str], most: int = 8) -> str:
    items = list(texts)
    if len(items) <= most:
        return ", ".join(map(quoted, items))
    return f"{', '.join(map(quoted, items[: most - 2]))}, ..., {quoted(items[-1])}"


def either(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


class RowTally:
    """Counts the rows that a message is about, and names the first few by their lines or ids."""

    _NAMED = 5

    def __init__(self, word: str, rows: Sequence[Any] | Any = ()) -> None:
        self.count = 0
        self.word = word
        self._first: list[str] = []
        self.add(rows)

    def add(self, rows: Sequence[Any] | Any) -> None:
        self.count += len(rows)
        self._first += (
            quoted(row) if isinstance(row, str) else str(row) for row in rows[: self._NAMED - len(self._first)]
        )

    @property
    def counted(self) -> str:
        return counted(self.count, "row")

    @property
    def places(self) -> str:
        """Such as `lines 3, 8` or `id 'k7'`."""
        return f"{self.word}{'s' * (self.count != 1)} {', '.join(self._first)}{', ...' * (self.count > self._NAMED)}"
