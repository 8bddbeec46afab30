"""`knnbayes simulate`."""

from pathlib import Path
from typing import Annotated, Any

import knnbayes
from knnbayes.cli.options import Common, ModelFile, PlotFile, TableOutput, option, output_file, taken
from knnbayes.cli.output import check_outputs, write_blocks, write_results
from knnbayes.plots.canvas import check_plot_file
from knnbayes.settings import Fitting

DATA_EXAMPLES = ("knnbayes simulate data --rows 250 --seed 1 > train.csv",)
LABELS_EXAMPLES = ("knnbayes simulate labels train.dnn.h5 --draws 200 -o labellings.csv",)
COVERAGE_EXAMPLES = ("knnbayes simulate coverage --estimator bknn:pseudo:posterior --estimator auto:confidence",)


def data(
    *,
    truth: Annotated[bool, option("Add the true class probabilities.", "--truth")] = False,
    output: TableOutput,
    common: Common,
    **options: Any,
) -> None:
    """Write a labelled table drawn from a mixture of normals."""
    check_outputs([output.output], [*_files_of(options["scenario"]), common.config])
    write_blocks(knnbayes.simulate_data(truth=truth, **options), output)


def labels(*, model_file: ModelFile, output: TableOutput, common: Common, **options: Any) -> None:
    """Draw labellings from a fitted dnn or bknn model, as a check of its fit."""
    check_outputs([output.output], [model_file, common.config])
    with common.progress():
        columns = knnbayes.load(model_file).simulate_labels(**options)
    write_blocks([columns], output)


def coverage(
    *,
    per_point: Annotated[Path | None, output_file("Write the figures of each test point here.")] = None,
    plot: PlotFile = None,
    output: TableOutput,
    common: Common,
    **options: Any,
) -> None:
    """Measure how often intervals hold the true class probability.

    As in the coverage paper, features are not scaled here unless --scale is given.
    """
    outputs = [output.output, per_point, plot, options.get("checkpoint")]
    check_outputs(outputs, [*_files_of(options["scenario"]), common.config])
    if plot:
        check_plot_file(plot)
    fitting = taken(options, Fitting)
    with common.progress():
        results = knnbayes.simulate_coverage(fitting, **options)
    write_results(results.summary(), output)
    if per_point:
        write_results(results.point_columns(), TableOutput(per_point, output.verbatim))
    if plot:
        from knnbayes.plots.coverage_figure import plot_coverage

        plot_coverage(results, plot)


def _files_of(scenario: str) -> list[str | None]:
    from knnbayes.studies.scenarios import load_scenario

    return [scenario, load_scenario(scenario).points_file]
