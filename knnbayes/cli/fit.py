"""`knnbayes fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import knnbayes
from knnbayes.cli.console import note
from knnbayes.cli.options import Common, output_file, taken
from knnbayes.cli.output import check_outputs
from knnbayes.store.signature import is_model, is_of_another_table

EXAMPLES = ("knnbayes fit train.csv", "knnbayes fit train.csv --model dnn --label species --seed 1 -o flowers.h5")


def fit(
    *,
    train: Annotated[str, Argument(help="A table of labelled rows, or - for standard input.", metavar="TRAIN")],
    output: Annotated[
        Path | None, output_file("The model file.", "--output", "-o", default="<stem>.<model>.h5")
    ] = None,
    common: Common,
    **options: Any,
) -> None:
    """Fit a model to a table, and save it as an HDF5 file."""
    settings = knnbayes.Settings(**taken(options, knnbayes.Settings))
    stem = "stdin" if train == "-" else Path(train.removesuffix(".gz")).stem
    if output is None:
        output = Path(f"{stem}.{settings.model}.h5")
        if is_model(output) and is_of_another_table(output, Path(train), settings.label, settings.one_class):
            raise knnbayes.InputError(
                f"{output} is a model of another table or label. Name the new model with -o, or give -o {output} to "
                "replace that one"
            )
    check_outputs([output], [train, common.config], model=True)
    with common.progress():
        model = knnbayes.fit(train, settings=settings, **options)
    model.save(output)
    for sentence in model.headlines():
        note(sentence)
    note(f"Wrote {output}, which holds a copy of the training rows.")
