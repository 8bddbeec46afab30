"""Compare models on the same splits. All preparation is fitted inside each split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, cast

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits, deal, unit_count
from knnbayes.pipeline.fit import check_trainable, fit_rows
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.results import Prediction, renamed_inputs
from knnbayes.settings import Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.estimates import Design, Estimate
from knnbayes.studies.leave_one_out import SharedVote, share_vote
from knnbayes.studies.performance import Performance
from knnbayes.studies.runner import Runner, relay_warnings, warn_of_lone_rows
from knnbayes.studies.subgroups import Subgroups
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.costs import cost_matrix

Columns = dict[str, Any]
Figures = dict[str, list[Estimate]]
"""Each figure, by name, for each line of a table."""
Probe = Callable[[Fitted, Ints], Outcome]
"""More to measure on a split, from the first model's fit and the rows that are tested. A frozen dataclass."""

_OWN_FIGURES = ("error", "brier", "log_loss", "auc", "balanced_error", "calibration_error")
CALIBRATION_FIGURES = ("calibration_slope", "calibration_intercept", "observed_over_expected")
_FIRST_COLUMNS = (
    *("error", "error_se", "brier", "log_loss", "brier_se", "log_loss_se"),
    *("auc", "balanced_error", "calibration_error", "chance_error", "chance_brier", "brier_gap", "brier_gap_se"),
)
_EIGHTHS = (1, 2, 4, 6)
"""A learning curve also trains on so many eighths of each split's training rows."""
_ORDER_OF_EIGHTHS = np.array([0, 4, 2, 6, 1, 5, 3, 7])
"""When each of eight neighbouring units joins the sample, so that every sample is evenly spaced."""
_FEWEST_UNITS_TO_LEARN_FROM = 10


@dataclass(frozen=True)
class _Trial:
    """A task is one model on one split, trained on all the split's training rows or on a sample of them."""

    training: Training
    models: tuple[Settings, ...]
    splits: Splits
    seed: int
    k_curve: Settings | None
    shared: tuple[SharedVote | None, ...]
    """For each model."""
    eighths: tuple[int, ...]
    """The sizes of the samples, ending with all eight eighths."""
    probe: Probe | None

    @property
    def shape(self) -> tuple[int, int, int]:
        """Tasks are numbered as the cells of an array of this shape."""
        return len(self.eighths), len(self.splits), len(self.models)

    def __call__(self, number: int) -> Outcome:
        size, split, place = map(int, np.unravel_index(number, self.shape))
        training = self.training
        settings = self.models[place]
        is_whole = size == len(self.eighths) - 1
        tested = self.splits.tested(training.labels, self.seed, split, training.groups)
        trained = ~tested if is_whole else self._sample(~tested, self.eighths[size], split)
        outcome = {"rows": np.flatnonzero(tested), "trained": np.array(trained.sum())}

        probe = self.probe if is_whole and place == 0 else None
        shared = self.shared[place] if is_whole and not probe else None
        if found := shared and shared.held_out(training, settings, tested):
            probabilities, findings = found
        else:
            fitted = fit_rows(training, trained.astype(np.int64), settings, fresh_seed(stream(self.seed, 1, split)))
            probabilities = fitted.probabilities(training.values[tested])
            findings = fitted.findings
            if probe:
                outcome |= probe(fitted, outcome["rows"])
        if self.k_curve and is_whole and place == 0:
            outcome["errors"] = self._errors_by_k(self.k_curve, tested)
        return outcome | {
            "probabilities": probabilities[:, training.class_codes],
            "method": np.array(findings.method),
            "warnings": np.array(findings.warnings, str),
        }

    def _sample(self, available: Flags, eighths: int, split: int) -> Flags:
        """Stratified, in whole groups, and holding every smaller sample of the same split."""
        rows = np.flatnonzero(available)
        places = deal(self.training.labels[rows], self.training.groups_of(rows), stream(self.seed, 2, split))
        sample = np.zeros_like(available)
        sample[rows] = _ORDER_OF_EIGHTHS[places % 8] < eighths
        return sample

    def _errors_by_k(self, settings: Settings, tested: Flags) -> Floats:
        vote = fit_rows(self.training, (~tested).astype(np.int64), settings, self.seed)
        points = vote.map(vote.preparation.apply(self.training.values[tested]))
        return cast(VoteClassifier, vote.classifier).errors_by_k(vote.mapped_rows, points, self.training.labels[tested])


@dataclass(frozen=True)
class Comparison:
    """Each test of a row is a case. Classes are in the schema's order."""

    training: Training
    splits: Splits
    names: list[tuple[str, str]]
    """Each model's name and method."""
    rows: Ints
    split_numbers: Ints
    by_size: dict[int, list[Performance]]
    """Of each model, by the mean number of rows that it was trained on, in rising order."""
    errors_by_k: Floats | None
    first_outcomes: list[Outcome]
    """Of the first model on each split, with what the probe measured."""

    @property
    def performances(self) -> list[Performance]:
        """Of each model, trained on all that the splits allow."""
        return self.by_size[max(self.by_size)]

    @property
    def titles(self) -> list[str]:
        """What to call the models in a sentence or a legend."""
        models = [model for model, _ in self.names]
        return [model if models.count(model) == 1 else f"{model}:{method}" for model, method in self.names]

    @cached_property
    def figures(self) -> Figures:
        return _figures(self.performances)

    def scores(self) -> Columns:
        return self._name_columns(1) | _score_columns(self.figures)

    def subgroup_figures(self, subgroups: Subgroups) -> tuple[Columns, Figures]:
        """The columns that name each line, and its figures. Guessing and the best model are the subgroup's own."""
        codes = subgroups.codes[self.rows]
        tested = np.unique(codes)
        parts = [_figures([model.subset(codes == code) for model in self.performances]) for code in tested]
        models = len(self.names)
        figures = {name: [part[name][place] for place in range(models) for part in parts] for name in parts[0]}
        lines = {
            "subgroup": np.tile(np.array(subgroups.names, object)[tested], models),
            "rows": np.tile(np.bincount(subgroups.codes[np.unique(self.rows)])[tested], models),
        }
        return self._name_columns(len(tested)) | lines, figures

    def per_subgroup(self, subgroups: Subgroups) -> Columns:
        lines, figures = self.subgroup_figures(subgroups)
        return lines | _score_columns(figures)

    def learning_curve(self) -> Columns:
        lines = [models[place] for place in range(len(self.names)) for models in self.by_size.values()]
        figures = {"error": [each.error() for each in lines], "brier": [each.brier() for each in lines]}
        sizes = {"rows": np.tile(list(self.by_size), len(self.names))}
        return self._name_columns(len(self.by_size)) | sizes | _spelt_out(figures, "value", "lower", "upper")

    def per_class(self) -> Columns:
        classes = self.training.schema.classes
        found = [figures for model in self.performances for figures in model.by_class]
        sizes = np.bincount(self.training.schema_labels[np.unique(self.rows)], minlength=len(classes))
        tested = {"class": np.array(classes * len(self.names), object), "rows": np.tile(sizes, len(self.names))}
        figures = {name: [each[name] for each in found] for name in found[0]}
        return self._name_columns(len(classes)) | tested | _spelt_out(figures, "value", "lower", "upper")

    def verdict(self) -> str:
        """Whether the best model is clearly better than the next, which for a lone model is guessing."""
        ranked = sorted(zip(self.titles, self.performances, strict=True), key=lambda pair: pair[1].brier().value)
        ranked.append(("guessing", self.performances[0].guessing()))
        winner, best = ranked[0]
        rival, second = ranked[1]
        gap = second.brier_gap(best)
        return (
            f"{winner} is {'clearly' if gap.lower > 0 else 'not clearly'} better than {rival}: its Brier score is "
            f"{'higher' if gap.value < 0 else 'lower'} by {abs(gap.value):.2g}, "
            f"with a standard error of {gap.se:.2g}."
        )

    def confusion(self) -> Columns:
        classes = self.training.schema.classes
        counts = np.vstack([each.confusion() for each in self.performances])
        predicted = {f"predicted_{name}": counts[:, place] for place, name in enumerate(classes)}
        return self._name_columns(len(classes)) | {"truth": classes * len(self.names)} | predicted

    def predictions(self, table: LabelledTable | None = None) -> Columns:
        """With the columns that were kept from the table."""
        classes = self.training.schema.classes
        times = len(self.names)
        repeats, folds = np.divmod(self.split_numbers, self.splits.folds)
        order = np.lexsort((self.training.row_numbers[self.rows], repeats))
        names = np.array(classes, object)
        cases = {
            "repeat": np.tile(repeats[order] + 1, times),
            "fold": np.tile(folds[order] + 1, times),
            "id": self.training.row_names(self.rows[order]) * times,
        }
        truth = np.tile(names[self.performances[0].truth[order]], times)
        labels = np.concatenate([names[each.predicted[order]] for each in self.performances])
        stacked = np.concatenate([each.probabilities[order] for each in self.performances])
        prediction = Prediction(classes=classes, labels=labels, probabilities=stacked)
        before = self._name_columns(len(order)) | cases
        after = {"truth": truth} | prediction.columns()
        kept: Columns = {}
        if table is not None:
            places = np.searchsorted(table.row_numbers, self.training.row_numbers[self.rows[order]])
            kept = {name: [cells[place] for place in places] * times for name, cells in table.kept.items()}
        return before | renamed_inputs(kept, before | after) | after

    def k_curve(self) -> Columns:
        assert self.errors_by_k is not None
        return {"k": np.arange(1, len(self.errors_by_k) + 1), "error": self.errors_by_k}

    def _name_columns(self, times: int) -> Columns:
        """The columns `model` and `method`, for a table with so many lines for each model."""
        models, methods = np.repeat(np.array(self.names, object), times, axis=0).T
        return {"model": models, "method": methods}


def crossval(
    training: Training,
    models: list[Settings],
    splits: Splits,
    seed: int,
    runner: Runner,
    *,
    costs: Mapping[str, Any] | None = None,
    positive: object = None,
    k_curve: bool = False,
    learning_curve: bool = False,
    probe: Probe | None = None,
) -> Comparison:
    matrix = None if costs is None else cost_matrix(costs, training.schema.classes)
    event = positive_class(training, positive)
    for settings in models:
        check_trainable(training, settings)
    eighths = (*(_smaller_samples(training, models, splits) if learning_curve else ()), 8)
    cases = len(eighths) * splits.repeats * len(training.labels) * len(models)
    check_memory(32 * cases * training.class_count, f"{cases:,} held-out predictions", "lower `repeats`")
    warn_of_lone_rows(training)

    shared = tuple(share_vote(training, settings, splits) for settings in models)
    vote = _k_curve_settings(models) if k_curve else None
    trial = _Trial(training, tuple(models), splits, seed, vote, shared, eighths, probe)
    lengthy = any(settings.model != "knn" for settings in models)
    finished = runner.run(trial, int(np.prod(trial.shape)), "Cross-validation", lengthy=lengthy)
    outcomes = np.array(finished).reshape(trial.shape)

    names = []
    for settings, results in zip(models, outcomes[-1].T.tolist(), strict=True):
        relay_warnings(results, f"{settings.model} fits")
        names.append((settings.model, "+".join(sorted({str(result["method"]) for result in results}))))
    first = outcomes[-1, :, 0].tolist()
    rows = gathered(first, "rows")
    split_numbers = np.repeat(np.arange(len(splits)), [len(result["rows"]) for result in first])
    units = rows if training.groups is None else training.groups[rows]
    design = Design(units, split_numbers // splits.folds, crossed=len(splits) > 1)
    truth = training.schema_labels[rows]
    by_size = {
        round(np.mean([result["trained"] for result in of_size[:, 0]])): [
            Performance(truth, gathered(results, "probabilities"), design, matrix, event, positive is not None)
            for results in of_size.T
        ]
        for of_size in outcomes
    }
    errors_by_k = _mean_errors_by_k(first) if k_curve else None
    return Comparison(training, splits, names, rows, split_numbers, by_size, errors_by_k, first)


def gathered(outcomes: Sequence[Outcome], name: str) -> np.ndarray:
    return np.concatenate([outcome[name] for outcome in outcomes])


def _smaller_samples(training: Training, models: list[Settings], splits: Splits) -> list[int]:
    """In eighths: those that are large enough for every model."""
    rows = len(training.labels)
    share = 1 - 1 / splits.folds if splits.train_size is None else splits.train_size / rows
    fewest_rows = 1 + max(settings.k or settings.k_max or 0 for settings in models)
    fewest_units = max(_FEWEST_UNITS_TO_LEARN_FROM, 2 * training.class_count)
    least = max(fewest_rows / rows, fewest_units / unit_count(training.labels, training.groups))
    if samples := [eighths for eighths in _EIGHTHS if share * eighths / 8 >= least]:
        return samples
    noun = "rows" if training.groups is None else "groups"
    raise InputError(
        "`learning_curve` trains on three quarters of the rows and fewer, which leaves too few here: "
        f"it needs {fewest_units} {noun}, and more rows than any `k` or `k_max`"
    )


def _mean_errors_by_k(outcomes: list[Outcome]) -> Floats:
    """Up to the largest k that every split has."""
    length = min(len(outcome["errors"]) for outcome in outcomes)
    sizes = [len(outcome["rows"]) for outcome in outcomes]
    return np.average([outcome["errors"][:length] for outcome in outcomes], axis=0, weights=sizes)


def _figures(models: list[Performance]) -> Figures:
    """Each figure for each model, in the order of the columns."""
    figures = {name: [getattr(model, name)() for model in models] for name in _OWN_FIGURES}
    best = models[int(np.argmin([brier.value for brier in figures["brier"]]))]
    guess = models[0].guessing()
    figures["chance_error"] = [guess.error()] * len(models)
    figures["chance_brier"] = [guess.brier()] * len(models)
    figures["brier_gap"] = [model.brier_gap(best) for model in models]
    if best.costs is not None:
        figures["cost"] = [model.cost() for model in models]
    return figures | {name: [getattr(model, name)() for model in models] for name in CALIBRATION_FIGURES}


def _score_columns(figures: Figures) -> Columns:
    """Scripts rely on this order: the scores, their intervals, the figures of calibration, and their intervals."""
    scores = {name: estimates for name, estimates in figures.items() if name not in CALIBRATION_FIGURES}
    calibration = {name: figures[name] for name in CALIBRATION_FIGURES}
    with_errors = _spelt_out(scores, "value", "se")
    columns = {name: with_errors[name] for name in _FIRST_COLUMNS}
    return columns | _spelt_out(scores, "value", "lower", "upper") | _spelt_out(calibration, "value", "lower", "upper")


def _spelt_out(figures: Figures, *parts: str) -> Columns:
    """The figures' values under their own names, and then their other parts, as in `error_lower`."""
    pairs = sorted(product(figures, parts), key=lambda pair: pair[1] != "value")
    return {
        f"{name}_{part}".removesuffix("_value"): np.array([getattr(each, part) for each in figures[name]])
        for name, part in pairs
    }


def _k_curve_settings(models: list[Settings]) -> Settings:
    metric = next((settings.metric for settings in models if settings.metric), None)
    k_max = next((settings.k_max for settings in models if settings.k_max and settings.model.endswith("knn")), None)
    first = models[0]
    return Settings(
        model="knn", scale=first.scale, metric=metric, k_max=k_max, calibrate=False, preprocess=first.preprocess
    )
