"""The report's relevance and effects. How often the interval of an added column of noise holds 0, and that of a planted
strong feature lies above it; how often a rising, a falling and a U-shaped effect come out so; and how much of each
true curve lies within its band. Parts: auto and knn."""

from itertools import product

import numpy as np

from knnbayes import Settings
from tests.benchmarks.harness import heading, read, row
from tests.planted import NAMES, assessed, bands, chance, planted, rises, shapes

TABLES = 50
MODELS = ("auto", "knn")
DESIGNS = {"300 rows": (300, 1, 0.0), "300 rows, correlation 0.7": (300, 1, 0.7), "150 groups of 3": (150, 3, 0.0)}
"""The units, the rows in each, and the correlation of the rising with the falling feature."""
REAL = ("papers/pima", "papers/wine", "more/vehicle", "more/phoneme", "more/thyroid")


def simulated(settings, units, size, correlation, on_test_table, seed):
    rng = np.random.default_rng(seed)
    table = planted(rng, units, size, correlation)
    assessment = assessed(table, settings, seed, planted(rng, units, size, correlation) if on_test_table else None)
    covered = []
    for name, band in bands(assessment).items():
        for x, _, lower, upper in zip(*band, strict=True):
            truth = chance(np.where(np.array(NAMES) == name, x, table[0])).mean()
            covered.append(lower <= truth <= upper)
    found = rises(assessment)
    return [
        found["noise"].lower <= 0 <= found["noise"].upper,
        found["rising"].lower > 0,
        *shapes(assessment),
        np.mean(covered),
    ]


def real(settings, table, on_test_table, seed):
    """Up to 200 real rows, with a column of noise and one that is shifted by 3 standard deviations in one class."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(table[1]))[:400]
    labels = table[1][order]
    strong = rng.normal(size=len(order)) + 3 * (labels == np.bincount(labels).argmax())
    points = np.column_stack([table[0][order], rng.normal(size=len(order)), strong])
    names = [*(f"x{place}" for place in range(table[0].shape[1])), "noise", "strong"]
    rows = len(order) // 2 if on_test_table else 200
    test = (points[rows:], labels[rows:], None) if on_test_table else None
    found = rises(assessed((points[:rows], labels[:rows], None), settings, seed, test, names))
    return [found["noise"].lower <= 0 <= found["noise"].upper, found["strong"].lower > 0]


def main(options):
    tables = [read(options.data / f"{name}.csv") for name in REAL]
    heading("model", "scored", "design", "noise holds 0", "strong excludes 0", *NAMES[:3], "band covers")
    for model, on_test_table in product(options.part or MODELS, (True, False)):
        settings = Settings(model=model)
        scored = "on a test table" if on_test_table else "in folds"
        # Ten fits of auto to each table are slow, so it has one simulated design in folds.
        for name in list(DESIGNS)[: 1 if model == "auto" and not on_test_table else None]:
            trials = [simulated(settings, *DESIGNS[name], on_test_table, seed) for seed in range(TABLES)]
            row(model, scored, name, *np.mean(trials, axis=0))
        trials = [real(settings, tables[seed % len(REAL)], on_test_table, seed) for seed in range(TABLES)]
        row(model, scored, "five real tables", *np.mean(trials, axis=0), *"----")
