"""`knnbayes fit`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

from knnbayes.cli.options import Common, Fitting, TrainingReading, given, option
from knnbayes.cli.output import check_outputs
from knnbayes.settings import MODELS, OPTIONS, Settings
from knnbayes.support.errors import InputError

log = logging.getLogger(__name__)

ModelName: Any = Literal[tuple(MODELS)]
EXAMPLES = ("knnbayes fit train.csv", "knnbayes fit train.csv --model dnn --label species --seed 1 -o flowers.h5")
_READING_OPTIONS = ("missing", "separator", "decimal", "encoding", "header", "sheet")
"""Those that the model keeps, so that its report can say how to repeat the fit."""


def fit(
    *,
    train: Annotated[str, Argument(help="A table of labelled rows, or - for standard input.", metavar="TRAIN")],
    model: Annotated[ModelName, option("auto learns its own metrics. The others are the papers' models.")] = "auto",
    output: Annotated[
        Path | None, option("The model file to write.", "--output", "-o", metavar="FILE", default="<stem>.<model>.h5")
    ] = None,
    evidence: Annotated[bool, option(OPTIONS["evidence"].help, "--evidence")] = False,
    one_class: Annotated[
        str | None, option("Learn from this class's rows alone, to tell them from all others.", metavar="CLASS")
    ] = None,
    fitting: Fitting,
    reading: TrainingReading,
    common: Common,
) -> None:
    """Fit a model to a table, and save it as an HDF5 file."""
    settings = Settings(model=model, evidence=evidence, one_class=one_class, **given(fitting), **reading.settings())
    stem = "stdin" if train == "-" else Path(train.removesuffix(".gz")).stem
    output = output or Path(f"{stem}.{model}.h5")
    if str(output) == "-":
        raise InputError("a model is not text: give -o the name of a file")
    check_outputs([output], [train, common.config], model=True)

    from knnbayes.tables.training import read_training

    table = read_training(train, reading.table_format(), reading.roles(), reading.missing)

    from knnbayes.pipeline.fit import build_model
    from knnbayes.pipeline.summary import classifier_summary, held_out_scores, held_out_sentences, parameter_sentences
    from knnbayes.store.hdf5 import save_model

    with common.workers() as workers:
        stored = build_model(table, settings, common.shown_seed(), workers)
    options = {name: getattr(reading, name) for name in _READING_OPTIONS}
    chosen = {name: value for name, value in options.items() if value != getattr(TrainingReading, name)}
    save_model(replace(stored, reading_options=chosen), output)
    if one_class is None:
        for sentence in parameter_sentences(classifier_summary(stored)) + held_out_sentences(held_out_scores(stored)):
            log.info(sentence)
    log.info(f"Wrote {output}")
