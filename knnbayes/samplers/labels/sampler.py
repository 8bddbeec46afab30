"""One face for the three label samplers of --aux-sampler."""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.agreement import Labelling, agreements, observed_labelling
from knnbayes.samplers.labels.bonds import Links, links_at
from knnbayes.samplers.labels.cluster import cluster_sweeps, counted_sweeps
from knnbayes.samplers.labels.gibbs import gibbs_sweeps
from knnbayes.samplers.labels.perfect import perfect_draw
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.errors import InputError

LABEL_SAMPLERS: dict[str, tuple[bool | None, bool | None]] = {
    "cluster": (None, None),
    "gibbs": (True, None),
    "perfect": (None, True),
}
"""The `gibbs` and `perfect` arguments of `draw_labels`. numba drops a branch whose switch is None, so a first run
compiles only the sampler that it uses."""


@kernel
def draw_labels(
    graph: Graph,
    links: Links,
    state: Labelling,
    beta: float,
    intercepts: Floats,
    sweeps: int,
    rng: np.random.Generator,
    gibbs: bool | None,
    perfect: bool | None,
) -> bool:
    """Move `state` towards a draw from exp(beta S(y) + sum over i of intercepts[y_i]) / Z.

    False means that a perfect draw did not coalesce. Perfect draws need intercepts of 0.
    """
    if perfect is not None:
        return perfect_draw(graph, links, state, beta, rng)
    if gibbs is not None:
        gibbs_sweeps(graph, links.weights, state, beta, intercepts, sweeps, rng)
    else:
        cluster_sweeps(graph, (links, links), (beta, 0.0), intercepts, state, sweeps, rng)
    return True


class LabelSampler:
    """Labellings at one reach, for code outside the kernels. `labels` start as the observed ones."""

    def __init__(self, target: Target, name: str, reach: float, intercepts: Floats | None = None) -> None:
        self._graph = target.graph
        self._switches = LABEL_SAMPLERS[name]
        self._links = links_at(target.graph, target.rule, float(reach))
        self.intercepts = np.zeros(target.class_count) if intercepts is None else np.array(intercepts, float)
        self._state = observed_labelling(target.graph, target.class_count)
        self.labels = self._state.labels

    def draw(self, betas: Floats, sweeps: Ints, rng: np.random.Generator) -> Ints:
        """(steps, rows): the labels after `sweeps[t]` more sweeps at `betas[t]`, for each step t in turn."""
        labellings = np.empty((len(betas), len(self.labels)), np.uint32)
        model = self._graph, self._links, self._state, betas, self.intercepts
        if not _draw_many(*model, sweeps, rng, labellings, *self._switches):
            raise no_coalescence(betas.max())
        return labellings

    def draw_with_bonds(self, count: int, sweeps: Ints, rng: np.random.Generator) -> Ints:
        """As `draw`, by cluster sweeps that each make `count` bonds."""
        labellings = np.empty((len(sweeps), 1, len(self.labels)), np.uint32)
        for length, kept in zip(sweeps.tolist(), labellings, strict=True):
            counts = np.full(length, count)
            model = self._graph, self._links, self._state
            counted_sweeps(*model, counts, length, int(rng.integers(2**63)), counts.copy(), kept, self.intercepts)
            kept[0] = self.labels
        return labellings[:, 0]

    def agreements(self, labellings: Ints, *others: Weights) -> Floats:
        """S of each labelling: a line under this reach's weights, and one under each of up to two `others`."""
        return agreements(self._graph, (self._links.weights, *others), self._state, labellings)


def no_coalescence(beta: float) -> InputError:
    return InputError(
        f"the perfect sampler did not coalesce at beta = {beta:.3g}: use `aux_sampler=cluster`, or a lower `beta_max`"
    )


@kernel
def _draw_many(
    graph: Graph,
    links: Links,
    state: Labelling,
    betas: Floats,
    intercepts: Floats,
    sweeps: Ints,
    rng: np.random.Generator,
    labellings: Ints,
    gibbs: bool | None,
    perfect: bool | None,
) -> bool:
    for step in range(len(betas)):
        if not draw_labels(graph, links, state, betas[step], intercepts, sweeps[step], rng, gibbs, perfect):
            return False
        for row in range(len(state.labels)):
            labellings[step, row] = state.labels[row]
    return True
