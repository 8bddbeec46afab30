"""Many well separated classes: log Z from its ordered end alone.

Their posterior lies far above the jump, where the likelihood is a plateau with steep walls in the reach. The rounds of
rounds.py fail there in three ways. A ramp that rises from disorder lags by hundreds of log units, since each clump must
order on its own. A lone wrong label waits about as many cluster sweeps as there are classes to be put right. And a
spline through evenly spaced reaches overshoots at the walls, into false peaks.

So each reach is measured on its own, and only from above. An external field gives log Z at the highest beta. Cluster
and Gibbs sweeps in turn give its slope from there, down to where the likelihood has died away. Reaches are added where
the likelihood changes, and log L is linear between them.
"""

import math

import numpy as np

from knnbayes.neighbours.weights import NEAREST
from knnbayes.samplers.grid import DROP, GridDensity, cell_centres, cell_reaches
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.microcanonical.errors import (
    EVIDENCE_GOAL,
    POINTS,
    POSTERIOR_GOAL,
    RESAMPLES,
    SPACING,
    Errors,
    Goal,
    measured_errors,
    perturbed,
)
from knnbayes.samplers.microcanonical.ramps import Ramps
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import BETA, Box, Target, reach_at
from knnbayes.support.arrays import Floats, Ints

_FEWEST_CLASSES_FOR_K = 5
_FEWEST_CLASSES_FOR_RHO = 25
"""A kernel's likelihood is smooth in the reach, so up to about here the rounds cope, and are several times faster."""
_MOST_DISAGREEMENT = 20.0
"""The method is tried where S(y) comes within this of the number of rows. More makes the measurements noisy."""
_MOST_BETA = 40.0
_EDGE = 0.1
"""The posterior must have died away within this much of the jump's beta."""
_MOST_MASS_AT_EDGE = 0.002
_HOPELESS_MASS = 0.5
"""With this mass at the edge, the method gives up before the posterior is resolved."""
_MOST_FIRST_ERROR = 0.4
"""In posterior standard deviations, after the first repeats. Noisier tables need the links between reaches."""
_BETA_CELL, _RHO_CELLS = 0.02, 1024
_FIRST_NODES, _MOST_NODES = 9, 64
_FEWEST_REPEATS = 16
"""Over all the nodes, so that their spread shows the error."""
_MOST_REPEATS = 64
"""At each node."""
_MOST_MASS = 1 / 6
"""A gap between nodes is halved if it may hold this share of the posterior."""
_MOST_UNRESOLVED_MASS = 1 / 25
"""It is also halved if the mass that it holds is uncertain by this share."""
_FIELD_SWEEPS = 160
_BETA_RATIO = 1.04
"""Between one step of beta and the next."""
_SWEEPS = 4
"""Cluster sweeps at each step, and as many Gibbs sweeps."""
_TURNING_DROP = 7.0
"""Beta turns back when log L has fallen this far, before a clump can lose its order."""
_LIVE_DROP = 6.0
"""Only the nodes this near the peak are measured in full."""


def jump_beta(class_count: int) -> float:
    """Where the mean-field model with G > 2 classes jumps to order: (G - 1) / (G - 2) log(G - 1)."""
    return (class_count - 1) / (class_count - 2) * math.log(class_count - 1)


def try_separated(target: Target, seeded: SeededWorkers) -> "Separated | None":
    """The method with its posterior located, or None if the table does not suit it."""
    _, rule, class_count, prior = target
    fewest_classes = _FEWEST_CLASSES_FOR_K if rule == NEAREST else _FEWEST_CLASSES_FOR_RHO
    if class_count < fewest_classes or not 1.2 * jump_beta(class_count) < prior.beta_high <= _MOST_BETA:
        return None
    disagreement = target.rows - target.agreement_at(reach_at(rule, prior.position_low))
    # At the jump itself, about one label in G differs from its neighbours'.
    if disagreement > min(_MOST_DISAGREEMENT, target.rows / (2 * class_count)):
        return None
    method = Separated(target, seeded)
    return method if method.locate() else None


class Separated:
    """It answers as `Microcanonical` does. A *node* is a cell of the reach at which log L has been measured."""

    def __init__(self, target: Target, seeded: SeededWorkers) -> None:
        self._target = target
        self._seeded = seeded
        self._rng = seeded.new_rng()
        self._box = box = target.prior._replace(beta_low=jump_beta(target.class_count))
        self._betas = cell_centres(*box[:2], math.ceil(box.widths[BETA] / _BETA_CELL))
        self._reaches = cell_reaches(target.rule, box, _RHO_CELLS)
        self._steps = np.geomspace(
            box.beta_high, box.beta_low, math.ceil(math.log(box.beta_high / box.beta_low, _BETA_RATIO)) + 1
        )
        self._bounds: dict[int, Floats] = {}
        """For each node, an upper bound on log L, which is all that a hopeless one needs."""
        self._measured: dict[int, list[Floats]] = {}
        """For the others, repeats of `_log_likelihoods`."""

    def locate(self) -> bool:
        """Add nodes until they resolve the posterior. False if it comes near the jump, or is too noisy."""
        log_reaches = np.log(self._reaches)
        first = np.searchsorted(log_reaches, np.linspace(log_reaches[0], log_reaches[-1], _FIRST_NODES) - 1e-9)
        new: Ints = np.unique(first)
        while len(new) and len(self._bounds) < _MOST_NODES:
            self._measure(new, 0, "Locating the posterior")
            while len(promising := np.setdiff1d(self._live_nodes(), list(self._measured))):
                self._measure(promising, 1, "Locating the posterior")
            if self._mass_at_edge() > _HOPELESS_MASS:
                return False
            new = self._midpoints()
        if self._mass_at_edge() > _MOST_MASS_AT_EDGE:
            return False
        live = self._live_nodes()
        self._measure(live, max(math.ceil(_FEWEST_REPEATS / len(live)), 2), "Locating the posterior")
        return self._errors(False).total < _MOST_FIRST_ERROR

    def rough_posterior(self) -> GridDensity:
        """Cut to the cells of the reach that matter."""
        grid = self._grid()
        live = np.flatnonzero(grid.log_density.max(axis=0) >= grid.log_density.max() - DROP)
        low, high = self._box.position_low + np.array([live[0], live[-1] + 1]) * grid.cell_sizes()[1]
        return GridDensity(Box(*self._box[:2], low, high), grid.log_density[:, live[0] : live[-1] + 1])

    def posterior(self) -> tuple[GridDensity, Errors]:
        errors = self._refine(POSTERIOR_GOAL, evidence=False)
        return self.rough_posterior(), errors

    def evidence(self) -> tuple[float, Errors]:
        errors = self._refine(EVIDENCE_GOAL, evidence=True)
        return self._grid().log_mean_over(self._target.prior), errors

    def _refine(self, goal: Goal, evidence: bool) -> Errors:
        """Double the repeats until the error meets the goal."""
        repeats = max(map(len, self._measured.values()))
        while (errors := self._errors(evidence)).total > goal.accepted and repeats < _MOST_REPEATS:
            repeats *= 2
            nodes = np.union1d(self._live_nodes(), self._midpoints())
            self._measure(nodes, repeats, f"Measuring {'the evidence' if evidence else 'log Z'}, {repeats} repeats")
        return errors

    def _measure(self, nodes: Ints, repeats: int, stage: str) -> None:
        """Give each of these nodes its bound, and bring it up to so many repeats."""
        target = self._target
        rows = target.rows

        def run(node: int, seed: Seed) -> tuple[Floats, list[Floats]]:
            reach = self._reaches[node]
            ramps = Ramps(target, np.array([reach]), seed)
            observed = target.agreement_at(reach)
            bound = self._bounds.get(node)
            if bound is None:
                # log Z falls from the highest beta with the slope E[S], which is at most the number of rows.
                log_z = self._highest_log_z(ramps, rows).mean() - rows * (self._steps[0] - self._betas)
                bound = self._betas * observed - log_z
            done = self._measured.get(node, [])
            rngs = map(np.random.default_rng, seed.spawn(max(repeats - len(done), 0)))
            return bound, done + [self._log_likelihoods(ramps, reach, observed, rng) for rng in rngs]

        results = list(self._seeded.map(run, nodes.tolist(), stage))
        for node, (bound, measured) in zip(nodes.tolist(), results, strict=True):
            self._bounds[node] = bound
            if measured:
                self._measured[node] = measured

    def _highest_log_z(self, ramps: Ramps, agreement: float) -> Floats:
        """log Z at the highest beta, where the mean of S is `agreement`, from each direction of the external field.

        S hardly varies there, so K is Poisson with the mean beta S. Equating that chance of K to its term of the
        series, beta^K Z_K / (K! Z), gives log Z = log Z_K - K log S + beta S.
        """
        beta = self._steps[0]
        count = round(beta * agreement)
        return ramps.log_z_by_field(count, _FIELD_SWEEPS) - count * math.log(agreement) + beta * agreement

    def _log_likelihoods(self, ramps: Ramps, reach: float, observed: float, rng: np.random.Generator) -> Floats:
        """(2, betas): log L(beta) = log L(highest beta) - the integral from beta up to there of (S(y) - E[S]).

        Row 0 is from sweeps as beta rises, and row 1 as it falls. Below the turn E[S] is held constant,
        which can only overstate L.
        """
        cluster, gibbs = (LabelSampler(self._target, name, reach) for name in ("cluster", "gibbs"))
        gibbs.labels[:] = 0

        def mean_agreement(beta: float) -> float:
            cluster.labels[:] = gibbs.labels
            gibbs.labels[:] = cluster.draw(np.array([beta]), np.array([_SWEEPS]), rng)[0]
            return float(gibbs.agreements(gibbs.draw(np.full(_SWEEPS, beta), np.ones(_SWEEPS, np.int64), rng)).mean())

        falling = []
        drop = 0.0
        for beta in self._steps:
            falling.append(mean_agreement(beta))
            drop = max(drop + (observed - falling[-1]) * beta * math.log(_BETA_RATIO), 0.0)
            if drop > _TURNING_DROP:
                break
        visited = self._steps[: len(falling)][::-1]
        rising = [mean_agreement(beta) for beta in visited]

        slopes = observed - np.array([rising, falling[::-1]]) @ _linear_weights(visited, self._betas)
        integrals = (np.cumsum(slopes[:, ::-1], axis=1)[:, ::-1] - slopes / 2) * (self._betas[1] - self._betas[0])
        highest = self._steps[0] * observed - self._highest_log_z(ramps, falling[0])[::-1]
        return highest[:, None] - integrals

    def _nodes(self) -> tuple[Ints, Floats]:
        """The nodes in order, and (nodes, betas) their mean log L, or its bound."""
        curves = self._bounds | {node: np.mean(repeats, axis=(0, 1)) for node, repeats in self._measured.items()}
        return np.array(sorted(curves)), np.array([curves[node] for node in sorted(curves)])

    def _grid(self) -> GridDensity:
        nodes, log_likelihoods = self._nodes()
        return GridDensity(self._box, log_likelihoods.T @ _linear_weights(nodes, np.arange(len(self._reaches))))

    def _mass_at_edge(self) -> float:
        """The posterior probability of a beta within `_EDGE` of the jump."""
        return float(self._grid().masses()[self._betas < self._box.beta_low + _EDGE].sum())

    def _heights(self) -> tuple[Ints, Floats]:
        """The nodes in order, and the marginal density at each, over the highest."""
        nodes, log_likelihoods = self._nodes()
        logs = np.logaddexp.reduce(log_likelihoods, axis=1)
        return nodes, np.exp(logs - logs.max())

    def _live_nodes(self) -> Ints:
        """Those whose marginal log density is within `_LIVE_DROP` of the highest."""
        nodes, heights = self._heights()
        return nodes[heights > math.exp(-_LIVE_DROP)]

    def _midpoints(self) -> Ints:
        """New nodes, which bisect the gaps whose posterior mass is too large or too uncertain."""
        nodes, heights = self._heights()
        widths = np.diff(nodes)
        most_masses = widths * np.maximum(heights[1:], heights[:-1])
        unresolved = widths * np.abs(np.diff(heights))
        trapezium_mass = widths @ (heights[1:] + heights[:-1]) / 2
        wide = (most_masses > _MOST_MASS * trapezium_mass) | (unresolved > _MOST_UNRESOLVED_MASS * trapezium_mass)
        return (nodes[:-1] + widths // 2)[wide & (widths > 1)]

    def _errors(self, of_evidence: bool) -> Errors:
        """What the repeats' noise and the nodes' spacing do to the posterior, or to the log evidence."""
        grid = self._grid()
        rows, cells = np.unravel_index(grid.draw_cells(self._rng, POINTS), grid.log_density.shape)
        nodes, log_likelihoods = self._nodes()
        weights = _linear_weights(nodes, cells)
        changes = np.zeros(1)
        for node, weight in zip(nodes, weights, strict=True):
            if node in self._measured:
                repeats = np.array(self._measured[node])[None, ..., rows]
                signs = self._rng.choice([-1.0, 1.0], (RESAMPLES, *repeats.shape[:2]))
                changes = changes + weight * perturbed(repeats, signs)[:, 0]
        # Interpolating L itself errs the other way. The truth lies about halfway, which is twice a spline's share.
        with np.errstate(divide="ignore"):
            linear_in_l = np.logaddexp.reduce(np.log(weights) + log_likelihoods[:, rows])
        changes[SPACING] = 2 * (linear_in_l - grid.log_density[rows, cells])
        return measured_errors(changes, np.column_stack([rows, cells]), of_evidence)


def _linear_weights(nodes: Floats | Ints, points: Floats | Ints) -> Floats:
    """(nodes, points): the weights of linear interpolation, which is constant beyond the ends."""
    return np.array([np.interp(points, nodes, unit) for unit in np.eye(len(nodes))])
