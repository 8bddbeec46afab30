"""How often intervals hold the true class probability, over fresh training sets from a scenario."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.features.dataset import Training, arrange
from knnbayes.pipeline.fit import check_trainable, fit_rows
from knnbayes.settings import Settings, check_choice, check_number, check_posterior, check_share, settings_for_each
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.bootstrap import MOST_REPLICATES, percentiles, resampling
from knnbayes.studies.runner import Runner, relay_warnings
from knnbayes.studies.scenarios import Scenario
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.limits import ROWS
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.intervals import enclosing, interval_bounds, interval_model

_INTERVALS = ("posterior", "doubled", "confidence", "bootstrap")


@dataclass(frozen=True)
class Estimator:
    name: str
    settings: Settings
    interval: str


def parse_estimators(names: list[str], options: dict[str, Any]) -> tuple[Estimator, ...]:
    parts = [name.rpartition(":") for name in names]
    for name, (model, _, interval) in zip(names, parts, strict=True):
        if not model:
            raise InputError(f"`estimator` must be MODEL[:METHOD]:INTERVAL, such as dnn:confidence, not {name!r}")
        check_choice(f"the interval of `estimator` {name}", interval, _INTERVALS)
    settings = settings_for_each([model for model, _, _ in parts], options)
    for name, each in zip(names, settings, strict=True):
        if name.endswith((":posterior", ":doubled")):
            check_posterior(each.model, f"`estimator` {name}")
    return tuple(Estimator(name, each, part[2]) for name, each, part in zip(names, settings, parts, strict=True))


def training_table(scenario: Scenario, seed: int, repeat: int) -> tuple[LabelledTable, int]:
    """One repeat's table, and the seed of the fits to it."""
    rng = stream(seed, 1, repeat)
    return scenario.sample(rng, scenario.rows), fresh_seed(rng)


@dataclass(frozen=True)
class _Repeat:
    scenario: Scenario
    points: Floats
    estimators: tuple[Estimator, ...]
    level: float
    replicates: int
    seed: int

    def __call__(self, number: int) -> Outcome:
        table, seed = training_table(self.scenario, self.seed, number)
        training = arrange(table)
        once = np.ones(self.scenario.rows, np.int64)
        fits = {
            settings: fit_rows(training, once, settings, seed)
            for settings in dict.fromkeys(e.settings for e in self.estimators)
        }
        results = [self._estimate(estimator, training, fits[estimator.settings], seed) for estimator in self.estimators]
        warnings = [f"{each.model}: {text}" for each, fitted in fits.items() for text in fitted.findings.warnings]
        return {"results": np.array(results)[..., training.class_codes], "warnings": np.array(warnings, str)}

    def _estimate(self, estimator: Estimator, training: Training, fitted: Fitted, seed: int) -> Floats:
        """(3, points, classes): the estimate, and the lower and upper ends."""
        estimate = fitted.probabilities(self.points)
        if estimator.interval == "bootstrap":
            resample = resampling(training, fitted, estimator.settings, self.points, seed)
            bounds = percentiles([resample(number) for number in range(self.replicates)], self.level)
        else:
            interval = "confidence" if estimator.interval == "confidence" else "posterior"
            bounds = interval_bounds(interval_model(fitted, interval), self.points, self.level)
        if estimator.interval == "doubled":
            bounds = np.clip(estimate + 2 * (bounds - estimate), 0, 1)
        return np.array([estimate, *enclosing(bounds, estimate)])


@dataclass(frozen=True)
class Coverage:
    """Of two classes only the second is kept, as the first mirrors it."""

    names: list[str]
    classes: tuple[str, ...]
    level: float
    points: Floats
    truth: Floats
    """(points, classes)."""
    results: Floats
    """(repeats, estimators, 3, points, classes): the estimate, and the lower and upper ends."""

    def by_point(self) -> dict[str, Floats]:
        """Means over the repeats, each (estimators, points, classes).

        The interval score, of which less is better, is length + 2 / (1 - level) * the distance to a truth outside.
        """
        estimates, lower, upper = np.moveaxis(self.results, 2, 0)
        missed_by = np.maximum(lower - self.truth, 0) + np.maximum(self.truth - upper, 0)
        return {
            "estimate": estimates.mean(axis=0),
            "coverage": (missed_by == 0).mean(axis=0),
            "length": (upper - lower).mean(axis=0),
            "sd": estimates.std(axis=0, ddof=1),
            "interval_score": (upper - lower + 2 / (1 - self.level) * missed_by).mean(axis=0),
            "rmse": np.sqrt(((estimates - self.truth) ** 2).mean(axis=0)),
        }

    def summary(self) -> dict[str, Any]:
        figures = {name: values.reshape(len(self.names), -1) for name, values in self.by_point().items()}
        spreads = figures["sd"].mean(axis=1)
        return {
            "estimator": self.names,
            "coverage": figures["coverage"].mean(axis=1),
            "coverage_p10": np.quantile(figures["coverage"], 0.1, axis=1),
            "length": figures["length"].mean(axis=1),
            "length_ratio": figures["length"].mean(axis=1) / np.where(spreads > 0, 4 * spreads, np.nan),
            "interval_score": figures["interval_score"].mean(axis=1),
            "rmse": np.sqrt((figures["rmse"] ** 2).mean(axis=1)),
        }

    def point_columns(self) -> dict[str, Any]:
        estimator, point, label = np.indices((len(self.names), *self.truth.shape)).reshape(3, -1)
        return {
            "estimator": np.array(self.names, object)[estimator],
            "point": point + 1,
            **{f"x{axis + 1}": values[point] for axis, values in enumerate(self.points.T)},
            "class": np.array(self.classes, object)[label],
            "truth": self.truth[point, label],
            **{name: values.ravel() for name, values in self.by_point().items()},
        }


def coverage_study(
    scenario: Scenario,
    estimators: tuple[Estimator, ...],
    repeats: int,
    level: float,
    replicates: int,
    seed: int,
    runner: Runner,
) -> Coverage:
    check_number("repeats", repeats, int, 2, 100_000)
    check_number("replicates", replicates, int, 2, MOST_REPLICATES)
    check_share("`level`", level)
    check_number("rows", scenario.rows, int, 2, ROWS.most)
    points = scenario.test_points(stream(seed, 0))
    intervals = repeats * len(estimators) * len(points) * len(scenario.classes)
    check_memory(120 * intervals, f"{intervals:,} intervals", "lower `repeats`, or use fewer points")
    repeat = _Repeat(replace(scenario, points_file=None), points, estimators, level, replicates, seed)
    for settings in dict.fromkeys(estimator.settings for estimator in estimators):
        check_trainable(arrange(training_table(scenario, seed, 0)[0]), settings)
    outcomes = runner.run(repeat, repeats, "Repeats", lengthy=True)
    relay_warnings(outcomes, "repeats")
    kept = slice(int(len(scenario.classes) == 2), None)
    results = np.array([outcome["results"] for outcome in outcomes])[..., kept]
    names = [estimator.name for estimator in estimators]
    return Coverage(names, scenario.classes[kept], level, points, scenario.truth(points)[:, kept], results)
