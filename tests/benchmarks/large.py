"""Default `dnn` fits of large tables, as whole commands: how their cost grows, and the errors that they state.

It reads more/.
The last section of docs/performance.md says where those tables can be had.
"""

from pathlib import Path

import knnbayes
from tests.benchmarks.exact import FIVE_FEATURES, MODEL, table_named
from tests.benchmarks.harness import heading, knnbayes_run, row

SIZES = 5_000, 20_000, 100_000
FIGURES = "path_error", "sampling_error", "lost_weight"


def fit_and_tell(name, table, base=None):
    """Gives the CPU seconds."""
    cost = knnbayes_run("fit", table, "--model", "dnn", "--seed", 1, "--jobs", 1, "-o", MODEL)
    summary = knnbayes.load(MODEL).summary()
    figures = (summary["figures"].get(figure, "") for figure in FIGURES)
    ratio = cost.cpu / base if base else ""
    row(name, summary["rows"], summary["method"], cost.cpu, ratio, cost.gib, *figures, len(summary["warnings"]))
    Path(MODEL).unlink()
    return cost.cpu


def main(options):
    for method in ("microcanonical", "reweighting"):  # to fill the compile cache
        knnbayes_run("fit", table_named(options, "glass"), "--model", "dnn", "--method", method, "-o", "warm.h5")
    heading("table", "rows", "method", "CPU seconds", "over 5,000 rows", "GiB", *FIGURES, "warnings")
    for name, scenario in (("ripley", "ripley"), ("five features", FIVE_FEATURES)):
        base = None
        for rows in SIZES:
            knnbayes_run("simulate", "data", "--scenario", scenario, "--rows", rows, "--seed", 1, "-o", "table.csv")
            seconds = fit_and_tell(name, "table.csv", base)
            base = base or seconds
    for name in ("letter", "mammography"):
        fit_and_tell(name, table_named(options, name))
