"""Percentile intervals from repeating a model's whole fit on resamples of its training rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import resample
from knnbayes.findings import tell, warning
from knnbayes.model import Model
from knnbayes.pipeline.basis import Basis, refusing_other_scales
from knnbayes.pipeline.cases import joined, single_rows
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.results import Prediction, plain_prediction
from knnbayes.pipeline.scorecard import Scorecard
from knnbayes.requests import Resampling, Study
from knnbayes.settings import Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.fold_warnings import relay_warnings, warn_of_lone_rows, warnings_outcome
from knnbayes.studies.runner import Runner
from knnbayes.support.arrays import Floats
from knnbayes.support.seeds import fresh_seed, stream
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.intervals import enclosing


@dataclass(frozen=True)
class Replicate:
    training: Training
    settings: Settings
    values: Floats
    seed: int

    def __call__(self, number: int) -> Outcome:
        rng = stream(self.seed, number)
        model = fit_rows(self.training, resample(self.training, rng), self.settings, fresh_seed(rng))
        return {"probabilities": model.probabilities(self.values).astype(np.float32)} | warnings_outcome(model.findings)


def percentiles(outcomes: list[Outcome], level: float) -> Floats:
    stacked = np.array([outcome["probabilities"] for outcome in outcomes])
    return np.quantile(stacked, [(1 - level) / 2, (1 + level) / 2], axis=0, overwrite_input=True).astype(np.float64)


def bootstrap(model: Model, blocks: Iterable[QueryBlock], request: Resampling, study: Study) -> Prediction:
    model.require_classes("bootstrap")
    count = request.replicates
    # Each resample is fitted once, so all the rows are held together.
    remedy = "split the table, or lower `replicates`"
    block = joined(blocks, 12 * count * len(model.classes), f"{count:,} replicates", remedy)
    check = TableCheck(model, [block])
    if request.may_refuse:
        (block,) = refusing_other_scales(model, check, [block])
    basis = Basis(model, request.extrapolate)
    cases, has_no_call, _ = basis.judge(block, single_rows(block.values))
    warn_of_lone_rows(model.training)
    seed = study.told_seed()
    with study.workers() as workers:
        runner = Runner(workers, study.checkpoint, study.scheduler)
        outcomes = runner.run(Replicate(model.training, model.settings, cases.values, seed), count, "Resamples")
        probabilities = model.probabilities(cases.values)
        differences = check.findings()
    relay_warnings(outcomes, "resamples")
    bounds = enclosing(percentiles(outcomes, request.level), probabilities)
    if (flat := block.tally((bounds[0] == bounds[1]).all(axis=1) & (probabilities.max(axis=1) == 1))).count:
        found = (
            f"The interval has no width for {flat.counted} ({flat.places}): in nearly every resample all their "
            "neighbours have one class. That shows that the vote is stable, not that the class is certain."
        )
        remedy = "Fit without `calibrate=False` for probabilities that allow for the other classes."
        tell(warning("flat intervals", found, remedy=remedy * (not model.settings.calibrate)))
    tell(*basis.findings(), *differences)
    prediction = plain_prediction(model.classes, block, probabilities, bounds)
    prediction.labels[has_no_call] = None
    scorecard = Scorecard(check)
    scorecard.add(block, prediction)
    scorecard.report()
    return prediction
