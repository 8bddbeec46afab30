"""`knnbayes suggest`."""

from typing import Annotated, Any

import knnbayes
from knnbayes.cli.options import Common, ModelFile, QueryTable, TableOutput, option, taken
from knnbayes.cli.output import check_outputs, write_blocks
from knnbayes.requests import Querying

EXAMPLES = ("knnbayes suggest train.auto.h5 unlabelled.csv --count 20 > to-label.csv",)


def suggest(
    *,
    model_file: ModelFile,
    table: QueryTable,
    count: Annotated[int, option("How many rows to suggest, or groups if the table has them.")] = 10,
    output: TableOutput,
    common: Common,
    **options: Any,
) -> None:
    """Write the rows whose labels would teach the model most, best first."""
    check_outputs([output.output], [model_file, table, common.config])

    write_blocks([knnbayes.load(model_file).suggestions(table, count, **taken(options, Querying))], output)
