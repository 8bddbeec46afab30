"""The threads and the random streams that a method runs on."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from knnbayes.support.workers import Item, Result, Workers

Seed = np.random.SeedSequence


class SeededWorkers(NamedTuple):
    """Streams are handed out in the order in which they are asked for, so results never depend on the threads."""

    seeds: Seed
    workers: Workers

    def new_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seeds.spawn(1)[0])

    def map(self, task: Callable[[Item, Seed], Result], items: Sequence[Item], stage: str) -> Iterator[Result]:
        """Yield `task(item, seed)` for each item, in order, each with a new seed."""
        pairs = list(zip(items, self.seeds.spawn(len(items)), strict=True))
        return self.workers.map(lambda pair: task(*pair), pairs, stage)
