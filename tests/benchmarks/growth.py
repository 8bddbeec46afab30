"""What `auto` costs: beside a release, with intervals, and at ten times the rows, columns, classes or levels.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

import tracemalloc
from time import process_time

import numpy as np
import pandas as pd

import knnbayes
from knnbayes import tuning
from knnbayes.classifiers.auto.classifier import memory_needed
from tests.benchmarks.harness import apart, heading, knnbayes_run, row, run
from tests.support import COMMAND

STEPS = {
    "rows": (10_000, {}),
    "columns": (2_000, {"rows": 250}),
    "classes": (50, {"rows": 2_500}),
    "levels": (500, {"rows": 10_000}),
}
"""What grows, from what size, and the rest of the table."""


def simulated(rows, columns=10, classes=2, levels=0):
    rng, labels = np.random.default_rng(0), np.arange(rows) % classes
    values = rng.normal(size=(rows, columns))
    values[:, :10] += rng.normal(size=(classes, 10))[labels]
    frame = pd.DataFrame(values).rename(columns=lambda place: f"x{place:x}y")
    if levels:
        frame["site"] = [f"site {level}" for level in rng.permutation(rows) % levels]
    return frame, np.array([f"class {label}" for label in labels])


def growth():
    heading("ten times the", "from", "CPU seconds", "times longer", "peak MiB", "times more", "guard's estimate")
    knnbayes.fit(*simulated(2_100), seed=1, jobs=1)
    for name, (size, rest) in STEPS.items():
        times, peaks = [], []
        for table in (rest | {name: size}, rest | {name: 10 * size}):
            frame, labels = simulated(**table)
            tracemalloc.start()
            started = process_time()
            knnbayes.fit(frame, labels, seed=1, jobs=1).predict(frame[:200], interval="confidence")
            times.append(process_time() - started)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        coordinates = table.get("columns", 10) + min(table.get("levels", 0), tuning.MOST_INDICATORS)
        estimate = memory_needed(table["rows"], coordinates, table.get("classes", 2), 1)
        row(name, size, times[1], times[1] / times[0], peaks[1] >> 20, peaks[1] / peaks[0], int(estimate) >> 20)


def commands(options):
    """Wall seconds of whole commands, after a run that fills the compile cache."""
    for rows in (250, 2_500, 20_000):
        knnbayes_run("simulate", "data", "--rows", rows, "--seed", rows, "-o", f"{rows}.csv")
    tables = {"250 simulated rows": "250.csv", "2,500 simulated rows": "2500.csv"}
    tables |= {name: next(options.data.glob(f"*/{name}.csv")) for name in ("pima", "digits")}
    queries = tables | dict.fromkeys(list(tables)[:2], "20000.csv")
    programs = [COMMAND] + [apart(options.release)] * bool(options.release)
    heading("table", "fit", "times faster than the release", "predict", "times longer with intervals")
    for number, (name, table) in enumerate(tables.items()):
        fits = [[*program, "fit", table, "--seed", 1, "-o", f"{place}.h5"] for place, program in enumerate(programs)]
        predictions = [[*COMMAND, "predict", "0.h5", queries[name], "-o", "out.csv"]]
        predictions.append([*predictions[0], "--interval", "confidence"])
        for command in (fits + predictions) * (number == 0) + fits[:1] * (number == 1):
            run(*command)
        ours, *theirs = (run(*command).wall for command in fits)
        plain, with_intervals = (min(run(*command).wall for _ in range(2)) for command in predictions)
        row(name, ours, theirs[0] / ours if theirs else "", plain, with_intervals / plain)


def main(options):
    commands(options)
    growth()
