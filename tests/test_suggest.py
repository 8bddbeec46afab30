"""`suggest`."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import knnbayes
from knnbayes.metrics.maps import LinearMetric
from knnbayes.pipeline.suggest import choose_batch
from tests.support import MODELS, SAMPLES, blobs, write_table

TEST = SAMPLES / "test.csv"


def kernel(points):
    return 30 / (1 + cdist(points, points) ** 2 / (0.15 * np.median(pdist(points) ** 2)))


@pytest.mark.parametrize("scales", [None, np.array([3, 0.1])], ids=["plain", "learned"])
def test_each_pick_lowers_the_variance_most_by_the_slow_formula(scales):
    rng = np.random.default_rng(0)
    everything, doubt, information = rng.normal(size=(18, 2)), rng.random(12), rng.uniform(0.05, 0.25, 12)
    metrics, prior = [], kernel(everything)
    if scales is not None:
        metrics = [(1.0, LinearMetric("weighted", np.zeros(2), scales, None, scales / scales.sum()))]
        prior = 0.3 * prior + 0.7 * kernel(everything * scales)

    def variance(picks):
        known, noise = [*range(6), *np.add(picks, 6).astype(int)], [8] * 6 + list(1 / information[picks])
        return (
            doubt
            @ np.diag(prior - prior[:, known] @ np.linalg.inv(prior[known][:, known] + np.diag(noise)) @ prior[known])[
                6:
            ]
        )

    picks, gains = [], []
    for _ in range(4):
        each = {row: doubt[row] * (variance(picks) - variance([*picks, row])) for row in range(12) if row not in picks}
        picks.append(max(each, key=each.get))
        gains.append(each[picks[-1]] / variance([]))
    chosen, found = choose_batch(everything[:6], everything[6:], metrics, doubt, information, 4)
    assert dict(zip(chosen, found, strict=True)) == pytest.approx(dict(zip(picks, gains, strict=True)), rel=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_suggested_rows_are_doubtful_and_spread_out(cli, models, model):
    result, everything = cli("suggest", models(model), TEST), cli("predict", models(model), TEST).numbers()
    rows, points = result.numbers("row")[:, 0].astype(int) - 1, np.loadtxt(TEST, delimiter=",", skiprows=1)[:, :2]
    assert list(result.rows[0]) == ["row", "gain", "prediction", "p_0", "p_1"] and len(set(rows)) == 10
    assert result.numbers() == pytest.approx(everything[rows]) and (np.diff(result.numbers("gain")[:, 0]) <= 0).all()
    assert np.array_equal(knnbayes.load(models(model)).suggest(TEST), rows)
    assert everything[rows].max(axis=1).mean() < 0.7 and np.ptp(points[rows, 0]) > 1


def test_copies_gaps_and_labelled_rows_are_passed_over(cli):
    cli("fit", write_table("t.csv", *blobs(30)), "--model", "pknn", "--seed", 1)
    points = [[0.75, 0.75]] * 30 + [["", ""]] + blobs(20, seed=1)[0].tolist()
    lines = [f"r{row},{x},{y},{'a' * (row > 45)}" for row, (x, y) in enumerate(points)]
    Path("q.csv").write_text("\n".join(["id,x1,x2,class", *lines]))
    result = cli("suggest", "t.pknn.h5", "q.csv", "--count", 8)
    rows = result.numbers("row")[:, 0] - 1
    assert [row["id"] for row in result.rows] == [f"r{row:.0f}" for row in rows]
    assert (rows < 30).sum() == 1 and 30 not in rows and rows.max() <= 45
    assert len(cli("suggest", "t.pknn.h5", "q.csv", "--count", 99).rows) == 46


def test_whole_groups_are_suggested():
    points, labels = blobs(60)
    model = knnbayes.fit(points, labels, knnbayes.Settings(model="knn"), groups=np.arange(60) % 20, seed=1)
    groups = np.arange(90) % 30
    rows = model.suggest(blobs(90, seed=1)[0], count=4, groups=groups)
    assert len(rows) == 12 and len(set(groups[rows])) == 4 and np.array_equal(groups[rows], groups[rows[::3]].repeat(3))
    with pytest.raises(knnbayes.InputError, match="`count`"):
        model.suggest(points, count=0)
