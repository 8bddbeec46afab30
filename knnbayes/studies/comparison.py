"""Compare models on the same splits. All preparation is fitted inside each split."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, cast

import numpy as np

from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.pipeline.build import check_trainable, fit_rows
from knnbayes.pipeline.results import Prediction, renamed_inputs
from knnbayes.settings import Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.estimates import Design, Estimate
from knnbayes.studies.left_out import SharedVote, share_vote
from knnbayes.studies.performance import Performance
from knnbayes.studies.replicates import Runner, relay_warnings, warn_of_lone_rows
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.costs import cost_matrix

Columns = dict[str, Any]

_OWN_FIGURES = ("error", "brier", "log_loss", "auc", "balanced_error", "calibration_error")
_FIRST_COLUMNS = (
    *("error", "error_se", "brier", "log_loss", "brier_se", "log_loss_se"),
    *("auc", "balanced_error", "calibration_error", "chance_error", "chance_brier", "brier_gap", "brier_gap_se"),
)


@dataclass(frozen=True)
class _Trial:
    """Task number t is model `t % models` on split `t // models`."""

    training: Training
    models: tuple[Settings, ...]
    splits: Splits
    seed: int
    curve: Settings | None
    shared: tuple[SharedVote | None, ...]
    """For each model."""

    def __call__(self, number: int) -> Outcome:
        split, place = divmod(number, len(self.models))
        training, tested = (
            self.training,
            self.splits.tested(self.training.labels, self.seed, split, self.training.groups),
        )
        copies, values = (~tested).astype(np.int64), training.values[tested]
        settings, shared = self.models[place], self.shared[place]
        if not (found := shared and shared.held_out(training, settings, tested)):
            fitted = fit_rows(training, copies, settings, fresh_seed(stream(self.seed, 1, split)))
            found = fitted.probabilities(values), fitted.findings
        probabilities, findings = found
        outcome = {
            "rows": np.flatnonzero(tested),
            "probabilities": probabilities[:, training.class_codes],
            "method": np.array(findings.method),
            "warnings": np.array(findings.warnings, str),
        }
        if self.curve and place == 0:
            vote = fit_rows(training, copies, self.curve, self.seed)
            points = vote.map(vote.preparation.apply(values))
            outcome["errors"] = cast(VoteClassifier, vote.classifier).errors_by_k(
                vote.mapped_rows, points, training.labels[tested]
            )
        return outcome


@dataclass(frozen=True)
class Comparison:
    """Each test of a row is a case. Classes are in the schema's order."""

    training: Training
    splits: Splits
    names: list[tuple[str, str]]
    """The model and the method of each entrant."""
    rows: Ints
    split_numbers: Ints
    performances: list[Performance]
    """Of each entrant."""
    errors_by_k: Floats | None

    @property
    def titles(self) -> list[str]:
        """What to call the entrants in a sentence or a legend."""
        models = [model for model, _ in self.names]
        return [model if models.count(model) == 1 else f"{model}:{method}" for model, method in self.names]

    @cached_property
    def figures(self) -> dict[str, list[Estimate]]:
        """Each figure of each entrant, in the order of the columns."""
        entrants, guess = self.performances, self.performances[0].guessing()
        figures = {name: [getattr(entrant, name)() for entrant in entrants] for name in _OWN_FIGURES}
        best = entrants[int(np.argmin([brier.value for brier in figures["brier"]]))]
        figures["chance_error"] = [guess.error()] * len(entrants)
        figures["chance_brier"] = [guess.brier()] * len(entrants)
        figures["brier_gap"] = [entrant.brier_gap(best) for entrant in entrants]
        return figures | ({} if best.costs is None else {"cost": [entrant.cost() for entrant in entrants]})

    def scores(self) -> Columns:
        columns = _spelt_out(self.figures, "value", "se", "lower", "upper")
        names = [*_FIRST_COLUMNS, *_spelt_out(self.figures, "value", "lower", "upper")]
        return self._entrants(1) | {name: columns[name] for name in names}

    def per_class(self) -> Columns:
        classes = self.training.schema.classes
        found = [figures for entrant in self.performances for figures in entrant.by_class]
        sizes = np.bincount(self.training.schema_labels[np.unique(self.rows)], minlength=len(classes))
        tested = {"class": np.array(classes * len(self.names), object), "rows": np.tile(sizes, len(self.names))}
        figures = {name: [each[name] for each in found] for name in found[0]}
        return self._entrants(len(classes)) | tested | _spelt_out(figures, "value", "lower", "upper")

    def verdict(self) -> str:
        """Whether the best entrant is clearly better than the next, which for a lone entrant is guessing."""
        field = sorted(zip(self.titles, self.performances, strict=True), key=lambda pair: pair[1].brier().value)
        (winner, best), (rival, second) = [*field, ("guessing", self.performances[0].guessing())][:2]
        gap = second.brier_gap(best)
        return (
            f"{winner} is {'clearly' if gap.lower > 0 else 'not clearly'} better than {rival}: its Brier score is "
            f"{'higher' if gap.value < 0 else 'lower'} by {abs(gap.value):.2g}, "
            f"with a standard error of {gap.se:.2g}."
        )

    def confusion(self) -> Columns:
        classes, counts = self.training.schema.classes, np.vstack([each.confusion() for each in self.performances])
        predicted = {f"predicted_{name}": counts[:, place] for place, name in enumerate(classes)}
        return self._entrants(len(classes)) | {"truth": classes * len(self.names)} | predicted

    def predictions(self, table: LabelledTable | None = None) -> Columns:
        """With the columns that were kept from the table."""
        classes, times = self.training.schema.classes, len(self.names)
        repeats, folds = np.divmod(self.split_numbers, self.splits.folds)
        order, names = np.lexsort((self.training.row_numbers[self.rows], repeats)), np.array(classes, object)
        cases = {
            "repeat": np.tile(repeats[order] + 1, times),
            "fold": np.tile(folds[order] + 1, times),
            "id": self.training.row_names(self.rows[order]) * times,
        }
        truth = np.tile(names[self.performances[0].truth[order]], times)
        labels = np.concatenate([names[each.predicted[order]] for each in self.performances])
        stacked = np.concatenate([each.probabilities[order] for each in self.performances])
        prediction = Prediction(classes=classes, labels=labels, probabilities=stacked)
        before, after = self._entrants(len(order)) | cases, {"truth": truth} | prediction.columns()
        kept: Columns = {}
        if table is not None:
            places = np.searchsorted(table.row_numbers, self.training.row_numbers[self.rows[order]])
            kept = {name: [cells[place] for place in places] * times for name, cells in table.kept.items()}
        return before | renamed_inputs(kept, before | after) | after

    def curve(self) -> Columns:
        assert self.errors_by_k is not None
        return {"k": np.arange(1, len(self.errors_by_k) + 1), "error": self.errors_by_k}

    def _entrants(self, times: int) -> Columns:
        models, methods = np.repeat(np.array(self.names, object), times, axis=0).T
        return {"model": models, "method": methods}


def crossval(
    training: Training,
    models: list[Settings],
    splits: Splits,
    seed: int,
    runner: Runner,
    with_curve: bool = False,
    costs: Mapping[str, Any] | None = None,
) -> Comparison:
    matrix = None if costs is None else cost_matrix(costs, training.schema.classes)
    for settings in models:
        check_trainable(training, settings)
    cases = splits.repeats * len(training.labels) * len(models)
    check_memory(32 * cases * training.class_count, f"{cases:,} held-out predictions", "lower --repeats")
    warn_of_lone_rows(training)
    shared = tuple(share_vote(training, settings, splits) for settings in models)
    trial = _Trial(training, tuple(models), splits, seed, _curve_settings(models) if with_curve else None, shared)
    outcomes = runner.run(trial, len(splits) * len(models), "Cross-validation")
    by_model = [outcomes[place :: len(models)] for place in range(len(models))]
    names = []
    for settings, results in zip(models, by_model, strict=True):
        relay_warnings(results, f"{settings.model} fits")
        names.append((settings.model, "+".join(sorted({str(result["method"]) for result in results}))))
    tested, curve = [result["rows"] for result in by_model[0]], None
    if with_curve:
        length = min(len(result["errors"]) for result in by_model[0])
        curve = np.average([result["errors"][:length] for result in by_model[0]], 0, list(map(len, tested)))
    rows, split_numbers = np.concatenate(tested), np.repeat(np.arange(len(splits)), list(map(len, tested)))
    units, truth = rows if training.groups is None else training.groups[rows], training.schema_labels[rows]
    design = Design(units, split_numbers // splits.folds, crossed=len(splits) > 1)
    performances = [
        Performance(truth, np.concatenate([result["probabilities"] for result in results]), design, matrix)
        for results in by_model
    ]
    return Comparison(training, splits, names, rows, split_numbers, performances, curve)


def _spelt_out(figures: dict[str, list[Estimate]], *parts: str) -> Columns:
    """The figures' values under their own names, and then their other parts, as in `error_lower`."""
    pairs = sorted(product(figures, parts), key=lambda pair: pair[1] != "value")
    return {
        f"{name}_{part}".removesuffix("_value"): np.array([getattr(each, part) for each in figures[name]])
        for name, part in pairs
    }


def _curve_settings(models: list[Settings]) -> Settings:
    metric = next((settings.metric for settings in models if settings.metric), None)
    k_max = next((settings.k_max for settings in models if settings.k_max and settings.model.endswith("knn")), None)
    scale, preprocess = models[0].scale, models[0].preprocess
    return Settings(model="knn", scale=scale, metric=metric, k_max=k_max, calibrate=False, preprocess=preprocess)
