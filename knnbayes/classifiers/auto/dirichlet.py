"""Draws of the class probabilities at a point, from their means and spreads.

Each class gets a gamma variable, and a draw is their shares, as in a Dirichlet distribution. Unlike noise on the
logits, this leaves a rare class a real chance of being absent, and of being several times commoner than its mean.
"""

from functools import cache

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.tilting import tilted

DRAW_COUNT = 251
"""A prime, so that every multiple of a lattice's generator visits each stratum once."""
LEAST_SHAPE = 0.1
"""Below this, the mean would hang on draws beyond the last stratum, and a 95% interval would shrink to zero."""
_SHAPES = np.geomspace(LEAST_SHAPE, 1e4, 41)
"""The gamma quantiles are tabulated at these. Beyond the last, they keep their standardised values."""


def dirichlet_draws(means: Floats, shapes: Floats, generators: Ints) -> Floats:
    """(points, classes, draws). Class g takes stratum d * generators[g] of its gamma distribution in draw d."""
    strata = np.outer(generators, np.arange(DRAW_COUNT)) % DRAW_COUNT
    places = np.interp(np.log(shapes), np.log(_SHAPES), np.arange(len(_SHAPES)))
    narrowing = np.sqrt(np.minimum(_SHAPES[-1] / shapes, 1))
    draws = _gamma_draws(np.ascontiguousarray(means), places, narrowing, strata.astype(np.uint64), _unit_quantiles())
    return tilted(draws, means)


def lattice(class_count: int) -> Ints:
    """The generators of a rank-1 lattice, built component by component: it is far more even than random points.

    Each class in turn takes the generator z that minimises the sum over draws d of the product, over the classes so
    far, of 1 + B(d z / DRAW_COUNT mod 1) / 2. B(x) = x^2 - x + 1/6 is Bernoulli's second polynomial.
    """
    steps = np.outer(np.arange(1, DRAW_COUNT), np.arange(DRAW_COUNT)) % DRAW_COUNT / DRAW_COUNT
    factors = 1 + 0.5 * (steps**2 - steps + 1 / 6)
    products = np.ones(DRAW_COUNT)
    generators = np.empty(class_count, np.int64)
    for place in range(class_count):
        best = np.argmin((factors @ products / products.sum()).round(12))
        generators[place] = best + 1
        products = products * factors[best]
    return generators


@cache
def _unit_quantiles() -> Floats:
    """(shapes, strata): the middle of each stratum of a gamma distribution, scaled to a mean of 1."""
    from scipy.special import gammaincinv

    quantiles = gammaincinv(_SHAPES[:, None], (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT)
    return quantiles / quantiles.mean(axis=1, keepdims=True)


@kernel
def _gamma_draws(means: Floats, places: Floats, narrowing: Floats, strata: Ints, quantiles: Floats) -> Floats:
    """(points, classes, draws): gamma variables with these `means`, in the order of each class's `strata`.

    `places` are fractional rows of the table of `quantiles`, which is interpolated. `narrowing` draws a variable in
    towards its mean, for a shape beyond the table's last.
    """
    draws = np.empty((*means.shape, DRAW_COUNT))
    for point in range(len(means)):
        for label in range(means.shape[1]):
            below = min(int(places[point, label]), len(quantiles) - 2)
            part = places[point, label] - below
            mean = means[point, label]
            kept = narrowing[point, label]
            for draw, stratum in enumerate(strata[label]):
                unit = (1 - part) * quantiles[below, stratum] + part * quantiles[below + 1, stratum]
                draws[point, label, draw] = mean * (kept * unit + (1 - kept))
    return draws
