"""Make a whole model from a table: the fit, and the yardsticks that later predictions are held against."""

import logging

import numpy as np

from knnbayes.classifiers.protocol import distance_of
from knnbayes.features.dataset import Training, arrange
from knnbayes.pipeline.fitting import check_trainable, fit_rows
from knnbayes.pipeline.model import StoredModel
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.novelty import nearest_distances

log = logging.getLogger(__name__)

_FOLDS = 5
_MOST_ROWS_TO_REFIT, _MOST_HELD_OUT = 5_000, 10_000


def build_model(table: LabelledTable, settings: Settings, seed: int, workers: Workers) -> StoredModel:
    training = arrange(table)
    check_trainable(training, settings)
    fitted = fit_rows(training, np.ones(len(training.labels), np.int64), settings, seed, workers, thorough=True)
    for note in fitted.report.notes:
        log.info(note)
    for warning in fitted.report.warnings:
        log.warning(warning)
    count = len(training.labels)
    chosen = np.linspace(0, count - 1, min(count, _MOST_HELD_OUT)).round().astype(np.int64)
    if settings.metric == "learned" and _FOLDS <= count <= _MOST_ROWS_TO_REFIT:
        held_out = _out_of_fold(training, settings, seed, workers)
    else:
        held_out = fitted.classifier.held_out(fitted.mapped_rows, chosen)
    scores = held_out[np.arange(len(chosen)), training.labels[chosen]]
    distances = nearest_distances(fitted.rows, distance_of(settings))
    return StoredModel(settings, seed, training, fitted, chosen, scores, distances)


def _out_of_fold(training: Training, settings: Settings, seed: int, workers: Workers) -> Floats:
    """Leaving a row out of the graph is not enough when its label also helped to shape the metric."""
    count = len(training.labels)
    folds = np.random.default_rng(seed).permutation(count) % _FOLDS

    def predict(fold: int) -> Floats:
        refitted = fit_rows(training, (folds != fold).astype(np.int64), settings, seed)
        return refitted.probabilities(training.values[folds == fold])

    probabilities = np.empty((count, training.class_count))
    for fold, result in enumerate(workers.map(predict, range(_FOLDS), "Held-out scores")):
        probabilities[folds == fold] = result
    return probabilities
