"""`knnbayes suggest`."""

from typing import Annotated

from knnbayes.cli.options import Common, Keep, ModelFile, QueryTable, Reading, TableOutput, option
from knnbayes.cli.output import check_outputs, write_blocks

EXAMPLES = ("knnbayes suggest train.auto.h5 unlabelled.csv --count 20 > to-label.csv",)


def suggest(
    *,
    model_file: ModelFile,
    table: QueryTable,
    count: Annotated[int, option("How many rows to suggest, or groups if the table has them.")] = 10,
    keep: Keep = None,
    output: TableOutput,
    reading: Reading,
    common: Common,
) -> None:
    """Write the rows whose labels would teach the model most, best first."""
    check_outputs([output.output], [model_file, table, common.config])

    from knnbayes.pipeline.fit import check_several_classes
    from knnbayes.pipeline.suggest import suggestions
    from knnbayes.store.hdf5 import load_model

    model = load_model(model_file)
    check_several_classes(model.settings, "suggest")
    write_blocks([suggestions(model, reading.queries(table, model.training, keep), count)], output)
