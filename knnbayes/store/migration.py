"""Files of earlier formats, brought up to the present one on loading. Nothing outside `store/` knows of them.

A migrated model keeps its probabilities for complete rows. For gaps, sets and novelty it behaves as a new one does.
"""

from dataclasses import replace

import numpy as np

from knnbayes.classifiers.diagnostics import Convergence, telling
from knnbayes.classifiers.protocol import classifier_of
from knnbayes.design.giveaways import giveaways
from knnbayes.findings import Finding, warning
from knnbayes.model import Model
from knnbayes.pipeline.study_design import LEAK
from knnbayes.settings import Settings
from knnbayes.store.codec import encode
from knnbayes.store.contents import restore_model, restore_schema, stored_name
from knnbayes.support.arrays import Record
from knnbayes.support.messages import quoted

_MEMBER_KINDS = {
    "coefficients": "kernel",
    "gradients": "linear",
    "nearest": "local",
    "leaves": "boosted trees",
    "effects": "level effects",
}
"""By the name that only each kind's record has."""


def migrated(record: Record) -> Model:
    """From format 2 or 3, or from format 1 once `format1.py` has laid it out as those."""
    parts = record["model"]
    _order_classes(parts)
    schema = restore_schema(parts["columns"])
    roles = {"label": schema.label, "id": schema.id, "group": schema.group, "drop": schema.ignored}
    parts["settings"] |= roles | parts.get("reading", {})
    parts["diagnostics"] = _diagnostics(parts["findings"], parts.get("intercepts", {}), record.get("posterior", {}))
    coordinates = len(parts["preparation"]["feature"])
    parts["preparation"].setdefault("credibility", np.ones(coordinates))
    parts["preparation"].setdefault("many_levelled", np.empty(0, np.int64))
    unit = "group" if "groups" in parts["training"] else "row"
    parts["held_out"]["method"] = _held_out_method(parts).format(unit=unit)
    parts["preparation"]["wild_slope"] = 0.0  # Wild values were clipped.
    parts["potts"] = parts.get("graph")
    if "ensemble" in parts:
        _name_kinds(parts["ensemble"], fades=parts["settings"]["model"] != "logistic")
    if names := parts["training"].get("group_names"):
        # Which group had which name was not stored. The names still show when a new row is of a training group.
        parts["training"]["group_names"] = ("(unknown)",) * (parts["training"]["groups"].max() + 1) + names
    return _with_leaks(restore_model(record))


def _held_out_method(parts: Record) -> str:
    method = classifier_of(Settings(**{key: parts["settings"].get(key) for key in ("model", "one_class")})).held_out_by
    if "learned_metric" not in parts:
        return method
    was_repeated = len(parts["training"]["labels"]) <= 5_000
    return "repeating the whole fit on 5 folds of the {unit}s" if was_repeated else f"{method}, as was the metric"


def _order_classes(parts: Record) -> None:
    """The classes were stored in the order of their codes."""
    columns = parts["columns"]
    codes = columns["class_order"]
    columns |= {"classes": tuple(columns["classes"][code] for code in codes), "label_type": "str"}
    labels = np.argsort(codes)[parts["training"]["labels"]]
    parts["training"] |= {"labels": labels, "class_codes": codes, "column_order": columns["feature_order"]}
    parts["held_out"]["probabilities"] = parts["held_out"]["probabilities"][:, codes]


def _diagnostics(found: Record, intercepts: Record, draws: Record) -> Record:
    figures = found.get("figures", {})
    findings = [Finding("fit", text) for text in found["notes"]]
    texts = (*found.get("reading_warnings", ()), *found["warnings"])
    findings += [warning(LEAK if "tight clumps" in text else "fit", text) for text in texts]
    chains = [
        Convergence(name, *(figures.get(f"{kind}_{stored_name(name)}") for kind in ("ess", "rhat", "mcse")))
        for name in ("beta", "k" if "k" in draws else "rho", *intercepts.get("names", ()))
        if "burn_in" in figures or "ess_beta" in figures  # Before format 3, draws from a grid had these too.
    ]
    return figures | {
        "method": found["method"],
        "findings": encode(tuple(findings)),
        "convergence": encode(tuple(chains)),
    }


def _name_kinds(ensemble: Record, fades: bool) -> None:
    """A linear member faded far out in its own metric. In `logistic` that was a fault, and is not kept."""
    for member in ensemble.get("members", {}).values():
        (member["kind"],) = (kind for name, kind in _MEMBER_KINDS.items() if name in member)
        member["domain"] = member.get("metric") if fades else None
    if "mixture" in ensemble:
        ensemble["normals"] = ensemble["mixture"] | {"kind": "sampled normals"}
    elif "normals" in ensemble:
        ensemble["normals"]["kind"] = "normals"
    if "doubt" in ensemble:
        ensemble["doubt"].setdefault("weights", np.full(2, 2 / 3))


def _with_leaks(model: Model) -> Model:
    """These formats kept a column that gives the label away, and at most warned in plain text. A report must know."""
    features = model.features
    faults = {features[place]: fault for place, fault in giveaways(model.training).items()}
    leaks = [
        warning(LEAK, f"Column {quoted(name)} gives the class away: it {fault}.") for name, fault in faults.items()
    ]
    return replace(model, diagnostics=model.diagnostics | telling(*leaks))
