"""What the studies share: numbered tasks with their own random streams, resumable, run here or on a Dask cluster."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from knnbayes.findings import Finding, tell, warning
from knnbayes.store.checkpoint import Outcome, open_checkpoint
from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.pool import on_cores
from knnbayes.support.workers import INLINE, Workers, one_blas_thread
from knnbayes.version import __version__

_SECONDS_TO_CONNECT = 15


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

    def run(self, task: Task, count: int, stage: str) -> list[Outcome]:
        """The outcomes of the tasks 0 to `count` - 1."""
        study = task, count
        with open_checkpoint(self.checkpoint, study, task.seed) if self.checkpoint else nullcontext() as checkpoint:
            outcomes = checkpoint.finished() if checkpoint else {}
            left = [number for number in range(count) if number not in outcomes]
            if outcomes:
                found = f"{self.checkpoint}: going on from {count - len(left):,} of {count:,} finished tasks."
                tell(Finding("checkpoint", found))
            if self.scheduler:
                results = on_cluster(task, left, self.scheduler)
            else:
                results = on_cores(task, left, self.workers.jobs)
            self.workers.report(stage, 0, len(left))
            with closing(results):
                for done, (number, outcome) in enumerate(results, start=1):
                    outcomes[number] = outcome
                    if checkpoint:
                        checkpoint.add(number, outcome)
                    self.workers.report(stage, done, len(left))
        return [outcomes[number] for number in range(count)]


def gathered(outcomes: Sequence[Outcome], name: str) -> np.ndarray:
    return np.concatenate([outcome[name] for outcome in outcomes])


def on_cluster(
    task: Callable[[int], Any], numbers: Sequence[int], address: str
) -> Generator[tuple[int, Any], None, None]:
    """Each number with its result, in the order in which they finish."""
    distributed = import_extra("distributed", "dask", "`scheduler`")
    with _silenced("distributed", "tornado", "asyncio"):
        try:
            client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at `scheduler={address}`: {error}") from error
        try:
            if not client.nthreads():
                found = f"The scheduler at {address} has no workers yet."
                tell(warning("no workers", found, "The study waits for one.", "Start one with dask worker."))
            # The data travel once, as the result of a task: unlike scattered data, that survives a worker's death.
            shipped = client.submit(_identity, _VersionedTask(task, __version__), pure=False)
            futures = [client.submit(_run, shipped, number, pure=False, priority=-number) for number in numbers]
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()
        except distributed.KilledWorker as error:
            raise ConnectionError(0, "one task killed several Dask workers: give them more memory", address) from error
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or client.status != "running":
                raise ConnectionError(0, "the Dask scheduler was lost: start it and run again", address) from error
            raise
        finally:
            client.close()


@contextmanager
def _silenced(*names: str) -> Iterator[None]:
    """These libraries log a traceback for each broken connection, of which one line tells the user."""
    loggers = [logging.getLogger(name) for name in list(logging.root.manager.loggerDict) if name.startswith(names)]
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@dataclass
class _VersionedTask:
    task: Callable[[int], Any]
    version: str


def _identity(shipped: _VersionedTask) -> _VersionedTask:
    return shipped


def _run(shipped: _VersionedTask, number: int) -> tuple[int, Any]:
    if shipped.version != __version__:
        raise InputError(f"a Dask worker has knnbayes {__version__}, and this is {shipped.version}: install the same")
    one_blas_thread()  # Never lifted, as the worker's other threads may be in tasks of their own.
    return number, shipped.task(number)
