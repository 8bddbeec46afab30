"""`knnbayes bootstrap`."""

from knnbayes.cli.options import Common, Keep, Level, ModelFile, QueryTable, Reading, Replicates, Study, TableOutput
from knnbayes.cli.output import check_outputs, write_blocks

EXAMPLES = (
    "knnbayes bootstrap train.knn.h5 new.csv > intervals.csv",
    "knnbayes bootstrap train.dnn.h5 new.csv --checkpoint boot.db -o intervals.csv",
)


def bootstrap(
    *,
    model_file: ModelFile,
    table: QueryTable,
    replicates: Replicates = 500,
    level: Level = 0.95,
    keep: Keep = None,
    output: TableOutput,
    reading: Reading,
    study: Study,
    common: Common,
) -> None:
    """Write intervals from repeating the model's whole fit on resamples."""
    check_outputs([output.output, study.checkpoint], [model_file, table, common.config])

    from knnbayes.cli.answers import Answers
    from knnbayes.pipeline.drift_check import check_table, warn_of
    from knnbayes.pipeline.fit import check_several_classes
    from knnbayes.store.hdf5 import load_model
    from knnbayes.studies.bootstrap import bootstrap, gather

    model = load_model(model_file)
    check_several_classes(model.settings, "bootstrap")
    blocks = reading.queries(table, model.training, keep)
    queries = gather(blocks, model.training.class_count, replicates)
    with study.runner(common) as runner:
        prediction = bootstrap(model, queries, replicates, level, common.shown_seed(), runner)
    answers = Answers()
    write_blocks([answers.columns(queries, prediction)], output)
    warn_of(check_table(model, queries))
    answers.report()
