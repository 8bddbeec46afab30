"""The formats that results are written in. The command line imports this, so it imports no numerical package."""

from pathlib import Path
from types import ModuleType

from knnbayes.support.errors import import_extra

_OUTPUT_FORMATS = ("tsv", "json", "jsonl", "parquet", "xlsx")
_WRITERS = {"parquet": "pyarrow.parquet", "xlsx": "xlsxwriter"}


def output_format(path: Path) -> tuple[str, bool]:
    """The format that a file's name asks for, and whether it is gzipped."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix[1:]
    return suffix if suffix in _OUTPUT_FORMATS else "csv", name.endswith(".gz")


def writer_for(path: Path) -> ModuleType | None:
    """The library that a format needs, if any."""
    module = _WRITERS.get(output_format(path)[0])
    return import_extra(module, "formats", f"writing {path}") if module else None
