"""The errors that `--evidence` and `--joint` state, beside their misses on tables that can be enumerated."""

import json
import re

import numpy as np

import knnbayes
from tests import test_joint
from tests.benchmarks.harness import heading, row

SEEDS = range(100, 120)
MODELS = ("dnn", "bknn")


def root_mean_square(values):
    return np.sqrt(np.mean(np.square(values), axis=0))


def reference(table):
    return json.loads((test_joint.REFERENCE / f"{table}_answers.json").read_text())


def evidence():
    heading(f"log evidence, {len(SEEDS)} seeds", "model", "root mean square miss", "stated error", "ratio")
    for table in ("tiny2", "tiny3"):
        answers = reference(table)
        for model in MODELS:
            prior = {name: answers["prior"][name] for name in test_joint.PRIORS[model]}
            settings = knnbayes.Settings(model=model, scale="none", evidence=True, **prior)
            path = test_joint.REFERENCE / f"{table}_train.csv"
            summaries = [knnbayes.fit(path, None, settings, seed=seed, jobs=1).summary() for seed in SEEDS]
            exact = answers[f"{model} exact"]["log_evidence"]
            miss = root_mean_square([summary["log_evidence"] - exact for summary in summaries])
            stated = root_mean_square([summary["log_evidence_se"] for summary in summaries])
            row(table, model, miss, stated, miss / stated)


def joint_row(table, model, queries, exact):
    misses = []
    stated = []
    for seed in SEEDS:
        prediction = model.predict(queries, joint=True, seed=seed, jobs=1)
        misses.append(prediction.probabilities - exact)
        notes = " ".join(finding.message for finding in prediction.findings)
        stated.append(float(re.search(r"a probability is at most about ([\d.]+\d)", notes)[1]))
    miss = root_mean_square(misses).max()
    row(table, model.settings.model, miss, root_mean_square(stated), miss / root_mean_square(stated))


def joint():
    heading(f"--joint, {len(SEEDS)} seeds", "model", "largest root mean square miss", "stated error", "ratio")
    for name, rule, reaches in (("dnn", "gaussian", test_joint.RHOS), ("bknn", "nearest", range(1, 6))):
        exact = np.array(reference("tiny2")[f"{name} exact"]["joint"])
        joint_row("14 rows, 2 classes", test_joint.fit(test_joint.TRAIN, model=name), test_joint.QUERY, exact)
        model = test_joint.fit(test_joint.POINTS, test_joint.LABELS, model=name)
        joint_row("7 rows, 3 classes", model, test_joint.NEW, test_joint.enumerated(rule, reaches))


def main(options):
    evidence()
    joint()
