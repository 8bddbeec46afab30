"""`knnbayes fit`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

from knnbayes.cli.options import Common, Fitting, TrainingReading, given, option
from knnbayes.cli.output import check_outputs, shown
from knnbayes.settings import MODELS, OPTIONS, Settings
from knnbayes.support.errors import InputError

log = logging.getLogger(__name__)

ModelName: Any = Literal[tuple(MODELS)]
EXAMPLES = ("knnbayes fit train.csv", "knnbayes fit train.csv --model dnn --label species --seed 1 -o flowers.h5")


def fit(
    *,
    train: Annotated[str, Argument(help="A table of labelled rows, or - for standard input.", metavar="TRAIN")],
    model: Annotated[ModelName, option("auto learns its own metrics. The others are the papers' models.")] = "auto",
    output: Annotated[
        Path | None, option("The model file to write.", "--output", "-o", metavar="FILE", default="<stem>.<model>.h5")
    ] = None,
    evidence: Annotated[bool, option(OPTIONS["evidence"].help, "--evidence")] = False,
    fitting: Fitting,
    reading: TrainingReading,
    common: Common,
) -> None:
    """Fit a model to a table, and save it as an HDF5 file."""
    settings = Settings(model=model, evidence=evidence, **given(fitting), **reading.settings())
    stem = "stdin" if train == "-" else Path(train.removesuffix(".gz")).stem
    output = output or Path(f"{stem}.{model}.h5")
    if str(output) == "-":
        raise InputError("a model is not text: give -o the name of a file")
    check_outputs([output], [train, common.config], model=True)

    from knnbayes.tables.training import read_training

    table = read_training(train, reading.table_format(), reading.roles(), reading.missing)

    from knnbayes.pipeline.build import build_model
    from knnbayes.pipeline.describe import classifier_summary, held_out_scores, held_out_sentences
    from knnbayes.store.hdf5 import save_model

    with common.workers() as workers:
        stored = build_model(table, settings, common.shown_seed(), workers)
    save_model(stored, output)
    for name, figures in classifier_summary(stored).get("parameters", {}).items():
        if figures["ess"] and figures["rhat"]:
            mean, sd, ess, rhat = (figures[key] for key in ("mean", "sd", "ess", "rhat"))
            log.info(f"{name} = {shown(mean)} ± {sd:.2g} (ESS {ess:,.0f}, R-hat {rhat:.3f})")
    for sentence in held_out_sentences(held_out_scores(stored)):
        log.info(sentence)
    log.info(f"Wrote {output}")
