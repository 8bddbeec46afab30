"""The compile cache, and the lines that tell a batch job's log how the work is going."""

import os
import subprocess
import sys
import threading

import pytest

from knnbayes.cli import progress
from tests.support import ROOT

SCRIPT = """
import numpy as np
from knnbayes.neighbours.search import manhattan_distances as kernel
print(kernel(np.ones((1, 2)), np.full((2, 1), 4.0))[0, 0], sum(kernel.stats.cache_hits.values()))
"""


def run_kernel(cache):
    """Its answer, and whether it came from the cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True)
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


def test_a_log_has_a_line_at_each_stage_and_twice_a_minute():
    log, lines = progress.Log(), []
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
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(progress, "say", lambda line: "Sampling: 25%" in line and written.set())
    with progress.shown_progress(quiet) as report:
        assert (report is None) == quiet
        if report:
            report("Sampling", 1, 4)
            assert written.wait(60)
