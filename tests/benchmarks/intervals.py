"""Confidence intervals on real features with a planted truth, on real labels, and on damaged tables.

It reads planted/, papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import knnbayes
from knnbayes.studies.scenarios import load_scenario
from tests.benchmarks.harness import heading, read, row

ROWS, REPEATS = 300, 4
NEGLIGIBLE_MISS = 0.002
PLANTERS = {
    "linear": partial(LogisticRegression, C=0.3, max_iter=300),
    "trees": partial(HistGradientBoostingClassifier, max_iter=40, max_depth=4, l2_regularization=3, random_state=0),
    "network": partial(MLPClassifier, (16,), alpha=1.0, learning_rate_init=0.01, max_iter=60, random_state=0),
}
UNSEEN = ("sonar", "mnist27", "yeast", "vowel", "breast_cancer_original", "olive9")
"""No constant of the intervals was chosen with these."""
COHERENCE = ("meat_nir", "oliveoil_nir", "wine", "digits", "sonar", "ionosphere", "vehicle", "purees")


def table(data, name):
    frame = pd.read_csv(next(data.glob(f"*/{name}.csv")))
    return frame, frame.pop(frame.columns[-1]).to_numpy(str)


def drawn(truth, rng):
    return (np.log(truth + 1e-12) + rng.gumbel(size=truth.shape)).argmax(axis=1)


def figures(values, labels, queries, truth, negligible=NEGLIGIBLE_MISS, **options):
    """The coverage, width and score of 95% intervals. Labels are columns of the truth."""
    got = knnbayes.fit(values, labels, seed=1, jobs=1, **options).predict(queries, interval="confidence")
    truth = truth[:, list(map(int, got.classes))]
    misses, widths = np.maximum(got.lower - truth, 0) + np.maximum(truth - got.upper, 0), got.upper - got.lower
    return (misses <= negligible).mean(), widths.mean(), (widths + 40 * misses).mean()


def planted(frame, truth, seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(len(frame)), [min(rows, len(frame) // 2)])
    return figures(frame.iloc[train], drawn(truth[train], rng), frame.iloc[test[:ROWS]], truth[test[:ROWS]])


def planted_row(title, truths, repeats, rows=ROWS):
    coverage, width, score = np.mean([[planted(*each, seed, rows) for seed in range(repeats)] for each in truths], 1).T
    row(title, len(truths), coverage.mean(), coverage.min(), width.mean(), np.exp(np.log(score).mean()))


def planted_truths(data):
    heading("truths", "tables", "coverage", "lowest", "width", "score")
    paths = sorted(data.glob("planted/*.csv"))
    given = [(table(data, path.name.split(".")[0])[0], pd.read_csv(path).to_numpy()) for path in paths]
    planted_row("planted/", given, REPEATS)
    planted_row("planted/, 2,300 rows", [each for each in given if len(each[0]) >= 4600], 2, rows=2300)
    made = []
    for name in UNSEEN:
        points, labels = read(next(data.glob(f"*/{name}.csv")), standardise=True)
        made += [(pd.DataFrame(points), each().fit(points, labels).predict_proba(points)) for each in PLANTERS.values()]
    planted_row("six other tables", made, 2)


def coherence(data):
    counts = np.zeros(4, int)
    for name in COHERENCE:
        frame, labels = table(data, name)
        size = min(400, len(labels) * 2 // 3)
        train, test, taught, _ = train_test_split(frame, labels, train_size=size, stratify=labels, random_state=0)
        got = knnbayes.fit(train, taught, seed=1, jobs=1).predict(test[:600], interval="confidence")
        means = got.probabilities
        sure, doubtful, margins = (
            means > 0.99,
            abs(means - 0.5) < 0.45,
            np.minimum(means - got.lower, got.upper - means),
        )
        counts += sure.sum(), (got.lower[sure] < 0.5).sum(), doubtful.sum(), (margins[doubtful] < 1e-9).sum()
    heading("probabilities above 0.99", "with a lower end below 0.5", "from 0.05 to 0.95", "on an end")
    row(*counts)


def mixture_task(rng):
    scenario = load_scenario("ripley")
    sample, queries = scenario.sample(rng, 250), scenario.sample(rng, ROWS).values
    return sample.values, sample.labels, queries, scenario.truth(queries)


def wild_cell(rng):
    values, *rest = mixture_task(rng)
    values[0, 1] = -9999
    return figures(values, *rest)


def cosine(rng):
    return figures(*mixture_task(rng), settings=knnbayes.Settings(model="knn", metric="cosine"))


def factors(rng, hidden=20, columns=200, missing=0.0):
    """Three classes in normal factors, mixed into columns whose scales span three decades."""
    means = rng.normal(size=(3, hidden)) * 1.4 / np.sqrt(hidden)
    mixing = rng.normal(size=(hidden, columns)) * 10 ** rng.uniform(0, 3, columns)
    labels = rng.integers(3, size=2 * ROWS)
    scores = means[labels] + rng.normal(size=(len(labels), hidden))
    truth, values = softmax(scores @ means.T - (means**2).sum(axis=1) / 2, axis=1), scores @ mixing
    queries = np.where(rng.random((ROWS, columns)) < missing, np.nan, values[ROWS:])
    return figures(values[:ROWS], labels[:ROWS], queries, truth[ROWS:])


def mixture_with_gaps(rng):
    values, labels, queries, truth = mixture_task(rng)
    return figures(values, labels, np.where(rng.random(queries.shape) < 0.2, np.nan, queries), truth)


def new_groups(rng, groups=60, scans=5):
    """A class for each subject, whose scans scatter about its own mean. The truth is that of one scan of a new one."""
    labels = rng.integers(2, size=groups + ROWS)
    subjects = np.outer(2 * labels - 1, [0.8, 0.4, 0, 0]) + rng.normal(size=(len(labels), 4))
    owners = np.append(np.repeat(np.arange(groups), scans), groups + np.arange(ROWS))
    values, known = subjects[owners] + 0.3 * rng.normal(size=(len(owners), 4)), owners < groups
    truth = expit(np.outer(values[~known] @ [0.8, 0.4, 0, 0] * 2 / 1.09, [-1, 1]))
    return figures(values[known], labels[owners[known]], values[~known], truth, groups=owners[known])


def visits(rng, groups=60, scans=5):
    """A label for each visit, under a subject's own level. The truth is averaged over the levels of new subjects."""
    owners = np.append(np.repeat(np.arange(groups), scans), groups + np.arange(ROWS))
    values = 0.8 * rng.normal(size=(groups + ROWS, 4))[owners] + 0.6 * rng.normal(size=(len(owners), 4))
    logits, known = values[:, 0] + np.sin(2 * values[:, 1]), owners < groups
    labels = rng.random(len(owners)) < expit(logits + 1.5 * rng.normal(size=groups + ROWS)[owners])
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    truth = expit(logits[~known, None] + 1.5 * nodes) @ weights / weights.sum()
    return figures(values[known], labels[known] * 1, values[~known], np.c_[1 - truth, truth], groups=owners[known])


HARD_CASES = {
    "one training cell of -9999": wild_cell,
    "knn with the cosine metric": cosine,
    "a fifth of the query cells missing, 2 features": mixture_with_gaps,
    "the same, 6 correlated features": partial(factors, hidden=6, columns=6, missing=0.2),
    "20 factors in 200 columns": factors,
    "new subjects, from 60 with 5 scans each": new_groups,
    "the same, with a label for each visit": visits,
}


def hard_cases(repeats=10):
    heading("table", "coverage", "width", "score")
    for name, case in HARD_CASES.items():
        row(name, *np.mean([case(np.random.default_rng(seed)) for seed in range(repeats)], axis=0))


def main(options):
    warnings.filterwarnings("ignore", module="sklearn")
    planted_truths(options.data)
    coherence(options.data)
    hard_cases()
