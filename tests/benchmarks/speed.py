"""Times, each as a ratio to a peer in the same run. Every comparison warms the compile cache first.

It reads more/.
The last section of docs/performance.md says where those tables can be had.
"""

import sys
from pathlib import Path

from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import knnbayes
from tests.benchmarks.harness import heading, knnbayes_run, read, row, run, seconds
from tests.support import SAMPLES

TRAIN, TEST = SAMPLES / "train.csv", SAMPLES / "test.csv"
MODEL = "model.h5"


def fit(table, *options):
    return knnbayes_run("fit", table, *options, "--seed", 1, "-o", MODEL)


def compare(what, ours, peer, unit):
    row(what, f"{ours:,.4g} {unit}", f"{peer:,.4g} {unit}", f"{max(ours, peer) / min(ours, peer):.3g}")


def letter(options):
    path = options.data / "more" / "letter.csv"
    ours = min(fit(path, "--model", "knn", "--k-max", 50).wall for _ in range(3))
    points, labels = read(path, True)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 51)}, cv=5)
    compare(
        "knn on letter, whole process, against GridSearchCV", ours, seconds(lambda: search.fit(points, labels)), "s"
    )


def simulated(rows):
    knnbayes_run("simulate", "data", "--rows", rows, "--seed", 1, "-o", "rows.csv")
    return Path("rows.csv")


def threads(options):
    knn, dnn = (knnbayes.fit(TRAIN, None, knnbayes.Settings(model=m), seed=1) for m in ("knn", "dnn"))
    larger = knnbayes.fit(simulated(2_000), None, knnbayes.Settings(model="knn"), seed=1)
    chains = knnbayes.Settings(model="dnn", method="exchange", draws=5_000)
    for name, work in {
        "chains": lambda jobs: knnbayes.fit(TRAIN, None, chains, seed=1, jobs=jobs),
        "dnn resamples": lambda jobs: dnn.bootstrap(TRAIN, replicates=12, seed=1, jobs=jobs),
        "knn resamples": lambda jobs: knn.bootstrap(TRAIN, seed=1, jobs=jobs),
        "knn resamples of 2,000 rows": lambda jobs: larger.bootstrap(TRAIN, replicates=60, seed=1, jobs=jobs),
    }.items():
        two, one = (min(seconds(lambda: work(jobs)) for _ in range(2)) for jobs in (2, 1))  # noqa: B023
        compare(f"{name} on two threads, against one", two, one, "s")


def startup(options):
    peer = min(run(sys.executable, "-c", "import sklearn.neighbors").wall for _ in range(6))
    for model in ("auto", "dnn", "bknn", "knn"):
        fit(TRAIN, "--model", model)
        ours = min(knnbayes_run("predict", MODEL, TEST).wall for _ in range(6))
        row(
            f"predict 1,000 rows with {model}, against importing sklearn.neighbors",
            f"{ours:.2f} s",
            f"{peer:.2f} s",
            ours / peer,
        )


PARTS = {part.__name__: part for part in (letter, threads, startup)}


def main(options):
    heading("what", "knnbayes", "peer", "ratio")
    for name, part in PARTS.items():
        if name in (options.part or PARTS):
            part(options)
