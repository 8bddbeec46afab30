"""`knnbayes crossval`."""

import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from knnbayes.cli.options import Common, Fitting, Keep, PlotFile, Study, TableOutput, TrainingReading, given, option
from knnbayes.cli.output import check_outputs, console, rich_table, write_results
from knnbayes.plots.canvas import check_plot_file
from knnbayes.settings import MODELS, Settings, either, settings_for_each
from knnbayes.store.kinds import is_hdf5
from knnbayes.support.errors import InputError

if TYPE_CHECKING:
    from knnbayes.features.dataset import Training
    from knnbayes.studies.comparison import Comparison
    from knnbayes.tables.schema import LabelledTable

log = logging.getLogger(__name__)

EXAMPLES = (
    "knnbayes crossval train.csv --model knn --model dnn --model auto",
    "knnbayes crossval train.csv --model bknn:pseudo --train-fraction 0.25 --repeats 20 --plot errors.png",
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
}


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
    keep: Keep = None,
    plot: PlotFile = None,
    output: TableOutput,
    fitting: Fitting,
    reading: TrainingReading,
    study: Study,
    common: Common,
) -> None:
    """Compare models on rows that they have not seen."""
    outputs = [output.output, confusion, per_class, predictions, k_curve, plot, study.checkpoint]
    check_outputs(outputs, [table, costs, common.config])
    if plot:
        check_plot_file(plot)
    if keep and (not predictions or is_hdf5(Path(table))):
        raise InputError("--keep copies columns from a table to the file of --predictions: give both")
    labelled, training, models = _entrants(table, model, fitting, reading, keep or [])

    from knnbayes.features.splits import plan_splits
    from knnbayes.studies.comparison import crossval
    from knnbayes.support.yamlfile import read_mapping
    from knnbayes.uncertainty.costs import COSTS_LAYOUT

    prices = read_mapping(costs, COSTS_LAYOUT) if costs else None
    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with study.runner(common) as runner:
        comparison = crossval(training, models, splits, common.shown_seed(), runner, bool(k_curve or plot), prices)
    if output.output is None and sys.stdout.isatty():
        _print_scores(comparison)
    else:
        write_results(comparison.scores(), output)
    log.info(comparison.verdict())
    for path, columns in (
        (confusion, comparison.confusion),
        (per_class, comparison.per_class),
        (predictions, lambda: comparison.predictions(labelled)),
        (k_curve, comparison.curve),
    ):
        if path:
            write_results(columns(), TableOutput(path, output.verbatim))
    if plot:
        from knnbayes.plots.validation_figure import plot_comparison

        plot_comparison(comparison, plot)


def _print_scores(comparison: "Comparison") -> None:
    """As many figures side by side as the terminal has room for, and the others in further tables."""
    figures, screen = comparison.figures, console(sys.stdout)
    tables: list[dict[str, list[str]]] = []
    for name, heading in _HEADINGS.items():
        if name not in figures or (name == "brier_gap" and len(comparison.names) == 1):
            continue
        column = {heading: [each.worded() for each in figures[name] + figures.get(f"chance_{name}", [])[:1]]}
        if not tables or _width(tables[-1] | column) > screen.width:
            tables.append({"model": [*comparison.titles, "guessing"]})
        tables[-1] |= column
    for table in tables:
        height = max(map(len, list(table.values())[1:]))
        screen.print(rich_table({heading: [*cells, ""][:height] for heading, cells in table.items()}))
        screen.print()
    screen.print(f"In brackets: 95% intervals over {'rows' if comparison.training.groups is None else 'groups'}.")


def _width(table: dict[str, list[str]]) -> int:
    return sum(max(map(len, [heading, *cells])) + len("  ") for heading, cells in table.items())


def _entrants(
    source: str, names: list[str] | None, fitting: Fitting, reading: TrainingReading, keep: list[str]
) -> tuple["LabelledTable | None", "Training", list[Settings]]:
    if not is_hdf5(Path(source)):
        models = settings_for_each(names or ["auto"], given(fitting))

        from knnbayes.pipeline.design import announce, study_design
        from knnbayes.tables.training import read_training

        table = read_training(source, reading.table_format(), reading.roles(), reading.missing, keep=keep)
        training, design = study_design(table)
        announce(design)
        return table, training, models

    from knnbayes.store.hdf5 import load_model

    if reading != TrainingReading():
        raise InputError(
            f"{source} is a model file, whose table was read by fit: leave out the options for reading one"
        )
    stored = load_model(Path(source))
    return (
        None,
        stored.training,
        settings_for_each(names or [stored.settings.model], given(fitting), asdict(stored.settings)),
    )
