"""The library's options as Typer's, and the few that only the command line has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from knnbayes.cli.config import load_config
from knnbayes.cli.console import progress_display
from knnbayes.findings import flag, with_flags
from knnbayes.options import Options, help_of
from knnbayes.requests import shown_progress

_RUN = "Running"


def option(text: str, *names: str, panel: str | None = None, default: str | None = None, **more: Any) -> Any:
    """`default` is shown in the help for an option whose real default is None."""
    return Option(*names, help=text, rich_help_panel=panel, show_default=default or True, **more)


def output_file(text: str, *names: str, default: str | None = None) -> Any:
    return option(text, *names, default=default, metavar="FILE")


ModelFile = Annotated[Path, Argument(help="A model file that fit wrote.", metavar="MODEL.h5")]
QueryTable = Annotated[str, Argument(help="The rows to predict, or - for standard input.", metavar="TABLE")]
PlotFile = Annotated[Path | None, output_file("Draw the results in this png, svg or pdf file.")]


@dataclass
class Common:
    config: Annotated[
        Path | None,
        option(
            "Read options from this YAML file. The command line wins.", panel=_RUN, is_eager=True, callback=load_config
        ),
    ] = None
    print_config: Annotated[
        bool, option("Print the settings in force as YAML, and stop.", "--print-config", panel=_RUN)
    ] = False
    quiet: Annotated[bool, option("Show only warnings and errors.", "--quiet", "-q", panel=_RUN)] = False

    @contextmanager
    def progress(self) -> Iterator[None]:
        """Show the progress of what the library does inside the block."""
        with progress_display(self.quiet) as display:
            token = shown_progress.set(display)
            try:
                yield
            finally:
                shown_progress.reset(token)


@dataclass
class TableOutput:
    output: Annotated[
        Path | None,
        output_file("Write here: csv, tsv, json, jsonl, parquet or xlsx, with .gz to pack text.", "--output", "-o"),
    ] = None
    verbatim: Annotated[bool, option("Do not guard text such as =1+1 against spreadsheets.", "--verbatim")] = False


def parameters_of(group: type[Options]) -> Iterator[Parameter]:
    """Each option of a group as a parameter that Typer understands."""
    for name, declared in group.declarations().items():
        kind: Any = {tuple: list[str], list: list[str], object: str}.get(declared.kind, declared.kind)
        text = with_flags(help_of(declared)) + " Repeatable." * (declared.kind in (tuple, list))
        metavar = declared.metavar
        if declared.kind is str and declared.allowed:
            kind, metavar = Literal[declared.allowed], "NAME"
        # Typer gives a flag that has no name of its own an opposite, which starts with no-.
        names = [] if kind is bool and declared.shown else [flag(name), *["-j"] * (name == "jobs")]
        typed = option(text.strip(), *names, panel=declared.panel, default=declared.shown, metavar=metavar)
        default = None if declared.shown else getattr(group, name)
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind | None, typed])


def taken(options: dict[str, Any], group: type[Options]) -> dict[str, Any]:
    """Take a group's options out of those that were given."""
    return {name: options.pop(name) for name in group.declarations() if name in options}
