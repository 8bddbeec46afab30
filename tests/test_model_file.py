"""The model file: released formats, other readers, and damage."""

import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

import knnbayes
from knnbayes.store.hdf5 import load_model, save_model
from tests.support import MODELS, SAMPLES, Result

RELEASED = Path(__file__).parent / "formats"
TEST = SAMPLES / "test.csv"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*.h5")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_files_still_open_whole(cli, path):
    result = cli("predict", path, path.parent / "query.csv", "--sets", "--level", 0.8, "--novelty")
    released = Result(path.with_suffix(".csv").read_text(), "")
    assert result.numbers() == pytest.approx(released.numbers(), abs=1e-8)
    for name in ("id", "prediction", "set", "novelty"):
        assert [row[name] for row in result.rows] == [row[name] for row in released.rows]
    assert cli("summary", path, "--format", "json").json["seed"] == 1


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


def test_500_damaged_copies_are_all_refused(models, tmp_path):
    whole, rng, path = models("knn").read_bytes(), np.random.default_rng(0), tmp_path / "damaged.h5"
    for trial in range(500):
        damaged, place = bytearray(whole), int(rng.integers(len(whole) if trial % 2 else 4096))
        if trial % 5 == 0:
            del damaged[place:]
        elif trial % 5 == 1:
            damaged[place : place + 64] = rng.bytes(64)
        else:
            damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        with pytest.raises(knnbayes.InputError, match=r"damaged\.h5"):
            load_model(path)


@pytest.mark.parametrize("part", ["neighbours", "offsets", "labels", "sizes", "group_of_row"])
def test_a_wrong_index_under_a_right_checksum_never_reaches_a_kernel(models, tmp_path, part):
    model = load_model(models("bknn"))
    getattr(model.fitted.classifier.graph, part)[3] = 10**9
    save_model(model, tmp_path / "wrong.h5")
    with pytest.raises(knnbayes.InputError, match="neighbour graph"):
        load_model(tmp_path / "wrong.h5")
