"""Compare models on the same splits. All preparation is fitted inside each split."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.pipeline.build import check_trainable, fit_rows
from knnbayes.pipeline.results import first_best, losses, plain_prediction
from knnbayes.settings import Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.replicates import Runner, relay_warnings, warn_of_lone_rows
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream

Columns = dict[str, Any]


@dataclass(frozen=True)
class _Trial:
    """Task number t is model `t % models` on split `t // models`."""

    training: Training
    models: tuple[Settings, ...]
    splits: Splits
    seed: int
    curve: Settings | None

    def __call__(self, number: int) -> Outcome:
        split, place = divmod(number, len(self.models))
        training, tested = (
            self.training,
            self.splits.tested(self.training.labels, self.seed, split, self.training.groups),
        )
        copies, values = (~tested).astype(np.int64), training.values[tested]
        fitted = fit_rows(training, copies, self.models[place], fresh_seed(stream(self.seed, 1, split)))
        outcome = {
            "rows": np.flatnonzero(tested),
            "probabilities": fitted.probabilities(values)[:, training.class_codes],
            "method": np.array(fitted.findings.method),
            "warnings": np.array(fitted.findings.warnings, str),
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
    probabilities: Floats
    """(entrants, cases, classes)."""
    errors_by_k: Floats | None

    @property
    def truth(self) -> Ints:
        return self.training.schema_labels[self.rows]

    def scores(self) -> Columns:
        """A standard error treats the table's rows, each averaged over its repeats, as the sample."""
        tests = np.bincount(self.rows)
        means, errors = [], []
        for probabilities in self.probabilities:
            cases = losses(probabilities, self.truth)
            by_row = np.array([np.bincount(self.rows, loss)[tests > 0] / tests[tests > 0] for loss in cases.T])
            means.append(cases.mean(axis=0))
            errors.append(
                by_row.std(axis=1, ddof=1) / np.sqrt(by_row.shape[1]) if by_row.shape[1] > 1 else [np.nan] * 3
            )
        (error, brier, log_loss), (error_se, brier_se, log_loss_se) = np.transpose(means), np.transpose(errors)
        return self._entrants(1) | {
            "error": error,
            "error_se": error_se,
            "brier": brier,
            "log_loss": log_loss,
            "brier_se": brier_se,
            "log_loss_se": log_loss_se,
        }

    def confusion(self) -> Columns:
        classes = self.training.schema.classes
        counts = np.zeros((len(self.names), len(classes), len(classes)), np.int64)
        for table, probabilities in zip(counts, self.probabilities, strict=True):
            np.add.at(table, (self.truth, first_best(probabilities)), 1)
        predicted = {f"predicted_{name}": counts[..., place].ravel() for place, name in enumerate(classes)}
        return self._entrants(len(classes)) | {"truth": classes * len(self.names)} | predicted

    def predictions(self) -> Columns:
        classes, times = self.training.schema.classes, len(self.names)
        repeats, folds = np.divmod(self.split_numbers, self.splits.folds)
        order = np.lexsort((self.training.row_numbers[self.rows], repeats))
        cases = {
            "repeat": np.tile(repeats[order] + 1, times),
            "fold": np.tile(folds[order] + 1, times),
            "id": self.training.row_names(self.rows[order]) * times,
            "truth": np.tile(np.array(classes, object)[self.truth[order]], times),
        }
        stacked = self.probabilities[:, order].reshape(-1, len(classes))
        return self._entrants(len(order)) | cases | plain_prediction(classes, stacked).columns()

    def curve(self) -> Columns:
        assert self.errors_by_k is not None
        return {"k": np.arange(1, len(self.errors_by_k) + 1), "error": self.errors_by_k}

    def _entrants(self, times: int) -> Columns:
        models, methods = np.repeat(np.array(self.names, object), times, axis=0).T
        return {"model": models, "method": methods}


def crossval(
    training: Training, models: list[Settings], splits: Splits, seed: int, runner: Runner, with_curve: bool = False
) -> Comparison:
    for settings in models:
        check_trainable(training, settings)
    cases = splits.repeats * len(training.labels) * len(models)
    check_memory(32 * cases * training.class_count, f"{cases:,} held-out predictions", "lower --repeats")
    warn_of_lone_rows(training)
    trial = _Trial(training, tuple(models), splits, seed, _curve_settings(models) if with_curve else None)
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
    probabilities = np.array([np.concatenate([result["probabilities"] for result in results]) for results in by_model])
    split_numbers = np.repeat(np.arange(len(splits)), list(map(len, tested)))
    return Comparison(training, splits, names, np.concatenate(tested), split_numbers, probabilities, curve)


def _curve_settings(models: list[Settings]) -> Settings:
    metric = next((settings.metric for settings in models if settings.metric), None)
    k_max = next((settings.k_max for settings in models if settings.k_max and settings.model.endswith("knn")), None)
    return Settings(model="knn", scale=models[0].scale, metric=metric, k_max=k_max, calibrate=False)
