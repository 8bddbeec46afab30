"""`update`: join a table to a model's rows, move the old rows towards the new, and fit again. See docs/service.md."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.classifiers.diagnostics import telling
from knnbayes.design.names import spelling_key
from knnbayes.features.splits import deal, evenly_spaced
from knnbayes.findings import Finding, collected, tell
from knnbayes.model import Model, Scored
from knnbayes.pipeline.cases import joined
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.pipeline.fit import fit_rows, fit_table
from knnbayes.pipeline.joining import with_new_rows
from knnbayes.pipeline.results import losses
from knnbayes.pipeline.transfer import FEWEST_GUIDES, Transfer
from knnbayes.requests import Running
from knnbayes.support.arrays import Flags, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, quoted
from knnbayes.support.workers import Workers
from knnbayes.tables.schema import LabelledTable, QueryBlock

_FOLDS = 5
_FEWEST_SCORED = 20
"""So many held-out rows or groups can show a level of 95%."""


@np.errstate(divide="ignore", invalid="ignore")
def update(model: Model, blocks: Iterable[QueryBlock], given_labels: Any, running: Running, workers: Workers) -> Model:
    """If the new rows differ from the old, in their values or in how well they are predicted, they set the scores."""
    last = model.training.row_numbers.max()
    with collected() as findings:
        block = joined(blocks, 0, "an update", "use fewer rows")
        check = TableCheck(model, [block])
        table = with_new_rows(model, block, given_labels, check.least_known() == 1)
        is_old = table.row_numbers <= last
        partners = _partners(table, is_old)
        transfer = _transfer(table, is_old, partners)
        tell(Finding("update", f"This is an update of the model {model.model_id}."))
    labelled = np.flatnonzero(table.labels >= 0)
    whole = replace(table.subset(labelled), values=transfer.moved(labelled), findings=tuple(findings))
    if not (model.training.group_names or block.groups or partners):
        whole = replace(whole, groups=None)  # The fit looks for copies again.
    new = fit_table(whole, model.settings, running, may_refuse=False)

    training = replace(new.training, parent_id=model.model_id)
    in_table = labelled[np.argsort(whole.row_numbers)[np.argsort(np.argsort(training.row_numbers))]]
    is_new = ~is_old[in_table]
    scored = _held_out(new, is_new, transfer, in_table, workers)
    differs = any(each.is_warning for each in check.findings())
    told = []
    if training.class_count > 1 and is_new.any():
        labels = training.labels[is_new]
        probabilities = model.probabilities(block.values[training.row_numbers[is_new] - last - 1])
        before = losses(probabilities, np.where(labels < len(model.classes), labels, -1)).mean(axis=0)
        after = losses(scored.probabilities[is_new[scored.rows]], labels).mean(axis=0)
        usual = losses(model.held_out.probabilities, model.held_out.labels)[:, 1]
        differs |= before[1] > usual.mean() + 2 * usual.std() / len(labels) ** 0.5
        found = (
            f"On the {counted(len(labels), 'new row')}, held out, the first model has an error of {before[0]:.1%} and "
            f"a Brier score of {before[1]:.3f}. The updated model has {after[0]:.1%} and {after[1]:.3f}."
        )
        caution = "The first model was trained on the samples of the standards, which flatters its score."
        told.append(Finding("old and new", found, caution * bool(partners)))
    if differs:
        found = "The new rows differ from the old, so the stated scores, sets and novelty are found by"
        told.append(Finding("new setting", f"{found} {scored.method}.", remedy="More new rows make them more precise."))
    tell(*told)
    diagnostics = new.diagnostics | telling(*told)
    return replace(new, training=training, diagnostics=diagnostics, saved_scores=scored if differs else None)


def _partners(table: LabelledTable, is_old: Flags) -> dict[int, Ints]:
    """For each standard, the old rows that have its id, or else its group."""
    ids = [*map(spelling_key, table.ids or ("",) * len(is_old))]
    groups = table.groups or ()
    by_id, by_group = defaultdict(list), defaultdict(list)
    for row in np.flatnonzero(is_old):
        by_id[ids[row]].append(row)
        by_group[groups[row]].append(row)
    by_id[""] = []
    found = {row: by_id[ids[row]] or by_group[groups[row]] for row in np.flatnonzero(~is_old).tolist()}
    return {row: np.array(rows) for row, rows in found.items() if rows}


def _transfer(table: LabelledTable, is_old: Flags, partners: dict[int, Ints]) -> Transfer:
    """By the standards if there are enough, which then get their samples' labels in place, or else by labelled rows."""
    labels = table.labels
    transfer, guides = Transfer(table, is_old, partners), "the standards"
    if transfer.count >= FEWEST_GUIDES and transfer.are_pairs():
        for row, rows in partners.items():
            if labels[row] < 0 and not np.ptp(labels[rows]):
                labels[row] = labels[rows[0]]
    elif transfer.count >= FEWEST_GUIDES and (not table.schema.group or labels[[*partners]].min() < 0):
        raise InputError(
            f"{len(partners):,} rows have the id or group of a training row, so they should be the same samples "
            "measured again, but they do not resemble them. If they are other samples, give them other ids and groups"
        )
    elif labels[~is_old].max(initial=-1) < 0:
        raise InputError(
            f"the table has nothing new to learn from: it needs rows with a label in {quoted(table.schema.label)}, "
            f"or at least {FEWEST_GUIDES} training samples that were measured again under the same id or group"
        )
    else:
        classes = {label: np.flatnonzero(is_old & (labels == label)) for label in set(labels[is_old])}
        counterparts = {row: classes[labels[row]] for row in np.flatnonzero(~is_old).tolist() if labels[row] in classes}
        transfer, guides = Transfer(table, is_old, counterparts), "the labelled new rows"
    if unlabelled := np.count_nonzero(labels < 0):
        tell(Finding("unlabelled_rows", f"The fit leaves out {counted(int(unlabelled), 'row')} without a label."))
    if transfer.amounts.any():
        found = f"The old rows are moved {transfer.amounts.mean():.0%} of the way towards {guides}."
    else:
        found = f"The old rows stay as they are, since {guides} are too few or too similar to support moving them."
    tell(Finding("moved", found))
    return transfer


def _held_out(new: Model, is_new: Flags, transfer: Transfer, in_table: Ints, workers: Workers) -> Scored:
    """The new rows, and old ones if they are few. Each fold repeats the move and the fit without the rows it tests."""
    training = new.training
    old = np.flatnonzero(~is_new)
    added = old[evenly_spaced(len(old), max(_FEWEST_SCORED - len(set(training.units[is_new])), 0))]
    rows = np.union1d(np.flatnonzero(is_new), added)
    folds = deal(training.strata[rows], training.units[rows], np.random.default_rng(0)) % _FOLDS
    probabilities = np.ones((len(rows), training.class_count))
    for fold in set(folds) if training.class_count > 1 else ():
        tested = rows[folds == fold]
        is_out = np.isin(training.units, training.units[tested])
        values = transfer.moved(in_table, in_table[is_out])
        refitted = fit_rows(replace(training, values=values), ~is_out, new.settings, new.seed, workers)
        probabilities[folds == fold] = refitted.probabilities(values[tested])
    method = f"cross-validating the update on {counted(is_new.sum(), 'new row')}"
    return Scored(rows, probabilities, method + f" and {counted(len(added), 'old row')}" * bool(len(added)))
