"""`knnbayes crossval`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from knnbayes.cli.options import Common, CsvOutput, Fitting, PlotFile, Study, TrainingReading, given, option
from knnbayes.cli.output import check_outputs, write_results
from knnbayes.plots.canvas import check_plot_file
from knnbayes.settings import MODELS, Settings, either, settings_for_each
from knnbayes.store.kinds import is_hdf5
from knnbayes.support.errors import InputError

if TYPE_CHECKING:
    from knnbayes.features.dataset import Training

EXAMPLES = (
    "knnbayes crossval train.csv --model knn --model dnn --model auto",
    "knnbayes crossval train.csv --model bknn:pseudo --train-fraction 0.25 --repeats 20 --plot errors.png",
)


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
    predictions: Annotated[Path | None, option("Write the out-of-fold predictions here.", metavar="FILE")] = None,
    k_curve: Annotated[Path | None, option("Write the majority vote's error at each k here.", metavar="FILE")] = None,
    plot: PlotFile = None,
    output: CsvOutput,
    fitting: Fitting,
    reading: TrainingReading,
    study: Study,
    common: Common,
) -> None:
    """Compare models on rows that they have not seen."""
    check_outputs([output.output, confusion, predictions, k_curve, plot, study.checkpoint], [table, common.config])
    if plot:
        check_plot_file(plot)
    training, models = _entrants(table, model, fitting, reading)

    from knnbayes.features.splits import plan_splits
    from knnbayes.studies.comparison import crossval

    splits = plan_splits(training.labels, training.groups, folds, repeats, train_fraction, train_size)
    with study.runner(common) as runner:
        comparison = crossval(training, models, splits, common.shown_seed(), runner, with_curve=bool(k_curve or plot))
    write_results(comparison.scores(), output)
    for path, columns in (
        (confusion, comparison.confusion),
        (predictions, comparison.predictions),
        (k_curve, comparison.curve),
    ):
        if path:
            write_results(columns(), CsvOutput(path, output.verbatim))
    if plot:
        from knnbayes.plots.validation_figure import plot_comparison

        plot_comparison(comparison, plot)


def _entrants(
    source: str, names: list[str] | None, fitting: Fitting, reading: TrainingReading
) -> tuple["Training", list[Settings]]:
    if not is_hdf5(Path(source)):
        models = settings_for_each(names or ["auto"], given(fitting))

        from knnbayes.features.dataset import arrange
        from knnbayes.tables.training import read_training

        return arrange(read_training(source, reading.table_format(), reading.roles(), reading.missing)), models

    from knnbayes.store.hdf5 import load_model

    if reading != TrainingReading():
        raise InputError(
            f"{source} is a model file, whose table was read by fit: leave out the options for reading one"
        )
    stored = load_model(Path(source))
    return stored.training, settings_for_each(names or [stored.settings.model], given(fitting), asdict(stored.settings))
