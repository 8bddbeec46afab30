"""The model file: released formats, other readers, and damage."""

import io
import json
import re
import shutil
import subprocess
import warnings
from itertools import compress
from pathlib import Path

import h5py
import numpy as np
import pytest

import knnbayes
from tests.support import MODELS, ROOT, SAMPLES, Result, read_rows

RELEASED = Path(__file__).parent / "formats"
TEST = SAMPLES / "test.csv"
STOOD_TWICE = re.compile("mcse_|log_evidence|null_log_evidence")
each_released = pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("**/*.h5")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@each_released
def test_released_files_still_open_whole(cli, path):
    """Complete rows keep their probabilities. From format 3 on, so do gaps and novelty. No set is empty any more."""
    knnbayes.load(path).save("again.h5")
    with h5py.File(path) as old, h5py.File("again.h5") as new:
        is_early = old.attrs["format_version"] < 3
        assert new.attrs["format_version"] == 4
    query = path.parent / "query.csv"
    released = Result(path.with_suffix(".csv").read_text(), "")
    kept = np.array([not (is_early and {"", "NA", "?"} & {*row.values()}) for row in read_rows(query.read_text())])
    assert kept.sum() >= 4
    options = (
        ("--reject", 0.2) if path.stem == "one-class" else ("--sets", "--level", 0.8, "--no-by-class", "--novelty")
    )
    results = [cli("predict", model, query, "--extrapolate", *options) for model in (path, "again.h5")]
    assert results[0] == results[1]
    assert results[0].numbers()[kept] == pytest.approx(released.numbers()[kept], abs=1e-8)
    for name in ("id", "prediction") + ("novelty",) * (not is_early):
        now, then = (np.array([row.get(name) for row in each.rows])[kept] for each in (results[0], released))
        assert list(now) == list(then)
    if "--sets" in options and knnbayes.load(path).training.groups is None:
        for now, then in compress(zip(results[0].rows, released.rows, strict=True), kept):
            assert now["set"] == (then["set"] or now["prediction"])
    for model in (path, "again.h5"):
        summary = cli("summary", model, "--format", "json").json
        assert summary["seed"] == 1
        if path.with_suffix(".json").exists():
            then = json.loads(path.with_suffix(".json").read_text())
            then["figures"] = {key: value for key, value in then["figures"].items() if not STOOD_TWICE.match(key)}
            if then["model"] in ("auto", "logistic", "knn"):
                then["settings"]["intercepts"] = None  # They have none, and the option's default is now null.
            assert set(then.pop("warnings")) <= set(summary["warnings"])
            assert_holds(summary, then)


def test_an_early_file_averages_over_what_a_gap_might_hold():
    """Format 1 filled a gap with one value, which gave a row with no values a confident answer."""
    old = knnbayes.load(RELEASED / "1" / "options" / "pknn-robust.h5")
    rows = old.summary()["class_rows"]
    blank = old.predict({name: [None] for name in old.features})
    assert blank.probabilities[0] == pytest.approx(np.divide(rows, sum(rows)))


def assert_holds(now, then):
    """All that was there is unchanged. More keys may follow."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == pytest.approx(then)


@each_released
def test_released_files_work_with_every_command(cli, path):
    query, model = path.parent / "query.csv", knnbayes.load(path).settings.model
    if path.stem == "one-class":
        assert cli("crossval", path, "--folds", 2).rows[0]["class"] == "pure"
        return
    assert len(cli("predict", path, query, "--interval", "confidence", "--explain", 2).rows) == 8
    assert "rows; features" in cli("summary", path).out
    assert len(cli("bootstrap", path, query, "--replicates", 2).rows) == 8
    assert cli("crossval", path, "--folds", 2).rows[0]["model"] == model
    cli("simulate", "labels", path, "--draws", 2, status=0 if model in ("dnn", "bknn") else 2)
    if path.stem in ("auto", "dnn", "knn-learned-votes"):
        cli("plot", path, "-o", "m.png")
        assert Path("m.png").stat().st_size > 10_000


@pytest.mark.parametrize("model", MODELS)
def test_the_manual_names_all_that_is_stored(models, model):
    manual = set(re.findall(r"\w+", " ".join(re.findall("`.*?`", (ROOT / "docs" / "model-file.md").read_text()))))
    with h5py.File(models(model)) as file:
        paths = [path.decode() for path in file["model/checksum/paths"] if b"/settings/" not in path]
    assert {name for path in paths for name in re.findall(r"[a-z]\w*", path)} - manual == set()


def test_the_training_rows_and_the_graph_can_be_found_with_h5py_alone(models):
    with h5py.File(models("bknn")) as file:
        rows, graph = file["model/training"], file["model/graph"]
        order, values = np.argsort(rows["row_numbers"]), rows["values"][()]
        labels = file["model/columns/classes"].asstr()[()][rows["labels"]]
        table = np.loadtxt(SAMPLES / "train.csv", str, delimiter=",", skiprows=1)
        assert np.array_equal(values[order], table[:, :2].astype(float)) and list(labels[order]) == list(table[:, 2])
        points, sites = file["model/preparation/points"][()], list(graph["site_of_row"])
        nearest = sites.index(graph["neighbours"][graph["offsets"][sites[7]]])
        assert nearest == np.argsort(np.linalg.norm(points - points[7], axis=1))[1]


def test_groups_index_their_names(cli):
    table = RELEASED / "3" / "mixed" / "train.csv"
    column = knnbayes.load(table.with_name("auto-grouped.h5")).training.schema.group
    cli("fit", table, "--model", "knn", "--group", column, "-o", "m.h5")
    with h5py.File("m.h5") as file:
        rows = file["model/training"]
        names = rows["group_names"].asstr()[()][rows["groups"]][np.argsort(rows["row_numbers"])]
    assert list(names) == [row[column] for row in read_rows(table.read_text())]


def test_a_model_survives_other_programs_but_not_an_edit(cli, refused, models):
    expected = cli("predict", models("dnn"), TEST).out
    with h5py.File(shutil.copy(models("dnn"), "m.h5"), "r+") as file:
        file.attrs["laboratory"] = file["model/settings"].attrs["checked_by"] = "bench 4"
        file["model/notes/more"] = [1, 2]
    assert cli("predict", "m.h5", TEST).out == expected
    if shutil.which("h5repack"):
        subprocess.run(["h5repack", "-f", "GZIP=4", "m.h5", "packed.h5"], check=True)
        assert cli("predict", "packed.h5", TEST).out == expected
        cli("fit", SAMPLES / "train.csv", "--model", "knn", "-o", "packed.h5")
    with h5py.File("m.h5", "r+") as file:
        file["posterior/beta"][0, 0] += 0.1
    assert "checksum" in refused("predict", "m.h5", TEST)


@pytest.mark.parametrize(("model", "reach"), [("dnn", "rho"), ("bknn", "k"), ("pknn", "k")])
def test_arviz_opens_the_draws(models, model, reach):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    table, draws = arviz.summary(arviz.from_netcdf(models(model)), round_to=8), knnbayes.load(models(model)).draws
    assert dict(table["mean"]) == pytest.approx({name: draws[name].mean() for name in ("beta", reach)})


@pytest.mark.parametrize("model", MODELS)
def test_a_model_survives_being_saved_again(models, model, tmp_path):
    knnbayes.load(models(model)).save(tmp_path / "again.h5")
    first, second = knnbayes.load(models(model)), knnbayes.load(tmp_path / "again.h5")
    assert first.summary() == second.summary()
    assert np.array_equal(first.predict(TEST).probabilities, second.predict(TEST).probabilities)


def test_each_wrong_file_gets_its_own_message(refused, models):
    whole = models("dnn").read_bytes()
    with h5py.File("foreign.h5", "w") as file:
        file["x"] = [1]
    Path("half.h5").write_bytes(whole[: len(whole) // 2])
    middle = len(whole) // 2
    Path("flipped.h5").write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    with h5py.File(shutil.copy(models("dnn"), "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 99
    causes = {
        TEST: "not HDF5",
        "absent.h5": "No such file",
        "foreign.h5": "not a knnbayes model",
        "half.h5": "cut short",
        "flipped.h5": "checksum",
        "newer.h5": "newer format version 99",
    }
    for path, cause in causes.items():
        message = refused("predict", path, TEST)
        assert str(path) in message and cause in message


@pytest.mark.parametrize("version", [1, 2, 4])
def test_300_damaged_copies_are_each_refused_or_give_the_right_answer(tmp_path, version):
    source = RELEASED / ("1" if version == 1 else "2/mixed") / "dnn.h5"
    rng, path = np.random.default_rng(0), tmp_path / "damaged.h5"
    model, query, survivors = knnbayes.load(source), source.with_name("query.csv"), 0
    model.save(path)
    whole, expected = (path if version == 4 else source).read_bytes(), model.predict(query).probabilities
    with h5py.File(io.BytesIO(whole)) as file:
        assert file.attrs["format_version"] == version
    for trial in range(300):
        damaged, place = bytearray(whole), int(rng.integers(len(whole) if trial % 2 else 4096))
        if trial % 5 == 0:
            del damaged[place:]
        elif trial % 5 == 1:
            damaged[place : place + 64] = rng.bytes(64)
        else:
            damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            opened = knnbayes.load(path)
        except knnbayes.InputError as error:
            assert "damaged.h5" in str(error)
        else:
            survivors += 1
            assert opened.summary() == model.summary() and np.array_equal(opened.predict(query).probabilities, expected)
    assert survivors < (1 if version == 1 else 150)


@pytest.mark.parametrize("part", ["neighbours", "offsets", "site_of_row"])
def test_a_wrong_index_under_a_right_checksum_never_reaches_a_kernel(models, tmp_path, part):
    model = knnbayes.load(models("bknn"))
    getattr(model.classifier.graph, part)[3] = 10**9
    model.save(tmp_path / "wrong.h5")
    with pytest.raises(knnbayes.InputError, match="neighbour graph"):
        knnbayes.load(tmp_path / "wrong.h5")


@pytest.mark.parametrize("model", MODELS)
def test_every_attribute_is_of_a_kind_that_r_reads(models, model):
    """rhdf5 fails on an empty attribute, and gives NA for an enumeration, which is how h5py stores true and false."""
    with h5py.File(models(model)) as file:
        places = [file, file["model"]]
        file["model"].visititems(lambda _, place: places.append(place))
        attributes = [place.attrs.get_id(name) for place in places for name in place.attrs]
        assert {(each.dtype.kind, each.shape) for each in attributes} == {(kind, ()) for kind in "ifS"}
    assert knnbayes.load(models(model)).settings.calibrate is True


def test_the_id_of_a_model_is_its_checksum_and_outlives_an_upgrade(models, tmp_path):
    with h5py.File(models("knn")) as file:
        checksum = file["model/checksum"].attrs["sha256"].decode()
    assert knnbayes.load(models("knn")).summary()["model_id"] == checksum[:16]
    old = knnbayes.load(RELEASED / "1" / "knn.h5")
    old.save(tmp_path / "new.h5")
    sealed = (RELEASED / "1" / "knn.h5").read_bytes()[-64:-48].decode()
    assert knnbayes.load(tmp_path / "new.h5").summary()["model_id"] == old.summary()["model_id"] == sealed
