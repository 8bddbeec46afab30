"""A model as a record, under the names of docs/model-file.md. Those names are the format, and our own are not."""

from dataclasses import asdict, replace

import numpy as np

from knnbayes.classifiers.fitted import Fitted, mapped
from knnbayes.classifiers.one_class import OneClass
from knnbayes.classifiers.protocol import Findings, classifier_of
from knnbayes.features.coordinates import Preparation
from knnbayes.features.dataset import Training
from knnbayes.features.spectra import find_spectrum
from knnbayes.metrics.maps import metric_record, restore_metric
from knnbayes.pipeline.model import StoredModel
from knnbayes.settings import Settings
from knnbayes.support.arrays import Record, require_indices, require_numbers
from knnbayes.tables.schema import Feature, Schema

DRAW_GROUPS = ("posterior", "log_likelihood")
"""ArviZ reads the datasets of every top-level group, so only these lie there, and the rest under /model."""


def model_record(model: StoredModel) -> Record:
    training = model.training
    fitted = model.fitted
    findings = fitted.findings
    learned = fitted.learned_metric and metric_record(fitted.learned_metric) | {"points": fitted.mapped_rows.points}
    parts = {
        "settings": asdict(model.settings) | {"seed": str(model.seed)},
        "reading": dict(model.reading_options),
        "findings": {
            "method": findings.method,
            "figures": findings.figures,
            "notes": tuple(findings.notes),
            "warnings": tuple(findings.warnings),
            "reading_warnings": model.reading_warnings,
        },
        "columns": _columns_record(training),
        "training": {
            "values": training.values,
            "labels": training.labels,
            "row_numbers": training.row_numbers,
            "ids": training.ids,
            "groups": training.groups,
            "group_names": model.group_names or None,
        },
        "preparation": fitted.preparation.record() | {"points": fitted.rows.points},
        "learned_metric": learned,
        "held_out": {"rows": model.held_out_rows, "probabilities": model.held_out},
        "novelty": {
            "distances": model.nearest_distances,
            "learned": model.learned_novelty,
            "completes_gaps": model.completes_gaps,
        },
        "log_likelihood": None if model.log_likelihood is None else {"y": model.log_likelihood},
        **fitted.classifier.record(),
    }
    return {name: parts.pop(name, None) for name in DRAW_GROUPS} | {"model": parts}


def restore_model(record: Record) -> StoredModel:
    """Raises ValueError, TypeError or KeyError unless the parts fit one another."""
    parts = record["model"] | {name: record[name] for name in DRAW_GROUPS if name in record}
    seed = int(parts["settings"].pop("seed"))
    settings = Settings(**parts["settings"])
    training = _restore_training(parts["columns"], parts["training"])
    count = len(training.labels)
    preparation = Preparation.restore(parts["preparation"])
    preparation.check(len(training.schema.features))
    points = parts["preparation"]["points"]
    require_numbers(points, (count, len(preparation.sources)), "the preparation")
    rows = preparation.rows(training, np.ones(count, np.int64), points)
    rows.check()

    metric = mapped_points = None
    if "learned_metric" in parts:
        metric = restore_metric(parts["learned_metric"])
        mapped_points = parts["learned_metric"]["points"]
        metric.check(points.shape[1])
        require_numbers(mapped_points, (count, metric.apply(points[:1]).shape[1]), "the learned metric")
    mapped_rows = mapped(rows, mapped_points)
    found = parts["findings"]
    findings = Findings(found["method"], list(found["notes"]), list(found["warnings"]), found.get("figures", {}))
    kind = classifier_of(settings) if settings.one_class is None else OneClass
    classifier = kind.restore(parts, mapped_rows, settings)

    chosen = parts["held_out"]["rows"]
    held_out = parts["held_out"]["probabilities"]
    distances = parts["novelty"]["distances"]
    require_indices(chosen, count, "the held-out rows")
    require_numbers(held_out, (len(chosen), training.class_count), "the held-out rows")
    require_numbers(distances, (None,), "the novelty scale")
    if len(distances) > count:
        raise ValueError("it has more novelty distances than rows")
    fitted = Fitted(preparation, rows, metric, mapped_rows, classifier, findings, settings, training, np.arange(count))
    return StoredModel(
        settings=settings,
        seed=seed,
        training=training,
        fitted=fitted,
        held_out_rows=chosen,
        held_out=held_out,
        nearest_distances=distances,
        learned_novelty=parts["novelty"]["learned"],
        reading_warnings=found.get("reading_warnings", ()),
        log_likelihood=parts.get("log_likelihood", {}).get("y"),
        completes_gaps=parts["novelty"].get("completes_gaps", False),
        reading_options=parts.get("reading", {}),
        group_names=tuple(map(str, parts["training"].get("group_names", ()))),
    )


def _columns_record(training: Training) -> Record:
    schema = training.schema
    return {
        "features": tuple(feature.name for feature in schema.features),
        "categories": {str(place): feature.categories or None for place, feature in enumerate(schema.features)},
        "dates": np.flatnonzero([feature.is_date for feature in schema.features]),
        "day_first": {str(place): feature.day_first for place, feature in enumerate(schema.features)},
        "feature_order": training.column_order,
        "classes": tuple(schema.classes[place] for place in np.argsort(training.class_codes)),
        "class_order": training.class_codes,
        "label": schema.label,
        "id": schema.id,
        "header": schema.columns,
        "has_header": schema.has_header,
        "group": schema.group,
        "gap_spellings": schema.gap_spellings,
        "spectrum": np.array(schema.spectrum, np.int64),
    }


def _restore_training(columns: Record, rows: Record) -> Training:
    """Format 1 names no spectrum, so one is looked for."""
    categories = columns.get("categories", {})
    codes = columns["class_order"]
    dates = set(columns.get("dates", ()))
    day_first = columns.get("day_first", {})
    schema = Schema(
        features=tuple(
            Feature(name, categories.get(str(place), ()), place in dates, day_first.get(str(place)))
            for place, name in enumerate(columns["features"])
        ),
        classes=tuple(columns["classes"][code] for code in codes),
        label=columns["label"],
        id=columns.get("id"),
        columns=columns["header"],
        has_header=columns["has_header"],
        group=columns.get("group"),
        gap_spellings=columns.get("gap_spellings", ()),
        spectrum=tuple(map(int, columns.get("spectrum", ()))),
    )
    names = rows["row_numbers"], rows.get("ids"), rows.get("groups")
    training = Training(schema, rows["values"], rows["labels"], codes, columns["feature_order"], *names)
    training.check()
    if "spectrum" in columns:
        return training
    return replace(training, schema=replace(schema, spectrum=find_spectrum(schema.features, training.values)))
