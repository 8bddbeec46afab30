"""`knnbayes fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import knnbayes
from knnbayes.cli.console import note
from knnbayes.cli.options import Common, output_file, taken
from knnbayes.cli.output import check_outputs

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
    output = output or Path(f"{stem}.{settings.model}.h5")
    if str(output) == "-":
        raise knnbayes.InputError("a model is not text: give -o the name of a file")
    check_outputs([output], [train, common.config], model=True)
    with common.progress():
        model = knnbayes.fit(train, settings=settings, **options)
    model.save(output)
    for sentence in model.headlines():
        note(sentence)
    note(f"Wrote {output}")
