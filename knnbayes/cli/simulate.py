"""`knnbayes simulate`."""

import logging
from pathlib import Path
from typing import Annotated

from knnbayes.cli.options import (
    Common,
    Fitting,
    Level,
    ModelFile,
    PlotFile,
    Replicates,
    ScenarioName,
    Study,
    TableOutput,
    given,
    option,
)
from knnbayes.cli.output import check_outputs, write_blocks, write_results
from knnbayes.plots.canvas import check_plot_file

log = logging.getLogger(__name__)

DATA_EXAMPLES = ("knnbayes simulate data --rows 250 --seed 1 > train.csv",)
LABELS_EXAMPLES = ("knnbayes simulate labels train.dnn.h5 --draws 200 -o labellings.csv",)
COVERAGE_EXAMPLES = ("knnbayes simulate coverage --estimator bknn:pseudo:posterior --estimator auto:confidence",)
Rows = Annotated[int | None, option("Rows in a simulated table.", default="the scenario's")]


def data(
    *,
    scenario: ScenarioName = "ripley",
    rows: Rows = None,
    truth: Annotated[bool, option("Add the true class probabilities.", "--truth")] = False,
    output: TableOutput,
    common: Common,
) -> None:
    """Write a labelled table drawn from a mixture of normals."""
    from knnbayes.studies.scenarios import load_scenario

    mixture = load_scenario(scenario, rows)
    check_outputs([output.output], [scenario, mixture.points_file, common.config])
    write_blocks(mixture.table_blocks(common.shown_seed(), truth), output)


def labels(
    *,
    model_file: ModelFile,
    draws: Annotated[int, option("How many labellings to draw.")] = 200,
    sweeps: Annotated[int, option("Cluster sweeps for each, from the observed labels.")] = 256,
    output: TableOutput,
    common: Common,
) -> None:
    """Draw labellings from a fitted dnn or bknn model, as a check of its fit."""
    check_outputs([output.output], [model_file, common.config])

    from knnbayes.store.hdf5 import load_model
    from knnbayes.studies.predictive_check import draw_labellings

    with common.workers() as workers:
        drawn = draw_labellings(load_model(model_file), draws, sweeps, common.shown_seed(), workers)
    write_blocks([drawn.columns()], output)
    share = drawn.share_below_observed
    log.info(
        f"The observed agreement, {drawn.observed_agreements.mean():.1f}, is above that of {share:.0%} of the "
        f"labellings, which have {drawn.agreements.mean():.1f} ± {drawn.agreements.std():.1f} after {sweeps:,} sweeps."
    )
    if draws >= 40 and not 0.025 <= share <= 0.975:
        log.warning("The model seldom draws a labelling that agrees with its neighbours as the observed one does.")


def coverage(
    *,
    scenario: ScenarioName = "ripley",
    estimator: Annotated[
        list[str] | None,
        option(
            "The interval is posterior, doubled, confidence or bootstrap. Repeatable.",
            metavar="MODEL[:METHOD]:INTERVAL",
            default="bknn:pseudo:posterior and knn:bootstrap",
        ),
    ] = None,
    repeats: Annotated[int, option("How many training tables to draw.")] = 100,
    rows: Rows = None,
    replicates: Replicates = 500,
    level: Level = 0.95,
    per_point: Annotated[Path | None, option("Write the figures of each test point here.", metavar="FILE")] = None,
    plot: PlotFile = None,
    output: TableOutput,
    fitting: Fitting,
    study: Study,
    common: Common,
) -> None:
    """Measure how often intervals hold the true class probability.

    As in the coverage paper, features are not scaled here unless --scale is given.
    """
    from knnbayes.studies.coverage import coverage_study, parse_estimators
    from knnbayes.studies.scenarios import load_scenario

    mixture = load_scenario(scenario, rows)
    check_outputs([output.output, per_point, plot, study.checkpoint], [scenario, mixture.points_file, common.config])
    if plot:
        check_plot_file(plot)
    estimators = parse_estimators(
        estimator or ["bknn:pseudo:posterior", "knn:bootstrap"], {"scale": "none"} | given(fitting)
    )
    with study.runner(common) as runner:
        results = coverage_study(mixture, estimators, repeats, level, replicates, common.shown_seed(), runner)
    write_results(results.summary(), output)
    if per_point:
        write_results(results.point_columns(), TableOutput(per_point, output.verbatim))
    if plot:
        from knnbayes.plots.coverage_figure import plot_coverage

        plot_coverage(results, mixture, plot)
