"""A posterior predictive check: labellings drawn from a fitted model on its own graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knnbayes.pipeline.model import StoredModel
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.settings import check_number
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import stream
from knnbayes.support.workers import Workers

_TIE = 1e-6
"""Agreements are summed in single precision."""


@dataclass(frozen=True)
class Labellings:
    model: StoredModel
    parameters: dict[str, np.ndarray]
    labels: Ints
    """(draws, rows), by class code."""
    agreements: Floats
    observed_agreements: Floats
    """The observed labels' agreement S at each draw's own reach."""

    @property
    def share_below_observed(self) -> float:
        """Ties count half. Near 0 or 1, the model does not produce labellings like the observed one."""
        gaps = self.observed_agreements - self.agreements
        ties = np.abs(gaps) <= _TIE * self.observed_agreements
        return float(np.where(ties, 0.5, gaps > 0).mean())

    def columns(self) -> dict[str, Any]:
        training = self.model.training
        by_code = np.array(training.schema.classes, object)[np.argsort(training.class_codes)]
        return {
            "draw": np.arange(1, len(self.labels) + 1),
            **self.parameters,
            "agreement": self.agreements,
            "observed_agreement": self.observed_agreements,
            **{
                f"row_{training.row_numbers[row]}": by_code[self.labels[:, row]]
                for row in np.argsort(training.row_numbers)
            },
        }


def draw_labellings(model: StoredModel, draws: int, sweeps: int, seed: int, workers: Workers) -> Labellings:
    """Each takes its own draw from the posterior, and `sweeps` cluster sweeps from the observed labels."""
    classifier = model.fitted.classifier
    rows = len(model.training.labels)
    if (target := classifier.joint_distribution(model.fitted.mapped_rows)) is None:
        raise InputError(
            f"only dnn and bknn are distributions over labellings, and this model is {model.settings.model}"
        )
    check_number("draws", draws, int, 1, 1_000_000)
    check_number("sweeps", sweeps, int, 1, 1_000_000)
    check_memory(40 * draws * rows, f"{draws:,} labellings of {rows:,} rows", "lower `draws`")
    chosen = stream(seed, 0).integers(classifier.parameter_draws()["beta"].size, size=draws)
    parameters = {name: values.ravel()[chosen] for name, values in classifier.parameter_draws().items()}
    betas, reaches, *by_class = parameters.values()
    intercepts = np.zeros((draws, target.class_count))
    if by_class:
        intercepts[:, model.training.class_codes] = np.transpose(by_class)

    def draw(number: int) -> tuple[Ints, float, float]:
        sampler = LabelSampler(target, "cluster", reaches[number], intercepts[number])
        before_and_after = sampler.draw(betas[[number, number]], np.array([0, sweeps]), stream(seed, 1, number))
        observed, drawn = sampler.agreements(before_and_after)[0]
        return sampler.labels, drawn, observed

    results = map(np.array, zip(*workers.map(draw, range(draws), "Labellings"), strict=True))
    return Labellings(model, parameters, *results)
