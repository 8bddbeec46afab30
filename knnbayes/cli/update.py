"""`knnbayes update`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import knnbayes
from knnbayes.cli.console import note
from knnbayes.cli.options import Common, ModelFile, output_file
from knnbayes.cli.output import check_outputs

EXAMPLES = ("knnbayes update train.auto.h5 new-site.csv -o new-site.h5",)


def update(
    *,
    model_file: ModelFile,
    table: Annotated[
        str, Argument(help="Labelled rows or standards from the new setting, or - for standard input.", metavar="TABLE")
    ],
    output: Annotated[Path, output_file("The new model file.", "--output", "-o")],
    common: Common,
    **options: Any,
) -> None:
    """Bring a model to new labels, a new site or a new instrument, and save it as a new file."""
    check_outputs([output], [model_file, table, common.config], model=True)
    with common.progress():
        model = knnbayes.load(model_file).update(table, **options)
    model.save(output)
    for sentence in model.headlines():
        note(sentence)
    note(f"Wrote {output}, which holds a copy of the old and the new rows.")
