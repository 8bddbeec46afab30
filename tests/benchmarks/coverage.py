"""The coverage study, and confidence intervals beside scikit-learn's Gaussian process classifier."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtri
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

from knnbayes.studies.coverage import coverage_study, parse_estimators, training_table
from knnbayes.studies.replicates import Runner
from knnbayes.studies.scenarios import load_scenario
from knnbayes.support.workers import Workers, available_cores
from tests.benchmarks.harness import heading, row

SCENARIOS = Path(__file__).parent / "scenarios"
SEED = 1
PAPER = ["bknn:pseudo:posterior", "bknn:pseudo:doubled", "knn:bootstrap"]
EXACT = ["bknn:posterior", "bknn:doubled", "dnn:posterior", "dnn:doubled"]
CONFIDENCE = ["dnn:confidence", "bknn:confidence", "auto:confidence"]
FURTHER = ("small", "spread", "patches", "three", "four", "five", "ten")
WORKERS = Workers(available_cores())


def study(scenario, names, repeats, scale="none"):
    return coverage_study(
        scenario, parse_estimators(names, {"scale": scale}), repeats, 0.95, 500, SEED, Runner(WORKERS)
    )


def gaussian_process(scenario, like):
    """The same study of the classifier's latent mean and variance, one class against the rest."""

    def repeat(number):
        table = training_table(scenario, SEED, number)[0]
        results = []
        for name in like.classes:
            fitted = GaussianProcessClassifier(1.0 * RBF(1.0)).fit(
                table.values, table.labels == scenario.classes.index(name)
            )
            mean, variance = fitted.latent_mean_and_variance(like.points)
            results.append(expit(mean + np.outer([0, -1, 1], ndtri(0.975) * np.sqrt(variance))))
        return [np.stack(results, axis=-1)]

    warnings.filterwarnings("ignore", module="sklearn")
    return replace(
        like, names=["Gaussian process"], results=np.array(list(WORKERS.map(repeat, range(len(like.results)), "")))
    )


def show(name, *studies):
    for each in studies:
        for estimator, *figures in zip(*each.summary().values(), strict=True):
            row(name, estimator, *(f"{figure:.3f}" for figure in figures))


def main(options):
    heading("scenario", "estimator", "coverage", "tenth percentile", "length", "length ratio", "score", "rmse")
    ripley = load_scenario("ripley")
    results = study(ripley, PAPER + EXACT + CONFIDENCE, 100)
    show("ripley", results, gaussian_process(ripley, results))
    show(
        "ripley, standardised",
        study(ripley, ["bknn:pseudo:posterior", "dnn:pseudo:confidence", "auto:confidence"], 100, "standard"),
    )
    for name in ("xor", "rare", *FURTHER):
        scenario = load_scenario(str(SCENARIOS / f"{name}.yaml"))
        results = (
            study(scenario, ["dnn:pseudo:confidence", "auto:confidence"], 30)
            if name in FURTHER
            else study(scenario, CONFIDENCE, 50)
        )
        show(name, results, gaussian_process(scenario, results))
