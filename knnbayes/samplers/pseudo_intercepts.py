"""The pseudo-likelihood with intercepts. At one reach it is a multinomial logistic regression on the votes F:

log PL = sum over i of  log softmax(intercepts + beta F[i, :])[y_i]
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import NEAREST, observed_votes, votes_by_reach
from knnbayes.samplers.grid import DROP, Profiles, ReachAxis, zoom
from knnbayes.samplers.mcmc.walkers import Walkers, normal_starts
from knnbayes.samplers.pseudo import Peak
from knnbayes.samplers.target import BETA, INTERCEPT_SD, POSITION, Target, intercepts_at, widened
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.memory import check_memory
from knnbayes.support.regression import fit_softmax
from knnbayes.support.workers import Workers

_SEARCH_NODES, _PEAK_DROP = 13, 0.01
_SEARCH_DROP = DROP + 4
"""Wider than a grid's, as the pseudo-likelihood of k is jagged between the nodes."""
_RHO_CELLS = 64


class Mode(NamedTuple):
    """Of the pseudo-likelihood at one reach, times the intercepts' prior."""

    beta: float
    intercepts: Floats
    log_density: float


class PseudoModes:
    def __init__(self, target: Target, symmetric: bool, workers: Workers) -> None:
        self._target = target
        self._symmetric = symmetric
        self._workers = workers
        self._at = cache(self._mode_at)

    def peak(self) -> Peak:
        """The mode of the pseudo-likelihood times the intercepts' prior, which keeps it finite.

        The value that is returned for the mode leaves that prior out.
        """
        if self._target.rule == NEAREST:
            first, last = self._reaches(self._search(DROP).ranges(DROP)[0])
            reaches = np.arange(first, last + 1)
        else:
            reaches = self._reaches(self._search(_PEAK_DROP).points[0])
        reach = max(reaches.tolist(), key=lambda reach: self._at(reach).log_density)
        beta, intercepts, log_density = self._at(reach)
        return Peak(beta, reach, log_density + float(intercepts @ intercepts) / (2 * INTERCEPT_SD**2))

    def posterior(self, peak: Peak, rng: np.random.Generator) -> Walkers:
        """Its votes are worked out once, on cells that cover the posterior of the reach."""
        graph, rule, classes, prior = self._target
        low, high = self._target.positions_at(self._reaches(self._search(_SEARCH_DROP).ranges(_SEARCH_DROP)[0]))
        box = widened(self._target, prior._replace(position_low=low, position_high=high), np.zeros(1))
        target = self._target._replace(prior=box)
        axis = ReachAxis(rule, box, 2, _RHO_CELLS)
        shape = len(graph.sizes), classes
        work = f"the votes of {shape[0]:,} rows and {classes:,} classes at {len(axis.cells):,} reaches"
        check_memory(4 * len(axis.cells) * shape[0] * classes, work, "narrow the prior of the reach")
        each = votes_by_reach(graph, rule, axis.cells, classes, self._symmetric)
        votes: Floats = np.fromiter(each, np.dtype((np.float32, shape)), len(axis.cells))

        def log_density(points: Floats) -> Floats:
            self._workers.report("Sampling", 0, 0)
            cells = axis.cells_at(points[:, POSITION])
            parameters = points[:, BETA].copy(), intercepts_at(points, classes)
            return target.log_prior(points) + _log_pseudo_likelihoods(graph, votes, cells, *parameters)

        centre = np.array([peak.beta, target.positions_at(peak.reach), *self._at(peak.reach).intercepts[:-1]])
        variances = np.full(len(centre), 4 * classes / target.rows)
        variances[POSITION] = (box.widths[POSITION] / 8) ** 2
        walkers = Walkers(log_density, normal_starts(target, centre, np.diag(variances), rng), rng)
        walkers.settle()
        return walkers

    def _mode_at(self, reach: float) -> Mode:
        graph, _, classes, (_, beta_max, _, _) = self._target
        votes = observed_votes(graph, self._target.weights_at(reach), classes, self._symmetric)
        counts = np.eye(classes)[graph.labels] * graph.sizes[:, None]
        # Beta's prior is all but flat. If the mode then lies beyond the bound, a tight prior holds it there.
        for beta_sd, beta_centre in ((1e3 * beta_max, 0.0), (1e-6 * beta_max, beta_max)):
            precision = np.diag([beta_sd**-2] + [INTERCEPT_SD**-2] * classes)
            centre = np.append(beta_centre, np.zeros(classes))
            mode, loss = fit_softmax(votes[None], counts, np.zeros(classes), precision, centre)
            if mode[0] <= beta_max:
                break
        return Mode(min(float(mode[0]), beta_max), mode[1:] - mode[1:].mean(), -loss)

    def _reaches(self, log_reaches: Floats) -> Floats:
        return np.exp(log_reaches).round() if self._target.rule == NEAREST else np.exp(log_reaches)

    def _search(self, drop: float) -> Profiles:
        """The heights of the modes, as a curve in the log of the reach, around all within `drop` of the highest."""

        def heights(_: Ints, log_reaches: Floats) -> Floats:
            modes = self._workers.map(self._at, self._reaches(log_reaches[0]).tolist(), "Pseudo-likelihood")
            return np.array([[mode.log_density for mode in modes]])

        low, high = self._target.prior[2:]
        ends = (np.log(low + 0.5), np.log(high - 0.5)) if self._target.rule == NEAREST else (low, high)
        return zoom(heights, 1, ends, _SEARCH_NODES, drop, filled=1 / 3)


@kernel
def _log_pseudo_likelihoods(graph: Graph, all_votes: Floats, cells: Ints, betas: Floats, intercepts: Floats) -> Floats:
    """At each point, with the votes of its cell of the reach."""
    totals = np.zeros(len(cells))
    logits = np.empty(intercepts.shape[1])
    for point in range(len(cells)):
        votes = all_votes[cells[point]]
        for site in range(len(votes)):
            top = -np.inf
            for label in range(len(logits)):
                logits[label] = intercepts[point, label] + betas[point] * votes[site, label]
                top = max(top, logits[label])
            odds = 0.0
            for logit in logits:
                odds += 1.0 if logit == top else np.exp(logit - top)
            totals[point] += graph.sizes[site] * (logits[graph.labels[site]] - top - np.log(odds))
    return totals
