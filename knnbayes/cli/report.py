"""`knnbayes report`."""

from pathlib import Path
from typing import Annotated, Any

import knnbayes
from knnbayes.cli.console import note
from knnbayes.cli.options import Common, ModelFile, option, output_file
from knnbayes.cli.output import check_outputs, text_output

EXAMPLES = ("knnbayes report train.auto.h5", "knnbayes report train.dnn.h5 --test test.csv -o validation.html")


def report(
    *,
    model_file: ModelFile,
    test: Annotated[
        str | None, option("Score the model on these labelled rows.", metavar="TABLE", default="cross-validate it")
    ] = None,
    output: Annotated[
        Path | None, output_file("The page to write.", "--output", "-o", default="<model's stem>.html")
    ] = None,
    common: Common,
    **options: Any,
) -> None:
    """Write one HTML page on how well a model works, to send to a colleague."""
    output = output or Path(f"{model_file.stem}.html")
    check_outputs([output], [model_file, test, common.config])
    if output.suffix.lower() not in ("", ".html", ".htm"):
        raise knnbayes.InputError(f"a report is a web page, so its name must end in .html, and {output} does not")
    with common.progress():
        page = knnbayes.load(model_file).report(test, **options)
    with text_output(output) as stream:
        stream.write(page)
    note(f"Wrote {output}")
