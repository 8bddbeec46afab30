"""How often crossval's 95% intervals hold the score that the whole fit has on new rows, and how often two equally good
models are called different. Then the CPU time of reports, and of leave-one-out. Parts: knn, auto and cost.

It reads papers/, more/ and sites/.
The last section of docs/performance.md says where those tables can be had.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from knnbayes import Settings
from knnbayes.features.dataset import arrange
from knnbayes.pipeline.fit import fit_rows
from knnbayes.requests import Validating
from knnbayes.studies.comparison import CALIBRATION_FIGURES
from knnbayes.studies.crossval import compare_on_splits
from knnbayes.studies.performance import Performance
from knnbayes.studies.runner import Runner
from knnbayes.tables.training import read_training
from knnbayes.uncertainty.estimates import tested_once
from tests.benchmarks.harness import apart, heading, knnbayes_run, read, row, run
from tests.support import COMMAND

TABLES = {"knn": 200, "auto": 100}
NEW_ROWS = 2_000
KNN = Settings(model="knn", k_max=30)
THRESHOLD = 0.25
COSTS = {"1": {"0": 3}}
FIGURES = ("error", "brier", "log_loss", "auc", "balanced_error", "calibration_error", "cost", *CALIBRATION_FIGURES)


def normals(units, size, shares, rng):
    """Training rows, their groups, and new rows. The first two features are equally useful, and two are noise."""

    def draw(units, size):
        labels = np.repeat(rng.choice(len(shares), units, p=shares), size)
        points = np.repeat(rng.normal(size=(units, 4)), size, axis=0) + rng.normal(size=(units * size, 4)) / 2
        return points + np.outer(labels, [2, 2, 0, 0]), labels

    return draw(units, size), np.repeat(np.arange(units), size) if size > 1 else None, draw(NEW_ROWS, 1)


def subsample(table, rows, rng):
    order = rng.permutation(len(table[1]))
    return [part[order[:rows]] for part in table], None, [part[order[rows:][:NEW_ROWS]] for part in table]


def figures(performance):
    return [
        *(getattr(performance, name)() for name in FIGURES),
        *performance.by_class[1].values(),
        performance.net_benefit(THRESHOLD),
    ]


def trial(draw, splits, model, seed, with_twins):
    """Whether each interval holds its truth, and whether two models that see one half of the features each differ."""
    (points, labels), groups, (new_points, new_labels) = draw(np.random.default_rng(seed))
    training = arrange(read_training(points, labels=labels, groups=groups))
    (found,) = compare_on_splits(training, [model], replace(splits, costs=COSTS), seed, Runner()).performances
    fitted = fit_rows(training, np.ones(len(labels), int), model, seed)
    units = np.arange(len(new_labels))
    probabilities = fitted.probabilities(new_points)
    truth = figures(Performance(new_labels, probabilities, tested_once(units), found.costs, found.positive))
    # A slope has no value where the classes' probabilities do not overlap, and then it makes no claim.
    held = [
        np.nan if np.isnan(each.value) else each.lower <= true.value <= each.upper
        for each, true in zip(figures(found), truth, strict=True)
    ]
    if not with_twins:
        return [*held, np.nan]
    halves = [replace(training, values=training.values * (np.arange(points.shape[1]) % 2 == half)) for half in (0, 1)]
    first, second = (compare_on_splits(half, [model], splits, seed, Runner()).performances[0] for half in halves)
    gap = first.brier_gap(second)
    return [*held, not gap.lower <= 0 <= gap.upper]


def main(options):
    parts = options.part or ["knn", "auto", "cost"]
    if {"knn", "auto"} & set(parts):
        coverage(options, parts)
    if "cost" in parts:
        cost(options)


def coverage(options, parts):
    designs = {
        "100 rows, 5 folds": (partial(normals, 100, 1, [0.7, 0.3]), Validating(folds=5)),
        "100 rows, 5 splits in half": (partial(normals, 100, 1, [0.7, 0.3]), Validating(train_size=50, repeats=5)),
        "40 groups of 5, 3 classes, 5 folds twice": (
            partial(normals, 40, 5, [0.4, 0.3, 0.3]),
            Validating(folds=5, repeats=2),
        ),
    }
    for name in ("phoneme", "spam", "vehicle"):
        table = read(options.data / "more" / f"{name}.csv")
        designs[f"150 rows of {name}, 10 folds"] = partial(subsample, table, 150), Validating(folds=10)
    cases = [(name, KNN, *design) for name, design in designs.items()]
    cases += [
        ("100 rows, 5 folds, auto", Settings(), *designs["100 rows, 5 folds"]),
        ("40 groups of 3, 5 folds, auto", Settings(), partial(normals, 40, 3, [0.6, 0.4]), Validating(folds=5)),
    ]
    heading(
        "design", *FIGURES, "sensitivity", "specificity", "precision", "class auc", "net benefit", "called different"
    )
    for name, model, draw, splits in cases:
        if model.model in parts:
            with_twins = draw.func is normals and model is KNN
            trials = [trial(draw, splits, model, seed, with_twins) for seed in range(TABLES[model.model])]
            row(name, *np.ma.masked_invalid(trials).mean(axis=0).filled(np.nan))


def cost(options):
    """Each program reports on a model that it fitted itself. The least of two runs."""
    programs = [COMMAND, apart(options.release)] if options.release else [COMMAND]
    fixed = "--seed", 1, "--jobs", 1
    heading("command", "CPU seconds", *["the release", "ratio"] * bool(options.release))

    def timed(title, command, fit=None):
        times = []
        for program in programs:
            if fit:
                run(*program, "fit", *fit, *fixed, "-o", "m.h5")
            times.append(min(run(*program, *command, *fixed).cpu for _ in range(2)))
        row(title, *times, *[times[0] / times[-1]] * bool(options.release))

    heart = options.data / "sites/cleveland.csv"
    outside = "--test", options.data / "sites/long_beach.csv"
    for model in ("auto", "knn", "dnn"):
        timed(f"report of {model} on Cleveland", ["report", "m.h5"], [heart, "--model", model])
        timed(f"report of {model}, tested on Long Beach", ["report", "m.h5", *outside], [heart, "--model", model])
    knnbayes_run("simulate", "data", "--rows", 500, "--seed", 1, "-o", "t.csv")
    timed("knn --folds loo on 500 rows", ["crossval", "t.csv", "--model", "knn", "--folds", "loo"])
