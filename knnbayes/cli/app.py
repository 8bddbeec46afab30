"""The commands, assembled for Typer. Nothing here imports a numerical package, so help and completion are quick."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from knnbayes.cli import bootstrap, crossval, fit, plot, predict, report, simulate, suggest, summary
from knnbayes.cli.config import config_text
from knnbayes.cli.console import reporting
from knnbayes.settings import OPTIONS, resolve_seed
from knnbayes.support.errors import InputError
from knnbayes.version import __version__

_ONE_FOR_ALL_MODELS = (*OPTIONS, "folds", "repeats", "train_fraction", "train_size", "subgroup", "positive", "costs")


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
    """The last of a repeated option wins, but with a model option here it would seem that both were compared."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [copy.copy(part) for part in self.params if part.name in _ONE_FOR_ALL_MODELS and not part.multiple]
        for part in single:
            part.multiple = True
        parts = {part.name: part for part in (*self.params, *single)}
        given = TyperCommand(self.name, params=list(parts.values())).make_parser(ctx).parse_args(list(args))[0]
        for part in single:
            if len(set(given.get(part.name or "", ()))) > 1 and not ctx.resilient_parsing:
                hint = ", or see --learning-curve" if str(part.name).startswith("train_") else ""
                raise InputError(
                    f"{part.opts[0]} is given twice, but takes one value for all the models: run {self.name} once "
                    f"for each value, with the same --seed for the same folds{hint}"
                )
        return super().parse_args(ctx, args)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for that group's options. Each command has the group `Common`."""
    own = inspect.signature(function).parameters
    groups = {name: part.annotation for name, part in own.items() if is_dataclass(part.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
    flat = [inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    flat += [part for name, part in own.items() if name not in groups]
    flat += [part for parts in members.values() for part in parts.values()]

    @functools.wraps(function)
    def run(ctx: typer.Context, **values: Any) -> None:
        if values["seed"] is None and values.get("checkpoint"):
            from knnbayes.store.checkpoint import stored_seed

            values["seed"] = stored_seed(values["checkpoint"])
        values["seed"] = resolve_seed(values["seed"])
        if values["print_config"]:
            print(config_text(ctx, values), end="")
            return
        built = {name: own[name].annotation(**{key: values.pop(key) for key in members[name]}) for name in groups}
        with reporting(built["common"].quiet):
            function(**values, **built)

    signature = inspect.Signature([part.replace(kind=inspect.Parameter.KEYWORD_ONLY) for part in flat])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in flat}
    return run


def _examples(lines: Sequence[str]) -> str:
    return "Examples:\n\n" + "\n\n".join(lines)


def _add(
    group: typer.Typer, function: Callable[..., None], examples: Sequence[str], kind: type[Command] = Command
) -> None:
    group.command(cls=kind, epilog=_examples(examples))(command(function))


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


_add(app, fit.fit, fit.EXAMPLES)
_add(app, predict.predict, predict.EXAMPLES)
_add(app, summary.summary, summary.EXAMPLES)
_add(app, plot.plot, plot.EXAMPLES)
_add(app, crossval.crossval, crossval.EXAMPLES, ComparingCommand)
_add(app, report.report, report.EXAMPLES)
_add(app, suggest.suggest, suggest.EXAMPLES)
_add(app, bootstrap.bootstrap, bootstrap.EXAMPLES)
_add(simulations, simulate.data, simulate.DATA_EXAMPLES)
_add(simulations, simulate.labels, simulate.LABELS_EXAMPLES)
_add(simulations, simulate.coverage, simulate.COVERAGE_EXAMPLES)
app.add_typer(simulations, name="simulate")
