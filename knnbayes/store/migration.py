"""Files of earlier formats, brought up to the present one on loading. Nothing outside `store/` knows of them.

A migrated model keeps its probabilities for complete rows. For gaps, sets and novelty it behaves as a new one does.
"""

from dataclasses import replace

import numpy as np

from knnbayes.classifiers.diagnostics import Convergence, telling
from knnbayes.findings import Finding, warning, with_flags
from knnbayes.model import Model
from knnbayes.pipeline.study_design import leak_findings
from knnbayes.store.codec import encode
from knnbayes.store.contents import restore_model, restore_schema, stored_name
from knnbayes.support.arrays import Record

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
    parts["preparation"]["wild_slope"] = 0.0  # Wild values were clipped.
    parts["potts"] = parts.get("graph")
    if "ensemble" in parts:
        _name_kinds(parts["ensemble"])
    if names := parts["training"].get("group_names"):
        # Which group had which name was not stored. The names still show when a new row is of a training group.
        parts["training"]["group_names"] = ("(unknown)",) * (parts["training"]["groups"].max() + 1) + names
    return _with_leaks(restore_model(record))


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
    findings += [warning("fit", text) for text in (*found.get("reading_warnings", ()), *found["warnings"])]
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


def _name_kinds(ensemble: Record) -> None:
    for member in ensemble.get("members", {}).values():
        (member["kind"],) = (kind for name, kind in _MEMBER_KINDS.items() if name in member)
    if "mixture" in ensemble:
        ensemble["normals"] = ensemble["mixture"] | {"kind": "sampled normals"}
    elif "normals" in ensemble:
        ensemble["normals"]["kind"] = "normals"
    if "doubt" in ensemble:
        ensemble["doubt"].setdefault("weights", np.full(2, 2 / 3))


def _with_leaks(model: Model) -> Model:
    """Format 3 kept a leak as plain text, and the earlier ones did not look for any. A report must know it by kind."""
    leaks = telling(*leak_findings(model.training))
    texts = {with_flags(leak.message) for leak in leaks.findings}
    others = tuple(finding for finding in model.findings if finding.found not in texts)
    return replace(model, diagnostics=replace(model.diagnostics, findings=others) | leaks)
