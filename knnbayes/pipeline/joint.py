"""`predict --joint`: all the rows of a table in one model with the training rows."""

from itertools import compress, zip_longest

import numpy as np

from knnbayes.classifiers.protocol import Job
from knnbayes.features.rows import Rows
from knnbayes.findings import Finding, tell, warning
from knnbayes.model import Model
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted
from knnbayes.support.workers import Workers
from knnbayes.tables.schema import QueryBlock

MOST_ROWS = 5_000
"""Training and new rows together. The work grows with their square where few have labels."""


def check_joint(model: Model, new_rows: int = 0) -> None:
    if model.classifier.joint_distribution() is None:
        raise InputError(f"`joint` is for dnn and bknn: {model.settings.model} has no joint distribution of the labels")
    if (trained := len(model.training.labels)) + max(new_rows, 1) > MOST_ROWS:
        table = f", and the table {new_rows:,}" * (new_rows > 0)
        raise InputError(
            f"`joint` takes at most {MOST_ROWS:,} rows in all, but the model has {trained:,}{table}: leave it out"
            + ", or split the table" * (new_rows > 0)
        )


def joint_probabilities(model: Model, block: QueryBlock, seed: int, workers: Workers) -> Floats:
    """(rows, classes). A row with gaps has no one place in the graph, so it gets its answer alone."""
    check_joint(model, len(block.values))
    alone = np.count_nonzero(np.isnan(model.preparation.preprocessed(block.values)), axis=1) > 0
    probabilities = np.empty((len(alone), model.training.class_count))
    if alone.any():
        found = f"`joint` leaves out {counted(int(alone.sum()), 'row')} with gaps."
        action = "Such a row has no one place in the graph, so it gets its answer alone."
        tell(warning("joint gaps", found, action))
        probabilities[alone] = model.probabilities(block.values[alone])
    if not alone.all():
        names = list(compress(block.groups or (), ~alone))
        points = model.mapped(model.preparation.apply(block.values[~alone]))
        rows, places = _all_rows(model.classifier.rows, points, names)
        found = (
            f"Joint prediction with seed {seed}: beta and the reach are inferred again, on {len(rows.labels):,} rows."
        )
        action = "It uses the papers' model, which has no intercepts." * bool(model.settings.intercepts)
        tell(Finding("joint", found, action))
        job = Job(rows, model.settings, seed, workers)
        by_code, diagnostics = model.classifier.joint_probabilities(job, model.diagnostics)
        probabilities[~alone] = by_code[np.ix_(places, model.training.class_codes)]
        tell(*diagnostics.findings)
    return probabilities


def _all_rows(trained: Rows, points: Floats, names: list[str]) -> tuple[Rows, Ints]:
    """Training and new rows in their canonical order, and the places of the new ones, whose label is one more class."""
    count = len(trained.labels)
    everywhere = np.concatenate([trained.points, points])
    sites = np.unique(everywhere, axis=0, return_inverse=True)[1].ravel()
    labels = np.append(trained.labels, np.full(len(points), trained.class_count))
    groups = None
    if names or trained.groups is not None:
        # New groups are never the training rows' own. A row that names none shares one with its copies alone.
        keys = [f"={name}" if name else str(site) for name, site in zip_longest(names, sites[count:])]
        groups = np.append(trained.units(), trained.units().max() + 1 + np.unique(keys, return_inverse=True)[1])
    order = np.lexsort([labels, sites] if groups is None else [groups, labels, sites])
    rows = Rows(everywhere, labels, np.ones_like(labels), trained.class_count + 1, trained.resolution, groups)
    return rows.subset(order), np.argsort(order)[count:]
