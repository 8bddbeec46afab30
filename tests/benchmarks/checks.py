"""What `Model.check` catches and its false alarms, and the rates of `--reject` and `--sets` on rows with gaps.

It reads papers/, more/, mixed/, spectra/ and wide/.
The last section of docs/performance.md says where those tables can be had.
"""

import numpy as np
from sklearn.model_selection import train_test_split

import knnbayes
from tests.benchmarks.designs import FIRST_SEED, fit, table
from tests.benchmarks.harness import heading, row

SPOILT = "pima vehicle credit_data ad_data olive9 crabs breast_cancer_diagnostic hpc_data"
GAPPY = "titanicsurvival credit_data vehicle tecator pima olive9"
QUICK = knnbayes.Settings(model="knn", k=1, calibrate=False)  # The check does not depend on the model.


def split(options, name, most):
    x, y = table(options, name)
    return train_test_split(x, y, train_size=min(most, len(y) // 2), stratify=y, random_state=FIRST_SEED)


def objects(findings):
    """Public tables have true duplicates, so an overlap is no false alarm."""
    return any(finding["kind"] != "overlap" for finding in findings)


def spoilt(options):
    heading("one column spoilt in", "rows", "times 18", "over 100", "logged", "times 2.2", "70% gaps")
    rng = np.random.default_rng(FIRST_SEED)
    faults = [
        lambda v: v * 18,
        lambda v: v / 100,
        np.log,
        lambda v: v * 2.2,
        lambda v: v.mask(rng.random(len(v)) < 0.7),
    ]
    caught = {10: [], 40: []}
    for name in SPOILT.split():
        x0, x1, y0, _ = split(options, name, 300)
        model = fit(x0, y0, settings=QUICK)
        columns = x0.select_dtypes("number").loc[:, lambda t: (t.nunique() > 15) & (t.min() > 0)].columns
        for rows, results in caught.items():
            for column in rng.choice(columns, 6):
                batch = x1.sample(rows, random_state=rng)
                found = [model.check(batch.assign(**{column: fault(batch[column])})) for fault in faults]
                results.append([any(column in each["columns"] for each in findings) for findings in found])
    for rows, results in caught.items():
        row("eight tables", rows, *np.mean(results, axis=0))


def halves(options):
    heading("random halves of", "splits", "false alarms", "on one class of the half")
    alarms = []
    paths = [
        path
        for kind in ("papers", "more", "mixed", "spectra", "grouped", "wide")
        for path in sorted(options.data.glob(f"{kind}/*.csv"))
    ]
    for path in paths:
        x, y = table(options, path.stem)
        groups = x.pop("group").to_numpy(str) if "group" in x else None
        units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
        for rng in map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + 3)):
            places = rng.permutation(units.max() + 1)[units]
            half = min(units.max() // 2, 1500)
            trained, new = places < half, (places >= half) & (places < 2 * half)
            model = fit(x[trained], y[trained], settings=QUICK, groups=None if groups is None else groups[trained])
            batches = new, new & (y == rng.choice(y[new]))
            alarms.append(
                [objects(model.check(x[rows], groups=None if groups is None else groups[rows])) for rows in batches]
            )
    row(f"{len(paths)} tables", len(alarms), *np.mean(alarms, axis=0))


def moved(options):
    heading("20 spectra moved by", "0 channels", "a quarter", "a half", "1")
    for name in ("purees", "meat_nir", "milk_powder", "tecator"):
        x0, x1, y0, _ = split(options, name, 300)
        model = fit(x0, y0, settings=QUICK)
        batches = [x1.sample(20, random_state=seed) for seed in range(5)]
        pairs = [
            (batch, batch.iloc[:, [0, *range(batch.shape[1] - 1)]].set_axis(batch.columns, axis=1)) for batch in batches
        ]
        row(
            name, *(np.mean([objects(model.check(a + step * (b - a))) for a, b in pairs]) for step in (0, 0.25, 0.5, 1))
        )


def gaps(options):
    heading(
        "auto on", "rejected at 5%: whole", "with gaps", "90% sets cover: whole", "with gaps", "without the top feature"
    )
    figures = []
    for name in GAPPY.split():
        x0, x1, y0, y1 = split(options, name, 400)
        model, x1, y1 = fit(x0, y0), x1[:500], y1[:500]
        gappy = x1.mask(np.random.default_rng(FIRST_SEED).random(x1.shape) < 0.1)
        counted = gappy.isna().any(axis=1).to_numpy() & (gappy.notna().mean(axis=1) > 0.6).to_numpy()
        lacking = x1.assign(**{next(iter(model.summary()["feature_relevance"])): np.nan})
        whole, holed, blind = (model.predict(rows, sets=True, level=0.9, reject=0.05) for rows in (x1, gappy, lacking))
        own = y1[:, None] == np.array(model.classes)
        covered = whole.sets[own].mean(), holed.sets[own][counted].mean(), blind.sets[own].mean()
        figures.append([whole.novel.mean(), holed.novel[counted].mean(), *covered])
        row(name, *figures[-1])
    row("mean", *np.mean(figures, axis=0))


PARTS = {part.__name__: part for part in (spoilt, halves, moved, gaps)}


def main(options):
    for name in [part for part in options.part or PARTS if part in PARTS]:
        PARTS[name](options)
