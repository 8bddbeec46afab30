"""`--model auto` beside four tuned scikit-learn classifiers, on the same splits.

It reads papers/, more/ and mixed/.
The last section of docs/performance.md says where those tables can be had.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import knnbayes
from knnbayes.features.rows import Rows
from tests.benchmarks.harness import heading, read, row
from tests.rows import fit_auto, other_folds

# The `dnn` error in Friel and Pettitt's talk, and the error that `auto` is asked to stay within, in per cent.
TALK_ERRORS = {
    "pima": (29, 29),
    "glass": (33, 34),
    "iris": (5, 5),
    "crabs": (17, 8),
    "wine": (3, 4),
    "olive": (3, 3),
    "oliveoil_nir": (17, 17),
    "meat_nir": (30, 6),
}
TRAINING_ROWS = {"oliveoil_nir": 25, "meat_nir": 70}
# Every third table in alphabetical order. They are reported apart, and are not for choosing between designs.
SET_ASIDE = ("crabs", "haberman", "letter", "mnist27", "penguins", "sonar", "vehicle", "yeast")
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 1000, 2000
BRIER_OFFSET = 0.01
FIRST_SEED = 100  # Lower seeds are for choosing between designs.


def fit_knn(points, labels, folds, seed):
    counts = [k for k in (1, 3, 5, 7, 11, 15, 21, 31) if k <= len(labels) // 2]
    grid = {"n_neighbors": counts, "weights": ["uniform", "distance"]}
    return GridSearchCV(KNeighborsClassifier(), grid, cv=folds, scoring="neg_brier_score").fit(points, labels)


def fit_svm(points, labels, folds, seed):
    grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": [value / points.shape[1] for value in (0.01, 0.1, 1, 10)]}
    best = GridSearchCV(SVC(), grid, cv=folds, refit=False).fit(points, labels).best_params_
    return CalibratedClassifierCV(SVC(**best), cv=folds, ensemble=False).fit(points, labels)


def fit_forest(points, labels, folds, seed):
    return RandomForestClassifier(300, random_state=seed).fit(points, labels)


def fit_logistic(points, labels, folds, seed):
    return LogisticRegressionCV(Cs=10, cv=folds, scoring="neg_log_loss", max_iter=1000).fit(points, labels)


PEERS = {"k-NN": fit_knn, "SVM": fit_svm, "forest": fit_forest, "logistic": fit_logistic}


class Auto:
    """`fit_auto` in the peers' shape."""

    def __init__(self, points, labels, folds, seed):
        order = np.lexsort((labels, *points.T[::-1]))
        self.rows = Rows(points[order], labels[order], np.ones(len(labels), np.int64), int(labels.max()) + 1)
        self.classifier = fit_auto(self.rows)

    def predict_proba(self, queries):
        return self.classifier.probabilities(queries)


def split(name, points, labels, seed):
    """Stratified, and standardised by the training rows."""
    count = len(labels)
    size = TRAINING_ROWS.get(name, count // 4 if name in TALK_ERRORS else min(count // 2, MOST_TRAINING_ROWS))
    train, test = train_test_split(np.arange(count), train_size=size, stratify=labels, random_state=seed)
    test, spreads = test[:MOST_TEST_ROWS], points[train].std(axis=0)
    scaled = (points - points[train].mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    return scaled[train], labels[train], scaled[test], labels[test]


def brier(probabilities, labels):
    return ((probabilities - np.eye(probabilities.shape[1])[labels]) ** 2).sum(axis=1).mean()


def measure(fit, parts, seed):
    """The Brier score, the error in per cent, and the fit's CPU seconds."""
    points, labels, queries, truth = parts
    folds = StratifiedKFold(int(np.clip(np.bincount(labels).min(), 2, 5)), shuffle=True, random_state=seed)
    started = time.process_time()
    model = fit(points, labels, folds, seed)
    seconds = time.process_time() - started
    probabilities = model.predict_proba(queries)
    return brier(probabilities, truth), 100 * np.mean(probabilities.argmax(axis=1) != truth), seconds


def print_table(title, header, lines):
    print(f"\n### {title}")
    heading(*header)
    for cells in lines:
        row(*cells)


def compare_with_peers(title, tables, seeds):
    lines, ratios, seconds = [], [], []
    for name, table in tables.items():
        runs = [[measure(fit, split(name, *table, seed), seed) for fit in (Auto, *PEERS.values())] for seed in seeds]
        scores, _, times = np.mean(runs, axis=0).T
        ratios.append((scores[0] + BRIER_OFFSET) / (np.append(scores[1:], scores[1:].min()) + BRIER_OFFSET))
        seconds.append((times[0], times[1:].sum()))
        lines.append(
            [name, *(f"{s:.3f}" for s in scores), *(f"{value:.2f}" for value in (ratios[-1][-1], *seconds[-1]))]
        )
    lines.append(["all", "", *summary(ratios), *(f"{value:.2f}" for value in np.sum(seconds, axis=0))])
    print_table(title, ["table", "auto", *PEERS, "auto / best", "auto, s", "peers, s"], lines)
    return ratios


def summary(ratios):
    return [f"**{ratio:.3f}**" for ratio in np.exp(np.log(ratios).mean(axis=0))]


def compare_with_talk(tables, seeds):
    lines = []
    for name, (talk, target) in TALK_ERRORS.items():
        if name in tables:
            errors = [measure(Auto, split(name, *tables[name], seed), seed)[1] for seed in seeds]
            mean, standard_error = np.mean(errors), np.std(errors) / np.sqrt(max(len(errors) - 1, 1))
            met = "yes" if mean <= target else "no"
            lines.append([name, f"{mean:.1f} ± {standard_error:.1f}", str(talk), str(target), met])
    print_table(f"Error in per cent, over {len(seeds)} splits", ["table", "auto", "talk", "target", "met"], lines)


def compare_on_random_labels(groups, seeds):
    lines = []
    for title, tables in groups.items():
        ratios = {}
        for name, (points, labels) in tables.items():
            scores = []
            for seed in seeds:
                parts = split(name, points, np.random.default_rng(seed).permutation(labels), seed)
                shares = np.tile(np.bincount(parts[1]) / len(parts[1]), (len(parts[3]), 1))
                scores.append(measure(Auto, parts, seed)[0] / brier(shares, parts[3]))
            ratios[name] = np.mean(scores)
        worst = max(ratios, key=ratios.get)
        lines.append([title, f"{np.mean(list(ratios.values())):.4f}", f"{ratios[worst]:.4f} ({worst})"])
    print_table("Shuffled labels: Brier score over that of the class shares", ["tables", "mean", "worst table"], lines)


def compare_on_mixed_tables(data):
    """Categories and gaps. peers.csv has the Brier scores of other classifiers on these same splits."""
    peers, lines, ratios = pd.read_csv(data / "peers.csv", index_col=0), [], []
    for path in sorted(data.glob("mixed/*.csv")):
        frame, scores = pd.read_csv(path), []
        labels, size = frame.pop(frame.columns[-1]).to_numpy(str), min(400, len(frame) // 2)
        for seed in range(2):
            train, test, taught, truth = train_test_split(
                frame, labels, train_size=size, stratify=labels, random_state=seed
            )
            got = knnbayes.fit(train, taught, seed=1, jobs=1).predict(test[:1200])
            scores.append(brier(got.probabilities, pd.Index(got.classes).get_indexer(truth[:1200])))
        others = peers.loc[path.stem, ["logistic", "forest", "catboost"]].to_numpy(float)
        ratios.append((np.mean(scores) + BRIER_OFFSET) / np.append(others, others.min()))
        lines.append([path.stem, *(f"{ratio:.2f}" for ratio in ratios[-1])])
    header = ["table", "logistic", "forest", "CatBoost", "best"]
    print_table("Categories and gaps: auto's Brier score over each peer's", header, [*lines, ["all", *summary(ratios)]])


def compare_folds(tables):
    """How much the luck of the folds matters, by dealing others than those that the table's content gives."""
    lines = []
    for name in tables.keys() & {"pima", "glass", "iris"}:
        points, labels, queries, _ = split(name, *tables[name], FIRST_SEED)
        rows = Auto(points, labels, None, 0).rows
        fits = []
        for seed in range(6):
            with other_folds(seed):
                fits.append(fit_auto(rows).probabilities(queries))
        lines.append([name, f"{np.std(fits, axis=0, ddof=1).mean():.3f}", f"{np.ptp(fits, axis=0).max():.3f}"])
    print_table("A probability under six deals of the folds", ["table", "mean sd", "widest range"], sorted(lines))


def main(options):
    paths = [options.data / "papers" / f"{name}.csv" for name in TALK_ERRORS] + list(options.data.glob("more/*.csv"))
    tables = {path.stem: read(path) for path in sorted(paths, key=lambda path: path.stem) if path.exists()}
    if not tables:
        raise SystemExit(f"{options.data} has no tables in papers/ or more/")
    groups = {
        "Design tables": {name: table for name, table in tables.items() if name not in SET_ASIDE},
        "Set-aside tables": {name: table for name, table in tables.items() if name in SET_ASIDE},
    }
    groups = {title: group for title, group in groups.items() if group}
    seeds = range(FIRST_SEED, FIRST_SEED + options.splits)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        # Loading the compiled kernels is no part of a fit's time.
        Auto(np.random.default_rng(0).normal(size=(400, 40)), np.arange(400) % 2, None, 0)
        ratios = [ratio for title, group in groups.items() for ratio in compare_with_peers(title, group, seeds)]
        print_table("All tables: auto's Brier score over each peer's", [*PEERS, "best"], [summary(ratios)])
        compare_with_talk(tables, range(seeds.start, seeds.start + 4 * len(seeds)))
        compare_on_random_labels(groups, seeds[:2])
        compare_on_mixed_tables(options.data)
        compare_folds(tables)
