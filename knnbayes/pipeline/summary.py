"""`summary`, as plain values."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from knnbayes.classifiers.diagnostics import Convergence, grid_mcse
from knnbayes.classifiers.potts import prior
from knnbayes.features.dataset import Training
from knnbayes.metrics.learners import class_contrast
from knnbayes.model import Model
from knnbayes.pipeline.held_out import held_out_scores
from knnbayes.pipeline.prior_sensitivity import prior_sensitivity
from knnbayes.support.arrays import Floats
from knnbayes.tables.wavelengths import stretch_starts, wavelengths_of

_SMOOTHING = 0.008
"""As a share of the spectrum. Neighbouring wavelengths stand in for one another, so their own shares are noise."""
_MOST_BANDS = 5

_FIGURES_WITH_KEYS = ("mple_", "log_evidence")
_MOST_SENTENCES = 12


def describe_spectrum(model: Model, relevance: Floats | None) -> dict[str, Any] | None:
    """`relevance` is that of each feature, if the model learned any. Otherwise the curve describes the table."""
    training = model.training
    preparation = model.preparation
    schema = training.schema
    columns = list(schema.spectrum)
    if not columns:
        return None
    shares: Floats
    if relevance is None:
        shares = np.bincount(preparation.sources, class_contrast(model.rows) ** 2)[columns].astype(np.float64)
    else:
        shares = relevance[columns]
    wavelengths = wavelengths_of(schema)
    curve = np.concatenate([_smoothed(part, len(columns)) for part in np.split(shares, stretch_starts(wavelengths))])
    curve /= curve.sum() or 1.0
    spectra = np.ma.masked_invalid(preparation.preprocessed(training.values)[:, columns])
    means = {name: spectra[training.labels == label].mean(axis=0) for label, name in enumerate(schema.classes)}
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


def summarise(model: Model) -> dict[str, Any]:
    training = model.training
    schema = training.schema
    diagnostics = model.diagnostics
    relevance = None
    if (shares := model.feature_relevance()) is not None:
        relevance = {model.features[place]: float(shares[place]) for place in np.argsort(-shares, kind="stable")}
    return {
        "model": model.settings.model,
        "method": diagnostics.method,
        "classes": list(model.classes),
        "class_rows": training.class_sizes.tolist(),
        "label": schema.label,
        "features": list(model.features),
        "rows": len(training.labels),
        "seed": model.seed,
        "settings": asdict(model.settings),
        "parameters": {},
        **dict.fromkeys(("chains", "draws", "k_posterior", "max_pseudo_likelihood", "calibration")),
        "metric_shares": {model.learned_metric.name: 1.0} if model.learned_metric else None,
        "feature_relevance": relevance,
        "figures": {
            key: value for key, value in diagnostics.figures().items() if not key.startswith(_FIGURES_WITH_KEYS)
        },
        "notes": [each.message for each in model.findings if not each.is_warning],
        "warnings": [each.message for each in model.findings if each.is_warning],
        "held_out": held_out_scores(model),
        "prior_sensitivity": prior_sensitivity(model),
        "log_evidence": diagnostics.log_evidence,
        "log_evidence_se": diagnostics.log_evidence_se,
        "spectrum": describe_spectrum(model, shares) if training.class_count > 1 else None,
        "null_log_evidence": null_log_evidence(model),
        "independent_draws": None,
        "model_id": model.model_id,
        "training_id": training_id(training),
        "design": {"group": schema.group or schema.group_rule, "time": schema.time, "left_out": list(schema.ignored)},
        "parent_id": training.parent_id,
        **posterior_summary(model),
        **model.classifier.summary(training.class_codes),
    }


def posterior_summary(model: Model) -> dict[str, Any]:
    """The keys of the summary that describe the draws, if there are any."""
    if not (draws := model.draws):
        return {}
    diagnostics = model.diagnostics
    chains = {each.parameter: each for each in diagnostics.convergence}
    parameters = {}
    for name, values in draws.items():
        lower, upper = np.quantile(values, [0.025, 0.975], method="inverted_cdf").tolist()
        own = chains.get(name) or Convergence(name, mcse=grid_mcse(values, diagnostics.path_error or 0.0))
        spread = {"sd": float(values.std(ddof=1)) if values.size > 1 else None, "lower": lower, "upper": upper}
        parameters[name] = {"mean": float(values.mean()), **spread, "ess": own.ess, "rhat": own.rhat, "mcse": own.mcse}
    reach: dict[str, Any] = {"rho": diagnostics.mple_reach}
    k_posterior = None
    if "k" in draws:
        reach = {"k": round(diagnostics.mple_reach or 0)}
        ks, counts = np.unique(draws["k"], return_counts=True)
        k_posterior = dict(zip(map(str, ks), (counts / counts.sum()).tolist(), strict=True))
    return {
        "chains": len(draws["beta"]),
        "draws": draws["beta"].shape[1],
        "parameters": parameters,
        "k_posterior": k_posterior,
        "max_pseudo_likelihood": {"beta": diagnostics.mple_beta, **reach, "log": diagnostics.mple_log},
        "independent_draws": diagnostics.burn_in is None,
    }


def training_id(training: Training) -> str:
    """The start of a SHA-256 of the features' names and values and the labels, in any order of rows and columns."""
    features = training.schema.features
    by_name = sorted(range(len(features)), key=lambda column: features[column].name)
    names = [[features[column].name, *features[column].categories] for column in by_name]
    cells = np.column_stack([training.values[:, by_name], training.labels])
    cells = np.ascontiguousarray(np.where(np.isnan(cells), np.nan, cells), "<f8")
    rows = np.sort(cells.view(f"V{cells.itemsize * cells.shape[1]}").ravel())
    return hashlib.sha256(json.dumps([names, training.schema.classes]).encode() + rows.tobytes()).hexdigest()[:16]


def parameter_sentences(facts: dict[str, Any]) -> list[str]:
    """A line for each parameter that varies, from the keys of `posterior_summary`."""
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


def null_log_evidence(model: Model) -> float | None:
    """The log probability of the labels if they ignore the features. None for a model without evidence of its own."""
    if model.diagnostics.log_evidence is None:
        return None
    return prior.null_log_evidence(model.rows.class_sizes())
