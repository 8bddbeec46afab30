"""`predict --joint` with `dnn`: its time, and its error and Brier score beside those of predicting each row alone.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

import knnbayes
from knnbayes.pipeline.results import losses
from tests.benchmarks.accuracy import FIRST_SEED, TALK_ERRORS, TRAINING_ROWS
from tests.benchmarks.harness import heading, knnbayes_run, read, row
from tests.support import write_table

SPLITS = 4
MOON_ROWS, MOON_LABELS = 200, 10


def scores(points, labels, training_rows, seed):
    """Alone and joint, each the error and the Brier score."""
    train, test, known, truth = train_test_split(
        points, labels, train_size=training_rows, stratify=labels, random_state=seed
    )
    model = knnbayes.fit(train, known, knnbayes.Settings(model="dnn", intercepts=False), seed=seed)
    return [
        losses(model.predict(test, joint=joint).probabilities, truth)[:, :2].mean(axis=0) for joint in (False, True)
    ]


def report(name, results):
    (error, brier), (joint_error, joint_brier) = np.mean(results, axis=0)
    changes = np.diff(np.array(results)[..., 1])
    change = f"{changes.mean():+.3f} ± {changes.std(ddof=1) / np.sqrt(len(changes)):.3f}"
    row(name, f"{error:.1%}", f"{joint_error:.1%}", f"{brier:.3f}", f"{joint_brier:.3f}", change)


def timing(train, test):
    write_table("all.csv", *map(np.concatenate, zip(read(train), read(test), strict=True)))
    knnbayes_run("fit", train, "--model", "dnn", "--seed", 1, "-o", "train.h5")
    knnbayes_run("predict", "train.h5", write_table("few.csv", read(test)[0][:2], names=["xs", "ys"]), "--joint")
    fit = knnbayes_run("fit", "all.csv", "--model", "dnn", "--seed", 1)
    joint = knnbayes_run("predict", "train.h5", test, "--joint", "--seed", 1)
    heading("Ripley's data", "fit to all 1,250 rows", "1,000 rows jointly", "ratio")
    row("seconds", fit.wall, joint.wall, joint.wall / fit.wall)
    row("CPU seconds", fit.cpu, joint.cpu, joint.cpu / fit.cpu)


def main(options):
    papers, seeds = options.data / "papers", range(FIRST_SEED, FIRST_SEED + SPLITS)
    timing(papers / "ripley_train.csv", papers / "ripley_test.csv")
    heading("table", "error alone", "joint", "Brier score alone", "joint", "change, with its standard error")
    for noise in (0.1, 0.3):
        results = [scores(*make_moons(MOON_ROWS, noise=noise, random_state=seed), MOON_LABELS, seed) for seed in seeds]
        report(f"two moons, noise {noise}", results)
    for table in TALK_ERRORS:
        report(table, [scores(*read(papers / f"{table}.csv"), TRAINING_ROWS.get(table, 0.25), seed) for seed in seeds])
