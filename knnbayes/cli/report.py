"""`knnbayes report`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from knnbayes.cli.options import Common, ModelFile, Positive, Reading, option
from knnbayes.cli.output import check_outputs, text_output
from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.messages import captured_warnings

log = logging.getLogger(__name__)

EXAMPLES = ("knnbayes report train.auto.h5", "knnbayes report train.dnn.h5 --test test.csv -o validation.html")


def report(
    *,
    model_file: ModelFile,
    test: Annotated[
        str | None, option("Score the model on these labelled rows.", metavar="TABLE", default="cross-validate it")
    ] = None,
    positive: Positive = None,
    subgroup: Annotated[
        str | None, option("Also score the rows with each value of this feature, or column of --test.", metavar="COL")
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

    from knnbayes.pipeline.fit import check_several_classes
    from knnbayes.plots.report import report_page
    from knnbayes.store.hdf5 import load_model
    from knnbayes.studies.provenance import repeat_warnings
    from knnbayes.studies.report import assess_by_crossval, assess_on_table
    from knnbayes.studies.runner import Runner
    from knnbayes.studies.subgroups import is_feature_or_label, keeping_subgroup

    model = load_model(model_file)
    check_several_classes(model.settings, "report")
    repeat_warnings(model)
    with common.workers() as workers:
        runner = Runner(workers)
        with captured_warnings() as warnings:
            if test is None:
                assessment = assess_by_crossval(model, common.shown_seed(), runner, positive, subgroup)
            else:
                is_read_anyway = subgroup is None or is_feature_or_label(model.training.schema, subgroup)
                with keeping_subgroup(None if is_read_anyway else subgroup) as keep:
                    blocks = reading.queries(test, model.training, keep)
                    assessment = assess_on_table(model, Path(test).name, blocks, runner, positive, subgroup)
        options = {name: value for name, value in asdict(reading).items() if value != getattr(Reading, name)}
        page = report_page(assessment, model_file.name, options, warnings, runner)
    with text_output(output) as stream:
        stream.write(page)
    log.info(f"Wrote {output}")
