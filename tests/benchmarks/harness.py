"""What the benchmarks share: running and timing commands, and printing tables."""

import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

from tests.support import COMMAND, read_rows


class Cost(NamedTuple):
    wall: float
    cpu: float
    gib: float
    out: str


# A child's peak memory starts at its parent's, so a small parent does the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, file=sys.stderr)
"""


def run(*command, text_in=""):
    """Run a whole process, and measure it."""
    arguments = [sys.executable, "-c", MEASURE, *map(str, command)]
    done = subprocess.run(arguments, input=text_in, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*map(float, done.stderr.splitlines()[-1].split()), done.stdout)


def knnbayes_run(*arguments):
    return run(*COMMAND, *arguments)


def apart(program):
    """The command for a program of the release, kept from this checkout's code and compile cache."""
    return ["env", "-u", "PYTHONPATH", "-u", "NUMBA_CACHE_DIR", program]


def knnbayes_rows(*arguments):
    return read_rows(knnbayes_run(*arguments).out)


def read(path, standardise=False):
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    points = cells[:, :-1].astype(float)
    if standardise:
        points = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-12)
    return points, np.unique(cells[:, -1], return_inverse=True)[1]


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def heading(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)
