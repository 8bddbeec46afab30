"""The coverage paper's study, and `auto`'s intervals on other mixtures and on truths that are no mixture."""

from pathlib import Path

import numpy as np
from scipy.special import expit

import knnbayes
from knnbayes.studies.scenarios import load_scenario
from tests.benchmarks.harness import heading, row
from tests.benchmarks.intervals import figures
from tests.benchmarks.steadiness import CHANGES

SCENARIOS = Path(__file__).parent / "scenarios"
SEED, REPEATS, RESAMPLES = 1, 20, 200
PAPER = {
    ("bknn:pseudo:posterior", "bknn:pseudo:doubled", "auto:confidence"): 100,
    ("knn:bootstrap", "bknn:posterior", "dnn:posterior", "dnn:doubled", "dnn:confidence"): 25,
}
"""Estimators, and their repeats."""
XOR = load_scenario(str(SCENARIOS / "xor.yaml"))


def square(rng, count):
    return rng.uniform(-1, 1, (count, 2))


SHAPES = {
    "ring": (square, lambda x: expit(2.5 - 12 * np.abs(np.hypot(*x.T) - 0.6))),
    "wave": (square, lambda x: expit(4 * x[:, 1] - 2 * np.sin(4 * x[:, 0]))),
    "skewed": (lambda rng, count: np.exp(XOR.sample(rng, count).values / 2), lambda x: XOR.truth(2 * np.log(x))[:, 1]),
    "logistic": (lambda rng, count: rng.exponential(size=(count, 4)), lambda x: expit(x @ [1.2, -1, 0.5, 0] - 0.7)),
    "step": (lambda rng, count: rng.normal(size=(count, 2)), lambda x: np.where(x[:, 0] > 0, 0.8, 0.2)),
}
"""How 300 rows' features are drawn, and the probability of one class."""


def study(name, scenario, estimators, repeats):
    summary = knnbayes.simulate_coverage(
        scenario=scenario, estimator=estimators, repeats=repeats, replicates=RESAMPLES, seed=SEED
    ).summary()
    for estimator, *numbers in zip(*summary.values(), strict=True):
        row(name, estimator, repeats, *(f"{number:.3f}" for number in numbers))


def mixtures():
    heading(
        "scenario", "estimator", "repeats", "coverage", "tenth percentile", "length", "length ratio", "score", "rmse"
    )
    for estimators, repeats in PAPER.items():
        study("ripley", "ripley", estimators, repeats)
    for path in sorted(SCENARIOS.glob("*.yaml")):
        study(path.stem, path, ["auto:confidence"], REPEATS)


def shapes():
    """As in the study, the test points are 160 at which no class has more than 95%, and any miss counts."""
    heading("truth", "coverage", "length", "score")
    for name, (draw, truth) in SHAPES.items():
        rng, results = np.random.default_rng(SEED), []
        queries = draw(rng, 2000)
        queries = queries[np.abs(truth(queries) - 0.5) <= 0.45][:160]
        for values in (draw(rng, 300) for _ in range(REPEATS)):
            labels, both = (rng.random(300) < truth(values)) * 1, np.c_[1 - truth(queries), truth(queries)]
            results.append(figures(values, labels, queries, both, negligible=0))
        row(name, *np.mean(results, axis=0))


def flagged():
    heading("the paper's study with a 0/1 column, scale", "coverage", "length", "score")
    scenario = load_scenario("ripley")
    with_flag = CHANGES["a 0/1 column"]
    for scale in ("none", "standard"):
        results = []
        for rng in map(np.random.default_rng, range(100)):
            sample, grid = scenario.sample(rng, scenario.rows), scenario.test_points(rng)
            values, queries = with_flag(rng, sample.values), with_flag(rng, grid)
            settings = knnbayes.Settings(scale=scale)
            results.append(figures(values, sample.labels, queries, scenario.truth(grid), 0, settings=settings))
        row(scale, *np.mean(results, axis=0))


def main(options):
    for part in (mixtures, shapes, flagged):
        if not options.part or part.__name__ in options.part:
            part()
