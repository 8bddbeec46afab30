"""The commands, assembled for Typer. Nothing here imports a numerical package, so help and completion are quick."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from knnbayes.cli import bootstrap, crossval, fit, plot, predict, report, review, simulate, suggest, summary, update
from knnbayes.cli.config import config_text
from knnbayes.cli.console import reporting
from knnbayes.cli.options import parameters_of, taken
from knnbayes.options import Options
from knnbayes.requests import (
    Covering,
    Level,
    Predicting,
    Querying,
    Relabelling,
    Resampling,
    Running,
    Scoring,
    Simulating,
    Study,
    Validating,
    fresh_seed,
)
from knnbayes.settings import Fitting, Reading, Settings, TrainingReading
from knnbayes.support.errors import InputError
from knnbayes.version import __version__


class _PlainFlags:
    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for part in self.get_params(ctx):
            if getattr(part, "is_flag", False):
                part.metavar = ""  # A flag takes no value, so it shows no type.
        super().format_help(ctx, formatter)  # type: ignore[misc]


class Group(_PlainFlags, TyperGroup):
    pass


class Command(_PlainFlags, TyperCommand):
    pass


class ComparingCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The last of a repeated option would win, where it could seem that both values were compared."""
        order = self.make_parser(ctx).parse_args(list(args))[2]
        for part in order:
            is_harmless = part.name in ("seed", "jobs", "quiet") or part.multiple
            if order.count(part) > 1 and not is_harmless and not ctx.resilient_parsing:
                raise InputError(
                    f"{part.opts[0]} is given twice, but takes one value for all the models: run {self.name} once "
                    "for each value, with the same --seed for the same folds"
                )
        return super().parse_args(ctx, args)


def command(function: Callable[..., None], *shared: type[Options]) -> Callable[..., None]:
    """The function takes the options of the `shared` groups as keywords, if they are given, to pass to the library.

    A parameter whose type is a dataclass stands for that class's options. Each command has `Common`.
    """
    own = inspect.signature(function).parameters
    groups = {name: part.annotation for name, part in own.items() if is_dataclass(part.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
    flat = [inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    flat += [part for name, part in own.items() if name not in groups and part.kind != part.VAR_KEYWORD]
    flat += {part.name: part for group in (*shared, Running) for part in parameters_of(group)}.values()
    flat += [part for parts in members.values() for part in parts.values()]

    @functools.wraps(function)
    def run(ctx: typer.Context, **values: Any) -> None:
        repeatable = {part.name for part in ctx.command.params if part.multiple}
        if values["seed"] is None and values.get("checkpoint"):
            from knnbayes.store.checkpoint import stored_seed

            values["seed"] = stored_seed(values["checkpoint"])
        if values["seed"] is None:
            values["seed"] = fresh_seed()
        for name, saved in (ctx.default_map or {}).items():
            if isinstance(saved, list) and name in repeatable:
                values[name] = list(dict.fromkeys([*saved, *values[name]]))
        values = {name: value for name, value in values.items() if value not in (None, [], ())}
        for group in (*shared, Running):
            group(**taken(dict(values), group))  # A wrong option is refused before any work.
        if values["print_config"]:
            print(config_text(ctx, ctx.params | values), end="")
            return
        built = {
            name: own[name].annotation(**{key: values.pop(key) for key in members[name] if key in values})
            for name in groups
        }
        with reporting(built["common"].quiet):
            function(**values, **built)

    signature = inspect.Signature([part.replace(kind=inspect.Parameter.KEYWORD_ONLY) for part in flat])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in flat}
    return run


def _examples(lines: Sequence[str]) -> str:
    return "Examples:\n\n" + "\n\n".join(lines)


def _add(group: typer.Typer, function: Callable[..., None], examples: Sequence[str], *shared: type[Options]) -> None:
    kind = ComparingCommand if Validating in shared else Command
    group.command(cls=kind, epilog=_examples(examples))(command(function, *shared))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"knnbayes {__version__}")
        raise typer.Exit


app = typer.Typer(
    name="knnbayes",
    cls=Group,
    epilog=_examples([fit.EXAMPLES[0], predict.EXAMPLES[0], crossval.EXAMPLES[0]]),
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    no_args_is_help=True,
)
simulations = typer.Typer(cls=Group, help="Simulate tables, labellings, or a study of coverage.", no_args_is_help=True)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", is_eager=True, callback=_print_version)
    ] = False,
) -> None:
    """Nearest-neighbour classification that says how sure it is."""


_add(app, fit.fit, fit.EXAMPLES, Settings)
_add(app, predict.predict, predict.EXAMPLES, Predicting, Querying)
_add(app, summary.summary, summary.EXAMPLES, Reading)
_add(app, plot.plot, plot.EXAMPLES, Level)
_add(app, crossval.crossval, crossval.EXAMPLES, Validating, Fitting, TrainingReading, Study)
_add(app, report.report, report.EXAMPLES, Scoring, Reading)
_add(app, suggest.suggest, suggest.EXAMPLES, Querying)
_add(app, update.update, update.EXAMPLES, Reading)
_add(app, review.review, review.EXAMPLES)
_add(app, bootstrap.bootstrap, bootstrap.EXAMPLES, Resampling, Querying, Study)
_add(simulations, simulate.data, simulate.DATA_EXAMPLES, Simulating)
_add(simulations, simulate.labels, simulate.LABELS_EXAMPLES, Relabelling)
_add(simulations, simulate.coverage, simulate.COVERAGE_EXAMPLES, Covering, Fitting, Study)
app.add_typer(simulations, name="simulate")
