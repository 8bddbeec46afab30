"""Random streams that depend on a seed and a task's number, and never on which thread runs the task."""

import numpy as np


def stream(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def fresh_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))
