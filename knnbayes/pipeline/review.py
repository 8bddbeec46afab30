"""`review`: the training rows that deserve a second look, for their label or as outliers. See docs/service.md."""

from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.findings import Finding, tell
from knnbayes.model import Model
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.results import first_best, unused_name
from knnbayes.support.arrays import Floats
from knnbayes.support.messages import counted
from knnbayes.support.workers import Workers
from knnbayes.uncertainty.novelty import LearnedNovelty

_ODDS = 2.0
"""A label is in doubt if another class is so many times as probable."""
_NOVEL = 4.5
"""On the scale of `LearnedNovelty`, where the median row has 0 and the ninth decile 1."""
_ROUGH = 4.0
"""A factor, over the ninth decile of the spectra's roughness."""
_FINEST = 0.003
"""In a column's standard deviations. Finer detail, such as the rounding of a file, makes no outlier."""
_FOLDS = 3


def review(model: Model, workers: Workers) -> dict[str, Any]:
    """Outliers come first, the furthest at the top, and then the other rows by the probability of their label."""
    training = model.training
    probabilities = _probabilities(model, workers)
    own = probabilities[np.arange(len(probabilities)), training.labels]
    strangeness = np.maximum(_novelty(model, workers) / _NOVEL, _roughness(training) / _ROUGH)
    # A rare class is seldom the likeliest, so the row's values must also speak for the other class.
    shares = model.class_shares
    least_odds = np.maximum(_ODDS, shares / shares[training.labels, None])
    doubts = np.select([strangeness > 1, (probabilities > least_odds * own[:, None]).any(axis=1)], [0, 1], 2)
    order = np.lexsort((-strangeness, own * (doubts > 0), doubts))
    # A row with a count stands for several training rows, and is listed once.
    order = order[np.sort(np.unique(training.row_numbers[order], return_index=True)[1])]

    outliers, labels, _ = np.bincount(doubts[order], minlength=3).tolist()
    found = f"The {len(order):,} rows have {counted(labels, 'doubtful label')} and {counted(outliers, 'outlier')}."
    caution = "Where classes overlap, a marked label may well be right, so check each one against its source."
    tell(Finding("review", found, remedy=caution * bool(labels)))
    classes = np.array(model.classes, object)
    columns = {
        "row": training.row_numbers,
        "label": classes[training.labels],
        "prediction": classes[first_best(probabilities)],
        "p_label": own,
        "novelty": np.sort(strangeness).searchsorted(strangeness) / len(own),
        "doubt": np.array(["outlier", "label", ""], object)[doubts],
    }
    if training.ids:
        columns = {unused_name(training.schema.id or "id", "id_", columns): np.array(training.ids, object)} | columns
    return {name: column[order] for name, column in columns.items()}


def _probabilities(model: Model, workers: Workers) -> Floats:
    """The held-out ones of every row. Those that the model has not kept come from repeating its fit on folds."""
    training = model.training
    probabilities = np.ones((len(training.labels), training.class_count))
    if len(model.scored.rows) < len(probabilities) and training.class_count > 1:
        splits = Splits(_FOLDS, 1)
        for fold in range(_FOLDS):
            tested, trained = splits.rows(training, 0, fold)
            refitted = fit_rows(training, trained, model.settings, model.seed, workers)
            probabilities[tested] = refitted.probabilities(training.values[tested])
    probabilities[model.scored.rows] = model.scored.probabilities
    return probabilities


def _novelty(model: Model, workers: Workers) -> Floats:
    """Of every row, among the distinct rows of other groups.

    `LearnedNovelty` holds out only a sample of a large table, so there each half of the groups scores the other.
    """
    steps = _FINEST * model.rows.points.std(axis=0)
    points = np.round(model.rows.points / np.where(steps > 0, steps, 1)) * steps
    _, firsts, sites = np.unique(points, axis=0, return_index=True, return_inverse=True)
    rows = replace(model.rows, points=points).subset(firsts)
    units = np.unique(rows.units(), return_inverse=True)[1]
    scores = np.zeros(len(firsts))
    if units.max() >= _FOLDS:
        spectrum = model.preparation.spectrum()
        novelty = LearnedNovelty(rows, spectrum, workers)
        if len(novelty.held_out) < len(scores):
            for half in (units % 2 == 0, units % 2 == 1):
                others = rows.subset(np.flatnonzero(~half))
                scores[half] = LearnedNovelty(others, spectrum, workers).scores(rows.points[half])
        scores[novelty.held_out_rows] = novelty.held_out
    return scores[sites.ravel()]


def _roughness(training: Training) -> Floats:
    """Each spectrum's sharpest bend, over the ninth decile of those. Distances hardly notice a spike in one column.

    A bend is the second difference's distance from its median at that wavelength, over the usual such distance.
    """
    if not training.schema.spectrum:
        return np.zeros(len(training.labels))
    bends = np.ma.masked_invalid(np.diff(training.values[:, training.schema.spectrum], 2))
    bends = abs(bends - np.ma.median(bends, axis=0)).filled(0)
    usual = np.quantile(bends, 0.9, axis=0)
    sharpest = (bends / (usual + (usual.mean() or np.inf))).max(axis=1)
    return sharpest / (np.quantile(sharpest, 0.9) or 1.0)
