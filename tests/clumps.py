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
        return Settings(model="bknn", k=self.size - 1, beta_max=BETA_MAX, scale="none", **{"intercepts": False} | more)

    def agreement(self):
        counts = (self.labels.reshape(-1, self.size, 1) == np.unique(self.labels)).sum(axis=1)
        return (counts * (counts - 1)).sum() / (self.size - 1)

    def exact(self):
        """The posterior mean and standard deviation of beta, and the log evidence."""
        parts, classes = len(self.labels) // self.size, len(np.unique(self.labels))
        low, high = 0, BETA_MAX
        for _ in range(3):
            step = (high - low) / 40
            betas = low + step * (np.arange(40) + 0.5)
            logs = betas * self.agreement() - parts * np.array([log_z(self.size, classes, b) for b in betas])
            live = betas[logs > logs.max() - 12]
            low, high = max(live[0] - step, 0), min(live[-1] + step, BETA_MAX)
        masses = softmax(logs)
        mean = masses @ betas
        return mean, np.sqrt(masses @ (betas - mean) ** 2), logsumexp(logs) + np.log(step / BETA_MAX)

    def log_posterior(self, points):
        """Up to a constant, at rows of beta and every class's intercept, which sum to 0."""
        betas, intercepts = points[:, 0], points[:, 1:]
        counts = np.arange(self.size + 1)
        # Z = size! times the coefficient of x^size in the product over classes of sum over n of exp(term[n]) x^n.
        # Taking off a multiple of n keeps the terms within a double's range.
        tilts = (betas / 2 + intercepts.max(axis=1) - np.log(self.size / 8))[:, None]
        shared = np.outer(betas, counts * (counts - 1) / (self.size - 1)) - gammaln(counts + 1) - tilts * counts
        product = np.eye(1, self.size + 1).repeat(len(points), axis=0)
        for intercept in intercepts.T:
            terms = np.exp(shared + np.outer(intercept, counts))
            product = np.array([np.convolve(*pair)[: self.size + 1] for pair in zip(product, terms, strict=True)])
        log_z = np.log(product[:, -1]) + tilts[:, 0] * self.size
        parts = len(self.labels) // self.size
        logs = betas * self.agreement() + intercepts @ np.bincount(self.labels) - parts * log_z
        return np.where((betas > 0) & (betas < BETA_MAX), logs - (intercepts**2).sum(axis=1) / 8, -np.inf)

    def exact_draws(self, starts, steps):
        """With intercepts: the later half of differential-evolution Metropolis chains on the exact posterior."""
        rng, points, logs, draws = np.random.default_rng(0), starts.copy(), self.log_posterior(starts), []
        halves = np.array_split(np.arange(len(points)), 2)
        for _ in range(steps):
            for moving, others in (halves, halves[::-1]):
                first, second = points[rng.choice(others, (2, len(moving)))]
                new = points[moving] + rng.uniform(0.05, 0.5, (len(moving), 1)) * (first - second)
                new_logs = self.log_posterior(new)
                taken = np.log(rng.random(len(moving))) < new_logs - logs[moving]
                points[moving[taken]], logs[moving[taken]] = new[taken], new_logs[taken]
            draws.append(points.copy())
        return np.concatenate(draws[steps // 2 :])

    def intercept_errors(self, model, steps, chains=64):
        """For each parameter: the mean's error in standard deviations, and the standard deviation as a ratio."""
        draws = np.column_stack([values.ravel() for name, values in model.draws.items() if name != "k"])
        exact = self.exact_draws(draws[np.linspace(0, len(draws) - 1, chains).astype(int)], steps)
        return (draws.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0), draws.std(axis=0) / exact.std(axis=0)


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
