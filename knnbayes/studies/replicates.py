"""What the studies share: numbered tasks with their own random streams, run anywhere and resumable."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.store.checkpoint import Outcome, open_checkpoint
from knnbayes.studies.cores import on_cores
from knnbayes.studies.scheduler import on_cluster
from knnbayes.support.processes import ProcessPool
from knnbayes.support.wording import listed
from knnbayes.support.workers import INLINE, Workers

log = logging.getLogger(__name__)


class Task(Protocol):
    """A frozen dataclass that holds all its data, so that it can be sent to a worker and be fingerprinted."""

    @property
    def seed(self) -> int: ...

    def __call__(self, number: int) -> Outcome:
        """Arrays by name. `warnings` holds those of the fits."""


@dataclass(frozen=True)
class Runner:
    workers: Workers = INLINE
    checkpoint: Path | None = None
    scheduler: str | None = None
    """The address of a Dask cluster that takes the place of the workers."""
    pool: ProcessPool = field(default_factory=ProcessPool, compare=False, repr=False)
    """Shared by all the stages of a command. Its processes end with the runner."""

    def run(self, task: Task, count: int, stage: str, *other_settings: float, lengthy: bool = False) -> list[Outcome]:
        """The outcomes of the tasks 0 to `count` - 1. A checkpoint must also match in `other_settings`.

        `lengthy` says that the work is sure to repay a fork, which cannot wait until the first tasks have been timed.
        """
        study = task, count, other_settings
        with open_checkpoint(self.checkpoint, study, task.seed) if self.checkpoint else nullcontext() as checkpoint:
            outcomes = checkpoint.finished() if checkpoint else {}
            left = [number for number in range(count) if number not in outcomes]
            if outcomes:
                log.info(f"{self.checkpoint}: going on from {count - len(left):,} of {count:,} finished tasks.")
            if self.scheduler:
                results = on_cluster(task, left, self.scheduler)
            else:
                results = on_cores(task, left, self.workers.jobs, self.pool, lengthy)
            self.workers.report(stage, 0, len(left))
            with closing(results):
                for done, (number, outcome) in enumerate(results, start=1):
                    outcomes[number] = outcome
                    if checkpoint:
                        checkpoint.add(number, outcome)
                    self.workers.report(stage, done, len(left))
        return [outcomes[number] for number in range(count)]


def distinct_warnings(warnings: Iterable[str]) -> dict[str, str]:
    """One example of each kind. Warnings are of one kind if only their figures differ."""
    return {re.sub(r"[\d.,e+-]*\d", "", warning): warning for warning in reversed(list(warnings))}


def relay_warnings(outcomes: Sequence[Outcome], subject: str) -> None:
    kinds = [distinct_warnings(outcome["warnings"].tolist()) for outcome in outcomes]
    for kind, example in distinct_warnings(w for found in kinds for w in found.values()).items():
        log.warning(
            f"In {sum(kind in found for found in kinds):,} of {len(outcomes):,} {subject}, for example: {example}"
        )


def warn_of_lone_rows(training: Training) -> None:
    sizes = np.bincount(training.schema_labels, minlength=training.class_count)
    if lone := [name for name, size in zip(training.schema.classes, sizes, strict=True) if size == 1]:
        log.warning(f"Only one row has the class {listed(lone)}, so the fits that lack that row cannot learn it.")
