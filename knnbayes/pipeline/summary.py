"""`summary`, as plain values."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from knnbayes.classifiers.potts import prior
from knnbayes.features.dataset import Training
from knnbayes.metrics.learners import class_contrast
from knnbayes.pipeline.fit import held_out_method
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.prior_sensitivity import prior_sensitivity
from knnbayes.pipeline.results import losses
from knnbayes.support.arrays import Floats
from knnbayes.tables.wavelengths import stretch_starts, wavelengths_of
from knnbayes.version import __version__

_SMOOTHING = 0.008
"""As a share of the spectrum. Neighbouring wavelengths stand in for one another, so their own shares are noise."""
_MOST_BANDS = 5

_FIGURES_SHOWN_ELSEWHERE = ("ess_", "rhat_", "mple_")
_MOST_SENTENCES = 12


def describe_spectrum(model: StoredModel, relevance: dict[str, float] | None) -> dict[str, Any] | None:
    """`relevance` is that of each feature, if the model learned any. Otherwise the curve describes the table."""
    training = model.training
    preparation = model.fitted.preparation
    schema = training.schema
    columns = list(schema.spectrum)
    if not columns:
        return None
    if relevance is None:
        shares = np.bincount(preparation.sources, class_contrast(model.fitted.rows) ** 2)[columns].astype(np.float64)
    else:
        shares = np.array([relevance[schema.features[place].name] for place in columns])
    wavelengths = wavelengths_of(schema)
    curve = np.concatenate([_smoothed(part, len(columns)) for part in np.split(shares, stretch_starts(wavelengths))])
    curve /= curve.sum() or 1.0
    spectra = np.ma.masked_invalid(preparation.preprocessed(training.values)[:, columns])
    means = {name: spectra[training.schema_labels == label].mean(axis=0) for label, name in enumerate(schema.classes)}
    return {
        "wavelengths": wavelengths.tolist(),
        "relevance": curve.tolist(),
        "learned": relevance is not None,
        "bands": _bands(wavelengths, curve),
        "class_means": {name: mean.tolist() for name, mean in means.items()},
    }


def _smoothed(shares: Floats, columns: int) -> Floats:
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(shares, _SMOOTHING * columns)


def _bands(wavelengths: Floats, curve: Floats) -> list[dict[str, float]]:
    """The runs that stand above the mean, with the greatest share first."""
    above = curve > curve.mean() * (1 + 1e-9)
    edges = np.union1d(np.flatnonzero(np.diff(above)) + 1, stretch_starts(wavelengths))
    runs = [run for run in np.split(np.arange(len(curve)), edges) if above[run[0]]]
    return [
        {
            "from": float(wavelengths[run[0]]),
            "to": float(wavelengths[run[-1]]),
            "peak": float(wavelengths[run[curve[run].argmax()]]),
            "share": float(curve[run].sum()),
        }
        for run in sorted(runs, key=lambda run: -curve[run].sum())[:_MOST_BANDS]
    ]


def summarise(model: StoredModel) -> dict[str, Any]:
    training = model.training
    fitted = model.fitted
    schema = training.schema
    figures = fitted.findings.figures
    relevance = feature_relevance(model)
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
        "feature_relevance": relevance,
        "figures": {name: value for name, value in figures.items() if not name.startswith(_FIGURES_SHOWN_ELSEWHERE)},
        "notes": list(fitted.findings.notes),
        "warnings": list(fitted.findings.warnings),
        "held_out": held_out_scores(model) if training.class_count > 1 else None,
        "prior_sensitivity": prior_sensitivity(model),
        **{name: figures.get(name) for name in ("log_evidence", "log_evidence_se")},
        "spectrum": describe_spectrum(model, relevance) if training.class_count > 1 else None,
        "null_log_evidence": null_log_evidence(model),
        "independent_draws": None,
        "model_id": model.model_id,
        "training_id": training_id(training),
    } | classifier_summary(model)


def stamp_of(model: StoredModel) -> dict[str, str]:
    """The columns of `predict --stamp`."""
    assert model.model_id
    return {"model_id": model.model_id, "knnbayes_version": __version__}


def training_id(training: Training) -> str:
    """The start of a SHA-256 of the features' names and values and the labels, in any order of rows and columns."""
    features = training.schema.features
    by_name = sorted(range(len(features)), key=lambda column: features[column].name)
    names = [[features[column].name, *features[column].categories] for column in by_name]
    cells = np.column_stack([training.values[:, by_name], training.schema_labels])
    cells = np.ascontiguousarray(np.where(np.isnan(cells), np.nan, cells), "<f8")
    rows = np.sort(cells.view(f"V{cells.itemsize * cells.shape[1]}").ravel())
    return hashlib.sha256(json.dumps([names, training.schema.classes]).encode() + rows.tobytes()).hexdigest()[:16]


def classifier_summary(model: StoredModel) -> dict[str, Any]:
    return model.fitted.classifier.summary(model.fitted.findings.figures, model.training.class_codes)


def held_out_sentences(scores: dict[str, Any] | None) -> list[str]:
    if scores is None:
        return []
    return [
        f"Held-out error {scores['error']:.1%} and Brier score {scores['brier']:.3f}, "
        f"where guessing gives {scores['chance_error']:.1%} and {scores['chance_brier']:.3f}.",
        f"These are for {scores['rows']:,} rows, by {scores['method']}.",
    ]


def held_out_scores(model: StoredModel) -> dict[str, Any]:
    truth = model.training.schema_labels[model.held_out_rows]
    error, brier, _ = losses(model.held_out[:, model.training.class_codes], truth).mean(axis=0).tolist()
    shares = np.bincount(truth) / len(truth)
    chance = {"chance_error": float(1 - shares.max()), "chance_brier": float(1 - shares @ shares)}
    return {"error": error, "brier": brier, **chance, "rows": len(truth), "method": held_out_method(model)}


def feature_relevance(model: StoredModel) -> dict[str, float] | None:
    """Each feature's share in the learned metrics, greatest first, if there are any."""
    fitted = model.fitted
    features = model.training.schema.features
    relevance = fitted.learned_metric.relevance if fitted.learned_metric else fitted.classifier.coordinate_relevance()
    if relevance is None:
        return None
    totals = np.bincount(fitted.preparation.sources, relevance, len(features))
    return {features[place].name: float(totals[place]) for place in np.argsort(-totals, kind="stable")}


def parameter_sentences(facts: dict[str, Any]) -> list[str]:
    """A line for each parameter that varies, from the classifier's keys of the summary."""
    varying = {name: figures for name, figures in facts.get("parameters", {}).items() if figures["sd"]}
    sentences = []
    for name, figures in list(varying.items())[:_MOST_SENTENCES]:
        checks = []
        if figures["ess"] and figures["rhat"]:
            checks = [f"ESS {figures['ess']:,.0f}", f"R-hat {figures['rhat']:.3f}"]
        elif figures.get("mcse"):
            checks = [f"Monte Carlo error {figures['mcse']:.2g}"]
        remark = f" ({', '.join(checks)})" if checks else ""
        sentences.append(f"{name} = {figures['mean']:.4g} ± {figures['sd']:.2g}{remark}")
    if len(varying) > _MOST_SENTENCES:
        sentences.append(f"summary shows the other {len(varying) - _MOST_SENTENCES:,} parameters.")
    return sentences


def null_log_evidence(model: StoredModel) -> float | None:
    """The log probability of the labels if they ignore the features. None for a model without evidence of its own."""
    if "log_evidence" not in model.fitted.findings.figures:
        return None
    return prior.null_log_evidence(model.fitted.rows.class_sizes())
