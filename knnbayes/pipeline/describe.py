"""What `knnbayes summary` shows, as plain values."""

from dataclasses import asdict
from typing import Any

import numpy as np

from knnbayes.classifiers.auto.ensemble import AutoClassifier
from knnbayes.classifiers.potts.conditional import FieldClassifier
from knnbayes.pipeline.model import StoredModel
from knnbayes.support.arrays import Floats

_FIGURES_SHOWN_ELSEWHERE = ("ess_", "rhat_", "mple_")


def summarise(model: StoredModel) -> dict[str, Any]:
    training, fitted = model.training, model.fitted
    schema, figures, classifier = training.schema, fitted.report.figures, fitted.classifier
    sizes = np.bincount(training.schema_labels, minlength=training.class_count)
    summary: dict[str, Any] = {
        "model": model.settings.model,
        "method": fitted.method,
        "classes": list(schema.classes),
        "class_rows": sizes.tolist(),
        "label": schema.label,
        "features": [feature.name for feature in schema.features],
        "rows": len(training.labels),
        "seed": model.seed,
        "settings": asdict(model.settings),
        "parameters": {},
        "chains": None,
        "draws": None,
        "k_posterior": None,
        "max_pseudo_likelihood": None,
        "calibration": None,
        "metric_shares": {fitted.learned_metric.name: 1.0} if fitted.learned_metric else None,
        "feature_relevance": _by_feature(model, fitted.learned_metric.relevance) if fitted.learned_metric else None,
        "figures": {name: value for name, value in figures.items() if not name.startswith(_FIGURES_SHOWN_ELSEWHERE)},
        "notes": list(fitted.report.notes),
        "warnings": list(fitted.report.warnings),
    }
    if isinstance(classifier, FieldClassifier):
        summary |= _posterior(classifier, figures)
    elif isinstance(classifier, AutoClassifier):
        summary["metric_shares"] = classifier.metric_shares()
        summary["feature_relevance"] = _by_feature(model, classifier.relevance)
    else:
        summary["parameters"] = {
            "k": dict.fromkeys(("mean", "sd", "lower", "upper", "ess", "rhat")) | {"mean": classifier.k}
        }
        if classifier.slope is not None:
            intercepts = classifier.intercepts[training.class_codes].tolist()
            summary["calibration"] = {"slope": classifier.slope, "intercepts": intercepts}
    return summary


def _posterior(classifier: FieldClassifier, figures: dict[str, float]) -> dict[str, Any]:
    posterior, parameters = classifier.posterior, {}
    for name, draws in posterior.parameters().items():
        lower, upper = np.quantile(draws, [0.025, 0.975], method="inverted_cdf").tolist()
        parameters[name] = {
            "mean": float(draws.mean()),
            "sd": float(draws.std(ddof=1)) if draws.size > 1 else None,
            "lower": lower,
            "upper": upper,
            "ess": figures.get(f"ess_{name}"),
            "rhat": figures.get(f"rhat_{name}"),
        }
    reach = {"rho": figures["mple_reach"]} if posterior.k is None else {"k": round(figures["mple_reach"])}
    result = {
        "parameters": parameters,
        "chains": posterior.beta.shape[0],
        "draws": posterior.beta.shape[1],
        "max_pseudo_likelihood": {"beta": figures["mple_beta"], **reach, "log": figures["mple_log"]},
    }
    if posterior.k is not None:
        values, counts = np.unique(posterior.k, return_counts=True)
        result["k_posterior"] = dict(zip(map(str, values), (counts / counts.sum()).tolist(), strict=True))
    return result


def _by_feature(model: StoredModel, relevance: Floats) -> dict[str, float]:
    features = model.training.schema.features
    totals = np.bincount(model.fitted.preparation.sources, relevance, len(features))
    return {features[place].name: float(totals[place]) for place in np.argsort(-totals, kind="stable")}
