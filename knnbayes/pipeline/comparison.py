"""`summary` of several models: their evidence, and their scores row by row on one table, held out or new."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from knnbayes.design.names import numbered
from knnbayes.features.dataset import Training
from knnbayes.findings import Finding, tell, warning
from knnbayes.model import Data, Model
from knnbayes.options import with_keywords
from knnbayes.pipeline.cases import joined
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.pipeline.results import losses
from knnbayes.pipeline.summary import null_log_evidence
from knnbayes.settings import Reading
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.support.workers import one_blas_thread
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.estimates import Design, tested_once

_Row = dict[str, Any]
_EVIDENCE = ("log_evidence", "log_evidence_se", "bayes_factor", "log_bayes_factor", "log_bayes_factor_se")
_LOG_SCORES = ("log_score", "log_score_se", "log_score_gap", "log_score_gap_se")


@with_keywords
def compare(models: Sequence[Model], test: Data = None, *, reading: Reading) -> list[_Row]:
    """What `knnbayes summary` gives for several models: a dict for each, with Bayes factors and gaps against the best.

    models: Without `test`, they must have been fitted to the same labelled rows.
    test: Labelled rows to compare the models on. Only the rows that no model was trained on are scored.
    """
    names = [str(model.path or f"model {number}") for number, model in enumerate(models, 1)]
    for model in models:
        model.require_classes("a comparison")
    with one_blas_thread():
        scores = _on_training_rows(names, models) if test is None else _on_test_rows(names, models, test, reading)
    empty = dict.fromkeys((*_EVIDENCE, *_LOG_SCORES, "null_log_evidence"))
    return [
        {"file": name, "model": model.settings.model, "method": model.diagnostics.method} | empty | own
        for name, model, own in zip(names, models, scores, strict=True)
    ]


def _on_training_rows(names: list[str], models: Sequence[Model]) -> list[_Row]:
    places = []
    for name, model in zip(names, models, strict=True):
        if (pairing := pair_rows(models[0].training, model.training)) is None:
            raise InputError(
                f"{names[0]} and {name} were fitted to different rows or labels: compare them on new rows with `test`"
            )
        places.append(pairing)
    # With a learned metric the labels have shaped the neighbours, so an evidence would use them twice.
    figures = [{} if model.learned_metric else model.diagnostics.figures() for model in models]
    best = max(figures, key=lambda own: own.get("log_evidence", -math.inf))
    rows = _held_out_scores(models, places)
    for name, model, own, row in zip(names, models, figures, rows, strict=True):
        row["null_log_evidence"] = null_log_evidence(model)
        if "log_evidence" in own:
            row |= _evidence(own, best)
        elif not (model.settings.intercepts or model.learned_metric) and model.classifier.joint_distribution():
            tell(Finding("comparison", f"{name} has no evidence: fit it with `evidence`."))
    return rows


def _on_test_rows(names: list[str], models: Sequence[Model], test: Data, reading: Reading) -> list[_Row]:
    """Evidence is about a model's own training rows, so here it is left empty."""
    tables = [read_test(model, model.queries(test, reading)) for model in models]
    for name, table in zip(names, tables, strict=True):
        tell(*(replace(finding, found=f"{name}: {finding.found}") for finding in table.findings))
    scored = np.all([table.is_new & (table.labels >= 0) for table in tables], axis=0)
    design = design_of(max(tables, key=lambda table: bool(table.block.groups)).block, scored)
    found = f"{scored.sum():,} of the {len(scored):,} test rows are scored."
    tell(Finding("comparison", found, "Those are new to every model, and of classes that every model has."))
    by_model = [
        losses(model.probabilities(table.block.values[scored]), table.labels[scored]).T
        for model, table in zip(models, tables, strict=True)
    ]
    rows = _log_scores(-np.array(by_model)[:, 2], design)
    for row, (wrong, squares, _) in zip(rows, by_model, strict=True):
        row["rows"] = len(wrong)
        for name, (value, _, lower, upper) in ("error", design.mean(wrong)), ("brier", design.mean(squares, high=2)):
            row |= {name: value, f"{name}_lower": lower, f"{name}_upper": upper}
    return rows


class LabelledRows(NamedTuple):
    """A whole test table."""

    block: QueryBlock
    labels: Ints
    is_new: Flags
    """Whether training lacked the row, and its group."""
    findings: list[Finding]
    """How the table differs from training."""


def read_test(model: Model, blocks: Iterable[QueryBlock]) -> LabelledRows:
    block = joined(blocks, 100 * len(model.classes), "a test", "test on fewer rows")
    if block.labels is None:
        raise InputError(f"`test` needs each row's class, and it has no column {quoted(model.training.schema.label)}")
    check = TableCheck(model, [block])
    return LabelledRows(block, block.labels, check.familiarity(block) < check.least_known(), check.findings())


def design_of(block: QueryBlock, scored: Flags) -> Design:
    units = (numbered(block.groups) if block.groups else np.arange(len(scored)))[scored]
    if len(np.unique(units)) < 2:
        noun = "groups" if block.groups else "rows"
        raise InputError(f"`test` needs at least two {noun} that training did not have, of classes that it had")
    return tested_once(units, None if block.weights is None else block.weights[scored])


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


def _evidence(own: dict[str, float], best: dict[str, float]) -> _Row:
    log_factor = own["log_evidence"] - best["log_evidence"]
    error = 0.0 if own is best else math.hypot(own["log_evidence_se"], best["log_evidence_se"])
    figures = own["log_evidence"], own["log_evidence_se"], math.exp(log_factor), log_factor, error
    return dict(zip(_EVIDENCE, figures, strict=True))


def _held_out_scores(models: Sequence[Model], places: Sequence[Ints]) -> list[_Row]:
    scores = np.full(np.shape(places), np.nan)
    groupings = []
    for own, model, place in zip(scores, models, places, strict=True):
        cases = model.held_out
        own[place[model.scored.rows]] = -losses(cases.probabilities, cases.labels)[:, 2]
        groupings.append(model.training.units[np.argsort(place)])
    coarsest = min(groupings, key=lambda groups: len(np.unique(groups)))
    if not all(_same_partition(groups, coarsest) for groups in groupings):
        found = "The models hold out different groups, which flatters the score of those with the smaller groups."
        tell(warning("comparison", found, remedy="Fit them with the same `group`, or compare them with `test`."))
    common = ~np.isnan(scores).any(axis=0)
    if not common.all():
        tell(Finding("comparison", f"The log scores are those of the {common.sum():,} rows that every model held out."))
    if not common.any():
        return [{} for _ in models]
    weights = models[0].training.weights_of(np.flatnonzero(common))
    return _log_scores(scores[:, common], tested_once(coarsest[common], weights))


def _log_scores(scores: Floats, design: Design) -> list[_Row]:
    """From each model's log probability of each label. One unit gives no standard error."""
    best = scores[np.argmax(scores @ design.weights)]
    figures = [(*design.difference(own)[:2], *design.difference(own - best)[:2]) for own in scores]
    return [dict(zip(_LOG_SCORES, np.where(np.isnan(own), None, own), strict=True)) for own in figures]  # type: ignore[call-overload]


def _same_partition(first: Ints, second: Ints) -> bool:
    return len(np.unique(first)) == len(np.unique(second)) == np.unique([first, second], axis=1).shape[1]
