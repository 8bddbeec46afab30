"""90% prediction sets beside MAPIE's split conformal sets around a tuned k-NN, on the same splits.

It reads more/.
The last section of docs/performance.md says where those tables can be had.
"""

import warnings

import numpy as np
from mapie.classification import SplitConformalClassifier
from sklearn.model_selection import train_test_split

import knnbayes
from tests.benchmarks.accuracy import MOST_TEST_ROWS, MOST_TRAINING_ROWS, fit_knn
from tests.benchmarks.harness import heading, read, row

LEVEL, SPLITS = 0.9, 3


def peer_sets(points, labels, queries, seed):
    teach, judge = train_test_split(np.arange(len(labels)), test_size=0.3, random_state=seed)
    centre, spread = points.mean(axis=0), np.maximum(points.std(axis=0), 1e-12)
    points, queries = (points - centre) / spread, (queries - centre) / spread
    tuned = fit_knn(points[teach], labels[teach], 5, seed).best_estimator_
    judge = judge[np.isin(labels[judge], tuned.classes_)]
    conformal = SplitConformalClassifier(tuned, LEVEL, prefit=True).conformalize(points[judge], labels[judge])
    return tuned.classes_, conformal.predict_set(queries)[1][..., 0]


def own_sets(points, labels, queries, seed):
    prediction = knnbayes.fit(points, labels, seed=seed).predict(queries, sets=True, level=LEVEL)
    return np.array(prediction.classes, int), prediction.sets


def main(options):
    warnings.filterwarnings("ignore")
    heading("table", "coverage", "size", "MAPIE's coverage", "MAPIE's size")
    means = []
    for path in sorted((options.data / "more").glob("*.csv")):
        (points, labels), figures = read(path), []
        for seed in range(SPLITS):
            size = min(len(labels) // 2, MOST_TRAINING_ROWS)
            train, test = np.split(
                np.random.default_rng(seed).permutation(len(labels))[: size + MOST_TEST_ROWS], [size]
            )
            for method in (own_sets, peer_sets):
                classes, sets = method(points[train], labels[train], points[test], seed)
                figures += [(sets & (labels[test, None] == classes)).any(axis=1).mean(), sets.sum(axis=1).mean()]
        means.append(np.reshape(figures, (SPLITS, 4)).mean(axis=0))
        row(path.stem, *means[-1])
    row("mean", *np.mean(means, axis=0))
