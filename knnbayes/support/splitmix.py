"""Steele, Lea and Flood's SplitMix64: random bits from one word of state, which a kernel can keep in a register."""

import numpy as np

from knnbayes.support.compiled import inlined


@inlined
def splitmix64(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next state, and 64 random bits. The bits are a one-to-one function of `state`, so they also hash it."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))
