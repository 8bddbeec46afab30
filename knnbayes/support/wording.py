"""Pieces of the one-line messages about tables."""

from collections.abc import Iterable


def quoted(text: str) -> str:
    """A cell or a name, cut short and with its control characters made visible."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(texts: Iterable[str], most: int = 8) -> str:
    items = list(texts)
    if len(items) <= most:
        return ", ".join(map(quoted, items))
    return f"{', '.join(map(quoted, items[: most - 2]))}, ..., {quoted(items[-1])}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
