"""Expectation propagation: each yes-or-no label is replaced by the normal observation that acts most like it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.special import log_ndtr

from knnbayes.support.arrays import Flags, Floats

# Monahan and Stefanski's mixture: logistic(f) = Σ share · Φ(slope · f) within 5e-5, which has closed-form moments.
_PROBIT_SHARES = np.array([[0.252201578098282], [0.585225059235736], [0.162573362665982]])
_PROBIT_SLOPES = np.array([[0.907930837449693], [0.577787276140136], [0.364037729479770]])
# All sites move at once, so a full step can overshoot. The fixed point does not depend on this.
_DAMPING = 0.8
_TINY = 1e-12


class Sites(NamedTuple):
    """Row i's label acts on its log odds f as exp(shift[i] · f - ½ precision[i] · f²)."""

    precision: Floats
    shift: Floats

    @classmethod
    def at_class_share(cls, inside: Flags) -> "Sites":
        """The second-order expansion of the log likelihood about a constant probability."""
        share = (inside.sum() + 0.5) / (len(inside) + 1)
        precision = np.full(len(inside), share * (1 - share))
        return cls(precision, inside - share + precision * np.log(share / (1 - share)))


class Posterior:
    """Given the sites, the posterior of f = basis · w + e, where w ~ N(0, I) and e_i ~ N(0, leftover[i])."""

    def __init__(self, basis: Floats, leftover: Floats, sites: Sites) -> None:
        self._leftover, self._sites = leftover, sites
        self._dilution = 1 + sites.precision * leftover
        self.precision = sites.precision / self._dilution
        self._shift = sites.shift / self._dilution
        scaled = basis * np.sqrt(self.precision)[:, None]
        self.root = inverse_root(scaled.T @ scaled + np.eye(basis.shape[1]))
        """The covariance of w is root' · root."""
        self.whitened = basis @ self.root.T
        self.weights = self.root.T @ (self._shift @ self.whitened)
        """The mean of w."""
        self.means = basis @ self.weights
        self.variances = np.einsum("ij,ij->i", self.whitened, self.whitened)
        self.residuals = self._shift - self.precision * self.means
        """The inverse covariance of the normal observations, times their values."""

    def log_evidence(self) -> float:
        """The log density of the normal observations, up to a term that depends on the sites alone."""
        fit = self._shift @ self.means + (self._shift * self._sites.shift) @ self._leftover
        return float(0.5 * (fit - np.log(self._dilution).sum()) + np.log(np.diag(self.root)).sum())

    def improved_sites(self, inside: Flags) -> tuple[Sites, float]:
        """New sites, and the most that a row's own label would move its log odds, in standard deviations."""
        kept = np.maximum(1 - self.precision * self.variances, _TINY)
        cavity_means = (self.means - self.variances * self._shift) / kept
        cavity_variances = self.variances / kept + self._leftover
        matched = matching_sites(inside, cavity_means, cavity_variances)
        precision_change, shift_change = matched.precision - self._sites.precision, matched.shift - self._sites.shift
        improved = Sites(
            self._sites.precision + _DAMPING * precision_change, self._sites.shift + _DAMPING * shift_change
        )
        pull = self.whitened @ ((shift_change - precision_change * self.means) / self._dilution @ self.whitened)
        return improved, float(np.max(np.abs(pull) / np.sqrt(self.variances)))


def matching_sites(inside: Flags, means: Floats, variances: Floats) -> Sites:
    """The sites that give N(mean, variance) the same two moments as the logistic likelihood of each label does."""
    signs = np.where(inside, 1.0, -1.0)
    slopes = _PROBIT_SLOPES / np.sqrt(1 + _PROBIT_SLOPES**2 * variances)
    margins = signs * means * slopes
    log_parts = log_ndtr(margins)
    largest = log_parts.max(axis=0)
    mass = (_PROBIT_SHARES * np.exp(log_parts - largest)).sum(axis=0)
    densities = _PROBIT_SHARES * slopes * np.exp(-0.5 * margins**2 - largest) / (np.sqrt(2 * np.pi) * mass)
    gradient = signs * densities.sum(axis=0)
    curvature = np.maximum(gradient**2 + (densities * slopes * margins).sum(axis=0), 0)
    precision = curvature / np.maximum(1 - curvature * variances, _TINY)
    return Sites(precision, gradient + precision * (means + variances * gradient))


def inverse_root(matrix: Floats) -> Floats:
    """The inverse of the lower Cholesky factor."""
    factor = cholesky(matrix, lower=True, check_finite=False)
    return dtrtri(factor, lower=True, overwrite_c=True)[0]
