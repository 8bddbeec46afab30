"""Independent tasks, run on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from knnbayes.support.blas import limit_this_thread

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, its tasks done and its tasks in all."""

ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""For the environment of a process that has not loaded NumPy yet. Cores belong to `jobs`, and one thread also makes
BLAS's sums the same on any number of cores."""
_QUEUED_PER_THREAD = 8


def available_cores() -> int:
    """The cores that this process may use, which under a batch scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Each task carries its own random stream, so results never depend on `jobs`."""

    jobs: int = 0
    """Threads to use. With none, tasks run in the calling thread, as they do inside a larger task."""
    progress: Progress | None = None

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], stage: str) -> Iterator[Result]:
        """Yield `task(item)` for each item, in order."""
        self.report(stage, 0, len(items))
        for done, result in enumerate(self._results(task, items), start=1):
            self.report(stage, done, len(items))
            yield result

    def report(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if not self.jobs:
            yield from map(task, items)
            return
        # Even one job gets a thread of its own: a thread inside a compiled kernel cannot answer Ctrl-C.
        pool = ThreadPoolExecutor(self.jobs, initializer=limit_this_thread)
        queued: deque[Future[Result]] = deque()
        try:
            for item in items:
                queued.append(pool.submit(task, item))
                if len(queued) > _QUEUED_PER_THREAD * self.jobs:
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


INLINE = Workers()
