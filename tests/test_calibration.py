"""The figures that clinical reviewers ask for, against independent implementations and known truths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

from knnbayes.studies.calibration import Calibration
from knnbayes.studies.performance import Performance
from knnbayes.uncertainty import estimates


def miscalibrated(rng, units, size=1):
    """Probabilities whose true slope is 0.6, and outcomes. The rows of a unit are near copies."""
    logits = np.repeat(rng.normal(-0.5, 2, units), size) + rng.normal(0, 0.1, units * size)
    return expit(logits), np.repeat(rng.random(units), size) < expit(0.4 + 0.6 * logits)


def calibration(stated, happened, units=None):
    design = estimates.tested_once(np.arange(len(stated)) if units is None else units)
    return Calibration(np.asarray(stated, float), np.asarray(happened, bool), design)


def figures(found):
    return found.slope(), found.intercept(), found.observed_over_expected()


def unpenalised(terms, happened):
    return LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky").fit(terms, happened)


def test_the_figures_agree_with_scikit_learn_and_their_errors_with_the_jackknife():
    stated, happened = miscalibrated(np.random.default_rng(0), 150, 3)
    units = np.arange(450) // 3

    def peer(kept):
        logits, events = logit(stated[kept]), happened[kept]
        intercept = brentq(lambda shift: expit(logits + shift).sum() - events.sum(), -9, 9)
        return unpenalised(logits[:, None], events).coef_[0, 0], intercept, events.sum() / stated[kept].sum()

    values, errors, _, _ = np.transpose(figures(calibration(stated, happened, units)))
    assert values == pytest.approx(peer(units >= 0), abs=1e-5)
    assert errors == pytest.approx(149**0.5 * np.std([peer(units != unit) for unit in range(150)], axis=0), rel=0.06)


def test_the_smooth_curve_is_the_fit_of_a_natural_spline_and_finds_a_bend():
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 1.5, 5_000)
    happened = rng.random(5_000) < expit(np.abs(logits) - 1)
    curve = calibration(expit(logits), happened).smooth_curve()
    knots = np.quantile(logits, [0.05, 0.35, 0.65, 0.95])
    spline = CubicSpline(knots, np.eye(4)[:, 1:], bc_type="natural")

    def terms(x):
        inside = np.clip(x, knots[0], knots[-1])
        return spline(inside) + (x - inside)[:, None] * spline(inside, 1)

    expected = unpenalised(terms(logits), happened).predict_proba(terms(logit(curve.x)))[:, 1]
    assert curve.value == pytest.approx(expected, abs=0.005)
    assert min(curve.lower[[0, -1]]) > 0.7 > 0.4 > curve.upper.min()


@pytest.mark.parametrize(("size", "respected"), [(1, True), (6, True), (6, False)])
def test_intervals_cover_only_if_groups_are_respected(size, respected):
    rng = np.random.default_rng(0)
    truth = np.array(figures(calibration(*miscalibrated(rng, 100_000))))[:, 0]
    units = np.arange(80 * size) // (size if respected else 1)
    found = np.array([figures(calibration(*miscalibrated(rng, 80, size), units)) for _ in range(200)])
    coverage = ((found[..., 2] <= truth) & (truth <= found[..., 3])).mean(axis=0)
    assert coverage.min() >= 0.9 if respected else coverage.max() < 0.75


@given(st.lists(st.tuples(st.sampled_from([0, 1e-9, 0.2, 0.5, 0.5, 0.9, 1]), st.booleans()), min_size=1, max_size=25))
def test_any_probabilities_give_a_figure_within_its_interval_or_none(cases):
    found = calibration(*np.transpose(cases))
    for value, _, lower, upper in figures(found):
        assert not np.isinf(value) and not (lower > value or upper < value)
    curve = found.smooth_curve()
    assert curve is None or ((curve.lower <= curve.value) & (curve.value <= curve.upper)).all()


def test_classes_that_do_not_overlap_have_no_slope():
    assert np.isnan(calibration([0.1, 0.2, 0.7, 0.9], [0, 0, 1, 1]).slope().value)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.75])
def test_net_benefit_agrees_with_the_confusion_matrix(threshold):
    stated, happened = miscalibrated(np.random.default_rng(2), 200)
    design = estimates.tested_once(np.arange(200))
    performance = Performance(1 - happened, np.column_stack([stated, 1 - stated]), design, positive=0)
    _, false_alarms, _, hits = confusion_matrix(happened, stated >= threshold).ravel()
    expected = (hits - false_alarms * threshold / (1 - threshold)) / 200
    assert performance.net_benefit(threshold).value == pytest.approx(expected)
