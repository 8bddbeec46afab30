"""Confidence intervals on random mixtures that get no class densities, beside those of a smooth field."""

from dataclasses import replace

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.studies.coverage import Coverage
from knnbayes.studies.scenarios import Scenario
from knnbayes.support.workers import Workers, available_cores
from knnbayes.uncertainty.confidence import fit_confidence
from knnbayes.uncertainty.field import fit_field
from tests.benchmarks.harness import heading, row

# The choices of rows and of features, and whether an irrelevant category is added.
KINDS = {
    "3,000 or 5,000 rows": ((3_000, 5_000), (2, 3), False),
    "12 or 20 features": ((150, 300, 800), (12, 20), False),
    "a category": ((150, 300, 800), (2, 3, 5), True),
}
MIXTURES, REPEATS, LEVEL = 12, 8, 0.95
FIRST_SEED = 1_000  # Lower seeds are for choosing between designs.


def random_mixture(rng, row_counts, feature_counts):
    """Two to four classes of one to three round normals, which differ in at most four features."""
    classes, size = rng.integers(2, 5), rng.choice(feature_counts)
    labels = np.repeat(np.arange(classes), rng.integers(1, 4, classes))
    relevant = np.arange(size) < rng.integers(2, 5)
    shares = (rng.dirichlet(np.full(classes, 6)) / np.bincount(labels))[labels]
    means = rng.normal(0, rng.choice([0.8, 1.5, 2.5]), (len(labels), size)) * relevant
    roots = np.exp(rng.normal(0, 0.2, classes))[labels, None, None] ** relevant * np.eye(size)
    return Scenario(tuple(map(str, range(classes))), rng.choice(row_counts), labels, shares, means, roots)


def smoothed(band, points, labels):
    points = (points - band.centre) / band.spread
    fields = [fit_field(points, labels == label, rough=False) for label in range(len(band.fields))]
    return replace(band, fields=fields, sampling_offsets=np.zeros(len(fields)))


def measure(seed, row_counts, feature_counts, category):
    """(test points, field, figure), averaged over training sets."""
    rng = np.random.default_rng(seed)
    scenario = random_mixture(rng, row_counts, feature_counts)
    queries = scenario.test_points(rng), scenario.sample(rng, 200).values

    def prepared(values):
        return np.hstack([values / scales, np.eye(3)[rng.integers(3, size=len(values)), : 3 * category]])

    results = [[] for _ in queries]
    for _ in range(REPEATS):
        table = scenario.sample(rng, scenario.rows)
        scales = table.values.std(axis=0)
        points = prepared(table.values)
        band = fit_confidence(Rows(points, table.labels, np.ones(scenario.rows, np.int64), len(scenario.classes)))
        bands = band, smoothed(band, points, table.labels)
        for repeats, at in zip(results, map(prepared, queries), strict=True):
            # A band has no estimate, so the middle of its interval stands in.
            repeats.append([[np.mean(ends, axis=0), *ends] for ends in (each.bounds(at, LEVEL) for each in bands)])
    summaries = [
        Coverage(["rough", "smooth"], scenario.classes, LEVEL, values, scenario.truth(values), np.array(each)).summary()
        for values, each in zip(queries, results, strict=True)
    ]
    return [np.column_stack([summary["coverage"], summary["interval_score"]]) for summary in summaries]


def main(options):
    heading("tables", "test points", "coverage (range)", "score", "smooth: coverage (range)", "smooth: score")
    for number, (name, kind) in enumerate(KINDS.items()):
        seeds = FIRST_SEED + MIXTURES * number + np.arange(MIXTURES)
        figures = np.array(list(Workers(available_cores()).map(lambda seed: measure(seed, *kind), seeds, "")))  # noqa: B023
        for where, by_field in zip(("doubtful", "all"), np.moveaxis(figures, 0, -1), strict=True):
            cells = [(f"{c.mean():.2f} ({c.min():.2f} to {c.max():.2f})", f"{s.mean():.3f}") for c, s in by_field]
            row(name, where, *cells[0], *cells[1])
