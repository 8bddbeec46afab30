"""`--permutations`: the same cross-validation with labels that have nothing to do with the features."""

from dataclasses import replace

import numpy as np

from knnbayes.features.dataset import Training


def permuted(training: Training, rng: np.random.Generator) -> Training:
    """Each unit takes the labels of another, stretched to its own size, so that labels stay as clumped as they were.

    A block's labels keep their order in time, and a group's fall on its rows at random. A sampling weight goes with its
    label, since samples are most often drawn by class.
    """
    units = training.units
    order = np.lexsort((rng.random(len(units)), units if training.times is None else training.times, units))
    sizes = np.bincount(units)
    starts = np.cumsum(sizes) - sizes
    own = units[order]
    other = rng.permutation(len(sizes))[own]
    way_through = (np.arange(len(units)) - starts[own] + 0.5) / sizes[own]
    donors = order[starts[other] + (way_through * sizes[other]).astype(int)]
    donors = donors[np.argsort(order)]
    weights = None if training.weights is None else training.weights[donors]
    return replace(training, labels=training.labels[donors], weights=weights)
