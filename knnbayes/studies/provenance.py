"""What a report says of where its model came from, so that the work can be repeated."""

import hashlib
import json
import shlex
from dataclasses import asdict
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.settings import Settings
from knnbayes.studies.assessment import Assessment
from knnbayes.tables.schema import Schema


def checksum(training: Training) -> str:
    """SHA-256 of the table as it was read. The order of rows and columns and the file's format do not enter."""
    features = [training.schema.features[place] for place in training.column_order]
    classes = [training.schema.classes[place] for place in np.argsort(training.class_codes)]
    digest = hashlib.sha256(json.dumps([[(each.name, each.categories) for each in features], classes]).encode())
    digest.update(np.nan_to_num(training.values[:, training.column_order], nan=np.inf).astype("<f8").tobytes())
    for numbers in (training.labels, training.groups):
        digest.update(b"" if numbers is None else numbers.astype("<i8").tobytes())
    return digest.hexdigest()


def table_facts(training: Training) -> dict[str, Any]:
    """How the training table was read, as far as the model remembers."""
    schema, gaps = training.schema, np.isnan(training.values)
    for place, feature in enumerate(schema.features):
        if feature.categories[:1] == ("",):
            gaps[:, place] |= training.values[:, place] == 0
    return {
        "schema": schema,
        "numbers": [each.name for each in schema.features if not each.categories and not each.is_date],
        "categories": [each.name for each in schema.features if each.categories],
        "dates": [each.name for each in schema.features if each.is_date],
        "ignored": _ignored(schema),
        "groups": None if training.groups is None else len(np.unique(training.groups)),
        "gaps": int(gaps.sum()),
        "rows_with_gaps": int(gaps.any(axis=1).sum()),
        "skipped": int(training.row_numbers.max()) - len(training.labels),
    }


def repeating_commands(assessment: Assessment, file_name: str) -> list[str]:
    """The `fit` and the `report` that would make this assessment again."""
    model, schema, words = assessment.model, assessment.model.training.schema, ["knnbayes", "fit", "TABLE"]
    roles = {"label": schema.label, "id": schema.id, "group": schema.group, "drop": _ignored(schema)}
    coded = [each.name for each in schema.features if any(text[:1].isdigit() for text in each.categories)]
    for name, value in (roles | {"categorical": coded} | chosen_settings(model.settings)).items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            values = value if isinstance(value, list | tuple) else [value]
            words += [word for each in values for word in (f"--{flag}", str(each))]
    evidence = ["--test", assessment.test.name] if assessment.test else ["--seed", str(assessment.seed)]
    words += ["--seed", str(model.seed), "-o", file_name]
    return [shlex.join(words), shlex.join(["knnbayes", "report", file_name, *evidence])]


def chosen_settings(settings: Settings) -> dict[str, Any]:
    """The settings that are not the default."""
    return {name: value for name, value in asdict(settings).items() if value != getattr(Settings, name)}


def _ignored(schema: Schema) -> list[str]:
    used = {schema.label, schema.id, schema.group, *(feature.name for feature in schema.features)}
    return [name for name in schema.columns if name not in used]
