"""Whether the stated score is the one on new rows, and whether rows without a basis get no call.

It reads designs/, papers/, more/, mixed/, spectra/ and wide/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, train_test_split

from tests.benchmarks.designs import FIRST_SEED, fit, table
from tests.benchmarks.harness import heading, row

SMALL = "pima crabs glass wine sonar ionosphere haberman vehicle thyroid breast_cancer_diagnostic carseats oj"
FOLDERS = "papers", "more", "mixed", "spectra", "wide"


def hits(prediction, labels):
    return labels[:, None] == np.array(prediction.classes)


def published(options):
    """New rows are other subjects, or the next stretch of time. The fit is told neither."""
    heading("as published", "stated Brier score", "on new rows", "90% sets cover")
    for path in sorted(options.data.glob("designs/*.csv")):
        (x, y), units = table(options, f"../designs/{path.stem}"), pd.read_csv(path.parent / "units" / path.name)
        parts = np.array_split(np.arange(len(y)), 8)
        splits = [(np.concatenate(parts[:end]), parts[end]) for end in (4, 5, 6, 7)]
        if "group" in units:
            splits = StratifiedGroupKFold(3, shuffle=True, random_state=FIRST_SEED).split(x, y, units["group"])
        figures = []
        for train, test in splits:
            model = fit(x.iloc[train], y[train])
            got = model.predict(x.iloc[test], sets=True, level=0.9, extrapolate=True)
            own = hits(got, y[test])
            brier = (((got.probabilities - own) ** 2).sum(axis=1) + ~own.any(axis=1)).mean()
            figures.append([model.summary()["held_out"]["brier"], brier, (got.sets & own).any(axis=1).mean()])
        row(path.stem, *np.mean(figures, axis=0))


def small(options):
    heading("small tables", "rows", "stated error", "on new rows", "the interval holds it")
    rng = np.random.default_rng(FIRST_SEED)
    noise = [fit(rng.normal(size=(30, 5)), np.arange(30) % 2).summary()["held_out"] for _ in range(40)]
    holds = np.mean([each["error_lower"] <= 0.5 <= each["error_upper"] for each in noise])
    row("noise", 30, np.mean([each["error"] for each in noise]), 0.5, holds)
    for size in (20, 50, 100):
        figures = []
        for name in SMALL.split():
            x, y = table(options, name)
            for seed in range(FIRST_SEED, FIRST_SEED + 4):
                x0, x1, y0, y1 = train_test_split(x, y, train_size=size, stratify=y, random_state=seed)
                model = fit(x0, y0)
                stated = model.summary()["held_out"]
                error = np.mean(model.predict(x1[:500], extrapolate=True).labels != y1[:500])
                figures.append([stated["error"], error, stated["error_lower"] <= error <= stated["error_upper"]])
        row("twelve real ones", size, *np.mean(figures, axis=0))


def halves(options):
    """Each row of a spoilt half is judged alone, as `novelty` turns the refusal of a whole table off."""
    figures = {}
    rare, growth = [], []
    rng = np.random.default_rng(FIRST_SEED)
    for path in sorted(path for folder in FOLDERS for path in options.data.glob(f"{folder}/*.csv")):
        x, y = table(options, path.stem)
        x0, x1, y0, y1 = train_test_split(x, y, train_size=min(len(y) // 2, 500), random_state=FIRST_SEED)
        x1, y1, model = x1[:1000], y1[:1000], fit(x0, y0)
        got = model.predict(x1, sets=True, level=0.9)
        figures[path.stem] = [np.mean(pd.isna(got.labels)), 0.0, 0.0]
        for label, name in enumerate(got.classes):
            if 30 <= np.sum(y0 == name) < 0.1 * len(y0):
                rare.append(got.sets[y1 == name, label].mean())
        if np.unique(y0, return_counts=True)[1].min() > 0.6 * len(y0) / len(got.classes):
            pooled = model.predict(x1, sets=True, level=0.9, by_class=False)
            growth.append(got.sets.sum() / pooled.sets.sum())
        columns = [name for name in x.select_dtypes("number") if x[name].nunique() > 15 and name in model.features]
        for column in rng.permutation(columns)[:2]:
            for place, factor in ((1, 18), (2, 0.01)):
                spoilt = model.predict(x1[:200].assign(**{column: x1[column][:200] * factor}), novelty=True)
                is_wrong = ~pd.isna(spoilt.labels) & (spoilt.labels != y1[:200])
                figures[path.stem][place] += np.mean(is_wrong & (spoilt.probabilities.max(axis=1) >= 0.9)) / 2
    frame = pd.DataFrame(figures).T
    heading(f"halves of {len(frame)} tables", "no call", "sure and wrong, times 18", "over 100")
    row("mean", *frame.mean())
    row("worst", *(f"{frame[column].max():.3g} ({frame[column].idxmax()})" for column in frame))
    heading("90% sets", "cases", "mean", "worst")
    row("coverage of a class under 10%", len(rare), np.mean(rare), min(rare))
    row("size over that with --no-by-class, on balanced tables", len(growth), np.mean(growth), max(growth))


def main(options):
    for part in (published, small, halves):
        if not options.part or part.__name__ in options.part:
            part(options)
