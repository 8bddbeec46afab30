"""`knnbayes review`."""

from typing import Any

import knnbayes
from knnbayes.cli.options import Common, ModelFile, TableOutput
from knnbayes.cli.output import check_outputs, write_blocks

EXAMPLES = ("knnbayes review train.auto.h5 -o to-check.csv",)


def review(*, model_file: ModelFile, output: TableOutput, common: Common, **options: Any) -> None:
    """List the training rows, starting with the outliers and those whose label may be wrong."""
    check_outputs([output.output], [model_file, common.config])
    with common.progress():
        columns = knnbayes.load(model_file).review(**options)
    write_blocks([columns], output)
