"""The rates of `--reject` and `--sets` on awkward rows, and models of one class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import knnbayes
from knnbayes.uncertainty.per_group import cut_groups
from tests.support import SAMPLES, blobs, write_table
from tests.test_checks import CASES, patients, spectra

KNN = knnbayes.Settings(model="knn")


def coverage(prediction, labels):
    return prediction.sets[np.asarray(labels, str)[:, None] == np.array(prediction.classes)].mean()


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_gaps_in_numbers_and_categories_do_not_pass_for_novelty(model):
    (trained, labels), new = patients(300, 0), patients(300, 1)[0]
    trained.loc[(labels == "ill") & (np.arange(300) % 3 == 0), "age"] = np.nan
    fitted = knnbayes.fit(trained, labels, knnbayes.Settings(model=model), seed=1)
    for column in ("age", "scan"):
        gappy = new.assign(**{column: None})
        assert fitted.predict(gappy, reject=0.05).novel.mean() < 0.1
        assert fitted.predict(gappy[:50].assign(sodium=165.0), reject=0.05).novel.all()


def test_sets_cover_rows_that_lack_the_telling_feature():
    points, labels = blobs(900, 3, classes=3, apart=0)
    points[:, 0] += 6 * (np.arange(900) % 3)
    points[:, 1] += 2 * (np.arange(900) % 3)
    model, new = knnbayes.fit(points[:450], labels[:450], seed=1), points[450:].copy()
    new[:, 0] = np.nan
    for by_class in (False, True):
        prediction = model.predict(new, sets=True, level=0.9, by_class=by_class)
        assert coverage(prediction, labels[450:]) > 0.86 and prediction.sets.sum(axis=1).mean() < 2


def test_a_row_with_too_few_values_gets_no_call(cli):
    cli("fit", write_table("t.csv", *blobs(60, 5)), "--model", "knn")
    result = cli(
        "predict", "t.knn.h5", write_table("q.csv", [["NA"] * 5, [0, *["NA"] * 4], [0, 0, 0, "", ""]]), "--reject", 0.05
    )
    assert [(row["prediction"], row["novel"]) for row in result.rows] == [("", "yes"), ("", "yes"), ("a", "no")]
    assert "no call for 2 rows with too few values (lines 2, 3)" in result.err


def test_groups_of_another_size_get_the_stated_rates():
    model = knnbayes.fit(CASES / "groups_of_20.csv", settings=KNN, groups="g", seed=1)
    new = pd.read_csv(CASES / "groups_of_1.csv")
    options = {"per_group": True, "sets": True, "level": 0.9, "reject": 0.05}
    single = model.predict(new, **options)
    assert coverage(single, new["class"]) == pytest.approx(0.9, abs=0.05) and 0.02 < single.novel.mean() < 0.08
    large = pd.read_csv(CASES / "groups_of_20.csv")[:40].assign(g="large")
    assert np.array_equal(model.predict(pd.concat([new, large]), **options).sets[:-1], single.sets)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.integers(1, 8))
def test_cut_groups_are_whole_parts_of_one_group(units, size):
    rows, parts, owners = cut_groups(np.array(units), size)
    numbers, sizes = np.unique(units, return_inverse=True, return_counts=True)[1:]
    assert len(set(rows)) == len(rows) and np.array_equal(owners[parts], numbers[rows])
    assert np.array_equal(np.bincount(parts), np.minimum(sizes, size)[owners])
    assert np.array_equal(np.bincount(owners), np.maximum(sizes // size, 1))


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_by_class_looks_after_a_rare_and_scattered_class(model):
    rng, is_rare = np.random.default_rng(0), np.arange(800) % 12 == 0
    points = rng.normal(size=(800, 3)) * (1 + 4 * is_rare[:, None]) + 14 * is_rare[:, None]
    fitted = knnbayes.fit(points, np.where(is_rare, "rare", "usual"), knnbayes.Settings(model=model), seed=1)
    rare, usual = rng.normal(14, 5, (500, 3)), rng.normal(size=(500, 3))
    assert fitted.predict(rare, reject=0.05, by_class=False).novel.mean() > 0.2
    rates = [fitted.predict(rows, reject=0.05).novel.mean() for rows in (rare, usual, usual - 3)]
    assert max(rates[:2]) < 0.1 and rates[2] > 0.8


def test_refused_rows_are_counted_and_the_rest_are_scored(cli, models):
    result = cli("predict", models("knn"), SAMPLES / "test.csv", "--reject", 0.2)
    truth = pd.read_csv(SAMPLES / "test.csv")["class"].astype(str)
    wrong = [row["prediction"] != own for row, own in zip(result.rows, truth, strict=True) if row["novel"] == "no"]
    assert f"Refused {1000 - len(wrong)} of 1,000 labelled rows" in result.err
    assert f"On {len(wrong)} labelled rows with a call: error {np.mean(wrong):.4f}" in result.err


@pytest.mark.parametrize("rows", ["both classes", "its own"])
def test_one_class_learns_from_its_own_rows_and_rejects_the_others(cli, rows):
    table, labels = spectra(160, 0)
    table = table.assign(kind=np.where(labels, "fake", "real"))
    table[(labels == 0) | (rows == "both classes")].to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--one-class", "real", "--seed", 1)
    new, labels = spectra(400, 1)
    new["940"] += 0.1 * labels
    new.to_csv("q.csv", index=False)
    assert list(cli("predict", "t.auto.h5", "q.csv").rows[0]) == ["prediction", "novelty"]
    answers = pd.DataFrame(cli("predict", "t.auto.h5", "q.csv", "--reject", 0.05).rows)
    assert list(answers) == ["prediction", "novelty", "novel"] and set(answers["prediction"]) == {"real", ""}
    own, other = ((answers["novel"][labels == label] == "yes").mean() for label in (0, 1))
    assert own < 0.1 and other > 0.9
    assert (
        cli("summary", "t.auto.h5", "--format", "json").json["rows"] == 80
        and "80 rows" in cli("summary", "t.auto.h5").out
    )


def test_one_class_holds_out_whole_groups():
    rng = np.random.default_rng(0)
    scans = rng.normal(size=(400, 3)).repeat(3, axis=0) + rng.normal(0, 0.01, (1200, 3))
    model = knnbayes.fit(scans[:300], ["a"] * 300, knnbayes.Settings(one_class="a"), groups=np.arange(300) // 3, seed=1)
    assert model.predict(scans[300:], reject=0.05).novel.mean() < 0.1


def test_one_class_refuses_what_needs_probabilities(cli, refused):
    table = write_table("t.csv", *blobs(40))
    assert "the classes are 'a', 'b'" in refused("fit", table, "--one-class", "c")
    assert "at least 5" in refused("fit", write_table("few.csv", *blobs(8)), "--one-class", "a")
    cli("fit", table, "--one-class", "a", "-o", "m.h5")
    for command in (["predict", "--sets"], ["predict", "--contributions"], ["bootstrap"], ["suggest"]):
        assert "--one-class" in refused(*command, "m.h5", table)
    for command in (["plot", "m.h5", "-o", "m.png"], ["summary", "m.h5", "m.h5"]):
        assert "--one-class" in refused(*command)


def test_a_model_does_its_set_up_once_and_still_pickles(monkeypatch):
    points, labels = blobs(40)
    model = knnbayes.fit(points, labels, knnbayes.Settings(model="knn", metric="learned"), seed=1)
    options = {"interval": "confidence", "novelty": True, "contributions": True}
    first = model.predict(points[:2], **options)
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict(points[:2], **options).lower, first.lower)
    for maker in ("predict.interval_model", "predict.Attribution", "reject.LearnedNovelty", "drift_check._Reference"):
        monkeypatch.setattr(f"knnbayes.pipeline.{maker}", None)
    again = model.predict(points[1:2], **options)
    assert again.lower[0] == pytest.approx(first.lower[1]) and again.novelty[0] == first.novelty[1]
