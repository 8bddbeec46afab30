"""Numbered tasks on this machine's cores: on threads, and in worker processes where those repay their start-up.

Fits to small tables are mostly Python, so threads wait for one another at the interpreter's lock. The calling thread
hands out batches of tasks and computes nothing, which leaves it free to answer Ctrl-C.
"""

import logging
import math
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from typing import Any

from knnbayes.support.memory import usable_memory
from knnbayes.support.processes import ProcessPool
from knnbayes.support.workers import available_cores, limit_this_thread

log = logging.getLogger(__name__)

_START_UP_SECONDS = 1.0
"""For a fresh interpreter to import the package and load its kernels."""
_LEAST_SAVING_SECONDS = 0.5
_WARM_UP_SECONDS = 0.3
"""The first tasks load kernels, so this much of a study says nothing of its pace."""
_LEAST_MEASURED_SECONDS = 0.3
_SECONDS_BETWEEN_LOOKS = 0.1
_GOOD_EFFICIENCY = 0.9
"""Threads that each keep this share of a core busy do not hinder one another."""
_PILOT_THREADS = 2
"""A task cannot leave its thread. So only these start at once, or 16 threads would take all of ten folds."""
_THREAD_BATCH_SECONDS = 0.05
_PROCESS_BATCH_SECONDS = 0.4
_INTERPRETER_BYTES = 200e6


def seconds_saved(waiting: int, task_seconds: float, threads: int, efficiency: float, cores: int) -> float:
    """How much sooner the waiting tasks would end if fresh processes were started now.

    A task takes d = `task_seconds` on each of t = `threads`, which use a share e = `efficiency` of a core each. So
    it would take e d in a process. With n = `waiting`, c = `cores` and a start-up of s, during which one job works:

        on threads:    ceil(n / c) d  if e is good, and otherwise  n d / t,  as more threads would not help
        in processes:  s + ceil((n - s / (e d)) / c) e d
    """
    if efficiency >= _GOOD_EFFICIENCY:
        on_threads = math.ceil(waiting / cores) * task_seconds
    else:
        on_threads = waiting * task_seconds / threads
    alone = max(min(efficiency, 1) * task_seconds, 1e-9)
    left_after_start_up = max(waiting - _START_UP_SECONDS / alone, 0)
    in_processes = _START_UP_SECONDS + math.ceil(left_after_start_up / cores) * alone
    return on_threads - in_processes


class Pace:
    """How fast some threads go through their tasks, and how much CPU time they get. Starts after a warm-up."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._starts_at = time.monotonic() + _WARM_UP_SECONDS
        self._start: tuple[float, float, int] | None = None

    def measure(self, finished: int) -> tuple[float, float] | None:
        """The seconds that a task takes, at least, and a thread's share of a core. None while it is too soon."""
        now = time.monotonic()
        cpu = time.process_time()
        if self._start is None:
            if now >= self._starts_at:
                self._start = now, cpu, finished
            return None
        then, cpu_then, finished_then = self._start
        if now - then < _LEAST_MEASURED_SECONDS:
            return None
        thread_seconds = self.threads * (now - then)
        tasks_touched = finished - finished_then + self.threads
        return thread_seconds / tasks_touched, (cpu - cpu_then) / thread_seconds


def on_cores(
    task: Callable[[int], Any], numbers: Sequence[int], jobs: int, pool: ProcessPool, lengthy: bool
) -> Generator[tuple[int, Any], None, None]:
    """Each number with its result, in the order in which they finish. Idle workers stay in `pool` for a next stage."""
    if not jobs:
        yield from ((number, task(number)) for number in numbers)
        return
    threads = ThreadPoolExecutor(jobs, initializer=limit_this_thread)
    try:
        yield from _Dispatcher(task, numbers, jobs, threads, pool).results(lengthy)
    except BaseException:
        pool.close()
        raise
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class _Dispatcher:
    def __init__(
        self,
        task: Callable[[int], Any],
        numbers: Sequence[int],
        jobs: int,
        threads: ThreadPoolExecutor,
        pool: ProcessPool,
    ) -> None:
        self.task = task
        self.jobs = jobs
        self.threads = threads
        self.pool = pool
        self.waiting = deque(numbers)
        self.on_threads: dict[Future[Any], list[int]] = {}
        self.in_processes: dict[Future[Any], list[int]] = {}
        self.finished = 0
        self.finished_seconds = 0.0
        self.latest_task_seconds = 0.0
        self.pace = Pace(min(jobs, _PILOT_THREADS))
        self.cores = min(jobs, available_cores(), len(numbers))
        self.pickled = pickle.dumps(task, pickle.HIGHEST_PROTOCOL) if self.cores > 1 else b""
        # Half of the memory is left for the work itself. Each process has the task as bytes and as objects.
        affordable = int(usable_memory() / 2 / (_INTERPRETER_BYTES + 2 * len(self.pickled)))
        self.processes = max(min(self.cores, affordable) - 1, 0)
        """How many workers may join this process."""

    def results(self, lengthy: bool) -> Iterator[tuple[int, Any]]:
        total = len(self.waiting)
        if self.pool.size < self.processes:
            self.pool.close()
        # A fork is safe only now, before any thread is inside a task.
        may_fork = lengthy and self.pool.may_fork
        while self.finished < total:
            try:
                if self.processes and not self.pool.size and (may_fork or self._processes_repay()):
                    self._start_processes(may_fork)
                self._hand_out()
                yield from self._collect()
            except BrokenExecutor:
                self._give_up_processes()

    def _processes_repay(self) -> bool:
        if not (measured := self.pace.measure(self.finished)):
            return False
        task_seconds, efficiency = measured
        waiting = len(self.waiting)
        # The first tasks may only be slow to load or compile. They speak for few others, and later ones overrule them.
        if self.finished <= _PILOT_THREADS:
            waiting = min(waiting, 4 * _PILOT_THREADS)
        else:
            task_seconds = min(task_seconds, self.latest_task_seconds)
        saving = seconds_saved(waiting, task_seconds, self.pace.threads, efficiency, self.processes + 1)
        if saving > _LEAST_SAVING_SECONDS:
            return True
        if self.pace.threads < self.cores and (self.finished or efficiency >= _GOOD_EFFICIENCY):
            self.pace = Pace(self.cores)
        return False

    def _start_processes(self, fork: bool) -> None:
        self.pool.start(self.processes, fork)
        # An empty batch makes a worker import what it needs, so that no task waits for one that is starting.
        for _ in range(self.processes):
            self.in_processes[self.pool.submit(_run_pickled, self.pickled, [])] = []

    def _give_up_processes(self) -> None:
        log.warning(
            "A worker process ended or could not start, so the work goes on in threads, with the same results. "
            "If memory is short, lower --jobs."
        )
        self.pool.close()
        self.processes = 0
        for batch in self.in_processes.values():
            self.waiting.extendleft(reversed(batch))
        self.in_processes.clear()

    def _hand_out(self) -> None:
        processes = self.processes if self.pool.size else 0
        if processes:
            threads = self.cores - processes
        elif self.processes:  # They may yet be started.
            threads = self.pace.threads
        else:
            threads = self.jobs
        while self.waiting and len(self.on_threads) < threads:
            self._submit(self.on_threads, _THREAD_BATCH_SECONDS, self.threads, _run, self.task)
        while self.waiting and len(self.in_processes) < processes:
            self._submit(self.in_processes, _PROCESS_BATCH_SECONDS, self.pool, _run_pickled, self.pickled)

    def _submit(self, running: dict[Future[Any], list[int]], seconds: float, executor: Any, *call: Any) -> None:
        """A batch of about `seconds`: smaller while few tasks have been timed, and so that the jobs end together."""
        by_time = int(seconds * self.finished / self.finished_seconds) if self.finished_seconds else 1
        size = max(min(by_time, self.finished // 4, len(self.waiting) // (2 * self.cores)), 1)
        batch = [self.waiting[place] for place in range(size)]
        running[executor.submit(*call, batch)] = batch
        for _ in batch:  # Only now, as a broken pool refuses the batch.
            self.waiting.popleft()

    def _collect(self) -> Iterator[tuple[int, Any]]:
        for future in wait([*self.on_threads, *self.in_processes], _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
            if future in self.on_threads:
                results, seconds = future.result()
                batch = self.on_threads.pop(future)
            else:
                results, seconds = self.pool.result(future)
                batch = self.in_processes.pop(future)
            self.finished += len(batch)
            self.finished_seconds += seconds
            self.latest_task_seconds = seconds / max(len(batch), 1)
            yield from zip(batch, results, strict=True)


def _run(task: Callable[[int], Any], batch: list[int]) -> tuple[list[Any], float]:
    start = time.perf_counter()
    results = [task(number) for number in batch]
    return results, time.perf_counter() - start


def _run_pickled(task: bytes, batch: list[int]) -> tuple[list[Any], float]:
    return _run(pickle.loads(task), batch)
