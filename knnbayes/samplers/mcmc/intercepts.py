"""Chains for the models with intercepts: where they start, and how they learn what to propose.

There are too many parameters for a grid, so no rough posterior is at hand. The chains start near the mode of the
pseudo-likelihood. While they warm up, they fit a rough posterior of beta and the position to their own draws, and a
normal one of the intercepts given those.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from knnbayes.features.splits import evenly_spaced
from knnbayes.neighbours.weights import NEAREST, observed_votes, votes_by_reach
from knnbayes.samplers.grid import DROP, GridDensity, Profiles, cell_centres, zoom
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.mcmc.chains import Chains, Proposal, Transition
from knnbayes.samplers.mcmc.metropolis import ExactLikelihood, InterceptMoves, PseudoLikelihood
from knnbayes.samplers.mcmc.relaxation import FEWEST_SWEEPS
from knnbayes.samplers.pseudo import Peak, fine_reaches
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import (
    BETA,
    FIRST_INTERCEPT,
    INTERCEPT_SD,
    POSITION,
    Box,
    Target,
    intercepts_at,
    reaches_at,
    widened,
)
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.memory import check_memory
from knnbayes.support.regression import fit_softmax
from knnbayes.support.workers import Workers

_SEARCH_NODES, _PEAK_DROP = 13, 0.01
_SEARCH_DROP = DROP + 4
"""Wider than a grid's, as the pseudo-likelihood of k is jagged between the nodes."""
_START_TEMPERING = 1 / 4
"""The first reaches are spread twice as widely as their posterior, so that R-hat can see chains that do not mix."""
_FIRST_BETA = 1.0
"""Exact chains start no higher. Past the transition, intercepts that are a little wrong give one class every row."""
_INSET = 1e-4
"""Starts and derivatives keep this share of the prior's range away from its bounds."""
_FIRST_WINDOW, _WINDOW_GROWTH, _FEWEST_WINDOWS, _MOST_WINDOWS = 20, 1.3, 3, 12
_SHORTEST_WINDOW, _FEWEST_DISTINCT = 8, 12
"""Fewer draws than these are too few to learn from."""
_SETTLED_SHIFT = 0.5
"""Warm-up ends when beta and the position move by less than this many standard deviations between windows."""
_WARM_UP_WALKING = 0.7
_WALKING = 0.15
"""The random walk's share of the moves, during the warm-up and after it."""
_BLOCK = 25
"""Moves after which the independent proposals have their turn again."""
_CELLS = 64
"""Along each axis of the rough posterior."""
_GRID_MARGIN = 2.5
"""The rough posterior goes this many standard deviations beyond the draws."""
_CENTRES = 400
"""The most draws that its kernel density estimate uses."""
_INFLATION = 1.15
"""Of the intercepts' standard deviations, as their tails are heavier than a normal's."""
_RESIDUAL_CORRELATION = 0.3
"""The intercepts get as many moves of their own as bring their autocorrelation down to this."""


class Mode(NamedTuple):
    """Of the pseudo-likelihood at one reach, times the intercepts' prior."""

    beta: float
    intercepts: Floats
    log_density: float


class PseudoModes:
    """Modes of the pseudo-likelihood with intercepts. At one reach it is a multinomial logistic regression."""

    def __init__(self, target: Target, symmetric: bool, workers: Workers) -> None:
        self.target = target
        self._symmetric = symmetric
        self._workers = workers
        self.at = cache(self._mode_at)

    def votes(self, reach: float) -> Floats:
        target = self.target
        return observed_votes(target.graph, target.weights_at(reach), target.class_count, self._symmetric)

    def all_votes(self, reaches: Floats) -> Floats:
        """(reaches, sites, classes)"""
        graph, rule, class_count, _ = self.target
        shape = len(reaches), len(graph.sizes), class_count
        work = f"the votes of {shape[1]:,} rows and {class_count:,} classes at {len(reaches):,} reaches"
        check_memory(4 * int(np.prod(shape)), work, "narrow the prior of the reach, or leave out `intercepts`")
        votes = votes_by_reach(graph, rule, reaches, class_count, self._symmetric)
        return np.fromiter(votes, np.dtype((np.float32, shape[1:])), len(reaches))

    def _mode_at(self, reach: float) -> Mode:
        """Maximise the pseudo-likelihood times the prior, over beta and the intercepts."""
        graph, _, classes, (_, beta_max, _, _) = self.target
        votes = self.votes(reach)
        counts = np.eye(classes)[graph.labels] * graph.sizes[:, None]
        # Beta's prior is all but flat. If the mode then lies beyond the bound, a tight prior holds it there.
        for beta_sd, beta_centre in ((1e3 * beta_max, 0.0), (1e-6 * beta_max, beta_max)):
            precision = np.diag([beta_sd**-2] + [INTERCEPT_SD**-2] * classes)
            centre = np.append(beta_centre, np.zeros(classes))
            mode, loss = fit_softmax(votes[None], counts, np.zeros(classes), precision, centre)
            if mode[0] <= beta_max:
                break
        return Mode(min(float(mode[0]), beta_max), mode[1:] - mode[1:].mean(), -loss)

    def reaches(self, log_reaches: Floats) -> Floats:
        return np.exp(log_reaches).round() if self.target.rule == NEAREST else np.exp(log_reaches)

    def search(self, drop: float = _SEARCH_DROP) -> Profiles:
        """The heights of the modes, as a curve in the log of the reach, around all within `drop` of the highest."""

        def heights(_: Ints, log_reaches: Floats) -> Floats:
            modes = self._workers.map(self.at, self.reaches(log_reaches[0]).tolist(), "Pseudo-likelihood")
            return np.array([[mode.log_density for mode in modes]])

        low, high = self.target.prior[2:]
        ends = (np.log(low + 0.5), np.log(high - 0.5)) if self.target.rule == NEAREST else (low, high)
        return zoom(heights, 1, ends, _SEARCH_NODES, drop, filled=1 / 3)

    def peak(self) -> Peak:
        """The mode of the pseudo-likelihood times the intercepts' prior, which keeps it finite.

        The value that is returned for the mode leaves that prior out.
        """
        if self.target.rule == NEAREST:
            first, last = self.reaches(self.search().ranges(DROP)[0])
            reaches = np.arange(first, last + 1)
        else:
            reaches = self.reaches(self.search(_PEAK_DROP).points[0])
        reach = max(reaches.tolist(), key=lambda reach: self.at(reach).log_density)
        mode = self.at(reach)
        return Peak(
            mode.beta, reach, mode.log_density + float(mode.intercepts @ mode.intercepts) / (2 * INTERCEPT_SD**2)
        )


class WarmUp(NamedTuple):
    transition: Transition
    points: Floats
    """Those of the last two windows, to which the transition was fitted."""
    iterations: int


class AdaptiveChains(Chains):
    """`information(point, positions)` is the likelihood's Fisher information in beta, the position and every class's
    intercept. It takes the derivative by the position as the difference between two `positions`."""

    def __init__(
        self, target: Target, information: Callable[[Floats, Floats], Floats], starts: Floats, seeded: SeededWorkers
    ) -> None:
        super().__init__(target, starts, seeded)
        self._information = information
        prior = target.prior
        self._inside = np.array([prior.lows + _INSET * prior.widths, prior.highs - _INSET * prior.widths])
        self.points[:, :FIRST_INTERCEPT] = np.clip(starts[:, :FIRST_INTERCEPT], *self._inside)

    def first_transition(self, likelihood: ExactLikelihood | PseudoLikelihood) -> Transition:
        """With proposals that are fitted to the starts."""
        return Transition(likelihood, *self._fit_proposals(self.points, 1 + self.target.class_count // 2, False))

    def warm_up(self, transition: Transition, iterations: int | None) -> WarmUp:
        """Run windows of growing length, and adapt after each.

        Unless `iterations` fixes their total, they go on until the means have stopped moving.
        """
        windows = _FIRST_WINDOW * _WINDOW_GROWTH ** np.arange(_MOST_WINDOWS)
        if iterations is not None:
            windows = np.diff(np.round(iterations * np.linspace(0, 1, _FEWEST_WINDOWS + 2) ** 2))
        history = [self.points[:, None]]
        for number, window in enumerate(windows[windows > 0].astype(np.int64).tolist(), start=1):
            history.append(self.run(transition, window, f"Warm-up, window {number}"))
            before, latest = (draws[..., :FIRST_INTERCEPT].reshape(-1, 2) for draws in history[-2:])
            moving = np.abs(latest.mean(axis=0) - before.mean(axis=0)) >= _SETTLED_SHIFT * latest.std(axis=0)
            if iterations is None and number >= _FEWEST_WINDOWS and not moving.any():
                break
            transition = self.adapt(transition, history[-1], settled=False)
        draws = np.concatenate(history[-2:], axis=1)
        made = sum(each.shape[1] for each in history[1:])
        return WarmUp(self.adapt(transition, draws), draws.reshape(-1, draws.shape[2]), made)

    def adapt(self, transition: Transition, draws: Floats, settled: bool = True) -> Transition:
        """With proposals that are fitted to (chains, draws, parameters)."""
        likelihood, _, moves = transition
        if draws.shape[1] < _SHORTEST_WINDOW:
            return transition
        assert moves
        residuals = draws[..., FIRST_INTERCEPT:] - draws[..., :FIRST_INTERCEPT] @ moves.slopes.T
        # 1 - the autocorrelation is half the mean squared step over the variance. Its log grows with the moves made.
        variances = np.maximum(residuals.var(axis=(0, 1)), np.finfo(float).tiny)
        correlation = 1 - ((np.diff(residuals, axis=1) ** 2).mean(axis=(0, 1)) / (2 * variances)).min()
        growth = np.log(_RESIDUAL_CORRELATION) / np.log(np.clip(correlation, 0.05, 0.55))
        steps = min(math.ceil(moves.steps * growth), 2 * self.target.class_count)
        return Transition(likelihood, *self._fit_proposals(draws.reshape(-1, draws.shape[2]), steps, settled))

    def _fit_proposals(self, points: Floats, steps: int, settled: bool) -> tuple[Proposal, InterceptMoves]:
        """Regress the intercepts a on z = (beta, position), and smooth the draws of z.

        With few draws for the number of classes, the regression leans on Laplace's approximation. If that has the
        precision P, then a given z has the covariance P_aa^-1 and the slopes -P_aa^-1 P_az.
        """
        centre = points.mean(axis=0)
        z, a = slice(FIRST_INTERCEPT), slice(FIRST_INTERCEPT, None)
        precision = self._laplace_precision(centre, points[:, POSITION].std())
        covariance = np.linalg.inv(precision[a, a])
        slopes = -covariance @ precision[a, z]
        laplace_z = np.linalg.inv(precision[z, z] + precision[z, a] @ slopes)

        # N independent draws of d parameters give a normal that is off by d^2 / 4N, in Kullback-Leibler divergence.
        distinct = len(np.unique(points[:, BETA]))
        weight = distinct / (distinct + len(centre) ** 2 / 4) if distinct > _FEWEST_DISTINCT else 0.0
        centred = points - centre
        fitted_slopes = np.linalg.lstsq(centred[:, z], centred[:, a])[0].T
        residuals = centred[:, a] - centred[:, z] @ fitted_slopes.T
        slopes = np.ascontiguousarray(weight * fitted_slopes + (1 - weight) * slopes)
        covariance = weight * residuals.T @ residuals / len(points) + (1 - weight) * covariance
        root = _INFLATION * np.linalg.cholesky(covariance)
        mean = centre[a] - slopes @ centre[z]
        moves = InterceptMoves(mean, slopes, root, np.linalg.inv(root), steps)

        # Draws that are still on their way say little of the posterior's width, and Laplace's says more.
        laplace_share = 0.1 if settled else 0.7
        spread = laplace_share * laplace_z + (1 - laplace_share) * np.cov(points[:, z].T, ddof=0)
        rough = self._kernel_density(points[:, z], spread)
        return Proposal(rough, spread, _WALKING if settled else _WARM_UP_WALKING, _BLOCK), moves

    def _laplace_precision(self, point: Floats, position_sd: float) -> Floats:
        """Of a point's parameters. A uniform prior counts as a normal one of the same variance."""
        step = max(position_sd, 1.0 if self.target.rule == NEAREST else 0.05)
        positions = np.clip(point[POSITION] + np.array([-step, step]), *self._inside[:, POSITION])
        prior = np.diag([*(12 / self.target.prior.widths**2), *[INTERCEPT_SD**-2] * self.target.class_count])
        # The derivatives of beta, the position and every class's intercept by the point's parameters.
        unit = np.eye(len(point))
        jacobian = np.hstack([unit[:, :FIRST_INTERCEPT], intercepts_at(unit)])
        return jacobian @ (self._information(point, positions) + prior) @ jacobian.T

    def _kernel_density(self, points: Floats, covariance: Floats) -> GridDensity:
        """Of beta and position, with Scott's bandwidth. It follows a curved ridge, and a posterior with two modes."""
        margins = _GRID_MARGIN * np.sqrt(np.diag(covariance))
        low = np.maximum(points.min(axis=0) - margins, self.target.prior.lows)
        high = np.minimum(points.max(axis=0) + margins, self.target.prior.highs)
        box = Box.between(low, high)
        centres = points[evenly_spaced(len(points), _CENTRES)]
        bandwidth = len(np.unique(centres[:, BETA])) ** (-1 / 6)
        whitening = np.linalg.inv(bandwidth * np.linalg.cholesky(covariance))
        cells = np.stack(np.meshgrid(cell_centres(*box[:2], _CELLS), cell_centres(*box[2:], _CELLS), indexing="ij"), -1)
        cells, centres = (((each - low) @ whitening.T).astype(np.float32) for each in (cells, centres))
        squares = (cells[..., :1] - centres[:, 0]) ** 2 + (cells[..., 1:] - centres[:, 1]) ** 2
        # Student's kernel on 6 degrees of freedom, so that no tail is proposed too seldom.
        return GridDensity(box, np.log(np.square(np.square(1 / (1 + squares / 6))).sum(axis=-1, dtype=np.float64)))


def pseudo_chains(modes: PseudoModes, count: int, seeded: SeededWorkers) -> tuple[AdaptiveChains, PseudoLikelihood]:
    """On the pseudo-likelihood, whose votes are worked out once, on cells that cover the posterior of the reach."""
    target = modes.target
    starts = _modes_as_starts(modes, count, seeded.new_rng())
    ends = modes.reaches(modes.search().ranges(_SEARCH_DROP)[0])
    low, high = ends if target.rule == NEAREST else np.log(ends)
    box = widened(target, target.prior._replace(position_low=low, position_high=high), np.zeros(1))
    chains = AdaptiveChains(target._replace(prior=box), partial(_pseudo_information, modes), starts, seeded)
    return chains, PseudoLikelihood(modes.all_votes(fine_reaches(target.rule, box)))


def exact_chains(modes: PseudoModes, count: int, seeded: SeededWorkers) -> AdaptiveChains:
    """On the exact likelihood. They start at the pseudo-likelihood's reaches, with a beta below the transition."""
    target = modes.target
    rng = seeded.new_rng()
    starts = _modes_as_starts(modes, count, rng)
    # Below the transition, the mean-field model has the class shares p at the intercepts log p - 2 beta p.
    starts[:, BETA] = np.minimum(starts[:, BETA], _FIRST_BETA)
    sizes = np.bincount(target.graph.labels, target.graph.sizes, target.class_count) + 0.5
    intercepts = np.log(sizes) - 2 * starts[:, [BETA]] * sizes / sizes.sum()
    starts[:, FIRST_INTERCEPT:] = (intercepts - intercepts.mean(axis=1, keepdims=True))[:, :-1]
    return AdaptiveChains(target, partial(_exact_information, target, rng), starts, seeded)


def _modes_as_starts(modes: PseudoModes, count: int, rng: np.random.Generator) -> Floats:
    """Points at the modes of reaches that are drawn from a flattened posterior."""
    (log_reaches,), (heights,) = modes.search()
    reaches = modes.reaches(log_reaches)
    positions = reaches if modes.target.rule == NEAREST else log_reaches
    chances = np.exp(_START_TEMPERING * (heights - heights.max()))
    starts = []
    for node in rng.choice(len(reaches), count, p=chances / chances.sum()):
        mode = modes.at(reaches[node])
        starts.append([mode.beta, positions[node], *mode.intercepts[:-1]])
    return np.array(starts)


def _pseudo_information(modes: PseudoModes, point: Floats, positions: Floats) -> Floats:
    """The sum over rows i of the covariance of the derivatives of the logit of g, with g drawn from i's conditional.

    Those are F[i, g] by beta, beta dF[i, g] / d position, and the indicator of g by the intercepts.
    """
    votes, before, after = map(modes.votes, reaches_at(modes.target.rule, np.append(point[POSITION], positions)))
    logits = point[BETA] * votes + intercepts_at(point)
    chances = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    expected = modes.target.graph.sizes[:, None] * chances
    derivatives = np.array([votes, point[BETA] * (after - before) / np.ptp(positions)])
    derivatives -= (chances * derivatives).sum(axis=2, keepdims=True)
    weighted = expected * derivatives
    cross = weighted.sum(axis=1)
    of_intercepts = np.diag(expected.sum(axis=0)) - expected.T @ chances
    return np.block([[np.tensordot(weighted, derivatives, ([1, 2], [1, 2])), cross], [cross.T, of_intercepts]])


def _exact_information(target: Target, rng: np.random.Generator, point: Floats, positions: Floats) -> Floats:
    """The covariance of S, beta dS / d position and the class counts, over labellings that are drawn at the point."""
    reach, *sides = reaches_at(target.rule, np.append(point[POSITION], positions))
    sampler = LabelSampler(target, "cluster", reach, intercepts_at(point))
    sweeps = np.full(64 + 16 * len(point), 3)
    sweeps[0] = FEWEST_SWEEPS
    labellings = sampler.draw(np.full(len(sweeps), point[BETA]), sweeps, rng)
    own, before, after = sampler.agreements(labellings, *map(target.weights_at, sides))
    counts = np.array([np.bincount(labels, minlength=target.class_count) for labels in labellings])
    return np.cov(np.vstack([own, point[BETA] * (after - before) / np.ptp(positions), counts.T]))
