"""What the draws of one parameter say, and whether they can be trusted.

The figures are ArviZ's, and a test holds them to it. Importing it would double the time of a small fit.
"""

from dataclasses import dataclass
from statistics import NormalDist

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
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]]).astype(np.float64)
    bulk, tails = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))
    with np.errstate(all="ignore"):
        figures = _effective_size(bulk), np.fmax(_rhat(bulk), _rhat(tails))
    ess, rhat = (float(figure) if np.isfinite(figure) else None for figure in figures)
    return Diagnosis(ess, rhat, constant)


def _normal_scores(values: Floats) -> Floats:
    """Blom's scores of the ranks, which ties share."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    shares = (np.cumsum(counts) - (counts - 1) / 2 - 3 / 8) / (values.size + 1 / 4)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))[places].reshape(values.shape)


def _variances(chains: Floats) -> tuple[float, float]:
    """Within the chains, and of the posterior as all the chains together estimate it."""
    return chains.var(axis=1, ddof=1).mean(), chains.var(axis=1).mean() + chains.mean(axis=1).var(ddof=1)


def _rhat(chains: Floats) -> float:
    within, overall = _variances(chains)
    return np.sqrt(overall / within)


def _effective_size(chains: Floats) -> float:
    """Autocorrelations are summed in pairs while those are positive, and made to fall: Geyer's initial sequence."""
    length, (within, overall) = chains.shape[1], _variances(chains)
    power = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)) ** 2
    correlations = 1 - (within - np.fft.irfft(power.mean(axis=0))[:length] / length) / overall
    correlations[0] = 1
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2)
    last = np.append(np.flatnonzero(pairs.sum(axis=1) <= 0), len(pairs) - 1)[0]
    time = 2 * np.minimum.accumulate(pairs[:last].sum(axis=1)).sum() - 1 + max(pairs[last, 0], 0)
    return chains.size / max(time, 1 / np.log10(chains.size))


def converged(diagnosis: Diagnosis) -> bool:
    """A constant passes, as k may well be certain. Chains that never move are caught by `stuck_chains`."""
    return diagnosis.constant or ((diagnosis.ess or 0) >= LEAST_ESS and (diagnosis.rhat or np.inf) < MOST_RHAT)


def acceptance_rates(betas: Floats) -> Floats:
    return (np.diff(betas, axis=1) != 0).sum(axis=1) / max(betas.shape[1] - 1, 1)


def stuck_chains(betas: Floats) -> int:
    """The number of chains that moved less than once in 200 iterations."""
    return int((acceptance_rates(betas) < 0.005).sum())
