"""Draws from the posterior of a model that has one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats, Ints


class Draws(NamedTuple):
    betas: Floats
    reaches: Floats
    intercepts: Floats | None
    """(draws, classes)"""


@dataclass(frozen=True)
class Posterior:
    """Each array is shaped (chain, draw). The reach is rho, or k as whole numbers."""

    beta: Floats
    reach: Floats | Ints
    intercepts: Floats | None = None
    """(chain, draw, class code)"""

    @property
    def reach_name(self) -> str:
        return "k" if self.reach.dtype.kind == "i" else "rho"

    def thinned(self, most: int) -> Draws:
        """No more than `most` evenly spaced draws."""
        size = self.beta.size
        kept = np.linspace(0, size - 1, min(most, size)).astype(int)
        intercepts = None if self.intercepts is None else self.intercepts.reshape(size, -1)[kept]
        return Draws(
            self.beta.ravel()[kept].astype(np.float64), self.reach.ravel()[kept].astype(np.float64), intercepts
        )
