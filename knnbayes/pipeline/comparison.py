"""`summary` of several models: their evidence and their held-out scores, row by row on one table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.findings import Finding, tell, warning
from knnbayes.model import Model
from knnbayes.pipeline.results import losses
from knnbayes.pipeline.summary import null_log_evidence
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError


def compare(models: Sequence[Model]) -> list[dict[str, Any]]:
    """What `knnbayes summary` gives for several models: a dict for each, with Bayes factors and gaps against the best.

    models: Models that were fitted to the same labelled rows.
    """
    names = [str(model.path or f"model {number}") for number, model in enumerate(models, 1)]
    for model in models:
        model.require_classes("a comparison")
    pairings = [pair_rows(models[0].training, model.training) for model in models]
    for name, pairing in zip(names, pairings, strict=True):
        if pairing is None:
            raise InputError(f"{names[0]} and {name} were fitted to different rows or labels, so cannot be compared")
    places = [pairing for pairing in pairings if pairing is not None]
    columns = zip(names, models, _evidence(names, models), _held_out_scores(models, places), strict=True)
    return [
        {"file": name} | _identity(model) | evidence | scores | {"null_log_evidence": null_log_evidence(model)}
        for name, model, evidence, scores in columns
    ]


def pair_rows(first: Training, second: Training) -> Ints | None:
    """The place in `first` of each row of `second`, or None if they are not the same labelled rows.

    The files may be in another order, and the models may use different columns: the shared ones identify the rows.
    """
    numeric = [{each.name: not each.categories for each in table.schema.features} for table in (first, second)]
    shared = sorted(name for name, _ in numeric[0].items() & numeric[1].items())
    if not (shared or first.schema.columns == second.schema.columns or (first.ids and second.ids)):
        return None
    keys = [_identifying_columns(table, shared) for table in (first, second)]
    orders = [np.lexsort([table.row_numbers, *own]) for table, own in zip((first, second), keys, strict=True)]
    if not all(np.array_equal(one[orders[0]], other[orders[1]]) for one, other in zip(*keys, strict=True)):
        return None
    return orders[0][np.argsort(orders[1])]


def _identifying_columns(training: Training, shared: list[str]) -> list[np.ndarray]:
    schema = training.schema
    columns = [np.array(schema.classes)[training.labels]]
    places = {feature.name: place for place, feature in enumerate(schema.features)}
    for name in shared:
        values = training.values[:, places[name]]
        categories = schema.features[places[name]].categories
        if categories:
            columns.append(np.array([*categories, ""])[np.nan_to_num(values, nan=-1).astype(int)])
        else:
            columns.append(np.nan_to_num(values, nan=np.inf))
    return columns if shared else [*columns, np.array(training.row_names(np.arange(len(training.labels))))]


def _identity(model: Model) -> dict[str, Any]:
    return {"model": model.settings.model, "method": model.diagnostics.method}


def _evidence(names: Sequence[str], models: Sequence[Model]) -> list[dict[str, float | None]]:
    figures = [model.diagnostics.figures() for model in models]
    known = [each for each in figures if "log_evidence" in each]
    rows = []
    for name, model, own in zip(names, models, figures, strict=True):
        row: dict[str, float | None] = {key: own.get(key) for key in ("log_evidence", "log_evidence_se")}
        factor = error = None
        if "log_evidence" in own:
            best = max(known, key=lambda each: each["log_evidence"])
            factor = own["log_evidence"] - best["log_evidence"]
            error = 0.0 if own is best else math.hypot(own["log_evidence_se"], best["log_evidence_se"])
        elif not model.settings.intercepts and model.classifier.joint_distribution():
            tell(Finding("comparison", f"{name} has no evidence: fit it with `evidence`."))
        row["bayes_factor"] = None if factor is None else math.exp(factor)
        rows.append(row | {"log_bayes_factor": factor, "log_bayes_factor_se": error})
    return rows


def _held_out_scores(models: Sequence[Model], places: Sequence[Ints]) -> list[dict[str, float | None]]:
    count = len(places[0])
    scores = np.full((len(models), count), np.nan)
    groupings = []
    for own, model, place in zip(scores, models, places, strict=True):
        rows = model.scored.rows
        groups = model.training.groups
        own[place[rows]] = -losses(model.scored.probabilities, model.training.labels[rows])[:, 2]
        groupings.append(np.arange(count) if groups is None else groups[np.argsort(place)])
    coarsest = min(groupings, key=lambda groups: len(np.unique(groups)))
    if not all(_same_partition(groups, coarsest) for groups in groupings):
        tell(
            warning(
                "comparison",
                "The models were not given the same `group`, which flatters the held-out score of the finer ones.",
            )
        )
    common = ~np.isnan(scores).any(axis=0)
    if not common.all():
        tell(Finding("comparison", f"The log scores are those of the {common.sum():,} rows that every model held out."))
    keys = ("log_score", "log_score_se", "log_score_gap", "log_score_gap_se")
    if not common.any():
        return [dict.fromkeys(keys)] * len(models)
    scores = scores[:, common]
    groups = coarsest[common]
    best = scores[scores.mean(axis=1).argmax()]
    return [dict(zip(keys, (*_mean(own, groups), *_mean(own - best, groups)), strict=True)) for own in scores]


def _same_partition(first: Ints, second: Ints) -> bool:
    return len(np.unique(first)) == len(np.unique(second)) == np.unique([first, second], axis=1).shape[1]


def _mean(values: Floats, groups: Ints) -> tuple[float, float | None]:
    """With its standard error, where groups are independent and the rows of a group need not be:

    error^2 = m / (m - 1)  sum over the m groups of (the group's sum of residuals)^2 / rows^2
    """
    mean = float(values.mean())
    count = len(np.unique(groups))
    squares = (np.bincount(groups, values - mean) ** 2).sum()
    return mean, math.sqrt(squares * count / (count - 1)) / len(values) if count > 1 else None
