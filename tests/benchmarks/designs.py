"""New groups, unseen classes, a foreign band beside SIMCA, other class shares, and suggested labels.

It reads papers/, more/, spectra/ and grouped/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score, train_test_split

import knnbayes
from tests.benchmarks.harness import heading, row

UNSEEN = "meat_nir olive9 crabs wine vehicle digits vowel milk_powder"
ACTIVE = "olive9 crabs breast_cancer_diagnostic digits vehicle ionosphere phoneme sonar vowel spam mnist27 pima"
FIRST_SEED = 100  # Lower seeds are for choosing between designs.


def table(options, name):
    features = pd.read_csv(next(options.data.glob(f"*/{name}.csv")))
    return features, features.pop(features.columns[-1]).to_numpy(str)


def fit(features, labels, **more):
    return knnbayes.fit(features, labels, seed=1, jobs=1, **more)


def groups(options):
    heading("new groups of", "log loss", "90% sets cover", "false alarms at 5%", "the same without groups")
    for path in sorted(options.data.glob("grouped/*.csv")):
        (x, y), figures = table(options, path.stem), []
        names = x.pop("group").to_numpy(str)
        for train, test in StratifiedGroupKFold(3, shuffle=True, random_state=FIRST_SEED).split(x, y, names):
            for given in (names[train], None):
                got = fit(x.iloc[train], y[train], groups=given).predict(
                    x.iloc[test], sets=True, level=0.9, reject=0.05
                )
                own = y[test, None] == np.array(got.classes)
                figures.append([-np.log(got.probabilities[own] + 1e-12).mean(), got.sets[own].mean(), got.novel.mean()])
        row(path.stem, *np.mean(figures[::2], axis=0), " / ".join(f"{v:.2f}" for v in np.mean(figures[1::2], axis=0)))


def simulated_groups(options):
    """A group has a centre and one class, drawn with known odds there. Its rows are noisy scans of the centre."""
    heading("groups", "scans of each", "scan noise", "intervals cover", "width")
    for count, each, noise in ((40, 3, 0.1), (40, 10, 0.1), (100, 4, 0.4)):
        figures = []
        for rng in map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + 12)):
            labels, fresh = rng.integers(2, size=count), rng.integers(2, size=200)
            centres = rng.normal(size=(count, 4)) + np.outer(labels - 0.5, [1.5, 1, 0, 0])
            scans = centres.repeat(each, axis=0) + rng.normal(0, noise, (count * each, 4))
            queries = rng.normal(0, np.hypot(1, noise), (200, 4)) + np.outer(fresh - 0.5, [1.5, 1, 0, 0])
            got = fit(scans, labels.repeat(each), groups=np.arange(count).repeat(each)).predict(
                queries, interval="confidence"
            )
            truth, lower, upper = expit(queries @ [1.5, 1, 0, 0] / (1 + noise**2)), got.lower[:, 1], got.upper[:, 1]
            figures.append([np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower)])
        row(count, each, noise, *np.mean(figures, axis=0))


def unseen(options):
    heading("a class left out of", "caught", "false alarms")
    means = []
    for name in UNSEEN.split():
        (x, y), figures = table(options, name), []
        x0, x1, y0, y1 = train_test_split(x, y, train_size=min(400, len(y) // 2), stratify=y, random_state=FIRST_SEED)
        for left_out in np.unique(y)[:4]:
            novel = fit(x0[y0 != left_out], y0[y0 != left_out]).predict(x1[:600], reject=0.05).novel
            figures.append([novel[y1[:600] == left_out].mean(), novel[y1[:600] != left_out].mean()])
        means.append(np.mean(figures, axis=0))
        row(name, *means[-1])
    row("mean", *np.mean(means, axis=0))


def simca_residuals(spectra, labels, queries):
    """The least residual from any class's principal components, in units of that class's cross-validated residual."""

    def residuals(model, rows):
        return ((rows - model.inverse_transform(model.transform(rows))) ** 2).sum(axis=1)

    scores = []
    for own in (spectra[labels == label] for label in np.unique(labels)):
        model = PCA(min(5, len(own) // 3))
        usual = cross_val_score(model, own, cv=5, scoring=lambda fitted, rows: residuals(fitted, rows).mean()).mean()
        scores.append(residuals(model.fit(own), queries) / usual)
    return np.min(scores, axis=0)


def foreign_band(options):
    """The band lies where the class means differ least. SIMCA's limit is set on the test spectra, which favours it."""
    heading("height of a band on meat spectra", "caught", "by SIMCA")
    x, y = table(options, "meat_nir")
    x, places, heights, figures = x.to_numpy(), np.arange(x.shape[1]), (0, 0.003, 0.01, 0.03), []
    between = np.var([x[y == label].mean(axis=0) for label in np.unique(y)], axis=0) / x.var(axis=0)
    band = np.exp(-0.5 * ((places - 30 - between[30:-30].argmin()) / 10) ** 2)
    for seed in range(FIRST_SEED, FIRST_SEED + 3):
        x0, x1, y0, _ = train_test_split(x, y, train_size=0.6, stratify=y, random_state=seed)
        queries = np.concatenate([x1 + height * band for height in heights])
        ours, peer = fit(x0, y0).predict(queries, reject=0.05).novel, simca_residuals(x0, y0, queries)
        figures.append(
            np.reshape([ours, peer > np.quantile(peer[: len(x1)], 0.95)], (2, len(heights), -1)).mean(axis=2)
        )
    for height, caught in zip(heights, np.mean(figures, axis=0).T, strict=True):
        row(height, *caught)


def prevalence(options):
    heading(
        "trained on equal shares, used at 5%",
        "mean probability",
        "with the share given",
        "estimate",
        "its interval covers",
    )
    for name in ("spam", "phoneme", "mammography"):
        (x, y), figures = table(options, name), []
        x, rare = x.to_numpy(), min(set(y), key=list(y).count)
        for rng in map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + 30)):
            cases, controls = (rng.permutation(np.flatnonzero((y == rare) == side)) for side in (True, False))
            train, count = np.r_[cases[:150], controls[:150]], rng.binomial(1_000, 0.05)
            model, batch = fit(x[train], y[train]), x[np.r_[cases[150:][:count], controls[150:][: 1_000 - count]]]
            means = [
                model.predict(batch, prevalence=given).columns()[f"p_{rare}"].mean() for given in (None, {rare: 0.05})
            ]
            share, lower, upper = model.predict(batch, prevalence="estimate").prevalence[rare]
            figures.append([*means, share, lower <= 0.05 <= upper])
        row(name, *np.mean(figures, axis=0))


def suggestions(options):
    heading("from about 20 labels", "error after 50 suggested", "after 50 random", "after 100 random")
    means = []
    for name in ACTIVE.split():
        (x, y), errors = table(options, name), []
        for seed in range(FIRST_SEED, FIRST_SEED + 3):
            x0, x1, y0, y1 = train_test_split(
                x.to_numpy(), y, train_size=min(600, len(y) * 2 // 3), stratify=y, random_state=seed
            )
            each = max(3, 20 // len(set(y)))
            start = chosen = np.concatenate([np.flatnonzero(y0 == label)[:each] for label in np.unique(y)])
            for _ in range(5):
                pool = np.setdiff1d(np.arange(len(y0)), chosen)
                chosen = np.r_[chosen, pool[fit(x0[chosen], y0[chosen]).suggest(x0[pool])]]
            others = np.setdiff1d(np.arange(len(y0)), start)
            sets = chosen, np.r_[start, others[:50]], np.r_[start, others[:100]]
            errors.append([np.mean(fit(x0[rows], y0[rows]).predict(x1[:800]).labels != y1[:800]) for rows in sets])
        means.append(np.mean(errors, axis=0))
        row(name, *means[-1])
    ratios = np.exp(np.log(np.add(means, 0.01)).mean(axis=0))
    row("suggested over random, with 0.01 added", "", *(ratios[0] / ratios[1:]))


PARTS = {part.__name__: part for part in (groups, simulated_groups, unseen, foreign_band, prevalence, suggestions)}


def main(options):
    for name in [part for part in options.part or PARTS if part in PARTS]:
        PARTS[name](options)
