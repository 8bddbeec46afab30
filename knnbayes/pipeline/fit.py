"""`fit`, from top to bottom: order the table, prepare its features, fit the classifier, and calibrate it."""

import logging
import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.fitted import Fitted, mapped
from knnbayes.classifiers.one_class import OneClass
from knnbayes.classifiers.protocol import Findings, Job, classifier_of, distance_of
from knnbayes.features.coordinates import Preparation, coordinate_count, fit_preparation, level_notes
from knnbayes.features.dataset import Training
from knnbayes.features.rows import Rows
from knnbayes.features.spectra import check_spectrum, spectrum_note
from knnbayes.features.splits import Splits, evenly_spaced, unit_count
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.study_design import announce, study_design
from knnbayes.settings import MODELS, Settings, idle_options
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.support.workers import INLINE, Workers
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.novelty import nearest_distances

log = logging.getLogger(__name__)

_FOLDS = 5
_MOST_ROWS_TO_REFIT = 5_000
_FEWEST_UNITS_OF_ONE_CLASS = 5


def build_model(table: LabelledTable, settings: Settings, seed: int, workers: Workers) -> StoredModel:
    if settings.one_class is not None:
        table = _rows_of_class(table, settings.one_class)
    training, design = study_design(table)
    announce(design)
    count = len(training.labels)
    if settings.one_class is None:
        check_trainable(training, settings)
        fitted = fit_rows(training, np.ones(count, np.int64), settings, seed, workers, thorough=True)
    else:
        fitted = _fit_one_class(training, settings, seed)
    chosen = evenly_spaced(count, tuning.MOST_VALIDATED)
    scorings: list[Callable[[], Any]] = [
        lambda: fitted.classifier.log_likelihood(fitted.mapped_rows, fitted.findings),
        lambda: fitted.classifier.held_out(fitted.mapped_rows, chosen),
        lambda: nearest_distances(fitted.rows, distance_of(settings)),
    ]
    pointwise, held_out, distances = workers.map(operator.call, scorings, "Scoring the rows")
    if _refits(settings, training):
        held_out = _out_of_fold(training, settings, seed, workers)
    elif fitted.learned_metric:
        fitted.findings.notes.append("The held-out scores do not learn the metric again, so they may flatter it.")
    if pointwise is not None:
        pointwise = pointwise.take(np.argsort(training.row_numbers), axis=2)
    announce(fitted.findings)
    fitted.findings.notes[:0] = design.notes
    fitted.findings.warnings[:0] = design.warnings
    learns_metrics = settings.metric == "learned" or "metric" not in MODELS[settings.model].options
    return StoredModel(
        settings=settings,
        seed=seed,
        training=training,
        fitted=fitted,
        held_out_rows=chosen,
        held_out=held_out,
        nearest_distances=distances,
        learned_novelty=learns_metrics,
        reading_warnings=table.warnings,
        log_likelihood=pointwise,
        group_names=tuple(sorted(set(table.groups or ()))),
    )


def _rows_of_class(table: LabelledTable, name: str) -> LabelledTable:
    classes = table.schema.classes
    if name not in classes:
        raise InputError(f"`one_class` {quoted(name)} is not a class: the classes are {listed(classes)}")
    own = table.labels == classes.index(name)
    return LabelledTable(
        schema=replace(table.schema, classes=(name,)),
        values=table.values[own],
        labels=np.zeros(own.sum(), np.int64),
        row_numbers=table.row_numbers[own],
        ids=table.ids and tuple(compress(table.ids, own)),
        groups=table.groups and tuple(compress(table.groups, own)),
        warnings=table.warnings,
    )


def _fit_one_class(training: Training, settings: Settings, seed: int) -> Fitted:
    count = len(training.labels)
    name = quoted(training.schema.classes[0])
    units = unit_count(training.labels, training.groups)
    found = counted(units, "row" if training.groups is None else "group")
    if units < _FEWEST_UNITS_OF_ONE_CLASS:
        raise InputError(f"`one_class={name}` has {found}, and at least {_FEWEST_UNITS_OF_ONE_CLASS} are needed")
    _check_memory(training, settings)
    preparation, rows = prepare_rows(training, np.ones(count, np.int64), settings)
    job = Job(rows, settings, seed)
    job.findings.notes.append(
        f"Learned from the {found} of the class {name} alone. predict gives each row's novelty, and with `reject` "
        f"says which are not of this class, at a rate of false alarms down to {1 / (units + 1):.2g}."
    )
    return Fitted(preparation, rows, None, rows, OneClass.fit(job), job.findings, settings, training, np.arange(count))


def check_several_classes(settings: Settings, purpose: str) -> None:
    if settings.one_class is not None:
        raise InputError(f"{purpose} needs class probabilities, and a `one_class` model gives only novelty")


def check_trainable(training: Training, settings: Settings) -> None:
    """Refuse what the table is too small or too large for, and warn of options that will have no effect."""
    check_several_classes(settings, "validation or resampling")
    if idle := idle_options(settings):
        method = f" `method={settings.method}`" * (settings.method != "auto")
        log.warning(f"{', '.join(idle)} will have no effect on `model={settings.model}`{method}.")
    check_spectrum(training.schema, settings)
    rows = len(training.labels)
    if len(np.unique(training.labels)) < 2:
        name = training.schema.classes[training.schema_labels[0]]
        raise InputError(
            f"there is only one class, {quoted(name)}: training needs two or more. Is it the right `label`? "
            "To learn one class alone, give `one_class`"
        )
    if settings.k and settings.k > rows:
        raise InputError(f"`k={settings.k}` is more than the {rows} training rows")
    if settings.k_max and settings.k_max >= rows and "`k_max`" not in idle:
        raise InputError(f"`k_max={settings.k_max}` is too large: each of the {rows} rows has {rows - 1} neighbours")
    _check_memory(training, settings)


def _check_memory(training: Training, settings: Settings) -> None:
    rows = len(training.labels)
    coordinates = coordinate_count(training, settings)
    work = f"{rows:,} rows of {coordinates:,} coordinates, one for each number and each category,"
    remedy = "`drop` columns with many categories, or use fewer rows"
    check_memory(48 * rows * (coordinates + training.class_count), work, remedy)


def fit_rows(
    training: Training,
    copies: Ints,
    settings: Settings,
    seed: int,
    workers: Workers = INLINE,
    thorough: bool = False,
    known_distances: Floats | None = None,
) -> Fitted:
    """Fit to `copies[i]` copies of each training row. Every fit, fold and resample goes through here."""
    check_several_classes(settings, "validation or resampling")
    preparation, rows = prepare_rows(training, copies, settings)
    used = np.flatnonzero(copies)
    findings = Findings()
    findings.notes.extend(level_notes(preparation, training, settings))
    if preparation.preprocessing:
        findings.notes.append(spectrum_note(training.schema, preparation.preprocessing))
    metric = None
    if settings.metric == "learned":
        from knnbayes.metrics.learned_metric import MOST_ROWS, learn_metric

        workers.report("Learning the metric", 0, 1)
        metric = learn_metric(rows, seed)
        sample = f", from a sample of {MOST_ROWS:,} rows" * (len(used) > MOST_ROWS)
        findings.notes.append(f"Learned metric: {metric.name}{sample}.")
    mapped_rows = mapped(rows, np.ascontiguousarray(metric.apply(rows.points)) if metric else None)
    known = None if known_distances is None else known_distances[np.ix_(used, used)]
    codes = dict(zip(training.schema.classes, training.class_codes.tolist(), strict=True))
    job = Job(
        mapped_rows, settings, seed, workers, thorough, known, findings, preparation.spectrum(), class_codes=codes
    )
    classifier = classifier_of(settings).fit(job)
    return Fitted(preparation, rows, metric, mapped_rows, classifier, findings, settings, training, used)


def prepare_rows(training: Training, copies: Ints, settings: Settings) -> tuple[Preparation, Rows]:
    used = np.flatnonzero(copies)
    if unit_count(used, training.groups_of(used)) < 2:
        raise InputError("a fit needs at least two different training rows or groups: the table is too small for this")
    preparation = fit_preparation(training, copies, settings)
    return preparation, preparation.rows(training, copies)


def held_out_method(model: StoredModel) -> str:
    """How the held-out probabilities were made, in words that follow "by"."""
    unit = "row" if model.training.groups is None else "group"
    if _refits(model.settings, model.training):
        return f"repeating the whole fit on {_FOLDS} folds of the {unit}s"
    metric = ", as was the metric" if model.fitted.learned_metric else ""
    return model.fitted.classifier.held_out_by.format(unit=unit) + metric


def _refits(settings: Settings, training: Training) -> bool:
    enough = unit_count(training.labels, training.groups) >= _FOLDS
    return (
        settings.metric == "learned"
        and training.class_count > 1
        and enough
        and len(training.labels) <= _MOST_ROWS_TO_REFIT
    )


def _out_of_fold(training: Training, settings: Settings, seed: int, workers: Workers) -> Floats:
    """Leaving a row out of the graph is not enough when its label also helped to shape the metric."""
    probabilities = np.empty((len(training.labels), training.class_count))

    def predict(fold: int) -> None:
        tested = Splits(_FOLDS, 1).tested(training.labels, seed, fold, training.groups)
        refitted = fit_rows(training, (~tested).astype(np.int64), settings, seed)
        probabilities[tested] = refitted.probabilities(training.values[tested])

    list(workers.map(predict, range(_FOLDS), "Held-out scores"))
    return probabilities
