"""What each member and correction of `auto` is worth: the rise in its Brier score, in per cent, when it is left out.

It reads papers/, more/, mixed/, spectra/ and arena/.
The last section of docs/performance.md says where those tables can be had.
"""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.model_selection import train_test_split

import knnbayes
from knnbayes import tuning
from knnbayes.classifiers.auto import classifier, mixture
from knnbayes.classifiers.auto.candidates import spectral_candidates, usual_candidates
from knnbayes.classifiers.auto.cross_validation import make_plan
from knnbayes.classifiers.auto.ensemble import smoothed
from knnbayes.features.coordinates import fit_preparation
from knnbayes.metrics.stacking import stack
from knnbayes.pipeline.cases import joined
from knnbayes.requests import Querying
from knnbayes.studies.scenarios import load_scenario
from knnbayes.support.workers import INLINE
from tests.benchmarks.harness import heading, row
from tests.benchmarks.intervals import table

NUMERIC = (
    "crabs glass iris olive9 pima wine breast_cancer_diagnostic digits haberman ionosphere mnist27 phoneme sonar spam "
    "thyroid vehicle vowel yeast"
)
SPECTRA = "meat_nir oliveoil_nir tecator purees milk_powder"
LARGE = "churn Bank_Customer_Churn online_shoppers_intention letter"
CORRECTIONS = {
    "the guard against chance": lambda: mock.patch.object(tuning, "CHANCE_GAINS", (-1e9, -1e8)),
    "the pull towards the priors": lambda: mock.patch.object(tuning, "PULL_TO_PRIORS", 1e-3),
}
OWN_LOSS = "the priors' adjustment by own loss"


def real(data, names, most, splits=1, shuffled=False):
    """Each task is a name, training rows and labels, queries, and their labels or true probabilities."""
    for name in names:
        frame, labels = table(data, name)
        labels = np.random.default_rng(0).permutation(labels) if shuffled else labels
        for seed in range(splits):
            size = min(most, len(labels) // 2)
            train, test, taught, truth = train_test_split(
                frame, labels, train_size=size, stratify=labels, random_state=seed
            )
            yield name, train, taught, test[:1000], pd.get_dummies(truth)[:1000]


def simulated():
    scenario = load_scenario("ripley")
    for rng in map(np.random.default_rng, range(4)):
        sample, queries = scenario.sample(rng, 250), scenario.sample(rng, 500).values
        truth = pd.DataFrame(scenario.truth(queries), columns=["0", "1"])
        yield "ripley", sample.values, sample.labels, queries, truth
        noisy = [np.c_[each, rng.normal(size=(len(each), 9))] for each in (sample.values, queries)]
        yield "with noise", noisy[0], sample.labels, noisy[1], truth
    rng = np.random.default_rng(0)
    times, shops = rng.random(1000), rng.integers(80, size=1000)
    frame = pd.DataFrame({"time": times, "shop": [f"shop {each}" for each in shops]})
    for name, columns, risks in (
        ("fine wave", frame[["time"]], expit(4 * np.sin(70 * times))),
        ("shops", frame, expit(8 * (times - 0.5) * (-1) ** shops + rng.normal(size=80)[shops])),
    ):
        labels = 1 * (rng.random(1000) < risks)
        yield name, columns[:600], labels[:600], columns[600:], pd.DataFrame({"0": 1 - risks, "1": risks})[600:]


def name_of(member):
    if member.kind == "local":
        return "nearest 40"
    return "the members for spectra" if getattr(member, "metric", member).kind == "spectral" else member.name


def scores(train, labels, queries, truth):
    """By what is left out. Every member is fitted once, and only the stack again. A gap takes the median."""
    model = knnbayes.fit(train, labels, knnbayes.Settings(model="logistic", independent=True), jobs=1)
    copies = np.ones_like(model.training.labels)
    preparation = fit_preparation(model.training, copies, knnbayes.Settings())
    rows, spectrum = preparation.rows(model.training, copies), preparation.spectrum()
    values = joined(model.queries(queries, Querying(), None), 0, "a benchmark", "").values
    points, levels = preparation.apply(values), values[:, preparation.many_levelled]
    truth = truth[np.array(model.classes)[np.argsort(model.training.class_codes)]].to_numpy(float)

    plan = make_plan(rows, tuning.MOST_SUBSAMPLED)
    candidates = usual_candidates(rows) + (spectral_candidates(spectrum, points.shape[1]) if spectrum else [])
    tried = [trial for trial in classifier._tried(candidates, plan, INLINE) if len(trial[1].chosen)]
    members = [candidate.rule.fit(plan.whole, candidate, blended.slopes) for candidate, blended in tried]
    logits = np.array([member.logits(member.inputs(points, levels)) for member in members])
    with mock.patch.object(mixture, "mixture_weight", return_value=1.0):
        normals, own = mixture.weigh_mixture(plan, np.full((len(plan.validated), rows.class_count), 0.5), 1.0)
    labels, sizes, shares = plan.validation

    def logs(probabilities):
        return np.log(probabilities[np.arange(len(labels)), labels] + shares[labels] / sizes.sum())

    def without(part):
        kept = [place for place, member in enumerate(members) if name_of(member) != part]
        probabilities = np.tile(shares, (len(truth), 1))
        if kept:
            blends = [tried[place][1]._replace(loss=0.0) if part == OWN_LOSS else tried[place][1] for place in kept]
            with CORRECTIONS.get(part, nullcontext)():
                fit = stack(blends, np.array([tried[place][0].prior for place in kept]), plan.validation)
            probabilities = softmax(fit.intercepts + np.tensordot(fit.multipliers, logits[kept], 1), axis=1)
            rival = softmax(fit.intercepts + np.tensordot(fit.multipliers, [each.logits for each in blends], 1), axis=1)
            weight = (part != "normals") * fit.shrinkage * mixture.mixture_weight(logs(own), logs(rival), sizes)
            weights = replace(normals, weight=weight).weights(points)
            probabilities += weights * (normals.moments(points)[0] - probabilities)
        return ((smoothed(probabilities, rows, sizes.sum()) - truth) ** 2).sum(axis=1).mean() + 0.01

    return {part: without(part) for part in (None, *map(name_of, members), "normals", *CORRECTIONS, OWN_LOSS)}


def rises(tasks):
    """By what is left out: the geometric mean over tables."""
    names, results = zip(*((name, scores(*task)) for name, *task in tasks), strict=True)
    whole = pd.Series([each.pop(None) for each in results], names)
    ablated = pd.DataFrame(results, names).apply(lambda column: column.where(column.notna(), whole.to_numpy()))
    ratios = ablated.groupby(level=0).mean().div(whole.groupby(level=0).mean(), axis=0)
    return 100 * np.expm1(np.log(ratios).mean())


def main(options):
    data = options.data
    mixed = [path.stem for path in sorted(data.glob("mixed/*.csv"))]
    sets = {
        "numeric": real(data, NUMERIC.split(), 400, 2),
        "mixed": real(data, mixed, 400, 2),
        "spectra": real(data, SPECTRA.split(), 70, 4),
        "large": real(data, LARGE.split(), 5000),
        "simulated": simulated(),
        "shuffled": real(data, NUMERIC.split(), 100, shuffled=True),
    }
    results = pd.DataFrame({name: rises(tasks) for name, tasks in sets.items()})
    heading("left out", *sets)
    for part, figures in results.iterrows():
        row(part, *("" if np.isnan(each) else f"{each:.1f}" for each in figures))
