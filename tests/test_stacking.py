"""The softmax regression, and the calibration and stacking that are built on it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from knnbayes.metrics.stacking import Blend, Validation, blend, calibrate, stack
from knnbayes.support.regression import fit_softmax


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(2, 4), st.booleans())
def test_the_mode_is_that_of_a_general_optimiser(seed, slopes, classes, with_intercepts):
    rng, size = np.random.default_rng(seed), slopes + classes * with_intercepts
    counts, offsets, root = (
        rng.poisson(0.7, (30, classes)) * 1.0,
        rng.normal(size=classes),
        rng.normal(size=(size, size)),
    )
    scores = rng.normal(size=(slopes, 30, classes)) + rng.normal(size=(slopes, 1, 1)) * counts
    precision = 0.1 * root @ root.T + 0.01 * np.eye(size)

    def loss(values):
        logits = offsets + np.tensordot(values[:slopes], scores, 1) + (values[slopes:] if with_intercepts else 0)
        return values @ precision @ values / 2 - (counts * log_softmax(logits, axis=1)).sum()

    slow = minimize(loss, np.zeros(size), bounds=[(0, None)] * slopes + [(None, None)] * (size - slopes), tol=1e-14)
    mode, least = fit_softmax(scores, counts, offsets, precision)
    assert least == pytest.approx(slow.fun, abs=1e-6) == loss(mode)
    assert mode[:slopes].min() >= 0 and mode == pytest.approx(slow.x, abs=1e-3)


def planted(slope, rows=4000, seed=0):
    """A field whose logits have this slope, one of noise, and the labels."""
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=(2, rows, 3))
    labels = (slope * signal + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    return signal, noise, Validation(labels, np.ones(rows), np.bincount(labels) / rows)


def test_calibration_finds_the_planted_slope_and_never_a_negative_one():
    signal, noise, validation = planted(2.0)
    slopes, losses = calibrate(np.array([signal, 10 * signal, -signal, noise]), validation)
    assert slopes == pytest.approx([2, 0.2, 0, 0], rel=0.05, abs=0.04)
    assert losses[0] == pytest.approx(losses[1]) and losses[0] < 0.6 * losses[2]


def test_a_blend_averages_the_settings_that_predict_and_drops_the_rest():
    signal, noise, validation = planted(2.0)
    blended = blend(np.array([noise, signal, 3 * signal]), validation)
    assert blended.chosen.tolist() == [1, 2] and blended.logits == pytest.approx(2 * signal, rel=0.05)


def blends_of(*logits):
    return [Blend(np.zeros(1, int), np.ones(1), each, 0.0) for each in logits]


def test_stacking_weighs_the_member_that_predicts():
    signal, noise, validation = planted(1.0, rows=40_000)
    fit = stack(blends_of(signal, noise), np.ones(2), validation)
    assert fit.multipliers == pytest.approx([1, 0], abs=0.06)
    assert softmax(fit.intercepts) == pytest.approx(1 / 3, abs=0.02)


def test_stacking_of_noise_gives_the_class_shares():
    tables = [planted(0.0, rows=200, seed=seed) for seed in range(40)]
    fits = [stack(blends_of(signal, noise), np.ones(2), validation) for signal, noise, validation in tables]
    assert np.mean([fit.shrinkage for fit in fits]) < 0.05
    flat = [(fit, table[2]) for fit, table in zip(fits, tables, strict=True) if not fit.multipliers.any()]
    assert len(flat) >= 30
    assert all(softmax(fit.intercepts) == pytest.approx(validation.shares) for fit, validation in flat)
