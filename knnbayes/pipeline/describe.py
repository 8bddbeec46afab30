"""`summary`, as plain values."""

from dataclasses import asdict
from typing import Any

import numpy as np

from knnbayes.pipeline.model import StoredModel

_FIGURES_SHOWN_ELSEWHERE = ("ess_", "rhat_", "mple_")


def summarise(model: StoredModel) -> dict[str, Any]:
    training, fitted = model.training, model.fitted
    schema, figures = training.schema, fitted.findings.figures
    return {
        "model": model.settings.model,
        "method": fitted.findings.method,
        "classes": list(schema.classes),
        "class_rows": np.bincount(training.schema_labels, minlength=training.class_count).tolist(),
        "label": schema.label,
        "features": [feature.name for feature in schema.features],
        "rows": len(training.labels),
        "seed": model.seed,
        "settings": asdict(model.settings),
        "parameters": {},
        **dict.fromkeys(("chains", "draws", "k_posterior", "max_pseudo_likelihood", "calibration")),
        "metric_shares": {fitted.learned_metric.name: 1.0} if fitted.learned_metric else None,
        "feature_relevance": _feature_relevance(model),
        "figures": {name: value for name, value in figures.items() if not name.startswith(_FIGURES_SHOWN_ELSEWHERE)},
        "notes": list(fitted.findings.notes),
        "warnings": list(fitted.findings.warnings),
    } | fitted.classifier.summary(figures, training.class_codes)


def _feature_relevance(model: StoredModel) -> dict[str, float] | None:
    fitted, features = model.fitted, model.training.schema.features
    relevance = fitted.learned_metric.relevance if fitted.learned_metric else fitted.classifier.coordinate_relevance()
    if relevance is None:
        return None
    totals = np.bincount(fitted.preparation.sources, relevance, len(features))
    return {features[place].name: float(totals[place]) for place in np.argsort(-totals, kind="stable")}
