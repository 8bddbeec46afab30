"""One round: ramps on every part of the graph at every node of the reach, and the series that they give."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from knnbayes.samplers.grid import ReachAxis
from knnbayes.samplers.lattice import OWN
from knnbayes.samplers.microcanonical.ramps import Effort, Measurements, Ramps, Schedule
from knnbayes.samplers.microcanonical.series import Series, fit_series
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats


class Part(Protocol):
    """A sum of exp(beta S) over labellings, which ramps can measure."""

    @property
    def target(self) -> Target: ...

    def ramps(self, reaches: Floats, seed: Seed) -> Ramps: ...

    def series(
        self, axis: ReachAxis, schedule: Schedule, measured: Measurements, rng: np.random.Generator
    ) -> Series: ...


class FreePart(NamedTuple):
    """Z of one connected part of the graph, which sums over all its labels."""

    target: Target

    def ramps(self, reaches: Floats, seed: Seed) -> Ramps:
        return Ramps(self.target, reaches, seed)

    def series(self, axis: ReachAxis, schedule: Schedule, measured: Measurements, rng: np.random.Generator) -> Series:
        return fit_series(self.target.rows, self.target.class_count, axis, schedule, measured, rng)


@dataclass
class Round:
    """It can be measured again and again, and keeps all that it has measured."""

    axis: ReachAxis
    parts: list[Part]
    schedules: list[Schedule]
    effort: Effort
    tasks_per_node: int
    repeats: int = 0
    """That each task has made so far."""
    _results: dict[tuple[int, int], list[Measurements]] = field(default_factory=lambda: defaultdict(list))
    """By part and node."""

    def measure(
        self, repeats: int, seeded: SeededWorkers, rng: np.random.Generator, stage: str
    ) -> tuple[list[Series], float]:
        """Add repeats. Gives each part's series from all the repeats, and their work in attempts to make a bond."""
        nodes = len(self.axis.nodes)

        def run(place: tuple[int, int, int], seed: Seed) -> Measurements:
            part, node, _ = place
            ramps = self.parts[part].ramps(self.axis.with_neighbours(node), seed)
            return ramps.run(self.schedules[part], self.effort, repeats)

        places = list(itertools.product(range(len(self.parts)), range(nodes), range(self.tasks_per_node)))
        results = seeded.map(run, places, stage)
        for place, result in zip(places, results, strict=True):
            self._results[place[:2]].append(result)
        self.repeats += repeats

        series = []
        attempts = 0.0
        for number, (part, schedule) in enumerate(zip(self.parts, self.schedules, strict=True)):
            by_node = [map(np.concatenate, zip(*self._results[number, node], strict=True)) for node in range(nodes)]
            measured = Measurements(*map(np.array, zip(*by_node, strict=True)))
            series.append(part.series(self.axis, schedule, measured, rng))
            # K bonds take K rows / S attempts, and labelling the clusters costs about one more for each row.
            per_sweep = part.target.rows * (schedule.edges[1:, None] / np.exp(measured.slopes[..., OWN]) + 1)
            attempts += per_sweep.sum() * self.effort.sweeps_between * (1.5 if schedule.field_edge else 1)
        return series, attempts
