"""The share of a rare class that a sensitivity of 0.9 finds in the other half of each imbalanced table, and how often
the permutation test is misled by random labels that go with groups. Parts: logistic, auto and permutations.

It reads more/, mixed/ and arena/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
import pandas as pd

import knnbayes
from tests.benchmarks.harness import heading, row

MOST_ROWS = 4_000
TABLES = 100


def found_in_new_rows(table, model, seed):
    table = table.sample(min(len(table), MOST_ROWS), random_state=seed)
    half = len(table) // 2
    table[:half].to_csv("train.csv", index=False)
    labels = table.iloc[:, -1]
    rare = labels.value_counts().index[-1]
    table[half:][labels[half:] == rare].to_csv("new.csv", index=False)
    fitted = knnbayes.fit("train.csv", settings=knnbayes.Settings(model=model), seed=seed, jobs=1)
    return np.mean(fitted.predict("new.csv", sensitivity=0.9, positive=rare, extrapolate=True, jobs=1).labels == rare)


def p_value(seed, is_pure):
    """Of 16 groups of 2 to 6 rows. A group's rows are alike, and have all or most of their labels in common."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(16), rng.integers(2, 7, 16))
    points = rng.normal(size=(16, 4))[groups] + rng.normal(0, 0.3, (len(groups), 4))
    labels = (groups % 2 == 0) ^ (rng.random(len(groups)) < (0 if is_pure else 0.2))
    options = {"groups": groups, "folds": 3, "permutations": 20, "seed": seed, "jobs": 1}
    return knnbayes.crossval(points, labels, knnbayes.Settings(model="knn", k=5), **options)["permutation_p"][0]


def main(options):
    parts = options.part or ("logistic", "auto", "permutations")
    paths = [path for folder in ("arena", "mixed", "more") for path in sorted(options.data.glob(f"{folder}/*.csv"))]
    tables = [pd.read_csv(path, dtype=str, keep_default_na=False) for path in paths]
    shares = [table.iloc[:, -1].value_counts(normalize=True) for table in tables]
    tables = [table for table, own in zip(tables, shares, strict=True) if len(own) == 2 and own.min() <= 0.3]
    heading("model", "tables", "mean sensitivity", "lowest", "highest")
    for model in (part for part in parts if part != "permutations"):
        found = [np.mean([found_in_new_rows(each, model, seed) for seed in range(options.splits)]) for each in tables]
        row(model, len(found), np.mean(found), min(found), max(found))
    heading("groups", "tables", "p below 0.05", "mean p")
    for is_pure in (True, False) if "permutations" in parts else ():
        found = np.array([p_value(seed, is_pure) for seed in range(TABLES)])
        row("of one class" if is_pure else "mixed", TABLES, np.mean(found < 0.05), found.mean())
