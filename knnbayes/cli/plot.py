"""`knnbayes plot`."""

import logging
from pathlib import Path
from typing import Annotated

from knnbayes.cli.options import Common, Level, ModelFile, option
from knnbayes.cli.output import check_outputs
from knnbayes.plots.canvas import check_plot_file
from knnbayes.settings import check_share

log = logging.getLogger(__name__)

EXAMPLES = ("knnbayes plot train.dnn.h5 -o fit.png",)


def plot(
    *,
    model_file: ModelFile,
    output: Annotated[
        Path | None, option("A png, svg or pdf file.", "--output", "-o", metavar="FILE", default="<model's stem>.png")
    ] = None,
    level: Level = 0.95,
    common: Common,
) -> None:
    """Draw the traces, the posterior, and maps of what is predicted and how surely."""
    output = output or Path(f"{model_file.stem}.png")
    check_outputs([output], [model_file, common.config])
    check_plot_file(output)
    check_share("--level", level)

    from knnbayes.pipeline.fit import check_several_classes
    from knnbayes.plots.model_figure import plot_model
    from knnbayes.store.hdf5 import load_model

    model = load_model(model_file)
    check_several_classes(model.settings, "plot")
    plot_model(model, level, output)
    log.info(f"Wrote {output}")
