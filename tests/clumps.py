"""Far-apart clumps in which each row weighs the rest of its clump alike. Z is then a sum over class counts."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from knnbayes import Settings

BETA_MAX = 8


class Clumps(NamedTuple):
    points: np.ndarray
    labels: np.ndarray
    size: int

    def settings(self, **more):
        return Settings(model="bknn", k=self.size - 1, beta_max=BETA_MAX, scale="none", **more)

    def exact(self):
        """The posterior mean and standard deviation of beta, and the log evidence."""
        counts = (self.labels.reshape(-1, self.size, 1) == np.unique(self.labels)).sum(axis=1)
        agreement, low, high = (counts * (counts - 1)).sum() / (self.size - 1), 0, BETA_MAX
        for _ in range(3):
            betas = np.linspace(low, high, 41)
            logs = betas * agreement - len(counts) * np.array([log_z(self.size, counts.shape[1], b) for b in betas])
            live = np.flatnonzero(logs > logs.max() - 12)
            low, high = betas[np.clip([live[0] - 1, live[-1] + 1], 0, 40)]
        masses = softmax(logs)
        mean = masses @ betas
        return mean, np.sqrt(masses @ (betas - mean) ** 2), logsumexp(logs) + np.log((betas[1] - betas[0]) / BETA_MAX)


def log_z(size, classes, beta):
    """The classes are added one at a time, each taking some of the rows."""
    counts = np.arange(size + 1)
    rest = counts[:, None] - counts
    total = one_class = beta * counts * (counts - 1) / (size - 1) - gammaln(counts + 1)
    for _ in range(classes - 1):
        total = logsumexp(np.where(rest >= 0, total[rest] + one_class, -np.inf), axis=1)
    return total[size] + gammaln(size + 1)


def clumps(size, classes, purities, seed=0):
    """In each clump this share of the rows has one class. Shares that differ put the posterior on the jump."""
    rng, clump = np.random.default_rng(seed), np.repeat(np.arange(len(purities)), size)
    others = rng.permuted(np.tile(np.arange(size) % classes, (len(purities), 1)), axis=1).ravel()
    labels = np.where(rng.random(len(clump)) < np.array(purities)[clump], clump % classes, others)
    return Clumps(rng.random((len(clump), 2)) + 100 * clump[:, None], labels, size)
