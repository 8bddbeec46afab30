"""An ensemble sampler, for a posterior that is quick to evaluate but has too many parameters for a grid.

Half of the walkers move at a time, by proposals that are made from the other half, so nothing needs tuning. A walker
takes either a step of differential evolution (ter Braak, 2006), or a Crank-Nicolson step about the others' normal.
The intercepts lie on a curved ridge, so they move as residuals from their regression on beta and the position.
"""

from collections.abc import Callable

import numpy as np

from knnbayes.samplers.target import FIRST_INTERCEPT, Target
from knnbayes.support.arrays import Floats

WALKERS = 256
_FORGOTTEN = 0.3
"""The walkers have forgotten a state when no parameter has this correlation with it."""
_THINNED = 0.5
"""The same from one draw to the next, which makes about a third of the draws effective."""
_MOST_STEPS = 20
"""To forget one state."""
_SETTLING = 4
"""States that are forgotten in turn during the burn-in."""


def normal_starts(target: Target, centre: Floats, covariance: Floats, rng: np.random.Generator) -> Floats:
    """A point for each walker, from a normal that is cut to the prior."""
    points = centre + rng.standard_normal((32 * WALKERS, len(centre))) @ np.linalg.cholesky(covariance).T
    inside_first = np.argsort(np.isinf(target.log_prior(points)), kind="stable")
    return np.clip(points[inside_first[:WALKERS]], *target.inner_bounds(len(centre)))


class Walkers:
    """`log_density` takes (points, parameters)."""

    def __init__(self, log_density: Callable[[Floats], Floats], starts: Floats, rng: np.random.Generator) -> None:
        self.log_density = log_density
        self.steps = 0
        """That each walker has taken."""
        self._points = starts.copy()
        self._logs = np.full(len(starts), np.nan)
        self._rng = rng

    def settle(self) -> Floats:
        """Burn in, and give the walkers' points. Any that are left far behind the others take the place of one."""
        self._logs = self.log_density(self._points)
        for _ in range(_SETTLING):
            is_lost = self._logs < np.quantile(self._logs, 0.9, method="higher") - 10 - 2 * self._points.shape[1]
            others = self._rng.choice(np.flatnonzero(~is_lost), is_lost.sum())
            self._points[is_lost], self._logs[is_lost] = self._points[others], self._logs[others]
            self._forget(_FORGOTTEN)
        return self._points.copy()

    def draw(self, count: int) -> Floats:
        """(count, parameters): the thinned draws of one walker after another."""
        states = [self._forget(_THINNED) for _ in range(-(-count // len(self._points)))]
        return np.stack(states, axis=1).reshape(-1, self._points.shape[1])[:count]

    def _forget(self, correlation: float) -> Floats:
        """Step until no parameter has this correlation with where the walkers are now, and give their new points."""
        before = self._points.copy()
        halves = np.array_split(self._rng.permutation(len(before)), 2)
        for _ in range(_MOST_STEPS):
            self._move(*halves)
            self._move(*halves[::-1])
            self.steps += 1
            # 1 - the correlation is half the mean squared change over the variance.
            if (((self._points - before) ** 2).mean(axis=0) > 2 * (1 - correlation) * self._points.var(axis=0)).all():
                break
        return self._points.copy()

    def _move(self, moving: np.ndarray, resting: np.ndarray) -> None:
        rng = self._rng
        count, size = self._points[moving].shape
        is_intercept = np.arange(size) >= FIRST_INTERCEPT
        centre = self._points[resting].mean(axis=0)

        def powers(points: Floats) -> Floats:
            beta, position = (points - centre)[:, :FIRST_INTERCEPT].T
            return np.array([beta**0, beta, position, beta**2, beta * position, position**2]).T

        terms = powers(self._points)
        ridge = np.linalg.lstsq(terms[resting], self._points[resting])[0] * is_intercept
        residuals = self._points - terms @ ridge
        own, others = residuals[moving], residuals[resting]
        mean = others.mean(axis=0)
        covariance = (others - mean).T @ (others - mean) / len(others)
        root = np.linalg.cholesky(covariance + np.diag(0.001 * np.diag(covariance) + 1e-24))

        # A step moves beta and the position, the intercepts, or both.
        blocks = rng.integers(3 if size > FIRST_INTERCEPT else 1, size=(count, 1))
        moved = np.where(is_intercept, blocks > 0, blocks < 2)
        # Crank-Nicolson: u' = sqrt(1 - s^2) u + s (standard normals), which at s = 1 is an independent proposal.
        scales = np.minimum(np.exp(rng.uniform(-1, 1.5, (count, 1))), 1) * moved
        old = (own - mean) @ np.linalg.inv(root).T
        new = np.sqrt(1 - scales**2) * old + scales * rng.standard_normal(old.shape)
        differences = np.subtract(*others[rng.integers(len(others), size=(2, count))]) * moved
        evolved = own + np.exp(rng.uniform(-1, 0.7, (count, 1))) * differences / np.sqrt(moved.sum(axis=1))[:, None]
        evolves = rng.random(count) < 0.4
        proposals = np.where(evolves[:, None], evolved, mean + new @ root.T)
        proposals += powers(proposals) @ ridge

        logs = self.log_density(proposals)
        log_hastings = np.where(evolves, 0, (new**2 - old**2).sum(axis=1) / 2)
        accepted = logs + log_hastings > self._logs[moving] + np.log(rng.random(count))
        self._points[moving[accepted]] = proposals[accepted]
        self._logs[moving[accepted]] = logs[accepted]
