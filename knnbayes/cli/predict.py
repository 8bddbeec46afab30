"""`knnbayes predict`."""

from pathlib import Path
from typing import Annotated, Literal

from knnbayes.cli.options import Common, Keep, Level, ModelFile, QueryTable, Reading, TableOutput, option
from knnbayes.cli.output import check_outputs, write_blocks
from knnbayes.pipeline.request import Request, parse_prevalence
from knnbayes.settings import resolve_seed

EXAMPLES = (
    "knnbayes predict train.auto.h5 new.csv --interval confidence > predictions.csv",
    "cat new.csv | knnbayes predict train.dnn.h5 - --sets --level 0.9 --explain 3",
    "knnbayes predict oils.auto.h5 scans.csv --per-group --reject 0.05 --prevalence estimate",
)


def predict(
    *,
    model_file: ModelFile,
    table: QueryTable,
    interval: Annotated[
        Literal["confidence", "posterior"] | None,
        option("Bounds on each probability. confidence allows for the noise in the training rows; posterior does not."),
    ] = None,
    level: Level = 0.95,
    sets: Annotated[bool, option("Add the set of plausible classes.", "--sets")] = False,
    by_class: Annotated[bool, option("Make sets reach their level within each class.", "--by-class")] = False,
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
    keep: Keep = None,
    output: TableOutput,
    reading: Reading,
    common: Common,
) -> None:
    """Write class probabilities for each row of a table."""
    check_outputs([output.output], [model_file, table, costs, common.config])

    from knnbayes.cli.answers import Answers
    from knnbayes.pipeline.classify import Forecaster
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
    )
    model, answers = load_model(model_file), Answers()
    with common.workers() as workers:
        forecaster = Forecaster(model, request, workers)
        results = forecaster.answers(reading.queries(table, model.training, keep))
        if joint:
            results = iter(list(results))  # The sampling takes long, so it is done while the progress is shown.
    write_blocks((answers.columns(*answer) for answer in results), output)
    answers.report("group" if per_group else "row")
