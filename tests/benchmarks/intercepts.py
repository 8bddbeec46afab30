"""`--intercepts` with `dnn`: random labels, the Brier score where classes are unequal, and the cost of an exact fit.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

from time import process_time

import numpy as np
from sklearn.model_selection import train_test_split

import knnbayes
from knnbayes.pipeline.results import losses
from tests.benchmarks.accuracy import FIRST_SEED, TRAINING_ROWS
from tests.benchmarks.exact import MODEL, table_named
from tests.benchmarks.harness import heading, knnbayes_run, read, row

RANDOM_SHARES = [(0.8, 0.2), (0.7, 0.3), (0.9, 0.1), (0.6, 0.3, 0.1), (0.55, 0.15, 0.15, 0.15)]
RANDOM_TABLES = 20
LEAST_IMBALANCE = 1.5
"""Classes count as unequal where the largest has this many times the rows of the smallest."""
MOST_TRAINING_ROWS = 400
MOST_TEST_ROWS = 2_000
TIMED_TABLES = ("pima", "thyroid", "glass6", "olive9")


def fit(points, labels, seed, intercepts, method="auto"):
    settings = knnbayes.Settings(model="dnn", method=method, intercepts=intercepts)
    return knnbayes.fit(points, labels, settings, seed=seed, jobs=1)


def timed_fit(*arguments):
    started = process_time()
    return fit(*arguments), process_time() - started


def random_labels(options):
    heading(
        "random labels: shares", "rows", "features", "papers' beta", "default beta", "its 2.5% point", "times longer"
    )
    near_zero = 0
    ratios = []
    for intercepts in (False, True):  # to load the compiled code
        fit(table_named(options, "glass"), None, 1, intercepts)
    for seed in range(RANDOM_TABLES):
        rng = np.random.default_rng(FIRST_SEED + seed)
        shares = RANDOM_SHARES[seed % len(RANDOM_SHARES)]
        points = rng.normal(size=(rng.integers(100, 301), rng.integers(2, 6)))
        labels = rng.choice(len(shares), len(points), p=shares)
        (papers, without), (default, with_them) = (timed_fit(points, labels, seed, each) for each in (False, None))
        beta = default.summary()["parameters"]["beta"]
        near_zero += beta["lower"] < 0.15
        ratios.append(with_them / without)
        row(shares, *points.shape, papers.draws["beta"].mean(), beta["mean"], beta["lower"], ratios[-1])
    row(f"of {RANDOM_TABLES}", "", "", "", "", f"{near_zero} below 0.15", np.exp(np.mean(np.log(ratios))))
    heading("equal classes", "has intercepts by default")
    for name in ("ripley_train", "iris"):
        row(name, fit(table_named(options, name), None, 1, None).settings.intercepts)


def brier_scores(name, points, labels, seed, method):
    """Without intercepts and with them, on one stratified split in which a quarter of the rows train."""
    size = TRAINING_ROWS.get(name, min(len(labels) // 4, MOST_TRAINING_ROWS))
    test_size = min(len(labels) - size, MOST_TEST_ROWS)
    train, test, known, truth = train_test_split(
        points, labels, train_size=size, test_size=test_size, stratify=labels, random_state=seed
    )
    models = [fit(train, known, seed, intercepts, method) for intercepts in (False, True)]
    return [losses(model.predict(test).probabilities, truth)[:, 1].mean() for model in models]


def brier(options, method="auto"):
    heading(f"--method {method}", "classes", "Brier score without", "with", "ratio, with 0.01 added to each")
    ratios = []
    for path in sorted([*options.data.glob("papers/*.csv"), *options.data.glob("more/*.csv")]):
        points, labels = read(path)
        sizes = np.bincount(labels)
        part_of_another = path.stem.startswith(("glass185", "pima_"))
        if part_of_another or sizes.max() < LEAST_IMBALANCE * sizes.min():
            continue
        seeds = range(FIRST_SEED, FIRST_SEED + options.splits)
        scores = [brier_scores(path.stem, points, labels, seed, method) for seed in seeds]
        without, with_them = np.mean(scores, axis=0)
        ratios.append((with_them + 0.01) / (without + 0.01))
        row(path.stem, len(sizes), without, with_them, ratios[-1])
    row(f"geometric mean of {len(ratios)}", "", "", "", np.exp(np.mean(np.log(ratios))))


def brier_by_pseudo_likelihood(options):
    brier(options, "pseudo")


def cost(options):
    def seconds(table, *more):
        return knnbayes_run("fit", table, "--model", "dnn", *more, "--seed", 1, "-o", MODEL).cpu

    for more in (["--no-intercepts"], ["--intercepts"]):  # to fill the compile cache
        seconds(table_named(options, "glass"), *more)
    heading("table", "rows", "classes", "CPU seconds without", "with", "ratio", "warnings")
    for name in TIMED_TABLES:
        without = seconds(table_named(options, name), "--no-intercepts")
        with_them = seconds(table_named(options, name), "--intercepts")
        summary = knnbayes.load(MODEL).summary()
        shape = summary["rows"], len(summary["classes"])
        row(name, *shape, without, with_them, with_them / without, len(summary["warnings"]))


def main(options):
    for part in (random_labels, brier, brier_by_pseudo_likelihood, cost):
        if not options.part or part.__name__ in options.part:
            part(options)
