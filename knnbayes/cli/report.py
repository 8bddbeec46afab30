"""`knnbayes report`."""

import logging
from pathlib import Path
from typing import Annotated

from knnbayes.cli.options import Common, ModelFile, Reading, option
from knnbayes.cli.output import check_outputs, text_output
from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.overhearing import overheard

log = logging.getLogger(__name__)

EXAMPLES = ("knnbayes report train.auto.h5", "knnbayes report train.dnn.h5 --test test.csv -o validation.html")


def report(
    *,
    model_file: ModelFile,
    test: Annotated[
        str | None, option("Score the model on these labelled rows.", metavar="TABLE", default="cross-validate it")
    ] = None,
    output: Annotated[
        Path | None, option("The page to write.", "--output", "-o", metavar="FILE", default="<model's stem>.html")
    ] = None,
    reading: Reading,
    common: Common,
) -> None:
    """Write one HTML page on how well a model works, to send to a colleague."""
    output = output or Path(f"{model_file.stem}.html")
    check_outputs([output], [model_file, test, common.config])
    if output.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"a report is a web page, so its name must end in .html, and {output} does not")
    if test is None and reading != Reading():
        raise InputError("the options for reading a table are for --test: add it, or leave them out")
    for package in ("matplotlib", "jinja2"):
        import_extra(package, "plot", "a report")

    from knnbayes.plots.page import report_page
    from knnbayes.store.hdf5 import load_model
    from knnbayes.studies.assessment import assess_by_crossval, assess_on_table
    from knnbayes.studies.replicates import Runner

    model = load_model(model_file)
    with common.workers() as workers:
        with overheard() as warnings:
            if test is None:
                assessment = assess_by_crossval(model, common.shown_seed(), Runner(workers))
            else:
                assessment = assess_on_table(model, Path(test).name, reading.queries(test, model.training))
        page = report_page(assessment, model_file.name, warnings, workers)
    with text_output(output) as stream:
        stream.write(page)
    log.info(f"Wrote {output}")
