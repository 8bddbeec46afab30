"""Options that several commands share, in groups. `command` spreads a group's fields into a command's signature."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, Option

from knnbayes.cli.config import load_config
from knnbayes.cli.console import shown_progress
from knnbayes.settings import OPTIONS, check_number, either
from knnbayes.support.workers import Workers, available_cores
from knnbayes.tables.options import ColumnRoles, TableFormat

if TYPE_CHECKING:
    from knnbayes.features.dataset import Training
    from knnbayes.studies.runner import Runner
    from knnbayes.tables.schema import QueryBlock

log = logging.getLogger(__name__)

_TABLE = "Reading the table"
_RUN = "Running"


def option(text: str, *names: str, panel: str | None = None, default: str | None = None, **more: Any) -> Any:
    """`default` is shown in the help for an option whose real default is None."""
    return Option(*names, help=text, rich_help_panel=panel, show_default=default or True, **more)


ModelFile = Annotated[Path, Argument(help="A model file that fit wrote.", metavar="MODEL.h5")]
QueryTable = Annotated[str, Argument(help="The rows to predict, or - for standard input.", metavar="TABLE")]
Keep = Annotated[
    list[str] | None, option("Copy this column of the table to the output, or all. Repeatable.", metavar="COL")
]
Level = Annotated[float, option("The level of intervals and sets.")]
Positive = Annotated[
    str | None,
    option(
        "The class that curves, thresholds and contributions are about.",
        metavar="CLASS",
        default="yes, true or 1, or else the rarer",
    ),
]
Replicates = Annotated[int, option("How many bootstrap resamples to fit.")]
ScenarioName = Annotated[
    str, option("ripley, or a YAML file that describes a mixture of normals.", metavar="NAME|FILE")
]
PlotFile = Annotated[Path | None, option("Draw the results in this png, svg or pdf file.", metavar="FILE")]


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
    seed: Annotated[int | None, option("Fixes every result.", panel=_RUN, default="drawn and shown")] = None
    jobs: Annotated[int | None, option("Cores to use.", "--jobs", "-j", panel=_RUN, default="all cores")] = None
    quiet: Annotated[bool, option("Show only warnings and errors.", "--quiet", "-q", panel=_RUN)] = False

    def __post_init__(self) -> None:
        if self.jobs is not None:
            check_number("--jobs", self.jobs, int, 1, 1_024)

    def shown_seed(self) -> int:
        assert self.seed is not None
        log.info(f"Seed: {self.seed}")
        return self.seed

    @contextmanager
    def workers(self) -> Iterator[Workers]:
        with shown_progress(self.quiet) as progress:
            yield Workers(self.jobs or available_cores(), progress)


@dataclass
class Study:
    checkpoint: Annotated[
        Path | None, option("Keep finished work in this file, and go on from it.", panel=_RUN, metavar="FILE")
    ] = None
    scheduler: Annotated[str | None, option("Run on this Dask cluster.", panel=_RUN, metavar="ADDRESS")] = None

    @contextmanager
    def runner(self, common: Common) -> Iterator["Runner"]:
        from knnbayes.studies.runner import Runner

        with common.workers() as workers:
            yield Runner(workers, self.checkpoint, self.scheduler)


@dataclass
class TableOutput:
    output: Annotated[
        Path | None,
        option(
            "Write here: csv, tsv, json, jsonl, parquet or xlsx, with .gz to pack text.",
            "--output",
            "-o",
            metavar="FILE",
        ),
    ] = None
    verbatim: Annotated[bool, option("Do not guard text such as =1+1 against spreadsheets.", "--verbatim")] = False


@dataclass
class Reading:
    id: Annotated[str | None, option("The column that names the rows.", panel=_TABLE, metavar="COL")] = None
    group: Annotated[
        str | None, option("The column that names each row's sample, subject or batch.", panel=_TABLE, metavar="COL")
    ] = None
    missing: Annotated[
        Literal["impute", "drop", "error"],
        option("Gaps: impute, error, or drop (training rows only).", metavar="NAME", panel=_TABLE),
    ] = "impute"
    separator: Annotated[str | None, option("Such as ; or tab or space.", panel=_TABLE, default="worked out")] = None
    decimal: Annotated[str | None, option("point or comma.", panel=_TABLE, default="worked out")] = None
    encoding: Annotated[str | None, option("Such as utf-8 or cp1250.", panel=_TABLE, default="worked out")] = None
    header: Annotated[bool | None, option("Whether a row names the columns.", panel=_TABLE, default="worked out")] = (
        None
    )
    sheet: Annotated[str | None, option("A workbook's sheet, by name or by position from 1.", panel=_TABLE)] = None
    transpose: Annotated[bool, option("The samples are columns.", "--transpose", panel=_TABLE)] = False
    na: Annotated[
        list[str] | None,
        option("One more spelling of a gap, such as -999. Repeatable.", "--na", panel=_TABLE, metavar="VALUE"),
    ] = None

    def table_format(self) -> TableFormat:
        gaps = tuple(self.na or ())
        return TableFormat(self.separator, self.decimal, self.encoding, self.header, self.sheet, self.transpose, gaps)

    def queries(self, table: str, training: "Training", keep: list[str] | None = None) -> Iterator["QueryBlock"]:
        from knnbayes.tables.queries import read_queries

        more: dict[str, Any] = {"group_column": self.group, "keep": keep or (), "training_values": training.values}
        return read_queries(table, training.schema, self.table_format(), self.id, self.missing, **more)


@dataclass
class TrainingReading(Reading):
    label: Annotated[
        str | None,
        option(
            "The column of classes, by name or by position from 1.",
            panel=_TABLE,
            metavar="COL",
            default="class, label, target, or the last",
        ),
    ] = None
    drop: Annotated[list[str] | None, option("A column to ignore. Repeatable.", panel=_TABLE, metavar="COL")] = None
    categorical: Annotated[
        list[str] | None, option("A column whose numbers are categories. Repeatable.", panel=_TABLE, metavar="COL")
    ] = None
    numeric: Annotated[
        list[str] | None,
        option("A feature, whatever it looks like. Dates become days. Repeatable.", panel=_TABLE, metavar="COL"),
    ] = None

    def roles(self) -> ColumnRoles:
        drop, categorical, numeric = (tuple(names or ()) for names in (self.drop, self.categorical, self.numeric))
        return ColumnRoles(self.label, self.id, drop, categorical, self.group, numeric)

    def settings(self) -> dict[str, Any]:
        """Those of the options that are fields of `Settings` too."""
        return {"na": self.na, "numeric": self.numeric, "transpose": self.transpose, "categorical": self.categorical}


def _model_option(name: str) -> tuple[str, Any, None]:
    """A field of `Settings` as an option, which is None unless it is given."""
    panel, text, shown_default, kind, allowed = OPTIONS[name]
    names = [] if kind is bool else [f"--{name.replace('_', '-')}"]
    values = cast(Any, kind)
    more = {}
    if kind is str and not allowed:
        more = {"metavar": "STEPS"}
    elif kind is str:
        values = Literal[allowed]
        text = f"{either(allowed)}. {text}".strip()
        more = {"metavar": "NAME"}
    return name, Annotated[values | None, option(text, *names, panel=panel, default=shown_default, **more)], None


Fitting: Any = make_dataclass("Fitting", [_model_option(name) for name in OPTIONS if name not in ("model", "evidence")])


def given(fitting: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(fitting).items() if value is not None}
