"""What halving or doubling a bound of the prior would do, worked out from the draws in hand.

The prior is uniform on a box, so reweighting is simple. A narrower box keeps the draws that lie in it, and a wider
one keeps them all, provided that the posterior has died away at the old bound. In both cases

    change of log evidence = log(share of the draws kept) - log(new width / old width)
"""

import math
from typing import Any

import numpy as np

from knnbayes.model import Model
from knnbayes.support.arrays import Flags, Floats

_FACTORS = (0.5, 2.0)
_FEWEST_KEPT = 100
"""Effective draws. They give a mean to a tenth of a standard deviation, and the log evidence to 0.1."""
_MOST_BEYOND = 0.05
"""The mass that a wider prior may add, were the density to stay as it is within a standard deviation of the bound."""


def prior_sensitivity(model: Model) -> list[dict[str, Any]] | None:
    """A row for each move. Where reweighting is not sound, its figures are None and `unsound` says why."""
    figures = model.diagnostics.figures()
    if "beta_max" not in figures:
        return None
    draws = {name: values.ravel() for name, values in model.draws.items()}
    ranges = {"beta": [0.0, figures["beta_max"]]}
    if "rho" in draws:
        ranges["rho"] = [figures["rho_min"], figures["rho_max"]]
    elif not model.settings.k:
        ranges["k"] = [1, int(figures["k_max"])]
    most_k = len(model.training.labels) - model.rows.largest_group()
    rows = []
    for name, old in ranges.items():
        for side in (0, 1) if name == "rho" else (1,):
            for factor in _FACTORS:
                new = list(old)
                new[side] = min(math.ceil(factor * old[side]), most_k) if name == "k" else factor * old[side]
                if new != old:
                    move = {"bound": f"{name}_{('min', 'max')[side]}", "from": old[side], "to": new[side]}
                    rows.append(move | _reweighted(model, draws, name, old, new))
    return rows


def _reweighted(
    model: Model, draws: dict[str, Floats], name: str, old: list[float], new: list[float]
) -> dict[str, Any]:
    kept = (draws[name] >= new[0]) & (draws[name] <= new[1])
    old_edges = _edges(name, old)
    new_edges = _edges(name, new)
    ess = next((each.ess for each in model.diagnostics.convergence if each.parameter == name), None) or len(kept)
    if reason := _why_unsound(np.log(draws[name]) if name == "rho" else draws[name], kept, ess, old_edges, new_edges):
        return dict.fromkeys(("means", "shifts", "log_evidence_change")) | {"unsound": reason}
    means = {key: float(values[kept].mean()) for key, values in draws.items()}
    shifts = {key: float((means[key] - values.mean()) / (values.std() or 1)) for key, values in draws.items()}
    change = math.log(kept.mean() * np.ptp(old_edges) / np.ptp(new_edges))
    has_evidence = model.diagnostics.method != "pseudo"
    return {"means": means, "shifts": shifts, "log_evidence_change": change if has_evidence else None, "unsound": None}


def _edges(name: str, bounds: list[float]) -> Floats:
    """On the scale on which the prior is uniform."""
    return np.log(bounds) if name == "rho" else np.add(bounds, (-0.5, 0.5) if name == "k" else 0)


def _why_unsound(positions: Floats, kept: Flags, ess: float, old: Floats, new: Floats) -> str | None:
    if not kept.all():
        return "too few draws remain" if kept.mean() * min(ess, len(kept)) < _FEWEST_KEPT else None
    edge = old[np.argmax(old != new)]
    added = np.ptp(new) - np.ptp(old)
    # The strip is at least one k wide, as k may be constant at its bound.
    strip = max(positions.std(), 1.0 if positions.dtype.kind == "i" else 1e-12)
    near = np.mean(np.abs(positions - edge) < strip)
    return "the posterior reaches the bound" if near * added / strip > _MOST_BEYOND else None
