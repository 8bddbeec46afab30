"""Exact fits: their speed as whole processes beside a release and a C program, and their accuracy where Z is known.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

import compileall
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import knnbayes
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.weights import KERNELS
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.mcmc.diagnostics import diagnose
from knnbayes.samplers.target import Target
from knnbayes.support.workers import available_cores
from tests.benchmarks.harness import heading, knnbayes_run, read, row, run, seconds
from tests.benchmarks.reference import POSTERIORS
from tests.clumps import clumps
from tests.support import COMMAND

MODEL = "model.h5"
FIVE_FEATURES = Path(__file__).parent / "scenarios" / "five.yaml"
MOST_ROWS = 5_000
PATIENCE = 180
"""The release is stopped after these seconds. Its ratio is then a lower bound."""
CLUMPS = [(100, 10, [0.9, 0.9, 0, 0]), (300, 12, [0.7]), (40, 6, [0.9, 0.1] * 4), (150, 20, [0.95, 0, 0.6])]


def timed_fit(program, table, *options, seed=1, limit=None, cache=None):
    """Wall seconds of `fit --model dnn`, and whether it finished. A release sees none of this checkout."""
    hidden = () if program == COMMAND else ("PYTHONPATH", "NUMBA_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment |= {"NUMBA_CACHE_DIR": str(Path(cache).resolve())} if cache else {}
    command = [*program, "fit", table, "--model", "dnn", *options, "--seed", seed, "-o", MODEL]
    start = time.perf_counter()
    try:
        subprocess.run(list(map(str, command)), env=environment, capture_output=True, check=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return limit, False
    return time.perf_counter() - start, True


def moments():
    parameters = knnbayes.load(MODEL).summary()["parameters"].values()
    return np.array([[figures["mean"], figures["sd"]] for figures in parameters]).T


def table_named(options, name):
    return next(path for folder in ("papers", "more") for path in options.data.glob(f"{folder}/{name}.csv"))


def warm(options):
    """The first fit needs two classes only, and the second meets a jump."""
    for name in ("ripley_train", "glass6"):
        for program in (COMMAND, [options.release]):
            timed_fit(program, table_named(options, name))


def start(options):
    heading("Ripley's data", "seconds", "release", "times faster")
    table, programs = table_named(options, "ripley_train"), {"ours": COMMAND, "release": [options.release]}
    for what, runs in (("first run, with an empty compile cache", 1), ("later runs, the best of five", 5)):
        times = [[timed_fit(p, table, cache=name)[0] for name, p in programs.items()] for _ in range(runs)]
        ours, theirs = np.min(times, axis=0)
        row(what, ours, theirs, theirs / ours)


def tables(options):
    warm(options)
    heading("default fit", "rows", "seconds", "release", "times faster", "own error, in sd")
    ratios = []
    for table in sorted([*options.data.glob("papers/*.csv"), *options.data.glob("more/*.csv")]):
        if (rows := len(table.read_text().splitlines()) - 1) <= MOST_ROWS:
            ours, _ = timed_fit(COMMAND, table)
            error = knnbayes.load(MODEL).summary()["figures"]["path_error"]
            theirs, finished = timed_fit([options.release], table, limit=PATIENCE)
            ratios.append(theirs / ours)
            row(table.stem, rows, ours, *(f"{'' if finished else 'over '}{x:.3g}" for x in (theirs, ratios[-1])), error)
    row("geometric mean, at least", "", "", "", np.exp(np.mean(np.log(ratios))), "")
    row("least", "", "", "", min(ratios), "")


def path(options):
    for method in ("auto", "path"):  # to fill the compile cache
        timed_fit(COMMAND, table_named(options, "glass6"), "--method", method)
    heading("default fit", "seconds", "--method path", "times faster", "worst mean, in sd")
    for table in (table_named(options, name) for name in ("olive9", "vowel", "digits")):
        (ours, _), (means, _) = timed_fit(COMMAND, table), moments()
        (theirs, _), (wanted, spreads) = timed_fit(COMMAND, table, "--method", "path"), moments()
        row(table.stem, ours, theirs, theirs / ours, np.abs((means - wanted) / spreads).max())


def jump(options):
    heading(
        "clumps x rows, classes", "mean's error, in sd", "sd, as a ratio", "log evidence's error", "stated", "warnings"
    )
    for size, classes, purities in CLUMPS:
        table = clumps(size, classes, purities)
        mean, sd, log_evidence = table.exact()
        summary = knnbayes.fit(table.points, table.labels, table.settings(evidence=True), seed=1).summary()
        beta, errors = (
            summary["parameters"]["beta"],
            (summary["log_evidence"] - log_evidence, summary["log_evidence_se"]),
        )
        name = f"{len(purities)} x {size}, {classes}"
        row(name, (beta["mean"] - mean) / sd, beta["sd"] / sd, *errors, len(summary["warnings"]))
    heading("yeast, seed", "seconds", "beta", "rho", "warnings")
    for seed in (1, 2):
        wall, _ = timed_fit(COMMAND, table_named(options, "yeast"), seed=seed)
        shown = (f"{mean:.4f} ± {sd:.4f}" for mean, sd in moments().T)
        row(seed, wall, *shown, len(knnbayes.load(MODEL).summary()["warnings"]))


def evidence(options):
    def log_evidence(*data, seed=1, **settings):
        summary = knnbayes.fit(*data, knnbayes.Settings(model="dnn", evidence=True, **settings), seed=seed).summary()
        return summary["log_evidence"], summary["log_evidence_se"]

    values, errors = np.transpose([log_evidence(table_named(options, "ripley_train"), None, seed=s) for s in range(12)])
    heading("log evidence on Ripley's data, 12 seeds", "their spread", "stated error")
    row(f"{values.mean():.2f}", values.std(ddof=1), np.sqrt(np.mean(errors**2)))

    heading("labels of 250 rows drawn with this kernel", *(f"mean log Bayes factor over {name}" for name in KERNELS))
    points = np.unique(np.random.default_rng(0).random((250, 2)), axis=0)
    graph = build_graph(Rows(points, np.zeros(250, int), np.ones(250, int), 3), "euclidean", 250)
    for truth, rho in (("gaussian", 0.04), ("exponential", 0.025), ("step", 0.08)):
        sampler, logs = LabelSampler(Target(graph, KERNELS[truth], 3, None), "cluster", rho), []
        for seed in range(8):
            sampler.draw(np.array([1.6]), np.array([500]), np.random.default_rng(seed))
            labels = sampler.labels.astype(int)
            logs.append({name: log_evidence(points, labels, kernel=name, scale="none")[0] for name in KERNELS})
        row(truth, *(np.mean([each[truth] - each[name] for each in logs]) for name in KERNELS))


def baseline_rate(program, table, settings, wanted):
    """Effective draws per CPU second, with 1,000 sweeps a draw. It starts at the mean, with steps that suit."""
    points, labels = read(table)
    lines = [f"{len(labels)} {points.shape[1]} {labels.max() + 1}"]
    lines += [" ".join(map(str, [*point, label])) for point, label in zip(points.tolist(), labels, strict=True)]
    (beta, beta_sd), (rho, rho_sd) = wanted
    prior = [settings[name] for name in ("beta_max", "rho_min", "rho_max")]
    cost = run(program, 4000, 1000, *prior, beta, rho, 1.2 * beta_sd, 1.2 * rho_sd / rho, 1, text_in="\n".join(lines))
    return min(diagnose(column[None]).ess for column in np.loadtxt(cost.out.splitlines()).T) / cost.cpu


def exchange(options):
    name, settings, _, wanted, _ = POSTERIORS[0]
    table, flags = table_named(options, name), [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    command = "fit", table, *flags, "--method", "exchange", "--jobs", 1, "--seed", 1, "-o", MODEL
    knnbayes_run(*command, "--draws", 10)
    cpu = knnbayes_run(*command, "--draws", 40_000).cpu
    ours = min(figures["ess"] for figures in knnbayes.load(MODEL).summary()["parameters"].values()) / cpu
    theirs = baseline_rate(options.baseline, table, settings, wanted)
    heading("effective draws per CPU second", "knnbayes", "C baseline", "times more")
    row("exchange, 40,000 draws a chain, on Ripley's data", f"{ours:,.0f}", theirs, ours / theirs)


def simulated(rows):
    knnbayes_run("simulate", "data", "--scenario", FIVE_FEATURES, "--rows", rows, "--seed", 1, "-o", "rows.csv")
    return Path("rows.csv")


def million(options):
    settings = "--model", "bknn", "--method", "pseudo", "--k-max", 32, "--seed", 1, "-o", MODEL
    knnbayes_run("fit", simulated(6_000), *settings)
    ours, points = knnbayes_run("fit", simulated(1_000_000), *settings), read("rows.csv", True)[0]

    def search():
        tree = cKDTree(points)
        tree.query(points[tree.indices], 33, workers=available_cores())

    theirs = seconds(search)
    heading("a million rows of 5 features", "seconds", "GiB", "cKDTree, in its own order", "times as long")
    row("bknn --method pseudo --k-max 32", ours.wall, ours.gib, theirs, ours.wall / theirs)


def prediction(options):
    heading("dnn, training rows of 5 features", "milliseconds for each further row predicted")
    for rows in (10_000, 100_000):
        points, labels = read(simulated(rows + 6_000))
        settings = knnbayes.Settings(model="dnn", method="pseudo", neighbours=32)
        model = knnbayes.fit(points[:rows], labels[:rows], settings, seed=1)
        _, few, many = (seconds(lambda: model.predict(points[-count:])) for count in (9, 1_000, 6_000))  # noqa: B023
        row(f"{rows:,}", (many - few) / 5)


PARTS = {part.__name__: part for part in (start, tables, path, jump, evidence, exchange, million, prediction)}
NEEDS = {start: "release", tables: "release", exchange: "baseline"}


def main(options):
    compileall.compile_dir(Path(knnbayes.__file__).parent, quiet=2)  # As an installer does, and did for the release.
    for part in (part for name, part in PARTS.items() if name in (options.part or PARTS)):
        if part in NEEDS and not getattr(options, NEEDS[part]):
            print(f"\n{part.__name__} needs --{NEEDS[part]}, and is left out.")
        else:
            part(options)
