"""`knnbayes predict`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from typer import Exit

import knnbayes
from knnbayes.cli.options import Common, ModelFile, QueryTable, TableOutput
from knnbayes.cli.output import check_outputs, write_blocks

EXAMPLES = (
    "knnbayes predict train.auto.h5 new.csv --interval confidence > predictions.csv",
    "cat new.csv | knnbayes predict train.dnn.h5 - --sets --level 0.9 --explain 3",
    "knnbayes predict oils.auto.h5 scans.csv --per-group --reject 0.05 --prevalence estimate",
    "knnbayes predict heart.auto.h5 tonight.csv --contributions --positive yes --stamp --strict",
)
_STATUS_FOR_FINDINGS = 3


def predict(*, model_file: ModelFile, table: QueryTable, output: TableOutput, common: Common, **options: Any) -> None:
    """Write class probabilities for each row of a table."""
    check_outputs([output.output], [model_file, table, options.get("costs"), common.config])
    status = 0

    def blocks() -> Iterator[dict[str, Any]]:
        nonlocal status
        with ExitStack() as progress:
            progress.enter_context(common.progress())
            try:
                for prediction in knnbayes.load(model_file).predict_blocks(table, **options):
                    if output.output is None and sys.stdout.isatty():
                        progress.close()  # The bar would be in the way of the rows.
                    yield prediction.columns(ids=True)
            except knnbayes.StrictError:
                status = _STATUS_FOR_FINDINGS

    write_blocks(blocks(), output)
    raise Exit(status)
