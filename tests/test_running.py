"""The compile cache, the limit on BLAS's threads, open files, and the lines in a batch job's log."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from knnbayes.cli import console
from knnbayes.support import atomic
from knnbayes.support.workers import available_cores
from tests.support import ROOT

SCRIPT = """
import numpy as np
from knnbayes.neighbours.search import manhattan_distances as kernel
print(kernel(np.ones((1, 2)), np.full((2, 1), 4.0))[0, 0], sum(kernel.stats.cache_hits.values()))
"""


def run_kernel(cache, before=""):
    """Its answer, and whether it came from the cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", before + SCRIPT], env=environment, capture_output=True, text=True, check=True
    )
    return done.stdout.split()


def test_a_damaged_or_unwritable_cache_compiles_again(tmp_path):
    assert run_kernel(tmp_path) == ["6.0", "0"]
    (index,), (code,) = (list(tmp_path.rglob(pattern)) for pattern in ("*.nbi", "*.nbc"))
    content = bytearray(code.read_bytes())
    content[len(content) // 4] ^= 1
    code.write_bytes(content)
    assert run_kernel(tmp_path) == ["6.0", "0"]
    index.write_bytes(index.read_bytes()[:30])
    assert run_kernel(tmp_path) == ["6.0", "0"]
    assert run_kernel(tmp_path) == ["6.0", "1"]
    index.unlink()
    index.mkdir()  # Unlike permissions, this also stops the superuser.
    assert run_kernel(tmp_path) == ["6.0", "0"]


def test_a_numba_with_other_private_classes_uses_its_own_cache(tmp_path):
    change = "import numba.core.caching as caching; del caching.CompileResultCacheImpl"
    assert [run_kernel(tmp_path, change) for _ in range(2)] == [["6.0", "0"], ["6.0", "1"]]


OVERLAPPING_CALLS = """
from concurrent.futures import ThreadPoolExecutor
import sklearn, threadpoolctl  # scikit-learn loads OpenMP, whose limit is each thread's own.
from knnbayes.support.workers import one_blas_thread
from knnbayes.support.workers import Workers

def threads(*_):
    return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
calls = [caller.submit(one_blas_thread).result() for caller in (first, second)]
assert "openmp" in {library["user_api"] for library in threadpoolctl.threadpool_info()}
first.submit(calls[0].__exit__, None, None, None).result()
print(second.submit(threads).result(), *second.submit(list, Workers(1).map(threads, [0], "")).result())
second.submit(calls[1].__exit__, None, None, None).result()
print(threads(), first.submit(threads).result(), second.submit(threads).result())
"""


@pytest.mark.skipif(available_cores() < 2, reason="OpenBLAS takes no more threads than there are cores")
def test_the_limit_of_one_thread_outlasts_the_first_of_two_calls_and_reaches_the_workers():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", OVERLAPPING_CALLS], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["{1}", "{1}", "{2}", "{2}", "{2}"], done.stderr


@pytest.mark.parametrize("ending", ["success", "error", "signal"])
def test_no_open_file_is_moved_or_deleted_which_windows_forbids(tmp_path, monkeypatch, ending):
    closed = []

    def watched(action):
        return lambda *arguments, **options: (closed.append(file.closed), action(*arguments, **options))

    monkeypatch.setattr(Path, "replace", watched(Path.replace))
    monkeypatch.setattr(Path, "unlink", watched(Path.unlink))
    with suppress(KeyboardInterrupt), atomic.replacing(tmp_path / "out.csv") as file:
        if ending == "signal":
            atomic.discard_unfinished()
        if ending != "success":
            raise KeyboardInterrupt
    assert set(closed) == {True} and len(list(tmp_path.iterdir())) == (ending == "success")


def test_a_log_has_a_line_at_each_stage_and_twice_a_minute():
    log, lines = console.Log(), []
    for second in range(140):
        if second < 100:
            log.note("Sampling", second // 5, 20, second // 5 * 5)
        elif second == 100:
            log.note("Saving", 0, 1, second)
        lines.append(log.line(second))
    assert list(filter(None, lines)) == [
        "[0:00:08] Sampling: 5%, about 0:01:32 left in this stage",
        "[0:00:38] Sampling: 35%, about 0:01:02 left in this stage",
        "[0:01:08] Sampling: 65%, about 0:00:32 left in this stage",
        "[0:01:38] Sampling: 95%, about 0:00:02 left in this stage",
        "[0:01:44] Saving",
        "[0:02:14] Saving",
    ]


@pytest.mark.parametrize("quiet", [False, True])
def test_lines_are_written_during_a_task_unless_quiet(monkeypatch, quiet):
    written = threading.Event()
    monkeypatch.setattr(console, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(console, "say", lambda line: "Sampling: 25%" in line and written.set())
    with console.progress_display(quiet) as report:
        assert (report is None) == quiet
        if report:
            report("Sampling", 1, 4)
            assert written.wait(60)
