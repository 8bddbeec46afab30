"""`knnbayes crossval`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import knnbayes
from knnbayes.cli.console import note
from knnbayes.cli.options import Common, PlotFile, TableOutput, option, output_file, taken
from knnbayes.cli.output import check_outputs, console, rich_table, write_results
from knnbayes.plots.canvas import check_plot_file
from knnbayes.settings import MODELS, Fitting, TrainingReading, settings_for_each
from knnbayes.store.signature import is_hdf5
from knnbayes.support.errors import InputError
from knnbayes.support.messages import either, quoted

if TYPE_CHECKING:
    from knnbayes.studies.comparison import Comparison

EXAMPLES = (
    "knnbayes crossval train.csv --model knn --model dnn --model auto",
    "knnbayes crossval train.csv --model bknn:pseudo --train-fraction 0.25 --repeats 20 --plot errors.png",
    "knnbayes crossval train.csv --model auto --model logistic --subgroup sex --per-subgroup by_sex.csv",
    "knnbayes crossval train.csv --positive ill --sensitivity 0.9 --permutations 99",
    "knnbayes crossval oils.csv --one-class genuine --reject 0.05",
)
_HEADINGS = {
    "error": "error",
    "brier": "Brier score",
    "brier_gap": "Brier gap to the best",
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "average precision",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "balanced_error": "balanced error",
    "calibration_error": "calibration error",
    "cost": "cost",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_over_expected": "observed / expected",
}
_Table = dict[str, list[str]]
_SUBGROUP_FIGURES = ("error", "brier", "auc", "observed_over_expected")


def crossval(
    *,
    table: Annotated[
        str,
        Argument(
            help="A table of labelled rows, or a model file with its rows and settings.", metavar="TABLE_OR_MODEL"
        ),
    ],
    model: Annotated[
        list[str] | None,
        option(f"{either(list(MODELS))}. Repeatable.", metavar="MODEL[:METHOD]", default="auto, or the file's"),
    ] = None,
    confusion: Annotated[Path | None, output_file("Write the confusion matrix here.")] = None,
    per_class: Annotated[
        Path | None, output_file("Write each class's sensitivity, specificity, precision and AUC here.")
    ] = None,
    predictions: Annotated[Path | None, output_file("Write the out-of-fold predictions here.")] = None,
    k_curve: Annotated[Path | None, output_file("Write the majority vote's error at each k here.")] = None,
    per_subgroup: Annotated[Path | None, output_file("Write the figures of each subgroup here.")] = None,
    learning_curve: Annotated[
        Path | None, output_file("Also train on fewer rows, and write the scores at each size here.")
    ] = None,
    plot: PlotFile = None,
    output: TableOutput,
    common: Common,
    **options: Any,
) -> None:
    """Compare models on rows that they have not seen."""
    files = {
        "confusion": confusion,
        "per_class": per_class,
        "predictions": predictions,
        "k_curve": k_curve,
        "learning_curve": learning_curve,
        "per_subgroup": per_subgroup,
    }
    outputs = [output.output, *files.values(), plot, options.get("checkpoint")]
    check_outputs(outputs, [table, options.get("costs"), common.config])
    if plot:
        check_plot_file(plot)
    if "keep" in options and not predictions:
        raise InputError("--keep copies columns to the file of --predictions: name that file too")
    if per_subgroup and "subgroup" not in options:
        raise InputError("--per-subgroup needs the column that names the subgroups: add --subgroup")
    reading = TrainingReading(**taken(options, TrainingReading)).chosen()
    fitted = knnbayes.load(table) if is_hdf5(Path(table)) else None
    if fitted and reading:
        raise InputError(f"{table} is a model file, whose table was read by fit: leave out the options for reading one")
    inherited = fitted.settings if fitted else knnbayes.Settings(**reading)
    models = settings_for_each(model or [inherited.model], taken(options, Fitting), inherited)
    if ("one_class" in options or inherited.one_class) and (plot or any(files.values())):
        raise InputError("a --one-class model has only one table of results: name no output other than --output")
    curves = {"k_curve": bool(k_curve or plot), "learning_curve": bool(learning_curve)}
    with common.progress():
        comparison = knnbayes.validate(fitted or table, models=models, **curves, **options)

    if isinstance(comparison, dict):
        return write_results(comparison, output)
    if output.output is None and sys.stdout.isatty():
        _print_scores(comparison)
    else:
        write_results(comparison.scores(), output)
        if comparison.subgroups and not per_subgroup:
            _note_subgroups(comparison, comparison.subgroups.column)
    note(comparison.verdict())
    if comparison.permutation_p is not None:
        for title, p_value in zip(comparison.titles, comparison.permutation_p, strict=True):
            note(f"The permutation p-value of {title} is {p_value:.3g}.")
    for name, path in files.items():
        if path:
            write_results(getattr(comparison, name)(), TableOutput(path, output.verbatim))
    if plot:
        from knnbayes.plots.validation_figure import plot_comparison

        plot_comparison(comparison, plot)


def _print_scores(comparison: "Comparison") -> None:
    scores = comparison.scores()
    columns = {
        heading: _worded(scores, name) + _worded(scores, f"chance_{name}")[:1]
        for name, heading in _HEADINGS.items()
        if name in scores and (name != "brier_gap" or len(comparison.names) > 1)
    }
    if comparison.permutation_p is not None:
        columns["permutation p"] = [f"{p:.3g}" for p in comparison.permutation_p]
    _print_wrapped({"model": [*comparison.titles, "guessing"]}, columns)
    if comparison.subgroups:
        _print_wrapped(*_subgroup_table(comparison))
    training = comparison.training
    positive = training.schema.classes[comparison.performances[0].positive]
    console(sys.stdout).print(
        f"The brackets hold 95% intervals, which treat {training.unit}s as independent. "
        f"Figures that are about one class, such as average precision and the slope, are about {quoted(positive)}."
    )


def _note_subgroups(comparison: "Comparison", column: str) -> None:
    """Standard output keeps its one line for each model."""
    names, columns = _subgroup_table(comparison)
    for line, (model, subgroup, rows) in enumerate(zip(*names.values(), strict=True)):
        figures = ", ".join(f"{heading} {cells[line]}" for heading, cells in columns.items())
        note(f"{model}, where {column} is {subgroup} (n = {rows}): {figures}")
    note("To write all the subgroups' figures to a file, give --per-subgroup.")


def _subgroup_table(comparison: "Comparison") -> tuple[_Table, _Table]:
    """The columns that name the lines, and those of the figures."""
    scores = comparison.per_subgroup()
    each = len(scores["rows"]) // len(comparison.titles)
    names = {
        "model": [title for title in comparison.titles for _ in range(each)],
        "subgroup": list(scores["subgroup"]),
        "rows": [f"{rows:,}" for rows in scores["rows"]],
    }
    return names, {_HEADINGS[name]: _worded(scores, name) for name in _SUBGROUP_FIGURES}


def _worded(scores: dict[str, Any], name: str) -> list[str]:
    """Each line's figure of this name, if there is one, as in 0.092 (0.068, 0.121)."""
    parts = zip(*(scores.get(name + end, ()) for end in ("", "_lower", "_upper")), strict=True)
    return [f"{value:z.3f} ({lower:z.3f}, {upper:z.3f})" if value == value else "-" for value, lower, upper in parts]


def _print_wrapped(names: _Table, columns: _Table) -> None:
    """As many columns beside the names as the terminal has room for, and the others in further tables."""
    screen = console(sys.stdout)
    tables: list[_Table] = []
    for heading, cells in columns.items():
        if not tables or _width(names | tables[-1] | {heading: cells}) > screen.width:
            tables.append({})
        tables[-1][heading] = cells
    for table in tables:
        height = max(map(len, table.values()))
        screen.print(rich_table({heading: [*cells, ""][:height] for heading, cells in (names | table).items()}))
        screen.print()


def _width(table: _Table) -> int:
    return sum(max(map(len, [heading, *cells])) + len("  ") for heading, cells in table.items())
