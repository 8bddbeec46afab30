"""New rows that differ from the training rows, and tables that give their labels away."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

import knnbayes
from knnbayes.design.names import spelling_key
from knnbayes.pipeline.drift_check import TableCheck, check_table
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty import two_sample
from tests.support import ROOT, SAMPLES, blobs, write_table

CASES = ROOT / "tests" / "cases"
FORMATS = ROOT / "tests" / "formats"
KNN = knnbayes.Settings(model="knn", k=5)


def patients(count, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(count) < 0.3
    columns = {
        "age": rng.normal(55 + 8 * ill, 10).round(),
        "marker": rng.lognormal(4 + ill, 0.4).round(1),
        "sodium": rng.normal(140, 3, count).round(1),
        "scan": np.where(rng.random(count) < 0.15 + 0.6 * ill, "shadow", "clear"),
    }
    return pd.DataFrame(columns), np.where(ill, "ill", "well")


def spectra(count, seed, moved=0.0):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    peaks = np.exp(-0.5 * ((np.arange(60) - moved - np.array([[12], [25], [33], [48]])) / 3) ** 2)
    heights = rng.normal(1, 0.2, (count, 4)) + np.outer(labels, [0, 0.5, 0, 0])
    return pd.DataFrame(
        heights @ peaks + rng.normal(0, 0.005, (count, 60)), columns=map(str, range(900, 1020, 2))
    ), labels


def kinds(findings):
    return {finding["kind"]: finding["columns"] for finding in findings}


@pytest.fixture(scope="module")
def clinic():
    return knnbayes.fit(*patients(300, 0), KNN, seed=1)


@pytest.mark.parametrize(
    ("case", "column", "values"),
    [
        ("units", "creatinine", "0.64 to 2.9, and was 54 to 236"),
        ("percent", "ki67", "was 6 to 53"),
        ("counts", "MS4A1", "was 0 to 35"),
    ],
)
def test_a_column_on_another_scale_is_named_with_its_values(cli, case, column, values):
    cli("fit", CASES / f"{case}.csv", "--model", "knn", "-o", "m.h5")
    result = cli("predict", "m.h5", CASES / f"{case}_new.csv", status=2)
    assert f"another scale than in training: {column!r}" in result.err and values in result.err
    (finding,) = knnbayes.load("m.h5").check(CASES / f"{case}_new.csv")
    assert list(finding) == ["kind", "columns", "message"] and finding["kind"] == "scale"


@pytest.mark.parametrize(
    "change", [np.log, lambda v: v * 18, lambda v: v / 1000, lambda v: 0 * v, lambda v: v - v.mean()]
)
def test_other_changes_of_scale(clinic, change):
    new = patients(40, 1)[0]
    assert kinds(clinic.check(new.assign(marker=change(new["marker"])))) == {"scale": ["marker"]}


def test_ordinary_batches_of_any_size_and_class_shares_are_no_finding(clinic):
    for seed, count in enumerate([1, 2, 5, 20, 100, 5000] * 3, start=1):
        new, labels = patients(count, seed)
        assert [clinic.check(rows) for rows in (new, new[labels == "ill"], new[labels == "well"])] == [[], [], []]


def test_gaps_are_counted_and_named_even_where_a_blank_is_a_level(cli):
    trained, labels = patients(200, 0)
    trained.loc[0, "scan"] = None
    trained.assign(outcome=labels).to_csv("t.csv", index=False)
    patients(50, 1)[0].assign(scan=None, marker=None).to_csv("q.csv", index=False)
    cli("fit", "t.csv", "--model", "knn")
    err = cli("predict", "t.knn.h5", "q.csv").err
    assert "100 missing values" in err and "'scan' is 100% missing" in err and "'marker' is 100% missing" in err
    assert list(kinds(knnbayes.load("t.knn.h5").check("q.csv"))) == ["gaps"]


def test_unseen_categories_are_a_finding_only_beyond_what_training_leads_one_to_expect(clinic):
    assert kinds(clinic.check(patients(40, 1)[0].replace({"clear": "N"}))) == {"categories": ["scan"]}
    tables = [patients(200, seed) for seed in (0, 1)]
    for seed, (table, _) in enumerate(tables):
        table["town"] = [f"t{code}" for code in np.random.default_rng(seed).integers(200, size=200)]
    assert knnbayes.fit(*tables[0], KNN).check(tables[1][0]) == []


@pytest.mark.parametrize("steps", [None, "snv,derivative1"])
def test_a_moved_spectrum_is_drift_and_the_estimated_shares_say_so(caplog, steps):
    model = knnbayes.fit(*spectra(120, 0), knnbayes.Settings(model="knn", preprocess=steps), seed=1)
    assert model.check(spectra(60, 1)[0]) == []
    assert list(kinds(model.check(spectra(60, 1, moved=0.3)[0]))) == ["drift"]
    assert (model.check(2 * spectra(60, 1)[0] + 1) == []) == bool(steps)
    model.predict(spectra(60, 1, moved=1)[0], prevalence="estimate")
    assert "Do not rely on the estimated shares" in caplog.text and "have drifted" in caplog.text


def test_columns_that_no_longer_vary_together_are_drift():
    points, labels = blobs(400, 3)
    points[:, 1] = points[:, 0] + 0.1 * points[:, 1]
    model, new = knnbayes.fit(points[:300], labels[:300], KNN), points[300:].copy()
    new[:, 1] = np.roll(new[:, 1], 2)
    assert set(kinds(model.check(new))["drift"][:2]) == set(model.features[:2])


def test_groups_and_rows_that_training_had_are_counted_wherever_a_score_is_given(cli):
    cli("fit", CASES / "overlap.csv", "--group", "patient", "--model", "knn", "-o", "m.h5")
    for command in (["predict"], ["bootstrap", "--replicates", 2]):
        assert "30 groups were also in training" in cli(*command, "m.h5", CASES / "overlap_new.csv").err
    new = pd.read_csv(CASES / "overlap_new.csv")
    model = knnbayes.load("m.h5")
    assert list(kinds(model.check(new.assign(patient=new["patient"].str.lower())))) == ["overlap"]
    new["patient"] += "x"
    assert model.check(new) == []
    repeats = pd.read_csv(CASES / "overlap.csv")[:2].assign(patient="other")
    assert "2 of 32 rows have the values" in model.check(pd.concat([new, repeats]))[0]["message"]


def test_rows_that_repeat_by_chance_are_no_overlap():
    levels = np.random.default_rng(0).integers(4, size=(600, 4))
    model = knnbayes.fit(levels[:200], levels[:200, 0] % 2, KNN)
    assert model.check(levels[200:]) == [] and list(kinds(model.check(levels[:200]))) == ["overlap"]


def test_strict_gives_status_3_after_the_whole_output(cli):
    cli("fit", CASES / "units.csv", "--model", "knn", "-o", "m.h5")
    plain = cli("predict", "m.h5", CASES / "units_new.csv", "--extrapolate").out
    cli("predict", "m.h5", CASES / "units_new.csv", "--extrapolate", "--strict", "-o", "p.csv", status=3)
    assert Path("p.csv").read_text() == plain
    new = pd.read_csv(CASES / "units_new.csv")
    new.assign(creatinine=88.4 * new["creatinine"]).to_csv("q.csv", index=False)
    cli("predict", "m.h5", "q.csv", "--strict")
    with pytest.raises(knnbayes.StrictError, match="creatinine"):
        knnbayes.load("m.h5").predict(new, strict=True, extrapolate=True)


def test_a_model_of_one_class_says_that_other_classes_may_be_the_cause():
    model = knnbayes.fit(SAMPLES / "iris.csv", settings=knnbayes.Settings(model="knn", one_class="setosa"))
    messages = {finding["kind"]: finding["message"] for finding in model.check(SAMPLES / "iris.csv")}
    assert "other classes would do that" in messages["scale"] and "other classes would do that" in messages["drift"]


@pytest.mark.parametrize("path", sorted(FORMATS.glob("[123]/**/*.h5")), ids=lambda path: str(path.relative_to(FORMATS)))
def test_old_files_are_checked_too(path):
    def kinds_found(values):
        return [finding.kind for finding in check_table(model, [QueryBlock(values)])]

    model = knnbayes.load(path)
    values = model.training.values
    is_number = [not feature.categories for feature in model.training.schema.features]
    found = kinds_found(np.where(is_number, 1000 * values + 1000, values))
    # Standardising each spectrum undoes a change of its units.
    assert ("scale" in found) == (path.stem != "dnn-preprocessed")
    assert kinds_found(values) == ["overlap"]


def test_the_blocks_of_a_table_change_nothing_and_the_sample_stays_small(models):
    model = knnbayes.load(models("knn"))
    values = np.random.default_rng(0).normal(size=(9000, 2))
    check = TableCheck(model)
    for part in np.array_split(values, 7):
        check.add(QueryBlock(part))
    assert check.findings() == check_table(model, [QueryBlock(values)]) != []
    assert len(check._values) <= 2000


@given(st.integers(0, 30), st.integers(0, 50), st.integers(0, 50))
def test_an_excess_is_a_large_and_significant_difference_from_every_class(new, first, second):
    def is_clear(count):
        table = np.array([[new, 30 - new], [count, 50 - count]])
        effect = 2 * abs(np.arcsin((new / 30) ** 0.5) - np.arcsin((count / 50) ** 0.5))
        return effect > 0.7 and chi2_contingency(table, False, "log-likelihood").statistic / 2 > np.log(1000)

    classes = two_sample.Shares(np.array([[first], [second]]) / 50, np.full((2, 1), 50))
    (excess,) = two_sample.excess(two_sample.Shares(np.array([new / 30]), np.array([30])), classes)
    gaps = new / 30 - np.array([first, second]) / 50
    is_outside = gaps[0] * gaps[1] > 0 and is_clear(first) and is_clear(second)
    assert excess == pytest.approx(min(gaps, key=abs) if is_outside else 0)


@pytest.mark.parametrize("columns", [3, 30])
def test_the_terms_add_up_to_the_mahalanobis_distance(columns):
    trained, new = np.split(blobs(24, columns)[0], [20])
    held_out, of_new = two_sample.mahalanobis_terms(trained, np.arange(20) % 2, new)
    others = trained[1::2]
    scores = (np.vstack([trained[::2], new[::2]]) - others.mean(axis=0)) / others.std(axis=0)
    slow = np.einsum("ij,jk,ik->i", scores, np.linalg.inv(np.corrcoef(others.T) + 1e-4 * np.eye(columns)), scores)
    assert np.vstack([held_out[::2], of_new[::2]]).sum(axis=1) == pytest.approx(slow)


def warnings_of(table, labels):
    """What is said of columns that give the class away, and of copies."""
    findings = knnbayes.fit(table, labels, KNN).findings
    return [each.message for each in findings if each.kind in ("giveaway", "leak", "groups")]


@pytest.mark.parametrize("command", ["fit", "crossval"])
@pytest.mark.parametrize(
    ("case", "more", "words"),
    [
        ("label_copy", [], ["'diagnosis_code' gives the class away", "left out"]),
        ("barcode", [], ["serial numbers", "'Sample Bar Code'"]),
        ("copies", [], ["146 of the 196 rows repeat others"]),
    ],
)
def test_leaks_are_named(cli, command, case, more, words):
    result = cli(command, CASES / f"{case}.csv", "--model", "knn", "--seed", 1, *more)
    assert any(all(word in line for word in words) for line in result.err.splitlines())
    if (command, case) == ("crossval", "copies"):
        assert float(result.rows[0]["error"]) > 0.3


@pytest.mark.parametrize(
    "form", ["text", "slips", "gaps", "several codes", "stages", "blank", "mostly blank", "often blank", "filled"]
)
def test_other_forms_of_a_copied_label(form):
    table, labels = patients(200, 0)
    ill, turn = labels == "ill", np.arange(200)
    table["leak"] = {
        "text": np.where(ill, "I", "W"),
        "slips": 1.0 * (ill ^ (turn < 3)),
        "gaps": np.where(turn % 4 == 0, np.nan, ill),
        "stages": ill * (1 + turn % 4),
        "often blank": np.where(ill & (turn % 3 == 0), np.nan, table["age"]),
        "several codes": 10.0 * (turn % 3) + ill,
        "blank": np.where(ill, np.nan, table["age"]),
        "mostly blank": np.where(ill & (turn % 4 > 0), None, table["scan"]),
        "filled": np.where(ill, table["age"], np.nan),
    }[form]
    (warning,) = warnings_of(table, labels)
    assert "'leak'" in warning and "It is left out" in warning


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("filler", [0, 500])
def test_a_number_that_stands_for_a_blank_in_one_class_is_a_leak(classes, filler):
    table = patients(200, 0)[0]
    turn = np.arange(200)
    labels = turn % classes

    def leaks_with(is_filled):
        warnings = warnings_of(table.assign(dose=table["marker"].mask(is_filled, filler)), labels)
        return [warning for warning in warnings if "left out" in warning]

    (warning,) = leaks_with(labels == 1)
    assert "'dose' gives the class away: it has one value throughout the class '1'" in warning
    # As at a limit of detection, which some of the class exceed, or which other rows reach too.
    assert leaks_with((labels == 1) & (turn % 5 > 0)) == leaks_with((labels == 1) | (turn % 5 == 0)) == []


def test_an_indicator_for_each_class_is_a_leak_and_a_trait_of_one_class_is_not():
    table = patients(120, 0)[0]
    labels = np.arange(120) % 4
    indicators = {f"is_{label}": 1 * (labels == label) for label in (1, 2, 3)}
    assert [each.split("'")[1] for each in warnings_of(table.assign(**indicators), labels)] == [*indicators]
    assert warnings_of(table.assign(is_1=indicators["is_1"]), labels) == []


@pytest.mark.parametrize(("rows", "is_warned"), [(10, False), (18, True)])
def test_gaps_that_follow_the_label_of_a_small_table_must_beat_chance(rows, is_warned):
    points, _ = blobs(rows)
    labels = np.arange(rows) % 2
    points[labels == 1, 0] = np.nan
    assert (
        any("is blank only in" in warning and "`drop`" in warning for warning in warnings_of(points, labels))
        == is_warned
    )


def test_equal_rows_are_copies_if_most_rows_repeat_or_their_labels_agree():
    def are_copies(rows, labels):
        return any("repeat others" in warning for warning in warnings_of(points[rows], labels))

    points = np.random.default_rng(0).normal(size=(200, 6))
    labels = np.arange(200) % 2
    few = np.tile(np.arange(15), 5)
    some = np.r_[np.arange(200), np.arange(30)]
    assert are_copies(few, labels[few])
    assert are_copies(some, labels[some] ^ (np.arange(230) >= 224))
    assert not are_copies(some, labels[some] ^ (np.arange(230) >= 215))


def test_a_measurement_that_separates_the_classes_is_no_leak():
    table, labels = patients(200, 0)
    table["score"] = np.arange(200) % 4 + 4 * (labels == "ill")
    table["level"] = table["sodium"] + 100 * (labels == "ill")
    table.loc[::5, "age"] = np.nan
    assert warnings_of(table, labels) == []
    assert warnings_of(SAMPLES / "iris.csv", None) == []


def test_spellings_of_a_group():
    assert len({spelling_key(name) for name in ("P01", "p01", "P-1", " p 001")}) == 1
    assert len({spelling_key(name) for name in ("7", "007", "7.0")}) == 1
    assert len({spelling_key(name) for name in ("McLean", "Mc Lean", "McLéan")}) == 1
    different = ("राम", "रमा", "か", "が", "1-11", "11-1", "111", "-111", "A", "A+", "10", "1", "1.5", "?", "!")
    assert len(set(map(spelling_key, different))) == len(different)


def test_a_prediction_names_its_model_and_a_model_its_rows(cli):
    points, labels = blobs(40)
    cli("fit", write_table("t.csv", points, labels), "--model", "knn", "--seed", 1)
    cli("fit", write_table("u.csv", points[::-1, ::-1], labels[::-1], ["x2", "x1"]), "--model", "knn", "--k", 3)
    cli("fit", write_table("v.csv", points, [labels[1], *labels[1:]]), "--model", "knn", "--seed", 1)
    t, u, v = (cli("summary", f"{name}.knn.h5", "--format", "json").json for name in "tuv")
    assert t["training_id"] == u["training_id"] != v["training_id"]
    assert len({t["model_id"], u["model_id"], v["model_id"]}) == 3
    last = list(cli("predict", shutil.copy("t.knn.h5", "other.h5"), "t.csv", "--stamp").rows[-1].items())[-2:]
    assert last == [("model_id", t["model_id"]), ("knnbayes_version", knnbayes.__version__)]
    unsaved = knnbayes.fit("t.csv", settings=knnbayes.Settings(model="knn"), seed=1)
    assert (
        unsaved.predict(points, stamp=True).columns()["model_id"][0] == unsaved.summary()["model_id"] == t["model_id"]
    )
