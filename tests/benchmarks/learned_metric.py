"""`dnn --metric learned`: its Brier score and cost beside a plain fit, the advice to use it, and random labels.

It reads papers/, more/, mixed/, spectra/ and wide/.
The last section of docs/performance.md says where those tables can be had.
"""

from time import process_time

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import knnbayes
from knnbayes.pipeline.advice import metric_advice
from tests.benchmarks.harness import heading, row

TABLES = """pima crabs glass wine sonar ionosphere haberman vehicle thyroid breast_cancer_diagnostic ad_data attrition
carseats credit_data hmda icu mlc_churn oj pbc scat titanicsurvival meat_nir tecator khan_srbct""".split()  # noqa: SIM905
RANDOM_TABLES = 20


def timed(function, *arguments):
    started = process_time()
    return function(*arguments), process_time() - started


def fit(points, labels, settings):
    return knnbayes.fit(points, labels, knnbayes.Settings(**settings), seed=1, jobs=1)


def brier(model, points, labels):
    """With 0.01 added, so that ratios are steady near 0."""
    prediction = model.predict(points, extrapolate=True)
    return ((prediction.probabilities - (labels[:, None] == np.array(prediction.classes))) ** 2).sum(
        axis=1
    ).mean() + 0.01


def tables(options):
    heading("table", "plain over auto", "learned over auto", "time over plain", "advice over plain", "advised")
    results = []
    for name in TABLES:
        points = pd.read_csv(next(options.data.glob(f"*/{name}.csv")))
        labels = points.pop(points.columns[-1]).to_numpy(str)
        size = min(300, len(labels) // 2)
        train, test, known, truth = train_test_split(points, labels, train_size=size, stratify=labels, random_state=0)
        each = {}, {"model": "dnn"}, {"model": "dnn", "metric": "learned"}
        models, seconds = zip(*(timed(fit, train, known, settings) for settings in each), strict=True)
        auto, plain, learned = (brier(model, test[:600], truth[:600]) for model in models)
        advice, advising = timed(metric_advice, models[1])
        results.append([plain / auto, learned / auto, seconds[2] / seconds[1], advising / seconds[1], bool(advice)])
        row(name, *results[-1])
    results = np.array(results)
    row("geometric mean", *np.exp(np.log(results[:, :4]).mean(axis=0)), "")
    gains = results[:, 1] / results[:, 0]
    for name, among in (("a fifth better", gains <= 0.8), ("no better", gains >= 1)):
        row(f"learned is {name}", "", "", "", "", f"{results[among, 4].sum():.0f} of {among.sum()}")


def random_labels(options):
    heading("100 rows of 100 columns with random labels", "beta's 2.5% point is below 0.15")
    count = 0
    for rng in map(np.random.default_rng, range(RANDOM_TABLES)):
        model = fit(rng.normal(size=(100, 100)), rng.integers(2, size=100), {"model": "dnn", "metric": "learned"})
        count += np.quantile(model.draws["beta"], 0.025) < 0.15
    row(f"{RANDOM_TABLES} tables", count)


def main(options):
    for part in (tables, random_labels):
        if not options.part or part.__name__ in options.part:
            part(options)
