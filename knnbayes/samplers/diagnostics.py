"""What the draws of one parameter say, and whether they can be trusted."""

from dataclasses import dataclass

import numpy as np

from knnbayes.support.arrays import Floats

LEAST_ESS, MOST_RHAT = 400, 1.01
_FEWEST_DRAWS = 8


@dataclass(frozen=True)
class Diagnosis:
    """Bulk effective sample size and rank-normalised R-hat (Vehtari et al. 2021). None where undefined."""

    ess: float | None
    rhat: float | None
    constant: bool


def diagnose(draws: Floats) -> Diagnosis:
    """`draws` is (chains, draws). A lone chain's R-hat compares its halves."""
    constant = bool(np.ptp(draws) == 0)
    if constant or draws.shape[1] < _FEWEST_DRAWS:
        return Diagnosis(None, None, constant)
    from arviz_stats.base import array_stats

    draws = np.asarray(draws, np.float64)
    several = draws if len(draws) > 1 else draws[0, : draws.size // 2 * 2].reshape(2, -1)
    with np.errstate(all="ignore"):
        figures = array_stats.ess(draws, method="bulk"), array_stats.rhat(several, method="rank")
    ess, rhat = (float(figure) if np.isfinite(figure) else None for figure in figures)
    return Diagnosis(ess, rhat, constant)


def converged(diagnosis: Diagnosis) -> bool:
    """A constant passes, as k may well be certain. Chains that never move are caught by `stuck_chains`."""
    return diagnosis.constant or ((diagnosis.ess or 0) >= LEAST_ESS and (diagnosis.rhat or np.inf) < MOST_RHAT)


def acceptance_rates(betas: Floats) -> Floats:
    return (np.diff(betas, axis=1) != 0).sum(axis=1) / max(betas.shape[1] - 1, 1)


def stuck_chains(betas: Floats) -> int:
    """The number of chains that moved less than once in 200 iterations."""
    return int((acceptance_rates(betas) < 0.005).sum())
