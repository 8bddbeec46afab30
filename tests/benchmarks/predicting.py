"""What the check, `--contributions`, `--explain` and a second call cost beside a plain prediction.

It reads sites/, papers/, spectra/ and wide/.
The last section of docs/performance.md says where those tables can be had.
"""

import sys
import time
from pathlib import Path

import pandas as pd

import knnbayes
from tests.benchmarks.harness import heading, knnbayes_run, row, run
from tests.support import SAMPLES

WITHOUT_THE_CHECK = """
from knnbayes.cli.main import main
from knnbayes.pipeline.drift_check import TableCheck
TableCheck.__init__ = TableCheck.add = lambda *_: None
TableCheck.findings = lambda _: []
main()
"""
WITH_THE_CHECK = "from knnbayes.cli.main import main; import knnbayes.pipeline.drift_check; main()"


def predicting(table, *more, program=WITH_THE_CHECK, repeats=2):
    command = sys.executable, "-c", program, "predict", "m.h5", table, "-o", "out.csv", *more
    return min(run(*command).wall for _ in range(repeats))


def fitting(table, *more):
    knnbayes_run("fit", table, "-o", "m.h5", "--seed", 1, *more)


def simulated(rows, seed):
    knnbayes_run("simulate", "data", "--rows", rows, "--seed", seed, "-o", f"{seed}.csv")
    return f"{seed}.csv"


def sample(path, rows):
    table = pd.read_csv(path)
    table.sample(rows, replace=rows > len(table), random_state=0).to_csv("q.csv", index=False)
    return "q.csv"


def check(options):
    heading("trained on", "model", "rows", "seconds without the check", "times that with it")
    ripley, heart, purees = (
        SAMPLES / "train.csv",
        options.data / "sites/cleveland.csv",
        options.data / "spectra/purees.csv",
    )
    for path, model, rows in (
        (heart, "auto", 1000),
        (purees, "knn", 1000),
        (ripley, "knn", 1000),
        (ripley, "knn", 10**6),
    ):
        fitting(path, "--model", model)
        table = simulated(rows, 2) if path == ripley else sample(path, rows)
        plain = predicting(table, program=WITHOUT_THE_CHECK)
        row(path.stem, model, rows, plain, predicting(table) / plain)


def contributions(options):
    heading("trained on", "rows", "seconds", "times that with --contributions")
    for path in (options.data / "sites/cleveland.csv", *sorted(options.data.glob("wide/*.csv"))):
        fitting(path)
        table = sample(path, 200) if path.stem == "cleveland" else path
        plain = predicting(table)
        rows = len(Path(table).read_text().splitlines()) - 1
        row(path.stem, rows, plain, predicting(table, "--contributions") / plain)


def explain(options):
    heading("training rows", "model", "rows", "seconds", "times that with --explain 3")
    for trained, model in ((2000, "auto"), (50_000, "auto"), (50_000, "knn")):
        fitting(simulated(trained, 1), "--model", model)
        for rows in (1000, 20_000):
            table = simulated(rows, 2)
            plain = predicting(table)
            row(trained, model, rows, plain, predicting(table, "--explain", 3, repeats=1) / plain)


def second_call(options):
    def cost(model, **more):
        model.predict(one, jobs=1, **more)
        start = time.process_time()
        for _ in range(50):
            model.predict(one, jobs=1, **more)
        return (time.process_time() - start) / 50

    heading("one row, again", "milliseconds", "times that with an interval", "with novelty")
    path = options.data / "papers/pima.csv"
    one = pd.read_csv(path)[:1].select_dtypes("number") + 0.1
    for name in ("auto", "knn", "pknn"):
        model = knnbayes.fit(path, settings=knnbayes.Settings(model=name), seed=1, jobs=1)
        plain = cost(model)
        row(name, 1000 * plain, cost(model, interval="confidence") / plain, cost(model, novelty=True) / plain)


PARTS = {part.__name__: part for part in (check, contributions, explain, second_call)}


def main(options):
    for name in [part for part in options.part or PARTS if part in PARTS]:
        PARTS[name](options)
