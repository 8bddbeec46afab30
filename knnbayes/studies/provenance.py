"""What a report says of where its model came from, so that the work can be repeated."""

import shlex
from collections.abc import Iterator
from typing import Any

from knnbayes.features.dataset import Training, missing_cells
from knnbayes.findings import flag
from knnbayes.model import Model
from knnbayes.studies.report import Assessment
from knnbayes.tables.columns.numbers import is_number


def table_facts(training: Training) -> dict[str, Any]:
    """How the training table was read, as far as the model remembers."""
    schema = training.schema
    gaps = missing_cells(schema, training.values)
    return {
        "schema": schema,
        "numbers": [each.name for each in schema.features if not each.categories and not each.is_date],
        "categories": [each.name for each in schema.features if each.categories],
        "dates": [each.name for each in schema.features if each.is_date],
        "ignored": list(schema.ignored),
        "groups": None if training.groups is None else training.unit_count,
        "gaps": int(gaps.sum()),
        "rows_with_gaps": int(gaps.any(axis=1).sum()),
        "skipped": int(training.row_numbers.max()) - len(training.labels),
    }


def fit_command(model: Model, file_name: str) -> str:
    """The command that would make this model again from TABLE."""
    schema = model.training.schema
    # A data frame's own types leave no --categorical in the settings.
    coded = {"categorical": [each.name for each in schema.features if any(map(is_number, each.categories))]}
    options = {**coded, **model.settings.chosen(), "seed": model.seed}
    return shlex.join(["knnbayes", "fit", "TABLE", *_as_words(options), "-o", file_name])


def report_command(assessment: Assessment, file_name: str, test_reading: dict[str, Any]) -> str:
    """The command that would make this assessment again. `test_reading` has its options for reading --test."""
    performance = assessment.performance
    classes = assessment.model.classes
    options = {
        "test": assessment.test and assessment.test.name,
        **test_reading,
        "positive": classes[performance.positive] if performance.positive_was_named else None,
        "subgroup": assessment.subgroups and assessment.subgroups.column,
        "seed": assessment.seed,
    }
    return shlex.join(["knnbayes", "report", file_name, *_as_words(options)])


def _as_words(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, bool):
            yield flag(name, value)
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                yield from (flag(name), str(each))
