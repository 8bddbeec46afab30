"""Fit any model to some or all of the training rows. Every fit, fold and resample goes through here."""

import logging

import numpy as np

from knnbayes.classifiers.auto.ensemble import AutoClassifier, fit_auto
from knnbayes.classifiers.knn import VoteClassifier, fit_vote
from knnbayes.classifiers.potts.conditional import FieldClassifier
from knnbayes.classifiers.potts.family import choose_method, fit_bayesian
from knnbayes.classifiers.protocol import Job
from knnbayes.features.dataset import Training
from knnbayes.features.preparation import fit_preparation
from knnbayes.features.rows import Rows
from knnbayes.metrics.selection import MOST_ROWS, learn_metric
from knnbayes.pipeline.fitted import Fitted, mapped
from knnbayes.pipeline.report import Report
from knnbayes.settings import Settings, idle_options
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import INLINE, Workers

log = logging.getLogger(__name__)


def check_trainable(training: Training, settings: Settings) -> None:
    """Refuse what the table is too small or too large for, and warn of options that will have no effect."""
    if idle := idle_options(settings):
        method = f" --method {settings.method}" * (settings.method != "auto")
        log.warning(f"{', '.join(idle)} will have no effect on --model {settings.model}{method}.")
    rows, classes = len(training.labels), training.schema.classes
    if len(np.unique(training.labels)) < 2:
        raise InputError(f"there is only one class, {classes[training.schema_labels[0]]!r}: at least two are needed")
    if settings.model not in ("auto", "dnn"):
        if settings.k and settings.k > rows:
            raise InputError(f"--k {settings.k} is more than the {rows} training rows")
        if settings.k_max and settings.k_max >= rows:
            raise InputError(
                f"--k-max {settings.k_max} is too large: each of the {rows} rows has {rows - 1} neighbours"
            )
    coordinates = sum(len(feature.categories) or 1 for feature in training.schema.features)
    work = f"{rows:,} rows of {coordinates:,} coordinates, one for each number and each category,"
    check_memory(
        48 * rows * (coordinates + len(classes)), work, "--drop columns with many categories, or use fewer rows"
    )


def fit_rows(
    training: Training,
    copies: Ints,
    settings: Settings,
    seed: int,
    workers: Workers = INLINE,
    thorough: bool = False,
    known_distances: Floats | None = None,
) -> Fitted:
    """Fit to `copies[i]` copies of each training row. Nothing is learned from a row that has none."""
    used, report = np.flatnonzero(copies), Report()
    if len(used) < 2:
        raise InputError("a fit needs at least two different training rows: the table is too small for this")
    values = np.repeat(training.values, copies, axis=0)
    preparation = fit_preparation(training, values, settings.scale, settings.metric == "cosine")
    points = preparation.apply(training.values[used])
    rows = Rows(points, training.labels[used], copies[used], training.class_count, preparation.resolution)
    metric = mapped_points = None
    if settings.metric == "learned":
        workers.report("Learning the metric", 0, 1)
        metric = learn_metric(rows, seed)
        mapped_points = np.ascontiguousarray(metric.apply(points))
        sample = f", from a sample of {MOST_ROWS:,} rows" * (len(used) > MOST_ROWS)
        report.notes.append(f"Learned metric: {metric.name}{sample}.")
    known = None if known_distances is None else known_distances[np.ix_(used, used)]
    job = Job(mapped(rows, mapped_points), settings, seed, workers, thorough, known, report)
    method, classifier = _fit_classifier(job)
    return Fitted(method, preparation, rows, metric, mapped_points, classifier, report)


def _fit_classifier(job: Job) -> tuple[str, AutoClassifier | FieldClassifier | VoteClassifier]:
    if job.settings.model == "auto":
        job.workers.report("Learning metrics", 0, 1)
        classifier = fit_auto(job.rows, job.seed)
        job.report.notes.extend(classifier.notes())
        return "stacking", classifier
    if job.settings.model == "knn":
        return "loo", fit_vote(job)
    method = choose_method(job)
    return method, fit_bayesian(job, method)
