"""A posterior predictive check: labellings drawn from a fitted model on its own graph."""

from typing import Any

import numpy as np

from knnbayes.findings import Finding, tell, warning
from knnbayes.model import Model
from knnbayes.requests import Relabelling, Running
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.seeds import stream

_TIE = 1e-6
"""Agreements are summed in single precision."""


def draw_labellings(model: Model, request: Relabelling, running: Running) -> dict[str, Any]:
    """Each takes its own draw from the posterior, and so many cluster sweeps from the observed labels."""
    training = model.training
    target = model.classifier.joint_distribution()
    posterior = model.classifier.parameter_posterior()
    if target is None or posterior is None:
        raise InputError(
            f"only dnn and bknn are distributions over labellings, and this model is {model.settings.model}"
        )
    rows = len(training.labels)
    check_memory(40 * request.draws * rows, f"{request.draws:,} labellings of {rows:,} rows", "lower `draws`")
    seed = running.told_seed()
    betas, reaches, intercepts = posterior.thinned(posterior.beta.size)
    chosen = stream(seed, 0).integers(len(betas), size=request.draws)

    def draw(number: int) -> tuple[Ints, float, float]:
        own = chosen[number]
        levels = np.zeros(target.class_count) if intercepts is None else intercepts[own]
        sampler = LabelSampler(target, "cluster", reaches[own], levels)
        before_and_after = sampler.draw(betas[[own, own]], np.array([0, request.sweeps]), stream(seed, 1, number))
        observed, drawn = sampler.agreements(before_and_after)[0]
        return sampler.labels, drawn, observed

    with running.workers() as workers:
        codes, drawn, observed = map(np.array, zip(*workers.map(draw, range(len(chosen)), "Labellings"), strict=True))
    _tell_of_fit(drawn, observed, request.sweeps)
    labels = np.array(model.classes, object)[np.argsort(training.class_codes)][codes]
    return {
        "draw": np.arange(1, len(chosen) + 1),
        **{name: values.ravel()[chosen] for name, values in model.draws.items()},
        "agreement": drawn,
        "observed_agreement": observed,
        **{f"row_{training.row_numbers[row]}": labels[:, row] for row in np.argsort(training.row_numbers)},
    }


def _tell_of_fit(drawn: Floats, observed: Floats, sweeps: int) -> None:
    """`observed` is the observed labels' agreement S at each draw's own reach. Ties count half."""
    share = np.where(np.abs(observed - drawn) <= _TIE * observed, 0.5, observed > drawn).mean()
    found = (
        f"The observed agreement, {observed.mean():.1f}, is above that of {share:.0%} of the labellings, which have "
        f"{drawn.mean():.1f} ± {drawn.std():.1f} after {sweeps:,} sweeps."
    )
    tell(Finding("predictive check", found))
    if len(drawn) >= 40 and not 0.025 <= share <= 0.975:
        found = "The model seldom draws a labelling that agrees with its neighbours as the observed one does."
        tell(
            warning("misfit", found, remedy="Try another `model`, or fit with `intercepts` if the classes are unequal.")
        )
