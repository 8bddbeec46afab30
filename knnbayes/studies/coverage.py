"""How often intervals hold the true class probability, over fresh training sets from a scenario."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnbayes.features.dataset import arrange
from knnbayes.model import Model
from knnbayes.options import check_choice, check_number, with_keywords
from knnbayes.pipeline.fit import check_trainable, fit_rows, interval_model
from knnbayes.requests import Covering, Running, Simulating, Study
from knnbayes.settings import Settings, check_posterior, settings_for_each
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.bootstrap import Replicate, percentiles
from knnbayes.studies.fold_warnings import relay_warnings, warnings_outcome
from knnbayes.studies.runner import Runner
from knnbayes.studies.scenarios import Scenario, load_scenario
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.limits import ROWS
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.intervals import enclosing, interval_ends

_PAPERS_ESTIMATORS = ("bknn:pseudo:posterior", "knn:bootstrap")
_CELLS_PER_BLOCK = 1_000
_INTERVALS = ("posterior", "doubled", "confidence", "bootstrap")


@dataclass(frozen=True)
class Estimator:
    name: str
    settings: Settings
    interval: str


def parse_estimators(names: Sequence[str], options: dict[str, Any]) -> tuple[Estimator, ...]:
    parts = [name.rpartition(":") for name in names]
    for name, (model, _, interval) in zip(names, parts, strict=True):
        if not model:
            raise InputError(f"`estimator` must be MODEL[:METHOD]:INTERVAL, such as dnn:confidence, not {name!r}")
        check_choice(f"the interval of `estimator` {name}", interval, _INTERVALS)
    settings = settings_for_each([model for model, _, _ in parts], options)
    for name, each in zip(names, settings, strict=True):
        if name.endswith((":posterior", ":doubled")):
            check_posterior(each, f"`estimator` {name}")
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
        compared = dict.fromkeys(estimator.settings for estimator in self.estimators)
        models = {settings: fit_rows(training, None, settings, seed) for settings in compared}
        results = [self._estimate(estimator, models[estimator.settings]) for estimator in self.estimators]
        findings = [
            replace(each, kind=f"{settings.model} {each.kind}", found=f"{settings.model}: {each.found}")
            for settings, model in models.items()
            for each in model.findings
        ]
        return {"results": np.array(results)} | warnings_outcome(findings)

    def _estimate(self, estimator: Estimator, model: Model) -> Floats:
        """(3, points, classes): the estimate, and the lower and upper ends."""
        estimate = model.probabilities(self.points)
        if estimator.interval == "bootstrap":
            replicate = Replicate(model.training, model.settings, self.points, model.seed)
            bounds = percentiles([replicate(number) for number in range(self.replicates)], self.level)
        else:
            drawn = interval_model(model, "confidence" if estimator.interval == "confidence" else "posterior")
            blocks = np.array_split(self.points, estimate.size // _CELLS_PER_BLOCK + 1)
            bounds = np.hstack([interval_ends(drawn.probability_draws(block), self.level) for block in blocks])
        if estimator.interval == "doubled":
            bounds = np.clip(estimate + 2 * (bounds - estimate), 0, 1)
        return np.array([estimate, *enclosing(bounds, estimate)])


@dataclass(frozen=True)
class Coverage:
    """Of two classes only the second is kept, as the first mirrors it."""

    scenario: Scenario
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


@with_keywords
def simulate_data(*, truth: bool = False, request: Simulating, running: Running) -> Iterator[dict[str, Any]]:
    """The columns of a labelled table drawn from a mixture of normals, a block of rows at a time.

    truth: Whether to add the true class probabilities.
    """
    return load_scenario(str(request.scenario), request.rows).table_blocks(running.told_seed(), truth)


@with_keywords
def simulate_coverage(fitting: Mapping[str, Any] | None = None, *, request: Covering, study: Study) -> Coverage:
    """Measure how often intervals hold the true class probability, over fresh training tables.

    fitting: Model options by their names in `Settings`, each for the estimators that use it. As in the coverage
        paper, features are not scaled unless `scale` is among them.
    """
    scenario = load_scenario(str(request.scenario), request.rows)
    estimators = parse_estimators(request.estimator or _PAPERS_ESTIMATORS, {"scale": "none", **(fitting or {})})
    repeats = request.repeats
    level = request.level
    check_number("rows", scenario.rows, int, 2, ROWS.most)
    seed = study.told_seed()
    with study.workers() as workers:
        runner = Runner(workers, study.checkpoint, study.scheduler)
        points = scenario.test_points(stream(seed, 0))
        intervals = repeats * len(estimators) * len(points) * len(scenario.classes)
        check_memory(120 * intervals, f"{intervals:,} intervals", "lower `repeats`, or use fewer points")
        for settings in dict.fromkeys(estimator.settings for estimator in estimators):
            check_trainable(arrange(training_table(scenario, seed, 0)[0]), settings)
        repeat = _Repeat(replace(scenario, points_file=None), points, estimators, level, request.replicates, seed)
        outcomes = runner.run(repeat, repeats, "Repeats")
    relay_warnings(outcomes, "repeats")
    kept = slice(int(len(scenario.classes) == 2), None)
    results = np.array([outcome["results"] for outcome in outcomes])[..., kept]
    names = [estimator.name for estimator in estimators]
    return Coverage(scenario, names, scenario.classes[kept], level, points, scenario.truth(points)[:, kept], results)
