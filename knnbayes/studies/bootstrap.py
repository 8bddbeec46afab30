"""Percentile intervals from repeating a model's whole fit on resamples of its training rows."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.classifiers.protocol import distance_of
from knnbayes.features.dataset import Training
from knnbayes.features.splits import resample
from knnbayes.neighbours.search import Searcher
from knnbayes.pipeline.cases import joined
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.results import Prediction, plain_prediction
from knnbayes.settings import Settings, check_number, check_share
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.runner import Runner, relay_warnings, warn_of_lone_rows
from knnbayes.support.arrays import Floats
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.intervals import enclosing

log = logging.getLogger(__name__)

MOST_REPLICATES = 100_000
_MOST_ROWS_FOR_KNOWN_DISTANCES = 1_000


@dataclass(frozen=True)
class Resampling:
    training: Training
    settings: Settings
    values: Floats
    seed: int
    known_distances: Floats | None

    def __call__(self, number: int) -> Outcome:
        rng = stream(self.seed, number)
        copies = resample(self.training.labels, self.training.groups, rng)
        fitted = fit_rows(self.training, copies, self.settings, fresh_seed(rng), known_distances=self.known_distances)
        probabilities = fitted.probabilities(self.values).astype(np.float32)
        return {"probabilities": probabilities, "warnings": np.array(fitted.findings.warnings, str)}


def resampling(training: Training, fitted: Fitted, settings: Settings, values: Floats, seed: int) -> Resampling:
    """Distances are reused only if no resample can change them: no scaling, no gaps to fill, no learned metric."""
    known = None
    points = fitted.rows.points
    is_unprepared = settings.scale == "none" and not fitted.preparation.preprocessing
    is_fixed = settings.metric != "learned" and settings.model not in ("auto", "logistic")
    is_complete = not np.isnan(training.values).any()
    if is_unprepared and is_fixed and is_complete and len(points) <= _MOST_ROWS_FOR_KNOWN_DISTANCES:
        searcher = Searcher(points, distance_of(settings))
        known = np.array([searcher.distances(point) for point in points])
    return Resampling(training, settings, values, seed, known)


def percentiles(outcomes: list[Outcome], level: float) -> Floats:
    stacked = np.array([outcome["probabilities"] for outcome in outcomes])
    return np.quantile(stacked, [(1 - level) / 2, (1 + level) / 2], axis=0, overwrite_input=True).astype(np.float64)


def _check_size(rows: int, classes: int, replicates: int) -> None:
    work = f"{replicates:,} replicates of {rows:,} predictions"
    check_memory(12 * replicates * rows * classes, work, "split the table, or lower `replicates`")


def gather(blocks: Iterable[QueryBlock], classes: int, replicates: int) -> QueryBlock:
    """Each resample is fitted once, so all the rows are held together. Too many are refused as they come."""
    return joined(
        blocks, 12 * replicates * classes, f"{replicates:,} replicates", "split the table, or lower `replicates`"
    )


def bootstrap(
    model: StoredModel, queries: QueryBlock, replicates: int, level: float, seed: int, runner: Runner
) -> Prediction:
    check_number("replicates", replicates, int, 2, MOST_REPLICATES)
    check_share("`level`", level)
    training = model.training
    codes = training.class_codes
    values = queries.values
    _check_size(len(values), training.class_count, replicates)
    warn_of_lone_rows(training)
    task = resampling(training, model.fitted, model.settings, values, seed)
    outcomes = runner.run(task, replicates, "Resamples", level, lengthy=model.settings.model != "knn")
    relay_warnings(outcomes, "resamples")
    probabilities = model.fitted.probabilities(values)
    bounds = enclosing(percentiles(outcomes, level), probabilities)
    flat = queries.tally((bounds[0] == bounds[1]).all(axis=1) & (probabilities.max(axis=1) == 1))
    if flat.count:
        advice = " Fit without `calibrate=False` for probabilities that allow for the other classes."
        log.warning(
            f"The interval has no width for {flat.counted} ({flat.places}): in nearly every resample all their "
            "neighbours have one class. That shows that the vote is stable, not that the class is certain."
            + ("" if model.settings.calibrate else advice)
        )
    return plain_prediction(training.schema.classes, probabilities[:, codes], bounds[..., codes])
