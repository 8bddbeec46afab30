"""Whether the draws of one parameter from Markov chains can be trusted.

The figures are those of Vehtari et al. (2021) and of ArviZ, to which a test holds them. Importing ArviZ would double
the time of a small fit.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from knnbayes.support.arrays import Floats

LEAST_ESS, MOST_RHAT = 400, 1.01
_FEWEST_DRAWS = 8
_TAILS = (0.05, 0.95)
_STUCK = 0.005
"""The acceptance rate below which a chain counts as stuck."""


@dataclass(frozen=True)
class Diagnosis:
    """The figures are None where they are undefined."""

    constant: bool
    ess: float | None = None
    """The least of the effective sample sizes for the bulk, the tails and the spread. A chain can hop from side to
    side of the centre, and so know its mean well, while it knows its interval badly."""
    rhat: float | None = None
    """Rank-normalised."""
    mcse: float | None = None
    """The Monte Carlo standard error of the mean."""


def diagnose(draws: Floats) -> Diagnosis:
    """`draws` is (chains, draws). Each chain is split in two, so even a lone one has an R-hat."""
    constant = bool(np.ptp(draws) == 0)
    if constant or draws.shape[1] < _FEWEST_DRAWS:
        return Diagnosis(constant)
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]]).astype(np.float64)
    bulk = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - np.median(halves)))
    tails = [1.0 * (halves <= end) for end in np.quantile(draws, _TAILS)]
    spread = (halves - draws.mean()) ** 2
    with np.errstate(all="ignore"):
        # A k with few values can make a tail's indicator constant, which says nothing against the chains.
        ess = min((_effective_size(each) for each in (bulk, *tails, spread) if np.ptp(each)), default=np.nan)
        rhat = np.fmax(_rhat(bulk), _rhat(folded))
        mcse = draws.std(ddof=1) / np.sqrt(_effective_size(halves))
    return Diagnosis(constant, *(float(figure) if np.isfinite(figure) else None for figure in (ess, rhat, mcse)))


def _normal_scores(values: Floats) -> Floats:
    """Blom's scores of the ranks r among n values: the normal quantile of (r - 3/8) / (n + 1/4). Ties share a rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    scores = list(map(NormalDist().inv_cdf, ((ranks - 3 / 8) / (values.size + 1 / 4)).tolist()))
    return np.array(scores)[places].reshape(values.shape)


def _variances(chains: Floats) -> tuple[float, float]:
    """Within the chains, and of the posterior as all the chains together estimate it."""
    return chains.var(axis=1, ddof=1).mean(), chains.var(axis=1).mean() + chains.mean(axis=1).var(ddof=1)


def _rhat(chains: Floats) -> float:
    """sqrt(the overall variance / the variance within chains)"""
    within, overall = _variances(chains)
    return np.sqrt(overall / within)


def _effective_size(chains: Floats) -> float:
    """draws / (1 + 2 sum over lags t > 0 of the autocorrelation at t), for two or more chains.

    The autocorrelations are summed in pairs while those are positive, and made to fall: Geyer's initial sequence.
    """
    length = chains.shape[1]
    within, overall = _variances(chains)
    power = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)) ** 2
    autocovariances = np.fft.irfft(power.mean(axis=0))[:length] / length
    correlations = 1 - (within - autocovariances) / overall
    correlations[0] = 1
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2)
    last = np.append(np.flatnonzero(pairs.sum(axis=1) <= 0), len(pairs) - 1)[0]
    time = 2 * np.minimum.accumulate(pairs[:last].sum(axis=1)).sum() - 1 + max(pairs[last, 0], 0)
    return chains.size / max(time, 1 / np.log10(chains.size))


def converged(diagnosis: Diagnosis) -> bool:
    """A constant passes, as k may well be certain. Chains that never move are caught by `stuck_chains`."""
    return diagnosis.constant or ((diagnosis.ess or 0) >= LEAST_ESS and (diagnosis.rhat or np.inf) < MOST_RHAT)


def acceptance_rates(betas: Floats) -> Floats:
    """The share of each chain's draws that differ from the one before."""
    return (np.diff(betas, axis=1) != 0).sum(axis=1) / max(betas.shape[1] - 1, 1)


def stuck_chains(betas: Floats) -> int:
    return int((acceptance_rates(betas) < _STUCK).sum())
