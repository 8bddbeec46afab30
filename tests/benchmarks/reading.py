"""CPU time and peak memory to read a million rows, in a process that does nothing else, beside the first release."""

import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from tests.benchmarks.harness import apart, heading, row, run

ROWS, REPEATS = 1_000_000, 2
READ = """
import sys
from knnbayes.tables.queries import read_queries
from knnbayes.tables.training import read_training

if sys.argv[1] == "train":
    print(len(read_training("long.csv").values))
else:
    print(sum(len(block.values) for block in read_queries("long.csv", read_training("short.csv").schema)))
"""


def write(path, rows, is_mixed):
    rng = np.random.default_rng(1)
    columns = {f"x{place}": rng.normal(size=rows).round(6).tolist() for place in range(2 if is_mixed else 4)}
    if is_mixed:
        columns["x1"][::50] = [""] * len(columns["x1"][::50])
        ids, colours = [f"s{number}" for number in range(rows)], rng.choice(["red", "green", "blue", ""], rows).tolist()
        columns = {"id": ids, **columns, "colour": colours}
    columns["class"] = rng.choice(["a", "b"], rows).tolist()
    with Path(path).open("w") as file:
        file.write(",".join(columns) + "\n")
        file.writelines(",".join(map(str, cells)) + "\n" for cells in zip(*columns.values(), strict=True))


def best(python, use):
    costs = [run(*python, "-c", READ, use) for _ in range(REPEATS)]
    assert {int(cost.out) for cost in costs} == {ROWS}
    return min(costs, key=lambda cost: cost.cpu)


def main(options):
    if not options.release:
        return print("Skipped: it needs --release.")
    heading("table", "to", "CPU s", "the release's", "ratio", "GiB", "the release's")
    for name, is_mixed in (("4 numbers", False), ("an id, 2 numbers, a category, gaps", True)):
        write("long.csv", ROWS, is_mixed)
        write("short.csv", 100, is_mixed)
        for use in ("train", "predict"):
            ours = best([sys.executable], use)
            with mock.patch.dict(os.environ, PYTHONPATH=""):
                theirs = best(apart(options.release.with_name("python")), use)
            row(name, use, ours.cpu, theirs.cpu, ours.cpu / theirs.cpu, ours.gib, theirs.gib)
