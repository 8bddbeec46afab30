"""All that a model file holds."""

from dataclasses import dataclass

from knnbayes.classifiers.bundle import Fitted
from knnbayes.features.dataset import Training
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints


@dataclass(frozen=True)
class StoredModel:
    settings: Settings
    seed: int
    training: Training
    fitted: Fitted
    held_out_rows: Ints
    """All the training rows, or an evenly spaced sample of a large table."""
    held_out: Floats
    """(held-out rows, class codes): the probabilities of each, had the labels of its group been unknown."""
    nearest_distances: Floats
    """From evenly spaced training rows to the nearest row of another group."""
    learned_novelty: bool
    """Whether novelty is measured in learned metrics, and not by that distance."""
    reading_warnings: tuple[str, ...]
    log_likelihood: Floats | None = None
    """(chain, draw, row), for other programs, so with the rows in the order of the user's table."""
