"""`knnbayes crossval`."""

import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from knnbayes.cli.options import (
    Common,
    Fitting,
    Keep,
    PlotFile,
    Positive,
    Study,
    TableOutput,
    TrainingReading,
    given,
    option,
)
from knnbayes.cli.output import check_outputs, console, rich_table, write_results
from knnbayes.plots.canvas import check_plot_file
from knnbayes.settings import MODELS, Settings, either, settings_for_each
from knnbayes.store.signature import is_hdf5
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted

if TYPE_CHECKING:
    from knnbayes.features.dataset import Training
    from knnbayes.studies.crossval import Comparison
    from knnbayes.studies.subgroups import Subgroups
    from knnbayes.tables.schema import LabelledTable

log = logging.getLogger(__name__)

EXAMPLES = (
    "knnbayes crossval train.csv --model knn --model dnn --model auto",
    "knnbayes crossval train.csv --model bknn:pseudo --train-fraction 0.25 --repeats 20 --plot errors.png",
    "knnbayes crossval train.csv --model auto --model logistic --subgroup sex --per-subgroup by_sex.csv",
)
_HEADINGS = {
    "error": "error",
    "brier": "Brier score",
    "brier_gap": "Brier gap to the best",
    "log_loss": "log loss",
    "auc": "AUC",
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
    folds: Annotated[
        str | None, option("Stratified folds, or loo to leave one out.", metavar="N|loo", default="10")
    ] = None,
    repeats: Annotated[int | None, option("How often to split afresh.", default="1 for folds, else 20")] = None,
    train_fraction: Annotated[float | None, option("Train on this share of the rows, and test on the rest.")] = None,
    train_size: Annotated[int | None, option("Train on this many rows, and test on the rest.")] = None,
    confusion: Annotated[Path | None, option("Write the confusion matrix here.", metavar="FILE")] = None,
    per_class: Annotated[
        Path | None, option("Write each class's sensitivity, specificity, precision and AUC here.", metavar="FILE")
    ] = None,
    predictions: Annotated[Path | None, option("Write the out-of-fold predictions here.", metavar="FILE")] = None,
    k_curve: Annotated[Path | None, option("Write the majority vote's error at each k here.", metavar="FILE")] = None,
    costs: Annotated[
        Path | None, option("Predict the class of least expected cost, and score the cost.", metavar="FILE.yaml")
    ] = None,
    positive: Positive = None,
    subgroup: Annotated[
        str | None, option("Also score the rows with each value of this column, which may be a feature.", metavar="COL")
    ] = None,
    per_subgroup: Annotated[Path | None, option("Write the figures of each subgroup here.", metavar="FILE")] = None,
    learning_curve: Annotated[
        Path | None, option("Also train on fewer rows, and write the scores at each size here.", metavar="FILE")
    ] = None,
    keep: Keep = None,
    plot: PlotFile = None,
    output: TableOutput,
    fitting: Fitting,
    reading: TrainingReading,
    study: Study,
    common: Common,
) -> None:
    """Compare models on rows that they have not seen."""
    files = [confusion, per_class, predictions, k_curve, per_subgroup, learning_curve, plot, study.checkpoint]
    check_outputs([output.output, *files], [table, costs, common.config])
    if plot:
        check_plot_file(plot)
    if keep and not predictions:
        raise InputError("--keep copies columns to the file of --predictions: name that file too")
    if per_subgroup and subgroup is None:
        raise InputError("--per-subgroup needs the column that names the subgroups: add --subgroup")
    if is_hdf5(Path(table)):
        if keep:
            raise InputError(f"--keep copies a table's cells, and {table} is a model file: give the table in its place")
        labelled = None
        training, models = _from_model_file(Path(table), model, fitting, reading)
    else:
        models = settings_for_each(model or ["auto"], given(fitting))
        labelled, training = _from_table(table, reading, keep or [], subgroup)

    from knnbayes.features.splits import plan_splits
    from knnbayes.studies.crossval import crossval
    from knnbayes.studies.subgroups import training_subgroups
    from knnbayes.support.yamlfile import read_mapping
    from knnbayes.uncertainty.costs import COSTS_LAYOUT

    subgroups = None if subgroup is None else training_subgroups(training, subgroup, labelled)
    prices = read_mapping(costs, COSTS_LAYOUT) if costs else None
    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with study.runner(common) as runner:
        comparison = crossval(
            training,
            models,
            splits,
            common.shown_seed(),
            runner,
            costs=prices,
            positive=positive,
            k_curve=bool(k_curve or plot),
            learning_curve=bool(learning_curve),
        )
    if output.output is None and sys.stdout.isatty():
        _print_scores(comparison, subgroups)
    else:
        write_results(comparison.scores(), output)
        if subgroups and not per_subgroup:
            _log_subgroups(comparison, subgroups)
    log.info(comparison.verdict())
    for path, columns in (
        (confusion, comparison.confusion),
        (per_class, comparison.per_class),
        (predictions, lambda: comparison.predictions(labelled)),
        (k_curve, comparison.k_curve),
        (learning_curve, comparison.learning_curve),
    ):
        if path:
            write_results(columns(), TableOutput(path, output.verbatim))
    if subgroups and per_subgroup:
        write_results(comparison.per_subgroup(subgroups), TableOutput(per_subgroup, output.verbatim))
    if plot:
        from knnbayes.plots.validation_figure import plot_comparison

        plot_comparison(comparison, plot)


def _from_table(
    source: str, reading: TrainingReading, keep: list[str], subgroup: str | None
) -> tuple["LabelledTable", "Training"]:
    from knnbayes.pipeline.study_design import announce, study_design
    from knnbayes.studies.subgroups import keeping_subgroup
    from knnbayes.tables.training import read_training

    with keeping_subgroup(subgroup) as also:
        table = read_training(source, reading.table_format(), reading.roles(), reading.missing, keep=keep + also)
    training, design = study_design(table)
    announce(design)
    return table, training


def _from_model_file(
    path: Path, names: list[str] | None, fitting: Fitting, reading: TrainingReading
) -> tuple["Training", list[Settings]]:
    from knnbayes.pipeline.fit import check_several_classes
    from knnbayes.store.hdf5 import load_model
    from knnbayes.studies.provenance import repeat_warnings

    if reading != TrainingReading():
        raise InputError(f"{path} is a model file, whose table was read by fit: leave out the options for reading one")
    stored = load_model(path)
    check_several_classes(stored.settings, "crossval")
    repeat_warnings(stored)
    models = settings_for_each(names or [stored.settings.model], given(fitting), asdict(stored.settings))
    return stored.training, models


def _print_scores(comparison: "Comparison", subgroups: "Subgroups | None") -> None:
    figures = comparison.figures
    columns = {
        heading: [each.worded() for each in figures[name] + figures.get(f"chance_{name}", [])[:1]]
        for name, heading in _HEADINGS.items()
        if name in figures and (name != "brier_gap" or len(comparison.names) > 1)
    }
    _print_wrapped({"model": [*comparison.titles, "guessing"]}, columns)
    if subgroups:
        _print_wrapped(*_subgroup_table(comparison, subgroups))
    training = comparison.training
    positive = training.schema.classes[comparison.performances[0].positive]
    console(sys.stdout).print(
        f"In brackets: 95% intervals over {'rows' if training.groups is None else 'groups'}. "
        f"The slope, the intercept and observed / expected are for the class {quoted(positive)}."
    )


def _log_subgroups(comparison: "Comparison", subgroups: "Subgroups") -> None:
    """Standard output keeps its one line for each model."""
    names, columns = _subgroup_table(comparison, subgroups)
    for line, (model, subgroup, rows) in enumerate(zip(*names.values(), strict=True)):
        figures = ", ".join(f"{heading} {cells[line]}" for heading, cells in columns.items())
        log.info(f"{model}, where {subgroups.column} is {subgroup} (n = {rows}): {figures}")
    log.info("--per-subgroup writes all their figures to a file.")


def _subgroup_table(comparison: "Comparison", subgroups: "Subgroups") -> tuple[_Table, _Table]:
    """The columns that name the lines, and those of the figures."""
    lines, figures = comparison.subgroup_figures(subgroups)
    each = len(lines["rows"]) // len(comparison.titles)
    names = {
        "model": [title for title in comparison.titles for _ in range(each)],
        "subgroup": list(lines["subgroup"]),
        "rows": [f"{rows:,}" for rows in lines["rows"]],
    }
    return names, {_HEADINGS[name]: [estimate.worded() for estimate in figures[name]] for name in _SUBGROUP_FIGURES}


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
