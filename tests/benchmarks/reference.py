"""Posteriors and error counts on public tables, beside answers that were computed independently of knnbayes.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np

import knnbayes
from tests.benchmarks.harness import heading, row
from tests.support import read_rows

RIPLEY = {"scale": "none", "beta_max": 4}
GLASS = {"model": "dnn", "beta_max": 4, "rho_min": 0.05, "rho_max": 5}
EXACT = ("auto", "exchange", "moller", "path")
# table, settings, methods, the mean and sd of beta and of the reach, test error
POSTERIORS = [
    (
        "ripley_train",
        RIPLEY | {"model": "dnn", "rho_min": 0.01, "rho_max": 1},
        EXACT,
        [(1.516, 0.107), (0.0744, 0.0106)],
        0.115,
    ),
    ("glass185_train", GLASS, EXACT, [(1.848, 0.192), (0.306, 0.055)], None),
    ("iris", GLASS, EXACT, [(2.61, 0.31), (0.238, 0.029)], None),
    ("ripley_train", RIPLEY | {"model": "bknn", "k_max": 125}, EXACT, [(1.457, 0.098), (15.0, 3.9)], 0.092),
    ("pima_train", {"model": "bknn", "beta_max": 4, "k_max": 68}, EXACT, [(1.121, 0.093), (27, 14)], None),
    ("ripley_train", RIPLEY | {"model": "bknn", "k_max": 125}, ["pseudo"], [(2.447, 0.429), (55.1, 12)], 0.085),
    (
        "ripley_train",
        RIPLEY | {"model": "pknn", "k_max": 125, "beta_max": 15},
        ["pseudo"],
        [(5.00, 0.99), (53.9, 13)],
        0.084,
    ),
]
PEAKS = {
    ("ripley", "bknn"): "53, 2.2805, -71.752",
    ("pima", "bknn"): "50, 1.3379, -102.384",
    ("ripley", "pknn"): "66, 5.698, -70.998",
    ("pima", "pknn"): "49, 2.637",
}
VOTE_ERRORS = {"ripley": [150, 134, 95, 84], "pima": [105, 76, 75, 70]}


def mistakes(model, path):
    return model.predict(path).labels != [list(case.values())[-1] for case in read_rows(path.read_text())]


def main(options):
    papers = options.data / "papers"
    heading(
        "table", "model", "method", "worst mean, in sd", "worst sd, as a ratio", "test error (reference)", "warnings"
    )
    for table, settings, methods, wanted, error in POSTERIORS:
        for method in methods:
            model = knnbayes.fit(
                papers / f"{table}.csv", None, knnbayes.Settings(method=method, intercepts=False, **settings), seed=1
            )
            pairs = list(zip(model.draws.values(), wanted, strict=True))
            shift = max(abs(draws.mean() - mean) / sd for draws, (mean, sd) in pairs)
            ratio = max((draws.std() / sd for draws, (_, sd) in pairs), key=lambda value: abs(np.log(value)))
            tested = f"{mistakes(model, papers / 'ripley_test.csv').mean():.3f} ({error})" if error else ""
            row(
                table,
                settings["model"],
                method,
                f"{shift:.2f}",
                f"{ratio:.2f}",
                tested,
                len(model.summary()["warnings"]),
            )

    heading("table", "figure", "knnbayes", "reference")
    for (table, name), wanted in PEAKS.items():
        settings = knnbayes.Settings(model=name, method="pseudo", scale="none")
        peak = knnbayes.fit(papers / f"{table}_train.csv", None, settings, seed=1).summary()["max_pseudo_likelihood"]
        row(table, f"{name} peak: k, beta, log", f"{peak['k']}, {peak['beta']:.4f}, {peak['log']:.3f}", wanted)
    for table, wanted in VOTE_ERRORS.items():
        votes = [knnbayes.Settings(model="knn", k=k, calibrate=False, scale="none") for k in (1, 3, 15, 31)]
        models = [knnbayes.fit(papers / f"{table}_train.csv", None, settings) for settings in votes]
        row(
            table,
            "errors at k = 1, 3, 15, 31",
            [int(mistakes(m, papers / f"{table}_test.csv").sum()) for m in models],
            wanted,
        )
