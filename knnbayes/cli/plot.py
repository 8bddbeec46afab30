"""`knnbayes plot`."""

from pathlib import Path
from typing import Annotated, Any

import knnbayes
from knnbayes.cli.console import note
from knnbayes.cli.options import Common, ModelFile, output_file
from knnbayes.cli.output import check_outputs
from knnbayes.plots.canvas import check_plot_file

EXAMPLES = ("knnbayes plot train.dnn.h5 -o fit.png",)


def plot(
    *,
    model_file: ModelFile,
    output: Annotated[
        Path | None, output_file("A png, svg or pdf file.", "--output", "-o", default="<model's stem>.png")
    ] = None,
    common: Common,
    **options: Any,
) -> None:
    """Draw what a model learned, a map of its training rows, and its worst mistakes."""
    output = output or Path(f"{model_file.stem}.png")
    check_outputs([output], [model_file, common.config])
    check_plot_file(output)
    knnbayes.load(model_file).plot(output, level=options["level"])
    note(f"Wrote {output}")
