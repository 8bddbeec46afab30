"""`review` finds planted faults, leaves clean tables alone, and has a row for every training row."""

import numpy as np
import pytest

import knnbayes
from knnbayes import tuning
from knnbayes.uncertainty import novelty
from tests.curves import named, spectra
from tests.support import MODELS, blobs

COLUMNS = ["row", "label", "prediction", "p_label", "novelty", "doubt"]


def reviewed(data, labels=None, groups=None, **settings):
    settings = knnbayes.Settings(**{"model": "knn"} | settings)
    return knnbayes.fit(data, labels, settings, groups=groups, seed=1, jobs=1).review(jobs=1)


def marked(columns, doubt):
    return set(columns["row"][columns["doubt"] == doubt] - 1)


def flipped(labels, count):
    return np.where(np.arange(len(labels)) < count, np.where(labels == "a", "b", "a"), labels)


def test_flipped_labels_are_marked_and_right_ones_are_not():
    points, labels = blobs(200, apart=4)
    columns = reviewed(points, flipped(labels, 20))
    marks = marked(columns, "label")
    assert len(marks & set(range(20))) >= 0.8 * max(len(marks), 20)
    assert set(columns["doubt"][len(marks) + len(marked(columns, "outlier")) :]) == {""}
    assert (np.diff(columns["p_label"][columns["doubt"] == "label"]) >= 0).all()
    assert np.count_nonzero(reviewed(points, labels)["doubt"]) <= 4


@pytest.mark.parametrize("settings", [{}, {"one_class": "a"}])
def test_a_spike_and_noise_are_outliers(settings):
    curves, labels = spectra(60)
    assert marked(reviewed(named(curves), labels, **settings), "outlier") == set()
    curves[4, 40] += 0.1
    curves[8] += np.random.default_rng(1).normal(0, 0.03, curves.shape[1])
    curves[10, 20:25] = np.nan
    columns = reviewed(named(curves), labels, preprocess="smooth", **settings)
    assert marked(columns, "outlier") == set(columns["row"][:2] - 1) == {4, 8}


def test_a_large_table_has_every_row_held_out(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_VALIDATED", 50)
    monkeypatch.setattr(novelty, "_MOST_HELD_OUT", 50)
    points, labels = blobs(320, features=3, apart=4)
    points[[100, 101, 102]] += 40 * np.eye(3)
    columns = reviewed(points, flipped(labels, 10))
    assert sorted(columns["row"]) == list(range(1, 321))
    assert len(marked(columns, "label") & set(range(10))) >= 7
    assert marked(columns, "outlier") == {100, 101, 102}


def test_the_order_of_the_rows_does_not_matter():
    points, labels = blobs(40)
    first, second = reviewed(points, labels), reviewed(points[::-1], labels[::-1])
    assert (first["row"] == 41 - second["row"]).all()
    assert all((first[name] == second[name]).all() for name in COLUMNS[1:])


def test_a_row_with_a_count_is_listed_once():
    table = {"smokes": ["y", "y", "n", "n"], "cases": [30, 3, 4, 40], "class": ["ill", "well", "ill", "well"]}
    columns = reviewed(table, count="cases")
    assert sorted(columns["row"]) == [1, 2, 3, 4]
    assert marked(columns, "label") == {1, 2}


@pytest.mark.parametrize("model", MODELS)
def test_the_command_writes_what_the_model_held_out(cli, models, model):
    rows = cli("review", models(model)).rows
    fitted = knnbayes.load(models(model))
    assert list(rows[0])[-6:] == COLUMNS
    own = dict(zip(fitted.training.row_numbers[fitted.scored.rows], fitted.held_out.own(), strict=True))
    assert {int(row["row"]): float(row["p_label"]) for row in rows} == pytest.approx(own, abs=1e-5)


def test_ids_come_first():
    points, labels = blobs(30)
    columns = reviewed({"id": [f"s{row}" for row in range(1, 31)], "x": points[:, 0], "class": labels})
    assert list(columns) == ["id", *COLUMNS]
    assert list(columns["id"]) == [f"s{row}" for row in columns["row"]]


def test_a_class_is_not_in_doubt_for_being_rare():
    labels = np.arange(600) % 15 == 0
    points = np.random.default_rng(0).normal(size=(600, 2)) + 1.2 * labels[:, None]
    assert len(marked(reviewed(points, labels, model="logistic"), "label")) <= 0.3 * labels.sum()
