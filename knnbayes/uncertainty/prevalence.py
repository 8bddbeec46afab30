"""Using a model where the classes have other shares than in training, though each class still looks the same."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.tables.columns.categories import class_place
from knnbayes.tables.schema import Schema
from knnbayes.uncertainty.conformal import HeldOut

_ROUNDING = 0.011
"""Shares that are typed to two decimals, such as three of 0.33, still count as adding up to 1."""
_REPLICATES = 1_000
_MOST_UNITS = 1_000
_PSEUDO_UNITS = 0.5
"""Jeffreys' prior. Without it, a class that never turned up or was never mistaken would get an interval of no width."""
_HELD_OUT_VARIANCE = 2.0
"""Held-out cases are scored by one another's labels, so neighbours err in pairs, which can double the variance."""
_SUM_TO_ONE = 1e3
"""The weight of the equation that the shares add up to 1, beside equations in probabilities."""


def given_shares(given: Mapping[Any, Any], schema: Schema, trained: Floats) -> Floats:
    """The classes that are not named divide the rest as they did in training."""
    shares = np.full(len(trained), np.nan)
    for name, typed in given.items():
        try:
            share = float(str(typed).removesuffix("%")) / (100 if str(typed).endswith("%") else 1)
        except ValueError:
            share = np.nan
        if not 0 <= share <= 1:
            raise InputError(f"the share of {quoted(str(name))} must lie from 0 to 1, such as 0.05, not {typed!r}")
        shares[class_place(schema, name, "prevalence")] = share
    rest = np.isnan(shares)
    total = np.nansum(shares)
    if total > 1 + _ROUNDING or (not rest.any() and total < 1 - _ROUNDING):
        raise InputError(f"the shares of `prevalence` add up to {total:g}, and must come to 1 with the other classes")
    shares[rest] = max(1 - total, 0) * trained[rest] / (trained[rest].sum() or 1)
    return shares / shares.sum()


def shifted(probabilities: Floats, ratios: Floats) -> Floats:
    """Bayes' rule: p'(g) is proportional to p(g) ratios[g], the new share over the old. Classes are on axis 1."""
    odds = (probabilities + 1e-100) * ratios.reshape(-1, *(1,) * (probabilities.ndim - 2))
    return odds / odds.sum(axis=1, keepdims=True)


def shifted_held_out(held_out: HeldOut, ratios: Floats, shares: Floats) -> HeldOut:
    """The held-out cases as a sample from the new population."""
    scales = shares / np.maximum(np.bincount(held_out.labels, held_out.weights, len(shares)), 1e-100)
    weights = held_out.weights * np.maximum(scales, 1e-100)[held_out.labels]
    return replace(held_out, probabilities=shifted(held_out.probabilities, ratios), weights=weights)


def estimate_shares(probabilities: Floats, units: Ints, held_out: HeldOut, trained: Floats, level: float) -> Floats:
    """(3, classes): the shares in a batch with these probabilities, and the ends of their intervals.

    The batch's mean probability is a mixture of each class's mean among the held-out cases, whether or not the model
    is calibrated. That is solved for the shares, and again with probabilities moved halfway to the first answer, which
    are less noisy there. The interval is a Bayesian bootstrap over the units of both the batch and the held-out cases.
    """
    classes = len(trained)
    rng = np.random.default_rng(0)
    members = (held_out.labels[:, None] == np.arange(classes)) * held_out.weights[:, None]
    shares = trained
    for _ in range(2):
        ratios = (shares + trained) / np.maximum(trained, 1e-100)
        batch = shifted(probabilities, ratios)
        cases = shifted(held_out.probabilities, ratios)
        means = members.T @ cases / np.maximum(members.sum(axis=0), 1e-100)[:, None]
        shares = _unmix(means, batch.mean(axis=0))

    batch_means = _bootstrap_means(batch, units, np.ones(len(batch)), means, 1.0, rng)
    class_means = np.empty((_REPLICATES, classes, classes))
    for label, own in enumerate(members.T > 0):
        mistaken = trained[None] @ means
        class_means[:, label] = _bootstrap_means(
            cases[own], held_out.units[own], held_out.weights[own], mistaken, _HELD_OUT_VARIANCE, rng
        )
    replicates = [_unmix(*pair) for pair in zip(class_means, batch_means, strict=True)]
    lower, upper = np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return np.array([shares, np.minimum(lower, shares), np.maximum(upper, shares)])


def _unmix(class_means: Floats, mean: Floats) -> Floats:
    """The shares s >= 0, summing to 1, that minimise |s @ class_means - mean|."""
    from scipy.optimize import nnls

    shares, _ = nnls(np.vstack([class_means.T, np.full(len(mean), _SUM_TO_ONE)]), np.append(mean, _SUM_TO_ONE))
    return shares / shares.sum()


def _bootstrap_means(
    values: Floats, units: Ints, weights: Floats, pseudo: Floats, inflation: float, rng: np.random.Generator
) -> Floats:
    """(replicates, columns). Many units are first dealt at random into fewer, which leaves the variance as it is."""
    units = np.unique(units, return_inverse=True)[1]
    units = rng.permutation(units.max(initial=0) + 1)[units] % _MOST_UNITS
    totals = np.array([np.bincount(units, weights * column) for column in values.T]).T
    typical = weights.sum() / max(len(np.unique(units)), 1) if len(totals) < _MOST_UNITS else weights.mean()
    drawn = rng.gamma(1 / inflation, inflation, (_REPLICATES, len(totals))) @ totals
    drawn += rng.gamma(_PSEUDO_UNITS, size=(_REPLICATES, len(pseudo))) @ pseudo * (typical or 1.0)
    return drawn / drawn.sum(axis=1, keepdims=True)
