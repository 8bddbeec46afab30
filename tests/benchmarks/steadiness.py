"""How far `auto`'s answers move under small edits, beside two peers, and what uninformative changes cost it.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knnbayes
from knnbayes.studies.scenarios import load_scenario
from tests.benchmarks.harness import heading, row
from tests.benchmarks.intervals import figures, table

TABLES = ("pima", "haberman", "sonar", "vehicle", "glass", "wine", "ionosphere", "thyroid")
EDITS = 3
REPEATS = 15
MODELS = {
    "auto": lambda x, y, queries: knnbayes.fit(x, y, jobs=1).predict(queries).probabilities,
    "logistic regression": lambda x, y, queries: (
        make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y).predict_proba(queries)
    ),
    "a seeded forest": lambda x, y, queries: RandomForestClassifier(random_state=0).fit(x, y).predict_proba(queries),
}
CHANGES = {
    "none": lambda rng, points: points,
    "a 0/1 column": lambda rng, points: np.c_[points, rng.integers(2, size=len(points))],
    "nine columns of noise": lambda rng, points: np.c_[points, rng.normal(size=(len(points), 9))],
    "both features as exp(2x)": lambda rng, points: np.exp(2 * points),
}


def moves(predict, frame, labels):
    """The root mean square move for a cell and for a row, and the largest for a cell, each averaged over edits."""
    rng = np.random.default_rng(0)
    train, test = np.split(rng.permutation(len(frame)), [min(200, len(frame) // 2)])
    values, labels, queries = frame.to_numpy(float)[train], labels[train], frame.to_numpy(float)[test]
    before = predict(values, labels, queries)
    column = np.argmax(pd.DataFrame(values).nunique())
    results = []
    for place in rng.choice(len(train), EDITS, replace=False):
        edited = values.copy()
        edited[place, column] += 0.1 * values[:, column].std()
        by_cell = np.abs(predict(edited, labels, queries) - before).max(axis=1)
        by_row = np.abs(predict(np.delete(values, place, 0), np.delete(labels, place), queries) - before).max(axis=1)
        results.append([np.sqrt(np.mean(by_cell**2)), np.sqrt(np.mean(by_row**2)), by_cell.max()])
    return np.mean(results, axis=0)


def main(options):
    heading("model", "one cell", "one row", "largest for a cell")
    for name, predict in MODELS.items():
        results = np.array([moves(predict, *table(options.data, each)) for each in TABLES])
        row(name, *np.exp(np.log(results[:, :2] + 1e-6).mean(axis=0)), results[:, 2].max())

    scenario = load_scenario("ripley")
    queries = scenario.sample(np.random.default_rng(0), 1500).values
    queries = queries[scenario.truth(queries).max(axis=1) < 0.95][:200]
    heading("change to the ripley scenario", "coverage", "width", "score")
    for name, change in CHANGES.items():
        results = []
        for rng in map(np.random.default_rng, range(1, REPEATS + 1)):
            sample = scenario.sample(rng, 250)
            values, changed = change(rng, sample.values), change(rng, queries)
            results.append(figures(values, sample.labels, changed, scenario.truth(queries), negligible=0))
        row(name, *np.mean(results, axis=0))
