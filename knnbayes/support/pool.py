"""Numbered tasks, shared between this process and worker processes from joblib's pool.

Fits to small tables are mostly Python, so threads alone would wait for one another at the interpreter's lock. The
calling thread hands out tasks and computes nothing, which leaves it free to answer Ctrl-C.

`joblib.Parallel` cannot fork, and leaves the calling process idle while its workers start. That costs every study a
second, so the executor beneath it is used directly.
"""

import gc
import math
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from knnbayes.support.memory import usable_memory
from knnbayes.support.workers import ONE_BLAS_THREAD, available_cores, threads_for

may_fork = False
"""A fork starts in milliseconds, where a fresh interpreter takes a second. But it copies the locks that other threads
hold, so only a program that knows all its threads may set this, as the command line does on Linux."""

_HEAD_START_SECONDS = 0.5
"""Work that ends sooner starts no fresh interpreter."""
_TURN_SECONDS = 0.5
"""A job reports back after this long, which is often enough for checkpoints and seldom enough to cost little."""
_INTERPRETER_BYTES = 200e6
_FRESH_ENVIRONMENT = ONE_BLAS_THREAD | {
    # A user's random.py in the working folder must not stand in for Python's.
    "PYTHONSAFEPATH": "1",
    # After a kill, joblib's tracker removes the pool's semaphores, which is nothing to warn of.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}
_ENVIRONMENT_LOCK = threading.Lock()


def on_cores(task: Callable[[int], Any], numbers: Sequence[int], jobs: int) -> Generator[tuple[int, Any], None, None]:
    """Each number with its result, in the order in which they finish. No worker process outlives the generator."""
    if not jobs:
        yield from ((number, task(number)) for number in numbers)
        return
    cores = min(jobs, available_cores(), len(numbers))
    pickled = pickle.dumps(task, pickle.HIGHEST_PROTOCOL) if cores > 1 else b""
    # Half of the memory is left for the work itself. Each process has the task as bytes and as objects.
    affordable = int(usable_memory() / 2 / (_INTERPRETER_BYTES + 2 * len(pickled)))
    unstarted = max(min(cores, affordable) - 1, 0)
    start_at = time.monotonic() + (0 if may_fork else _HEAD_START_SECONDS)

    running: dict[Future[list[Any]], tuple[Executor, list[int]]] = {}
    waiting = deque(numbers)
    with threads_for(jobs) as threads, ExitStack() as stack:
        idle: list[Executor] = [threads] * (cores - unstarted if unstarted else jobs)
        try:
            while waiting or any(batch for _, batch in running.values()):
                # This comes first, as a fork is safe only before any thread is inside a task.
                if unstarted and waiting and time.monotonic() >= start_at:
                    try:
                        processes = stack.enter_context(_worker_processes(unstarted))
                    except (OSError, ImportError, NotImplementedError):
                        idle += [threads] * unstarted
                    else:
                        # A worker is idle only once it has imported the task's class, so no task waits for its start.
                        for _ in range(unstarted):
                            running[processes.submit(_take_turn, type(task), [])] = processes, []
                    unstarted = 0
                while waiting and idle:
                    executor = idle.pop()
                    # Batches are small at both ends, so that the jobs start and end together.
                    size = min(len(numbers) - len(waiting), len(waiting)) // (2 * jobs) or 1
                    batch = [waiting.popleft() for _ in range(size)]
                    future = executor.submit(_take_turn, task if executor is threads else pickled, batch)
                    running[future] = executor, batch
                for future in wait(running, 0.1, FIRST_COMPLETED).done:
                    executor, batch = running.pop(future)
                    results = future.result()
                    idle.append(executor)
                    waiting.extendleft(reversed(batch[len(results) :]))
                    yield from zip(batch, results, strict=False)
        except BrokenExecutor as error:
            advice = "killed before its work was done: if memory is short, lower `jobs`"
            raise ChildProcessError(0, advice, "a worker process") from error


def _take_turn(task: Callable[[int], Any] | bytes, batch: list[int]) -> list[Any]:
    """The results of as many of the batch's tasks as can be begun in one turn."""
    run = pickle.loads(task) if isinstance(task, bytes) else task
    end = time.monotonic() + _TURN_SECONDS
    return [run(number) for number in batch if time.monotonic() < end]


@contextmanager
def _worker_processes(count: int) -> Iterator[Executor]:
    """Gives the pool before its workers are ready, and ends them on leaving, even in the middle of a task."""
    import multiprocessing

    from joblib.externals.loky import ProcessPoolExecutor

    if multiprocessing.current_process().daemon:
        raise NotImplementedError("a daemon may start no processes")
    # Nothing is sent down this pipe. It closes when this process ends, in whatever way.
    reader, writer = multiprocessing.Pipe(duplex=False)
    with reader, writer, ExitStack() as stack:
        with _start_method() as context:
            lifeline = reader, writer if may_fork else None
            pool = ProcessPoolExecutor(count, context=context, initializer=_prepare, initargs=lifeline)
            stack.callback(_kill, pool)
            pool.submit(int)  # The first call starts all the workers.
        yield pool


def _kill(pool: Any) -> None:
    # The pool's own thread would print a traceback if it were stopped with a call that it has not yet passed on.
    with suppress(BrokenExecutor):
        last = pool.submit(int)
        while not (last.running() or last.done()):
            time.sleep(0.001)
    pool.shutdown(kill_workers=True)


@contextmanager
def _start_method() -> Iterator[Any]:
    """The multiprocessing context, with what the processes started inside the block must inherit."""
    from multiprocessing import get_context, resource_tracker

    from joblib.externals.loky.backend import resource_tracker as joblib_tracker

    if may_fork:
        yield get_context("fork")
        return
    with _ENVIRONMENT_LOCK, ExitStack() as restore:
        restore.callback(os.environ.update, {name: os.environ[name] for name in _FRESH_ENVIRONMENT.keys() & os.environ})
        for name, value in _FRESH_ENVIRONMENT.items():
            os.environ[name] = value
            restore.callback(os.environ.pop, name)
        if sys.platform != "win32":
            # Ctrl-C goes to the workers too, and one that was still importing would print a traceback. Starting a
            # tracker unblocks the signal, so both are started first.
            resource_tracker.ensure_running()
            joblib_tracker.ensure_running()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        # Unlike the standard "spawn", this method does not run the user's script again in each worker.
        yield get_context("loky")


def _prepare(lifeline: Any, inherited_end: Any) -> None:
    """Runs first in each worker."""
    from joblib.externals.loky import process_executor

    # A worker that has grown by 300 MB, as one with a large table does, would be replaced with a warning.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # Collecting the parent's objects would copy the memory that a fork shares.
    if inherited_end:
        inherited_end.close()
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Any) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)
