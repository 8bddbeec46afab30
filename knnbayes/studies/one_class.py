"""How often a model of one class rejects new rows of that class, and how often those of each other class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits, plan_splits
from knnbayes.findings import tell
from knnbayes.model import Data, Model
from knnbayes.pipeline.cases import single_rows
from knnbayes.pipeline.comparison import design_of, read_test
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.reject import Screen
from knnbayes.requests import Predicting, Querying, Validating
from knnbayes.settings import Reading, Settings
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.performance import tested_cases
from knnbayes.studies.runner import Runner, gathered
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.workers import INLINE
from knnbayes.tables.columns.categories import class_place
from knnbayes.tables.queries import NO_LABEL
from knnbayes.uncertainty.estimates import Design
from knnbayes.uncertainty.novelty import nearest_distances

USUAL_RATE = 0.05


@dataclass(frozen=True)
class _Trial:
    """A task learns the class from one split's training rows, and screens all the rows that the split tests."""

    training: Training
    models: tuple[Settings, ...]
    splits: Splits
    rate: float
    seed: int

    def __call__(self, number: int) -> Outcome:
        training = self.training
        own = class_place(training.schema, self.models[0].one_class, "one_class")
        schema = replace(training.schema, classes=(training.schema.classes[own],))
        as_one = replace(training, schema=schema, labels=0 * training.labels, class_codes=np.zeros(1, int))
        tested = self.splits.tested(training, self.seed, number)
        by_model = []
        for settings in self.models:
            model = fit_rows(as_one, ~tested & (training.labels == own), settings, self.seed)
            model = replace(model, nearest_distances=nearest_distances(model.rows, settings.distance))
            by_model.append(_rejected(model, training.values[tested], self.rate))
        return {"rows": np.flatnonzero(tested), "rejected": np.transpose(by_model)}


def _rejected(model: Model, values: Floats, rate: float) -> Flags:
    """By the rule of `predict --reject`."""
    return Screen(model, Predicting(reject=rate), INLINE).screen(single_rows(values)).is_rejected


def rejections_on_splits(
    training: Training, models: list[Settings], request: Validating, seed: int, runner: Runner
) -> dict[str, Any]:
    """Blocks of time are held out in turn, as groups are, since the first few are too few to set a limit."""
    splits = plan_splits(
        replace(training, times=None), request.folds, request.repeats, request.train_fraction, request.train_size
    )
    trial = _Trial(training, tuple(models), splits, request.reject or USUAL_RATE, seed)
    outcomes = runner.run(trial, len(splits), "Cross-validation")
    rows, _, design = tested_cases(training, splits, outcomes)
    names = np.array(training.schema.classes, object)[training.labels[rows]]
    tables = [_table(names, is_rejected, design) for is_rejected in gathered(outcomes, "rejected").T]
    first = {"model": np.repeat([settings.model for settings in models], len(tables[0]["class"])).tolist()}
    return first | {column: gathered(tables, column) for column in tables[0]}


def rejections_on_table(model: Model, test: Data, reading: Reading, rate: float) -> dict[str, Any]:
    """Of the labelled rows that training did not have. The model knows no other class, so their names are as typed."""
    blocks = model.queries(test, Querying(**vars(reading), keep=("all",)))
    block, labels, is_new, findings = read_test(model, blocks)
    tell(*(finding for finding in findings if finding.kind == "overlap"))
    scored = is_new & (labels != NO_LABEL)
    design = design_of(block, scored)
    names = np.where(labels == 0, model.classes[0], block.kept.get(model.training.schema.label, "other classes"))
    return _table(names[scored], _rejected(model, block.values[scored], rate), design)


def _table(names: np.ndarray, is_rejected: Flags, design: Design) -> dict[str, Any]:
    """A line for each class among the cases' `names`."""
    design = replace(design, one_sided=True)
    classes, cases = np.unique(names, return_counts=True)
    shares, _, lower, upper = np.transpose([design.mean(is_rejected, names == name) for name in classes])
    rows = cases // design.repeat_count
    return {"class": classes, "rows": rows, "rejected": shares, "rejected_lower": lower, "rejected_upper": upper}
