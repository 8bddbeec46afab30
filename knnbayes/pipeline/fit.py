"""`fit`, from top to bottom: read the table, prepare its features, fit the classifier, and score held-out rows."""

import operator
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.classifiers.diagnostics import telling
from knnbayes.classifiers.probability_metric import learn_metric
from knnbayes.classifiers.protocol import Job, classifier_of
from knnbayes.features.coordinates import coordinate_count, fit_preparation, preparation_findings
from knnbayes.features.dataset import Training
from knnbayes.features.spectra import check_spectrum
from knnbayes.findings import collected, tell, warning
from knnbayes.model import Data, Model
from knnbayes.options import with_keywords
from knnbayes.pipeline.advice import metric_advice, settled
from knnbayes.pipeline.study_design import study_design
from knnbayes.requests import Running
from knnbayes.settings import Settings
from knnbayes.support.arrays import Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.messages import quoted
from knnbayes.support.workers import INLINE, Workers
from knnbayes.tables.columns.categories import class_place
from knnbayes.tables.schema import LabelledTable
from knnbayes.tables.training import read_training
from knnbayes.uncertainty.novelty import nearest_distances


@with_keywords
def fit(
    data: Data, labels: Any = None, settings: Settings | None = None, *, groups: Any = None, running: Running
) -> Model:
    """Fit a model to a table of labelled rows.

    data: A path, a data frame, an Arrow table, a dict of columns, or an array whose columns are all features.
    labels: Each row's class, or the name of the column that has them. By default the table's own label column.
    settings: What to fit, and how to read the table.
    groups: Each row's sample, subject or batch, or the name of the column that has them.
    """
    settings = checked_settings(Settings() if settings is None else settings)
    for role, name in (("label", labels), ("group", groups)):
        settings = replace(settings, **{role: name}) if isinstance(name, str) else settings  # type: ignore[arg-type]
    model = fit_table(read_training(data, settings, labels=labels, groups=groups), settings, running)
    return replace(model, sources=(Path(data).absolute(),)) if isinstance(data, str | PathLike) else model


def fit_table(table: LabelledTable, settings: Settings, running: Running, may_refuse: bool = True) -> Model:
    with collected() as of_the_design:
        own = table if settings.one_class is None else _rows_of_class(table, settings.one_class)
        training = study_design(own, settings, may_refuse)
        check_trainable(training, settings)
        settings = settled(training, settings)
    with running.workers() as workers:
        model = fit_rows(training, None, settings, running.told_seed(), workers, thorough=True)
        model = _finished(model, workers)
    tell(*model.findings)
    return replace(model, diagnostics=telling(*table.findings, *of_the_design) | model.diagnostics)


def checked_settings(settings: Any) -> Settings:
    if not isinstance(settings, Settings):
        example = settings if isinstance(settings, str) else "dnn"
        raise InputError(
            f"pass a knnbayes.Settings, such as Settings(model={example!r}), not {type(settings).__name__}"
        )
    return settings


def _rows_of_class(table: LabelledTable, name: str) -> LabelledTable:
    place = class_place(table.schema, name, "one_class")
    own = table.subset(np.flatnonzero(table.labels == place))
    return replace(own, schema=replace(table.schema, classes=(table.schema.classes[place],)), labels=0 * own.labels)


def check_trainable(training: Training, settings: Settings) -> None:
    """Refuse what the table is too small or too large for, and warn of options that will have no effect."""
    if idle := settings.idle_options():
        method = f" `method={settings.method}`" * ("method" in settings.chosen())
        names = ", ".join(f"`{name}`" for name in idle)
        tell(warning("idle options", f"{names} will have no effect on `model={settings.model}`{method}."))
    if training.weights is not None and not settings.kind.learns_features:
        raise InputError(f"sampling weights are for `model` auto or logistic, not {settings.model}")
    if settings.evidence and settings.metric == "learned":
        raise InputError(
            "`evidence` cannot be given with `metric=learned`: the labels shape that metric, so a Bayes factor would "
            "use them twice. Compare held-out scores instead"
        )
    check_spectrum(training.schema, settings)
    rows = len(training.labels)
    if np.count_nonzero(training.class_sizes) < 2 and settings.one_class is None:
        raise InputError(
            f"there is only one class, {quoted(training.schema.classes[training.labels[0]])}: training needs two or "
            "more. Is it the right `label`? To learn one class alone, give `one_class`"
        )
    if settings.k and settings.k > rows:
        raise InputError(f"`k={settings.k}` is more than the {rows} training rows")
    if settings.k_max and settings.k_max >= rows and "k_max" not in idle:
        raise InputError(f"`k_max={settings.k_max}` is too large: each of the {rows} rows has {rows - 1} neighbours")
    coordinates = coordinate_count(training, settings)
    work = f"{rows:,} rows of {coordinates:,} coordinates, one for each number and each category,"
    remedy = "`drop` columns with many categories, or use fewer rows"
    check_memory(48 * rows * (coordinates + training.class_count), work, remedy)


def fit_rows(
    training: Training,
    copies: np.ndarray | None,
    settings: Settings,
    seed: int,
    workers: Workers = INLINE,
    thorough: bool = False,
) -> Model:
    """Fit to `copies[i]` copies of each training row, or else to one. Every fit, fold and resample comes here."""
    copies = np.ones_like(training.labels) if copies is None else copies.astype(np.int64)
    used = np.flatnonzero(copies)
    if len(np.unique(training.units[used])) < 2:
        raise InputError("a fit needs at least two different training rows or groups: the table is too small for this")
    preparation = fit_preparation(training, copies, settings.for_learning)
    rows = preparation.rows(training, copies)
    findings = preparation_findings(preparation, training.schema, settings)
    names = tuple(training.schema.classes[place] for place in np.argsort(training.class_codes))
    job = Job(rows, settings, seed, workers, thorough, preparation.spectrum(), names)
    metric = None
    if settings.for_learning is not settings:
        metric, points = learn_metric(replace(job, rows=replace(rows, levels=None), settings=settings.for_learning))
        job = replace(job, rows=rows.mapped_to(points))
    classifier, diagnostics = classifier_of(settings).fit(job)
    return Model(
        settings=settings,
        seed=seed,
        training=training,
        used=used,
        preparation=preparation,
        rows=rows,
        learned_metric=metric,
        classifier=classifier,
        diagnostics=telling(*findings) | diagnostics,
    )


def _finished(model: Model, workers: Workers) -> Model:
    """With what novelty rests on, and what other programs need of a posterior."""
    steps: list[Callable[[], Any]] = [
        model.classifier.log_likelihood,
        lambda: nearest_distances(model.rows, model.settings.distance),
    ]
    (pointwise, diagnostics), distances = workers.map(operator.call, steps, "Scoring the rows")
    if model.settings.kind.methods and model.settings.metric is None and len(model.classes) > 1:
        diagnostics |= telling(*metric_advice(model))
        model = replace(model, saved_scores=model.scored)
    return replace(
        model,
        diagnostics=model.diagnostics | diagnostics,
        nearest_distances=distances,
        log_likelihood=None if pointwise is None else pointwise.take(np.argsort(model.training.row_numbers), axis=2),
    )


def interval_model(model: Model, interval: str, workers: Workers = INLINE) -> Model:
    """The model whose `probability_draws` give a "posterior" or a "confidence" interval.

    Confidence comes from the default model. Any other gets one now, fitted to its training rows as the table has them:
    the truth does not depend on a model's scale or metric, which may have dropped what matters.
    """
    if interval == "posterior" or model.classifier.has_confidence_draws():
        return model
    copies: Ints = np.bincount(model.used, model.rows.copies, len(model.training.labels))
    return fit_rows(model.training, copies, Settings(preprocess=model.settings.preprocess), 0, workers)
