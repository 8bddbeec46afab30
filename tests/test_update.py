"""`update` on shifts that are known: a gain, an offset, other class shares, and none at all."""

import numpy as np
import pandas as pd
import pytest

import knnbayes
from tests.curves import GRID, brier, named, spectra
from tests.support import ROOT, SAMPLES, blobs

FEATURES = ["x1", "x2", "x3"]


def table(rows, seed, gain=1.0, offset=0.0, first_id=None, **columns):
    points, labels = blobs(rows, features=3, seed=seed, apart=2)
    ids = {} if first_id is None else {"id": [f"s{first_id + row}" for row in range(rows)]}
    return pd.DataFrame(
        ids | dict(zip(FEATURES, (points * gain + offset).T, strict=True)) | columns | {"class": labels}
    )


def fit(data, **settings):
    return knnbayes.fit(data, settings=knnbayes.Settings(**{"model": "knn"} | settings), seed=1, jobs=1)


def update(model, data, **options):
    return model.update(data, seed=1, jobs=1, **options)


def score(model, rows):
    return brier(model.predict(rows, extrapolate=True, jobs=1), rows["class"].to_numpy(str))


def said(model, kind):
    return " ".join(finding.message for finding in model.findings if finding.kind == kind)


def old_rows(model, count):
    return model.training.values[np.argsort(model.training.row_numbers)[:count]]


def measured_again(rows, gain=3.0, offset=5.0):
    noise = np.random.default_rng(0).normal(0, 0.05, (len(rows), 3))
    return rows.assign(**(rows[FEATURES] + noise) * gain + offset).drop(columns="class")


@pytest.fixture(scope="module")
def old():
    return table(120, 0, first_id=1)


@pytest.fixture(scope="module")
def model(old):
    return fit(old)


@pytest.mark.parametrize("shift", [{"offset": 4}, {"gain": 1000}, {"gain": [1, 0.001, 1], "offset": [3, 0, -30]}])
def test_labelled_rows_bring_a_model_to_another_scale(model, shift):
    test = table(300, 2, **shift)
    new = update(model, table(30, 1, **shift))
    assert score(new, test) < 0.15 < 0.3 < score(model, test)
    answers = new.predict(test, sets=True, level=0.9, jobs=1)
    assert answers.sets[test["class"].to_numpy()[:, None] == np.array(new.classes)].mean() > 0.85
    assert np.mean([bool(label) for label in answers.labels]) > 0.97
    assert new.check(test) == [] != new.check(table(300, 3))
    assert new.summary()["held_out"]["rows"] == 30


@pytest.mark.parametrize("chosen", ["ab", "b"])
def test_rows_of_the_same_setting_are_pooled_whatever_their_class_shares(old, model, chosen):
    given = table(60, 1, first_id=500)
    given = given[given["class"].isin([*chosen])]
    new, pooled = update(model, given), fit(pd.concat([old, given]))
    assert np.array_equal(new.training.values, pooled.training.values)
    assert new.summary()["held_out"] == pooled.summary()["held_out"]


def test_the_old_and_the_new_model_are_scored_on_the_new_rows(model):
    given = table(30, 1, offset=4)
    new = update(model, given)
    assert f"Brier score of {score(model, given):.3f}" in said(new, "old and new")
    assert said(new, "old and new").endswith(f"{new.summary()['held_out']['brier']:.3f}.")


def test_labels_that_mean_nothing_in_the_new_setting_show_in_the_stated_score(model):
    given = table(80, 1).assign(**{"class": np.random.default_rng(0).choice(["a", "b"], 80)})
    assert model.summary()["held_out"]["error"] < 0.1 < 0.3 < update(model, given).summary()["held_out"]["error"]


def test_standards_need_no_labels_and_an_updated_model_can_be_updated(old, model):
    new = update(model, measured_again(old[:8]))
    assert old_rows(new, 120) == pytest.approx(old[FEATURES].to_numpy() * 3 + 5, abs=0.6)
    assert (len(new.training.labels), new.training.unit_count) == (128, 120)
    again = update(new, measured_again(old[20:30], 1, 0))
    assert old_rows(again, 120) == pytest.approx(old[FEATURES].to_numpy(), abs=0.3)
    assert (again.training.parent_id, again.training.unit_count) == (new.model_id, 120)


def test_standards_may_be_known_by_their_group():
    samples = table(40, 0, sample=[f"g{row}" for row in range(40)])
    twice = pd.concat([samples, measured_again(samples, 1, 0).assign(**{"class": samples["class"]})])
    model = fit(twice, group="sample")
    new = update(model, measured_again(samples[:6]))
    assert score(new, table(200, 2, gain=3, offset=5)) < score(model, table(200, 2)) + 0.05
    assert new.training.unit_count == 40


@pytest.mark.parametrize("dropped", [[], ["class"]])
def test_ids_that_start_again_are_refused(model, dropped):
    with pytest.raises(knnbayes.InputError, match=r"20 rows have the id .* do not resemble"):
        update(model, table(20, 1, first_id=1).drop(columns=dropped))


def test_rows_that_the_model_has_are_not_counted_twice(old, model):
    new = update(model, pd.concat([old, table(10, 1, first_id=500)]))
    assert len(new.training.labels) == 130
    for nothing_new in (old, old[:0], table(10, 1).drop(columns="class"), measured_again(old[:2])):
        with pytest.raises(knnbayes.InputError, match="nothing new to learn from"):
            update(model, nothing_new)


def test_new_classes_and_categories_are_learned():
    model = fit(table(60, 0, site=["north", "north", "south"] * 20))
    given = table(20, 1, offset=10, site="east").assign(**{"class": "c"})
    new = update(model, given)
    assert new.classes == ("a", "b", "c")
    assert new.training.schema.features[3].categories == ("north", "south", "east")
    assert set(new.predict(given, jobs=1).labels) == {"c"}
    assert np.array_equal(old_rows(new, 60), old_rows(model, 60))


def test_labels_may_come_beside_an_array():
    points, labels = blobs(90, classes=3, apart=5)
    numbers, is_old = np.unique(labels, return_inverse=True)[1], labels != "c"
    model = knnbayes.fit(points[is_old], numbers[is_old], knnbayes.Settings(model="knn"), seed=1, jobs=1)
    new = model.update(points[:30] + 0.01, numbers[:30], seed=1, jobs=1)
    assert (new.classes, new.training.class_sizes.tolist()) == (("0", "1", "2"), [40, 40, 10])
    with pytest.raises(knnbayes.InputError, match="29"):
        model.update(points[:30], numbers[:29])


def test_one_class_of_spectra_goes_to_another_grid_and_instrument():
    grid = np.arange(995.0, 1605.0, 4.0)
    curves, labels = spectra(160, signal=0.2)
    other = spectra(160, wavelengths=grid, signal=0.2, noise=0)[0] * 1.3 + 0.5
    other = pd.DataFrame(
        {"id": np.arange(160)} | named(other + np.random.default_rng(1).normal(0, 0.002, other.shape), grid)
    )
    model = fit(
        pd.DataFrame({"id": np.arange(160)} | named(curves, GRID) | {"class": labels})[:80], one_class="a", model="auto"
    )
    before, after = (each.predict(other[80:], reject=0.1, jobs=1).novel for each in (model, update(model, other[:20])))
    assert before.all()
    assert after[::2].mean() < 0.3 < 0.7 < after[1::2].mean()


@pytest.mark.parametrize(
    ("option", "values", "rows"),
    [("count", [1, 2], 120), ("weight", [1, 2], 80), ("time", range(60), 80), ("group", np.arange(60) // 3, 80)],
)
def test_the_design_is_kept(option, values, rows):
    model = fit(table(60, 0, design=np.resize(values, 60)), **{option: "design"}, model="logistic")
    later = np.resize(values, 20) + 100 * (option in ("time", "group"))
    new = update(model, table(20, 1, design=later))
    assert (len(new.training.labels), new.training.unit) == (rows, model.training.unit)
    assert (new.training.weights is None) == (option != "weight")
    assert new.summary()["held_out"]["error"] < 0.2


def test_the_order_of_the_rows_does_not_matter(old, model):
    given = table(20, 1, offset=2)
    first, second = update(model, given), update(fit(old[::-1]), given[::-1])
    assert np.array_equal(first.training.values, second.training.values)
    assert np.array_equal(first.scored.probabilities, second.scored.probabilities)


@pytest.mark.parametrize("name", ["auto", "pknn"])
def test_the_command_writes_a_new_file_that_names_the_old_one(cli, refused, models, name):
    path, before = models(name), models(name).read_bytes()
    pd.read_csv(SAMPLES / "test.csv")[::10].to_csv("month.csv", index=False)
    assert "is an input" in refused("update", path, "month.csv", "-o", path)
    assert "the first model has an error of" in cli("update", path, "month.csv", "-o", "new.h5", "-j", 1).err
    first, new = knnbayes.load(path), knnbayes.load("new.h5")
    assert (new.settings, new.training.parent_id) == (first.settings, first.model_id)
    assert first.model_id in cli("summary", "new.h5").out
    assert len(new.review(jobs=1)["row"]) == len(new.training.labels) > len(first.training.labels)
    assert path.read_bytes() == before


@pytest.mark.parametrize("path", ["1/options/knn-learned-votes.h5", "2/measurements/auto-normals.h5"])
def test_a_released_file_can_be_updated(path):
    model = knnbayes.load(ROOT / "tests" / "formats" / path)
    given = pd.read_csv(model.path.with_name("train.csv"))[::4]
    given[model.features[0]] += 0.001
    new = update(model, given)
    assert len(new.training.labels) == len(model.training.labels) + len(given)
    assert new.training.parent_id == model.model_id


def test_a_new_file_is_as_private_as_the_table(model, tmp_path):
    table(20, 1).to_csv(tmp_path / "month.csv", index=False)
    (tmp_path / "month.csv").chmod(0o600)
    update(model, tmp_path / "month.csv").save(tmp_path / "new.h5")
    assert (tmp_path / "new.h5").stat().st_mode & 0o077 == 0
