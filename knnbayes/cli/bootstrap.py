"""`knnbayes bootstrap`."""

from typing import Any

import knnbayes
from knnbayes.cli.options import Common, ModelFile, QueryTable, TableOutput
from knnbayes.cli.output import check_outputs, write_blocks

EXAMPLES = (
    "knnbayes bootstrap train.knn.h5 new.csv > intervals.csv",
    "knnbayes bootstrap train.dnn.h5 new.csv --checkpoint boot.db -o intervals.csv",
)


def bootstrap(*, model_file: ModelFile, table: QueryTable, output: TableOutput, common: Common, **options: Any) -> None:
    """Write intervals from repeating the model's whole fit on resamples."""
    check_outputs([output.output, options.get("checkpoint")], [model_file, table, common.config])
    with common.progress():
        prediction = knnbayes.load(model_file).bootstrap(table, **options)
    write_blocks([prediction.columns(ids=True)], output)
