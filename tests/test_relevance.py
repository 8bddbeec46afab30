"""The report's relevance and effects, on tables whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from knnbayes import Settings, fit
from knnbayes.pipeline.contributions import feature_strengths
from knnbayes.studies.relevance import FeatureBlock, plan_swaps
from knnbayes.uncertainty import estimates
from tests.planted import assessed, bands, chance, planted, rises, shapes

KNN = Settings(model="knn", k=15)


def fit_that_gives(second_class):
    def probabilities(values):
        return np.column_stack([1 - second_class(values), second_class(values)])

    return SimpleNamespace(probabilities=probabilities)


def test_the_rises_are_those_of_swapping_one_row_at_a_time():
    points, labels, _ = planted(np.random.default_rng(0), 30)
    blocks = [FeatureBlock(np.array([0, 2])), FeatureBlock(np.array([1]))]
    swaps = plan_swaps(blocks, points, labels, 200, seed=1)
    expected = np.zeros((30, 2))
    for row, donors in enumerate(swaps.donors):
        for place, block in enumerate(blocks):
            swapped = np.where(np.isin(range(4), block.columns), points[donors], points[row])
            losses = 2 * (chance(np.vstack([points[row], swapped])) - labels[row]) ** 2
            expected[row, place] = losses[1:].mean() - losses[0]
    assert swaps(fit_that_gives(chance), np.arange(10, 30))["rises"] == pytest.approx(expected[10:])


@pytest.mark.parametrize(("size", "respected"), [(1, True), (8, True), (8, False)])
def test_noise_that_a_model_uses_holds_zero_if_groups_are_respected(size, respected):
    misled = fit_that_gives(lambda values: chance(values + np.outer(values[:, 3], [0.5, 0, 0, 0])))
    design = estimates.tested_once(np.arange(100 * size) // (size if respected else 1))
    rng = np.random.default_rng(0)
    holds = []
    for seed in range(400):
        points, labels, _ = planted(rng, 100, size)
        swaps = plan_swaps([FeatureBlock(np.array([3]))], points, labels, 10_000, seed)
        ((_, rise),) = swaps.relevances(swaps(misled, swaps.rows)["rises"], design, np.arange(len(labels)))
        holds.append(rise.lower <= 0 <= rise.upper)
    assert np.mean(holds) >= 0.9 if respected else np.mean(holds) < 0.8


@pytest.mark.parametrize("on_test_table", [False, True])
def test_planted_effects_come_out_in_their_shapes(on_test_table):
    rng = np.random.default_rng(0)
    assessment = assessed(planted(rng, 400), KNN, 0, planted(rng, 400) if on_test_table else None)
    found = rises(assessment)
    assert shapes(assessment) == [True, True, True]
    assert found["noise"].lower < 0 < found["noise"].upper < min(found[name].lower for name in ("rising", "u"))


def test_near_copies_share_a_line_and_nothing_is_drawn_where_there_are_no_rows():
    rng = np.random.default_rng(0)
    points, labels, _ = planted(rng, 300)
    points[:, 0] += 4 * np.sign(points[:, 0])
    points[:, 3] = -(points[:, 0] ** 3)
    assessment = assessed((points, labels, None), KNN, 0, names=("a", "b", "c", "cube"))
    (effect,) = (each for each in assessment.effects if len(each.block.columns) == 2)
    column = points[:, effect.block.columns[0]]
    assert len(assessment.relevances) == 3 and rises(assessment)["a"] == rises(assessment)["cube"]
    assert np.isin(effect.grid.points, column).all() and column.min() < effect.grid.points.min()
    assert np.searchsorted(effect.grid.points, 0) in effect.grid.after_holes
    assert np.ptp(bands(assessment)[effect.feature.name].value) > 0.3


def test_a_sample_keeps_a_rare_class_and_is_weighted_back_to_the_class_shares():
    labels = (np.arange(5_000) % 100 == 0).astype(int)
    swaps = plan_swaps([FeatureBlock(np.array([0]))], np.zeros((5_000, 1)), labels, 200, seed=1)
    assert np.bincount(labels[swaps.rows]).tolist() == [150, 50]
    everything = np.arange(5_000)
    ((_, rise),) = swaps.relevances(labels[swaps.rows, None] * 1.0, estimates.tested_once(everything), everything)
    assert rise.value == pytest.approx(0.01)


def test_the_share_between_classes_agrees_with_the_analysis_of_variance():
    points, labels, _ = planted(np.random.default_rng(0), 40)
    is_high = points[:, 1] > 0
    model = fit({"number": points[:, 0], "category": np.where(is_high, "high", "low")}, labels, KNN, seed=1)
    ratios = f_classif(np.column_stack([points[:, 0], is_high]), labels)[0]
    levels = np.array([1, 2])  # A category counts once for each.
    assert feature_strengths(model) == pytest.approx(levels * ratios / (ratios + 38))
