"""The commands, assembled. Nothing here imports a numerical package, so help and completion are quick."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from knnbayes.cli import bootstrap, crossval, fit, plot, predict, report, simulate, suggest, summary
from knnbayes.cli.dispatch import Command, ComparingCommand, Group, command
from knnbayes.version import __version__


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
