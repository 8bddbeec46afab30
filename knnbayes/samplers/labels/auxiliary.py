"""One face for the three label samplers."""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.bonds import Links, links_at
from knnbayes.samplers.labels.cluster import cluster_sweeps
from knnbayes.samplers.labels.gibbs import gibbs_sweeps
from knnbayes.samplers.labels.perfect import perfect_draw
from knnbayes.samplers.labels.state import Labelling, agreement, observed_labelling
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
    sweeps: int,
    rng: np.random.Generator,
    gibbs: bool | None,
    perfect: bool | None,
) -> bool:
    """Move `state` towards a draw from exp(beta S(y)) / Z. False means that a perfect draw did not coalesce."""
    if perfect is not None:
        return perfect_draw(graph, links, state, beta, rng)
    if gibbs is not None:
        gibbs_sweeps(graph, links.weights, state, beta, sweeps, rng)
    else:
        cluster_sweeps(graph, (links, links), (beta, 0.0), state, sweeps, rng)
    return True


class LabelSampler:
    """Labellings at one reach, for code outside the kernels."""

    def __init__(self, target: Target, name: str, reach: float) -> None:
        self._graph, self._switches = target.graph, LABEL_SAMPLERS[name]
        self._links = links_at(target.graph, target.rule, float(reach))
        self.state = observed_labelling(target.graph, target.class_count)

    def trace(self, betas: Floats, sweeps: Ints, rng: np.random.Generator, *others: Weights) -> Floats:
        """Make `sweeps[t]` sweeps at `betas[t]`, for each t in turn, and measure the agreement after each.

        The first column of the result is under this reach's weights. Up to two more are under `others`.
        """
        watched = (self._links.weights, *others, self._links.weights, self._links.weights)[:3]
        agreements = np.empty((len(betas), 1 + len(others)))
        if not _trace(self._graph, watched, self._links, self.state, betas, sweeps, rng, agreements, *self._switches):
            raise no_coalescence(betas.max())
        return agreements


def no_coalescence(beta: float) -> InputError:
    return InputError(
        f"the perfect sampler did not coalesce at beta = {beta:.3g}: use --aux-sampler cluster, or a lower --beta-max"
    )


@kernel
def _trace(
    graph: Graph,
    watched: tuple[Weights, ...],
    links: Links,
    state: Labelling,
    betas: Floats,
    sweeps: Ints,
    rng: np.random.Generator,
    agreements: Floats,
    gibbs: bool | None,
    perfect: bool | None,
) -> bool:
    for step in range(len(betas)):
        if not draw_labels(graph, links, state, betas[step], sweeps[step], rng, gibbs, perfect):
            return False
        for column in range(agreements.shape[1]):
            agreements[step, column] = agreement(graph, watched[column], state)
    return True
