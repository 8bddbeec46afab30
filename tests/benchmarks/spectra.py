"""`auto` on spectra, by Brier score: beside PLS-DA and logistic regression, and with an offset and a gain on each.

It reads papers/, spectra/ and grouped/.
The last section of docs/performance.md says where those tables can be had.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter
from scipy.special import softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler, scale

import knnbayes
from tests.benchmarks.harness import heading, row
from tests.curves import brier, named, scattered, spectra

TABLES = ("meat_nir", "oliveoil_nir", "tecator", "purees", "milk_powder", "olive_ftir")
SEEDS = range(100, 105)
"""Lower seeds are for choosing between designs."""
MOST_TRAINING_ROWS, MOST_COMPONENTS, BRIER_OFFSET, TOLD = 60, 15, 0.01, "snv,derivative1"
TEMPERATURES = (1, 2, 4, 8, 16)
PRETREATMENTS = (
    lambda curves: curves,
    lambda curves: scale(curves, axis=1),
    lambda curves: savgol_filter(scale(curves, axis=1), 11, 2, 1),
    lambda curves: savgol_filter(curves, 11, 2, 2),
)


def tables(folder):
    for name in TABLES:
        frame = pd.read_csv(next(folder.glob(f"*/{name}.csv")))
        labels, groups = (
            frame.pop("class").to_numpy(str),
            frame.pop("group").to_numpy(str) if "group" in frame else None,
        )
        yield name, frame, labels, groups
    curves, labels = spectra(400, seed=SEEDS[0], signal=0.03, noise=0.005)
    yield "simulated", pd.DataFrame(named(curves)), labels, None


def split(labels, groups, seed):
    if groups is not None:
        return next(StratifiedGroupKFold(2, shuffle=True, random_state=seed).split(labels, labels, groups))
    size = min(MOST_TRAINING_ROWS, len(labels) // 2)
    return train_test_split(np.arange(len(labels)), train_size=size, stratify=labels, random_state=seed)


def pls_probabilities(curves, labels, queries):
    """(components, queries, classes): linear discriminant analysis of the first PLS score, the first two, and so on."""
    pls = PLSRegression(MOST_COMPONENTS, scale=False).fit(curves / curves.std(), labels[:, None] == np.unique(labels))
    own, new = (pls.transform(each / curves.std()) for each in (curves, queries))
    counts = range(1, MOST_COMPONENTS + 1)
    return np.array([LinearDiscriminantAnalysis().fit(own[:, :n], labels).predict_proba(new[:, :n]) for n in counts])


def pls_da(curves, labels, folds, queries):
    """With the pretreatment, the components and the temperature that have the best held-out Brier score."""
    truth, trials = labels[:, None] == np.unique(labels), []
    for pretreat in PRETREATMENTS:
        treated, held_out = pretreat(curves), np.empty((MOST_COMPONENTS, *truth.shape))
        for training, tested in folds:
            held_out[:, tested] = pls_probabilities(treated[training], labels[training], treated[tested])
        for temperature in TEMPERATURES:
            errors = ((tempered(held_out, temperature) - truth) ** 2).sum(axis=(1, 2))
            trials.append((errors.min(), pretreat, errors.argmin(), temperature))
    _, pretreat, count, temperature = min(trials, key=lambda trial: trial[0])
    return tempered(pls_probabilities(pretreat(curves), labels, pretreat(queries))[count], temperature)


def tempered(probabilities, temperature):
    return softmax(np.log(probabilities + 1e-300) / temperature, axis=-1)


def logistic(curves, labels, folds, queries):
    """In the span of the rows, which changes no probability and saves time."""
    scaler = StandardScaler().fit(curves)
    span = np.linalg.svd(scaler.transform(curves), full_matrices=False)[2].T
    search = LogisticRegressionCV(Cs=np.logspace(-2, 3, 6), cv=folds, scoring="neg_log_loss", max_iter=300)
    return search.fit(scaler.transform(curves) @ span, labels).predict_proba(scaler.transform(queries) @ span)


def measure(frame, labels, groups, seed):
    training, tested = split(labels, groups, seed)
    own_groups = None if groups is None else groups[training]

    def auto(table, steps=None):
        settings = knnbayes.Settings(preprocess=steps)
        return knnbayes.fit(table.iloc[training], labels[training], settings, groups=own_groups, seed=seed, jobs=1)

    def score(model, table):
        return brier(model.predict(table.iloc[tested]), labels[tested])

    curves = frame.to_numpy(float)
    dealer = (StratifiedKFold if groups is None else StratifiedGroupKFold)(5, shuffle=True, random_state=seed)
    folds = list(dealer.split(training, labels[training], own_groups))
    truth = labels[tested, None] == np.unique(labels)
    peers = [peer(curves[training], labels[training], folds, curves[tested]) for peer in (pls_da, logistic)]
    varied = pd.DataFrame(scattered(curves, seed), columns=frame.columns)
    told = auto(varied, TOLD)
    before, after = (told.predict(table.iloc[tested]).probabilities for table in (frame, varied))
    return (
        score(auto(frame), frame),
        *(((probabilities - truth) ** 2).sum(axis=1).mean() for probabilities in peers),
        score(auto(varied), varied),
        score(told, varied),
        np.abs(after - before).max(),
    )


def main(options):
    warnings.simplefilter("ignore")
    print(f"Each is a mean over {len(SEEDS)} splits. Ratios add {BRIER_OFFSET} to each score. Told is {TOLD}.")
    heading("table", "auto", "PLS-DA", "logistic", "over the better", "varied", "told", "over told", "largest change")
    ratios = []
    for name, *table in tables(options.data):
        results = np.array([measure(*table, seed) for seed in SEEDS])
        auto, pls, linear, untold, told, _ = results.mean(axis=0)
        ratios.append(np.add([auto, untold], BRIER_OFFSET) / np.add([min(pls, linear), told], BRIER_OFFSET))
        row(name, auto, pls, linear, ratios[-1][0], untold, told, ratios[-1][1], results[:, -1].max())
    over_peers, over_told = np.exp(np.log(ratios).mean(axis=0))
    row("geometric mean", "", "", "", over_peers, "", "", over_told, "")
