"""The error that a measured log Z leaves in a posterior and in the evidence.

It is found from *perturbations*: changes of log Z that are about as large as each source of error. They lie along the
first axis of an array, in the order of the names below.
"""

import math
from typing import NamedTuple

import numpy as np

from knnbayes.samplers.microcanonical.ramps import FALLING, RISING
from knnbayes.support.arrays import Floats

HYSTERESIS = 0
"""The rising ramps less the falling ones."""
SPACING = 1
"""Leaving out every other node."""
LINKS = 2
"""The end correction to the trapezium rule, in the links between reaches."""
FIRST_RESAMPLE = 3
"""From here on come bootstrap resamples of the repeats' residuals."""
RESAMPLES = 32
"""They give the Monte Carlo error to about an eighth."""
POINTS = 256
"""Draws from the posterior at which perturbations are worked out."""
_LAG_SHARE = 1 / 8
"""The error that is left, as a share of the HYSTERESIS perturbation. Tables with a known Z show these three shares."""
_INTERPOLATION_SHARE = 1 / 4
"""The same for SPACING."""
_LINK_SHARE = 1 / 2
"""The same for LINKS."""


class Errors(NamedTuple):
    monte_carlo: float
    """With the error of the links, which more sweeps also reduce."""
    hysteresis: float
    spacing: float

    @property
    def lag(self) -> float:
        return _LAG_SHARE * self.hysteresis

    @property
    def interpolation(self) -> float:
        return _INTERPOLATION_SHARE * self.spacing

    @property
    def total(self) -> float:
        return math.hypot(self.monte_carlo, self.lag, self.interpolation)


class Goal(NamedTuple):
    """For `Errors.total`."""

    sought: float
    accepted: float
    """Where the error sought would not come cheaply."""


POSTERIOR_GOAL = Goal(0.05, 0.08)
"""In posterior standard deviations, where 0.05 is the Monte Carlo error of 400 effective draws."""
EVIDENCE_GOAL = Goal(0.01, 0.15)
"""In log units."""


def perturbed(values: Floats, signs: Floats) -> Floats:
    """(perturbations, nodes, ...) of the means of `values`, which are (nodes, repeats, directions, ...).

    A resample is the sum of the R repeats' residuals, with `signs` (resamples, nodes, repeats), over sqrt(R (R - 1)):
    the wild bootstrap. The spacing and the links are left at 0.
    """
    repeats = values.shape[1]
    by_repeat = values.mean(axis=2)
    residuals = (by_repeat - by_repeat.mean(axis=1, keepdims=True)) / math.sqrt(repeats * max(repeats - 1, 1))
    changes = np.zeros((FIRST_RESAMPLE + len(signs), *by_repeat[:, 0].shape))
    changes[HYSTERESIS] = (values[:, :, RISING] - values[:, :, FALLING]).mean(axis=1)
    changes[FIRST_RESAMPLE:] = np.einsum("snr,nr...->sn...", signs, residuals)
    return changes


def measured_errors(perturbations: Floats, draws: Floats, of_evidence: bool = False) -> Errors:
    """Of the posterior or the log evidence, from perturbations d of log L at `draws` (points, parameters).

    To first order, d moves the log evidence by the posterior mean of d, and the posterior mean of f by Cov(f, d). The
    worst f counts, in its standard deviations, among the parameters and their centred squares.
    """
    parameters = _standardised(draws)
    functions = np.ones((len(draws), 1)) if of_evidence else np.hstack([parameters, _standardised(parameters**2)])
    return Errors(*_by_source(perturbations @ functions / len(draws)).max(axis=1).tolist())


def total_errors(shifts: Floats) -> Floats:
    """`Errors.total` of many figures, from how far each perturbation shifts them."""
    monte_carlo, hysteresis, spacing = _by_source(shifts)
    return np.sqrt(monte_carlo**2 + (_LAG_SHARE * hysteresis) ** 2 + (_INTERPOLATION_SHARE * spacing) ** 2)


def _by_source(shifts: Floats) -> Floats:
    """The three fields of `Errors`, from the shifts that the perturbations cause along the first axis."""
    monte_carlo = np.sqrt((shifts[FIRST_RESAMPLE:] ** 2).mean(axis=0) + (_LINK_SHARE * shifts[LINKS]) ** 2)
    return np.array([monte_carlo, np.abs(shifts[HYSTERESIS]), np.abs(shifts[SPACING])])


def _standardised(values: Floats) -> Floats:
    sds = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(sds > 0, sds, 1)
