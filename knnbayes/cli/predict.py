"""`knnbayes predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit

from knnbayes.cli.options import Common, Keep, Level, ModelFile, QueryTable, Reading, TableOutput, option
from knnbayes.cli.output import check_outputs, write_blocks
from knnbayes.pipeline.request import Request, parse_prevalence
from knnbayes.settings import resolve_seed

EXAMPLES = (
    "knnbayes predict train.auto.h5 new.csv --interval confidence > predictions.csv",
    "cat new.csv | knnbayes predict train.dnn.h5 - --sets --level 0.9 --explain 3",
    "knnbayes predict oils.auto.h5 scans.csv --per-group --reject 0.05 --prevalence estimate",
    "knnbayes predict heart.auto.h5 tonight.csv --contributions --positive yes --stamp --strict",
)
_STATUS_FOR_FINDINGS = 3


def predict(
    *,
    model_file: ModelFile,
    table: QueryTable,
    interval: Annotated[
        Literal["confidence", "posterior"] | None,
        option(
            "Bounds on each probability. confidence allows for the noise in the training rows, and a named model's "
            "posterior does not. auto gives both as a calibrated spread about its estimate, which is no posterior."
        ),
    ] = None,
    level: Level = 0.95,
    sets: Annotated[bool, option("Add the set of plausible classes.", "--sets")] = False,
    by_class: Annotated[bool, option("Hold the rates of --sets and --reject in each class.", "--by-class")] = False,
    novelty: Annotated[bool, option("Add how far each row is from the training rows, 0 to 1.", "--novelty")] = False,
    explain: Annotated[int, option("Add the N training rows that weigh most.", metavar="N")] = 0,
    costs: Annotated[Path | None, option("Predict the class of least expected cost.", metavar="FILE.yaml")] = None,
    per_group: Annotated[bool, option("Give one answer for each group, from all its rows.", "--per-group")] = False,
    reject: Annotated[
        float | None, option("Answer none of these, at the price of this share of ordinary rows.", metavar="RATE")
    ] = None,
    prevalence: Annotated[
        list[str] | None,
        option("A class's share where the model is used, or estimate. Repeatable.", metavar="CLASS=SHARE"),
    ] = None,
    joint: Annotated[bool, option("Predict all the rows together, in one dnn or bknn model.", "--joint")] = False,
    contributions: Annotated[
        bool, option("Add each feature's Shapley contribution to the probability.", "--contributions")
    ] = False,
    positive: Annotated[
        str | None, option("The class that contributions are about.", metavar="CLASS", default="the prediction")
    ] = None,
    stamp: Annotated[bool, option("Add the model's id and the version of knnbayes.", "--stamp")] = False,
    strict: Annotated[bool, option("End with status 3 if the rows are unlike the training rows.", "--strict")] = False,
    keep: Keep = None,
    output: TableOutput,
    reading: Reading,
    common: Common,
) -> None:
    """Write class probabilities for each row of a table."""
    check_outputs([output.output], [model_file, table, costs, common.config])

    from knnbayes.cli.answers import Answers
    from knnbayes.pipeline.drift_check import TableCheck
    from knnbayes.pipeline.predict import Forecaster
    from knnbayes.pipeline.summary import stamp_of
    from knnbayes.store.hdf5 import load_model
    from knnbayes.support.yamlfile import read_mapping
    from knnbayes.uncertainty.costs import COSTS_LAYOUT

    request = Request(
        interval=interval,
        level=level,
        sets=sets,
        by_class=by_class,
        novelty=novelty,
        explain=explain,
        costs=read_mapping(costs, COSTS_LAYOUT) if costs else None,
        per_group=per_group,
        reject=reject,
        prevalence=parse_prevalence(prevalence),
        joint=joint,
        seed=resolve_seed(common.seed),
        contributions=contributions,
        positive=positive,
    )
    model = load_model(model_file)
    answers = Answers(stamp_of(model) if stamp else None)
    check = TableCheck(model)
    with common.workers() as workers:
        # Contributions are found while the rows are written, when a progress bar would be in their way.
        forecaster = Forecaster(model, request, replace(workers, progress=None) if contributions else workers)
        results = forecaster.answers(reading.queries(table, model.training, keep), check)
        if joint:
            results = iter(list(results))  # The sampling takes long, so it is done while the progress is shown.
    write_blocks((answers.columns(*answer) for answer in results), output)
    answers.report("group" if per_group else "row")
    if strict and check.findings():
        raise Exit(_STATUS_FOR_FINDINGS)
