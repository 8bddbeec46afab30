"""What `fit`, `summary` and the report say of a named model's posterior and evidence."""

from typing import Any

from knnbayes.classifiers.potts import prior
from knnbayes.pipeline.model import StoredModel

_MOST_SENTENCES = 12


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
