"""`--metric learned`, and the advice to use it."""

import numpy as np
import pytest

import knnbayes
from tests.support import SAMPLES

LEARNED = knnbayes.Settings(model="dnn", metric="learned")


def buried(rows, seed):
    """Two telling columns among twenty."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, 20))
    return points, 1 * (points[:, 0] + points[:, 1] + 0.5 * rng.normal(size=rows) > 0)


def brier(model, points, labels):
    return 2 * ((model.predict(points).probabilities[:, 1] - labels) ** 2).mean()


def advice(model):
    return [each for each in model.findings if each.kind == "metric advice"]


def test_it_predicts_better_states_its_score_honestly_and_is_advised(tmp_path):
    plain, learned = (knnbayes.fit(*buried(200, 0), each, seed=1) for each in (knnbayes.Settings(model="dnn"), LEARNED))
    new = buried(1000, 1)
    assert brier(learned, *new) < 0.7 * brier(plain, *new)
    stated = learned.summary()["held_out"]
    assert stated["brier_lower"] < brier(learned, *new) < stated["brier_upper"]
    (note,) = advice(plain)
    assert f"{plain.summary()['held_out']['brier']:.3f}" in note.message and not note.is_warning and not advice(learned)
    learned.save(tmp_path / "m.h5")
    assert brier(knnbayes.load(tmp_path / "m.h5"), *new) == pytest.approx(brier(learned, *new), abs=1e-12)


def test_it_is_not_advised_where_the_plain_distance_serves():
    assert not advice(knnbayes.fit(SAMPLES / "train.csv", settings=knnbayes.Settings(model="dnn"), seed=1))


def test_random_labels_are_not_memorised():
    rng = np.random.default_rng(0)
    tables = [(rng.normal(size=(80, 100)), rng.permutation(80) % 2) for _ in range(3)]
    assert np.median([np.quantile(knnbayes.fit(*each, LEARNED, seed=1).draws["beta"], 0.025) for each in tables]) < 0.15


@pytest.mark.parametrize("noise_columns", [0, 1])
def test_a_rows_place_does_not_give_its_label_away_among_equal_rows(noise_columns):
    rng = np.random.default_rng(0)
    dose = rng.integers(4, size=1300)
    points = np.column_stack([dose, rng.normal(size=(1300, noise_columns))])
    labels = 1 * (rng.random(1300) < 0.2 + 0.2 * dose)
    model = knnbayes.fit(points[:300], labels[:300], LEARNED, seed=1)
    assert model.summary()["held_out"]["brier"] > 0.33 and brier(model, points[300:], labels[300:]) < 0.45


def test_a_bayes_factor_that_would_use_the_labels_twice_is_refused(refused):
    assert "use them twice" in refused(
        "fit", SAMPLES / "iris.csv", "--model", "dnn", "--metric", "learned", "--evidence"
    )
