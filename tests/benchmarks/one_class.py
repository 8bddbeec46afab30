"""`--one-class` beside SIMCA, each trained on 80 rows of one class, and judged at the same false alarms.

It reads papers/, more/ and spectra/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
from scipy.stats import chi2
from sklearn.decomposition import PCA

import knnbayes
from tests.benchmarks.designs import FIRST_SEED, table
from tests.benchmarks.harness import heading, row

TRAINED, RATE, SPLITS = 80, 0.05, 20
COMPONENTS = (2, 3, 5, 8, 12, 20)


def simca(trained, queries, components):
    """Data-driven SIMCA: score distance and residual, each scaled to a chi-squared by its moments, over their limit."""
    model = PCA(components, svd_solver="full").fit(trained)

    def distances(rows):
        scores = model.transform(rows)
        residuals = rows - model.inverse_transform(scores)
        return (scores**2 / model.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)

    total = freedom = 0
    for own, new in zip(distances(trained), distances(queries), strict=True):
        degrees = max(round(2 * own.mean() ** 2 / own.var()), 1)
        total += degrees * new / own.mean()
        freedom += degrees
    return total / chi2.ppf(1 - RATE, freedom)


def caught_at(scores, is_own, alarms):
    """The share of other rows caught, midway among the limits that give so many alarms among the class's test rows."""
    highest = np.append(np.sort(scores[is_own])[::-1], 0)
    limits = highest[[max(alarms - 1, 0), alarms]]
    return np.mean(scores[~is_own, None] > limits)


def targets(options):
    for name, label in (("purees", "Strawberry"), ("tecator", "lean"), ("breast_cancer_diagnostic", "benign")):
        yield name, *table(options, name), label
    features, labels = table(options, "meat_nir")
    labels = np.where(np.isin(np.char.lower(labels), ["chicken", "turkey"]), "poultry", "red meat")
    for label in ("poultry", "red meat"):
        yield "meat_nir", features, labels, label


def main(options):
    peers = "SIMCA with 5 components", "with the best number in hindsight", "false alarms at its own limit"
    heading("trained on", "false alarms at 5%", "caught", *peers)
    for name, features, labels, label in targets(options):
        figures = []
        for rng in map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + SPLITS)):
            trained = np.isin(np.arange(len(labels)), rng.permutation(np.flatnonzero(labels == label))[:TRAINED])
            is_own = labels[~trained] == label
            model = knnbayes.fit(features[trained], labels[trained], knnbayes.Settings(one_class=label), seed=1, jobs=1)
            novel = model.predict(features[~trained], reject=RATE, jobs=1).novel
            scores = [simca(features[trained].to_numpy(), features[~trained].to_numpy(), each) for each in COMPONENTS]
            caught = [caught_at(each, is_own, novel[is_own].sum()) for each in scores]
            figures.append([novel[is_own].mean(), novel[~is_own].mean(), np.mean(scores[2][is_own] > 1), *caught])
        false_alarms, ours, peer_alarms, *caught = np.mean(figures, axis=0)
        row(f"{name}, {label}", false_alarms, ours, caught[2], max(caught), peer_alarms)
