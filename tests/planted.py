"""Tables whose features have known effects, and the assessment that a report makes of them."""

import numpy as np
from scipy.special import expit

import knnbayes
from knnbayes.requests import Scoring
from knnbayes.studies.report import assess_by_crossval, assess_on_table
from knnbayes.studies.runner import Runner
from knnbayes.tables.schema import QueryBlock

NAMES = ("rising", "falling", "u", "noise")


def chance(points):
    return expit(1.5 * points[:, 0] - 1.5 * points[:, 1] + 1.2 * (points[:, 2] ** 2 - 1))


def planted(rng, units, size=1, correlation=0.0):
    """Points, labels and groups. A group's rows lie together and share their luck. The first two features correlate."""
    points = np.repeat(rng.normal(size=(units, len(NAMES))), size, axis=0)
    if size > 1:
        points = 0.95 * points + (1 - 0.95**2) ** 0.5 * rng.normal(size=points.shape)
    points[:, 1] = correlation * points[:, 0] + (1 - correlation**2) ** 0.5 * points[:, 1]
    labels = (np.repeat(rng.random(units), size) < chance(points)).astype(int)
    return points, labels, np.repeat(np.arange(units), size) if size > 1 else None


def assessed(table, settings, seed, test=None, names=NAMES):
    """By cross-validation, or on a test table. Both tables are points, labels from 0, and groups."""
    points, labels, groups = table
    columns = dict(zip(names, points.T, strict=True))
    model = knnbayes.fit(columns, labels, settings, groups=groups, seed=seed, jobs=1)
    if test is None:
        return assess_by_crossval(model, Scoring(), seed, Runner())
    block = QueryBlock(test[0], labels=test[1], groups=None if test[2] is None else tuple(f"new {g}" for g in test[2]))
    return assess_on_table(model, "test", [block], Scoring(), Runner())


def rises(assessment):
    """Each feature's rise in the Brier score, by name."""
    features = assessment.model.training.schema.features
    return {features[place].name: rise for block, rise in assessment.relevances for place in block.columns}


def bands(assessment):
    """Each drawn feature's effect on the second class, by name."""
    return {effect.feature.name: effect.bands[1] for effect in assessment.effects}


def shapes(assessment):
    """Whether the rising, the falling and the U-shaped effect came out so, clear of their bands."""
    found = bands(assessment)
    rising, falling, u = (found.get(name) for name in NAMES[:3])
    return [
        rising is not None and rising.lower[-1] > rising.upper[0] and np.diff(rising.value).min() > -0.02,
        falling is not None and falling.upper[-1] < falling.lower[0] and np.diff(falling.value).max() < 0.02,
        u is not None and min(u.lower[0], u.lower[-1]) > u.upper[np.abs(u.x).argmin()],
    ]
