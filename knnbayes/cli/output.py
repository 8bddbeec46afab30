"""Where results go, and the checks that come before any work."""

import io
import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from knnbayes.cli.console import visible
from knnbayes.cli.options import TableOutput
from knnbayes.store.signature import is_hdf5, is_model
from knnbayes.support.atomic import is_stream, keep_as_private
from knnbayes.support.errors import InputError
from knnbayes.tables.output_formats import output_stream, writer_for

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


def check_outputs(outputs: Collection[Path | None], inputs: Iterable[str | Path | None], model: bool = False) -> None:
    """Refuse to write over an input, another output or the wrong kind of file, or where nothing can be written."""
    if model and Path("-") in outputs:
        raise InputError("a model is not text: give -o the name of a file")
    sources = [str(source) for source in inputs if source]
    taken = set()
    for path in (path for path in outputs if path and str(path) != "-" and not is_stream(path)):
        if path.is_dir():
            raise InputError(f"{path} is a folder: name a file in it")
        if path.exists() and any(_is_source(path, source) for source in sources):
            raise InputError(f"{path} is an input, and would be overwritten: name another output")
        if path.resolve() in taken:
            raise InputError(f"{path} is named for two outputs: give each its own file")
        taken.add(path.resolve())
        keep_as_private(path, ["/dev/stdin" if source == "-" else source for source in sources])
        if model and path.exists() and path.stat().st_size and not is_model(path):
            raise InputError(f"{path} exists and is not a model file, so it is not replaced: name another with -o")
        if not model and is_hdf5(path):
            raise InputError(f"{path} is a model or another HDF5 file, so it is not replaced: name another output")
        if not model:
            writer_for(path)
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise InputError(f"cannot write {path} in the folder {path.parent}: {error.strerror}") from error


def _is_source(path: Path, source: str) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(0) if source == "-" else Path(source).stat())
    except OSError:
        return False


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    if path is None or str(path) == "-":
        yield sys.stdout
        sys.stdout.flush()
        return
    with output_stream(path) as file:
        stream = io.TextIOWrapper(file, "utf-8", newline="", write_through=True)
        try:
            yield stream
        finally:
            stream.detach()


def write_blocks(blocks: Iterable[Mapping[str, Any]], output: TableOutput) -> None:
    """A file in the format of its suffix, or CSV on standard output."""
    from knnbayes.tables.writing import delimited_text, write_flushed, write_table

    if output.output is not None and str(output.output) != "-":
        return write_table(blocks, output.output, output.verbatim)
    blocks = map(_harmless, blocks) if sys.stdout.isatty() else blocks
    write_flushed(delimited_text(blocks, output.verbatim), sys.stdout)


def _harmless(block: Mapping[str, Any]) -> dict[str, Any]:
    return {visible(name): [visible(cell) if isinstance(cell, str) else cell for cell in block[name]] for name in block}


def write_results(columns: Mapping[str, Any], output: TableOutput) -> None:
    """A table on a terminal, and as `write_blocks` anywhere else. A closed pipe does not stop the other outputs."""
    if output.output is None and sys.stdout.isatty():
        console(sys.stdout).print(rich_table(columns))
    else:
        with suppress(BrokenPipeError):
            write_blocks([columns], output)


def console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 120)


def rich_table(columns: Mapping[str, Any]) -> "Table":
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, values in columns.items():
        table.add_column(visible(name), justify="left" if isinstance(values[0], str) else "right", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(shown, row))
    return table


def shown(value: Any) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else visible(str(value))
