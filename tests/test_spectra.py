"""Spectra: noticing them, their steps, their gaps, other grids, and which wavelengths matter."""

import logging
import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import knnbayes
from knnbayes import Settings
from knnbayes.features.dataset import arrange
from knnbayes.features.spectra import Spectrum, find_spectrum, fit_preprocessing
from knnbayes.metrics.filter_bank import gaussian_filter_bank
from knnbayes.pipeline.fit import fit_rows
from knnbayes.settings import STEPS
from knnbayes.support.errors import InputError
from knnbayes.tables.schema import Feature, LabelledTable, Schema
from tests.curves import GRID, TELLING_BAND, band, brier, named, scattered, spectra
from tests.support import MODELS, ROOT, SAMPLES, write_table

CURVES, LABELS = spectra(40)
NEW, NEW_LABELS = spectra(100, seed=1)
HOLED = GRID[(GRID < 1200) | (GRID > 1250)]


def fit(columns, labels=LABELS, **options):
    return knnbayes.fit(columns, labels, Settings(**options), seed=1, jobs=1)


def found(columns):
    names = list(columns)
    places = find_spectrum([Feature(name) for name in names], np.column_stack(list(columns.values())))
    return [names[place] for place in places]


def table(curves, wavelengths=GRID):
    schema = Schema(tuple(map(Feature, named(curves, wavelengths))), ("a", "b"), "class")
    return arrange(LabelledTable(schema, curves, np.arange(len(curves)) % 2, np.arange(len(curves)) + 1))


def preprocessing(steps, curves=CURVES, wavelengths=GRID):
    return fit_preprocessing(table(curves, wavelengths).schema, curves, Settings(preprocess=steps))


@pytest.fixture(scope="module")
def model():
    return fit(named(CURVES))


@given(
    pattern=st.sampled_from(["{:g}", "nm{:g}", "X{:.2f}", "{:g} cm-1", "ch2_{:g}nm", "{:.3e}", "band-{:g}"]),
    order=st.permutations(range(len(GRID) + 2)),
)
def test_the_order_comes_from_the_names_and_other_columns_stay_apart(pattern, order):
    spectrum = named(CURVES, GRID, pattern)
    columns = [*spectrum.items(), ("weight", CURVES[:, 0] * 9), ("2024", np.random.default_rng(0).normal(50, 9, 40))]
    assert found(dict(columns[place] for place in order)) == list(spectrum)


@pytest.mark.parametrize("name", ["V{}".format, lambda place: "q" * place], ids=["counted", "without numbers"])
def test_other_columns_at_the_ends_are_told_by_their_values(name):
    others = np.random.default_rng(0).normal(size=(40, 3))
    columns = {name(place): column for place, column in enumerate([*others.T[:2], *CURVES.T, others[:, 2]], 1)}
    assert found(columns) == list(columns)[2:-1]


@given(seed=st.integers(0, 10_000), width=st.integers(16, 80), start=st.sampled_from([1, 400]))
def test_columns_in_no_order_are_no_spectrum_however_they_correlate(seed, width, start):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(30, width)) + 3 * rng.normal(size=(30, 1)) + 3 * rng.normal(size=width)
    assert found(named(values, start + np.arange(width), "x{}")) == []


def test_a_spectrum_is_noticed_through_noise_gaps_and_a_wild_cell():
    noisy = spectra(40, noise=0.1)[0]
    noisy[np.random.default_rng(0).random(noisy.shape) < 0.1], noisy[3], noisy[5, 7] = np.nan, np.nan, -9999
    assert len(found(named(noisy))) == len(GRID)


def test_a_table_without_a_spectrum_is_fitted_as_if_there_were_no_such_thing():
    columns = named(np.random.default_rng(0).normal(size=(40, 20)) + (LABELS == "a")[:, None], range(20), "x{}")
    plain, stopped = fit(columns), fit(columns, preprocess="none")
    assert np.array_equal(plain.predict(columns).probabilities, stopped.predict(columns).probabilities)
    assert plain.summary()["spectrum"] is None and plain.summary()["notes"] == stopped.summary()["notes"]


@pytest.mark.parametrize("command", ["fit", "crossval"])
def test_preprocess_is_refused_without_a_spectrum(refused, command):
    assert "--preprocess is for spectra" in refused(command, SAMPLES / "wine.csv", "--preprocess", "snv")


@pytest.mark.parametrize(("steps", "reason"), [("derivative", "did you mean"), ("snv,none", "joined"), ("snv,", "''")])
def test_bad_steps_are_refused(steps, reason):
    with pytest.raises(InputError, match=reason):
        Settings(preprocess=steps)


def test_snv_and_msc_follow_their_definitions():
    assert_allclose(preprocessing("snv").apply(NEW), [(row - row.mean()) / row.std() for row in NEW], atol=1e-12)
    lines = [np.polyfit(CURVES.mean(axis=0), row, 1) for row in NEW]
    assert_allclose(preprocessing("msc").apply(NEW), [(row - a) / b for row, (b, a) in zip(NEW, lines, strict=True)])


@pytest.mark.parametrize(("step", "order"), [("smooth", 0), ("derivative1", 1), ("derivative2", 2)])
def test_the_filters_fit_parabolas_and_do_not_reach_over_a_hole(step, order):
    parabola, places = np.polynomial.Polynomial([3, -0.2, 0.01]), (HOLED - HOLED[0]) / 5
    jump = 100.0 * (HOLED > 1225)
    got = preprocessing(step, spectra(40, wavelengths=HOLED)[0], HOLED).apply((parabola(places) + jump)[None])
    assert_allclose(got[0], parabola.deriv(order)(places) + jump * (order == 0), atol=1e-9)


def test_steps_are_taken_in_order():
    assert_allclose(preprocessing(["derivative1", "snv"]).apply(NEW).std(axis=1), 1)
    assert preprocessing("snv,derivative1").apply(NEW).std(axis=1).max() < 0.5


@given(steps=st.lists(st.sampled_from(STEPS), min_size=1, max_size=3), seed=st.integers(0, 99), share=st.floats(0, 1))
def test_gaps_and_flat_rows_poison_nothing(steps, seed, share):
    steps, gappy = preprocessing(steps), NEW[:5].copy()
    gappy[1] = 0.1
    gappy[1:4][np.random.default_rng(seed).random((3, len(GRID))) < share], gappy[4] = np.nan, np.nan
    got = steps.apply(gappy)
    assert np.array_equal(np.isfinite(got).all(axis=1), ~np.isnan(gappy).all(axis=1))
    assert_allclose(got[0], steps.apply(NEW[:1])[0], atol=1e-9)


def test_a_missing_band_is_filled_far_better_than_by_a_line():
    gappy = NEW.copy()
    gappy[:, 70:95] = np.nan
    line = np.linspace(NEW[:, 69], NEW[:, 95], 27).T[:, 1:-1]
    assert np.abs(preprocessing("snv").filled(gappy) - NEW).max() < 0.1 * np.abs(line - NEW[:, 70:95]).max()


def test_steps_are_fitted_to_the_fold_alone():
    training, copies = table(CURVES), np.arange(40) % 3
    fitted = fit_rows(training, copies, Settings(model="knn", preprocess="msc"), 1)
    assert_allclose(fitted.preparation.preprocessing.references[0], np.average(training.values, 0, copies))


@pytest.mark.parametrize("name", MODELS)
def test_after_snv_and_a_derivative_offset_and_gain_change_no_probability(name, tmp_path):
    method = "pseudo" if name.endswith("nn") and name != "knn" else "auto"
    weights = np.where(np.arange(100) % 7, np.arange(100.0) % 9, np.nan)
    fit(named(CURVES) | {"kg": weights[:40]}, model=name, method=method, preprocess="snv,derivative1").save(
        tmp_path / "m.h5"
    )
    model, gappy = knnbayes.load(tmp_path / "m.h5"), NEW[:20].copy()
    gappy[::3, 10:14] = np.nan
    before, after = (model.predict(named(each) | {"kg": weights[:20]}) for each in (gappy, 50 * scattered(gappy) - 9))
    assert_allclose(after.probabilities, before.probabilities, atol=1e-8)
    assert np.ptp(before.probabilities[:, 0]) > 0.01


def test_auto_gains_from_the_order_says_so_and_tries_no_steps_if_told():
    scores = np.zeros(2)
    for seed in range(2):
        curves, labels = spectra(240, seed, signal=0.04, noise=0.015)
        columns = pd.DataFrame(named(scattered(curves, 10 + seed)))
        untold, stopped = (fit(columns[:40], labels[:40], preprocess=steps) for steps in (None, "none"))
        scores += [brier(each.predict(columns[40:]), labels[40:]) for each in (untold, stopped)]
    assert scores[0] < 0.9 * scores[1] and any("SNV" in name for name in untold.summary()["metric_shares"])
    told = fit(named(CURVES), preprocess="smooth")
    (noticed,) = (finding for finding in untold.findings if finding.kind == "spectrum")
    assert "'nm1000' to 'nm1595'" in noticed.message and noticed.message in untold.summary()["notes"]
    assert not any("SNV" in name for each in (told, stopped) for name in each.summary()["metric_shares"])


def test_shuffled_columns_and_a_saved_model_give_the_same_answer(model, tmp_path):
    columns = list(named(CURVES).items())
    fit(dict(columns[place] for place in np.random.default_rng(0).permutation(len(GRID)))).save(tmp_path / "m.h5")
    got, expected = (
        each.predict(named(NEW), interval="confidence") for each in (knnbayes.load(tmp_path / "m.h5"), model)
    )
    assert_allclose([got.probabilities, got.lower], [expected.probabilities, expected.lower], atol=1e-7)
    with h5py.File(tmp_path / "m.h5") as file:
        paths = [path.decode() for path in file["model/checksum/paths"] if b"/settings/" not in path]
    manual = re.findall(r"\w+", (ROOT / "docs" / "model-file.md").read_text())
    assert {name for path in paths for name in re.findall(r"[a-z]\w*", path)} - set(manual) == set()


def test_a_column_beside_the_spectrum_is_heard():
    (curves, labels), rng = spectra(160, signal=0), np.random.default_rng(0)
    columns = pd.DataFrame(
        named(curves) | {"ash": rng.normal(3.0 * (labels == "a")), "lab": rng.choice(list("xy"), 160)}
    )
    assert brier(fit(columns[:60], labels[:60]).predict(columns[60:]), labels[60:]) < 0.2


def test_a_lens_is_a_weighted_mean_or_a_least_squares_slope():
    curve, count = spectra(1, wavelengths=HOLED)[0], len(HOLED)
    spectrum = Spectrum(np.arange(count), HOLED, np.zeros(count), np.ones(count), False)
    levels, slopes = (gaussian_filter_bank(spectrum, 3.0, takes_slope=slope) for slope in (False, True))
    for taps, weights, level, slope in zip(
        levels.taps, levels.weights, *levels.apply(curve), *slopes.apply(curve), strict=True
    ):
        assert len(set(HOLED[taps[weights > 0]] > 1225)) == 1
        assert level == pytest.approx(np.average(curve[0, taps], weights=weights))
        variance = np.cov(taps, aweights=weights, ddof=0)
        assert slope == pytest.approx(np.polyfit(taps, curve[0, taps], 1, w=np.sqrt(weights))[0] * variance)


@pytest.mark.parametrize("steps", [None, "snv,derivative1"])
def test_a_foreign_band_is_novel(steps):
    fitted = fit(named(CURVES), preprocess=steps)
    usual, foreign = (
        fitted.predict(named(NEW + size * band(GRID, 1480, 8)), novelty=True).novelty for size in (0, 0.1)
    )
    assert np.mean(usual > 0.95) < 0.2 and np.mean(foreign > 0.95) > 0.9


@pytest.mark.parametrize(
    ("grid", "pattern"),
    [(GRID + 2, "nm{:g}"), (GRID[::-1] - 1.5, "NM {:g}"), (np.arange(990, 1620, 3.7), "{:g}"), (GRID[::2], "nm{:g}")],
)
def test_another_grid_is_interpolated_with_a_note(model, grid, pattern, caplog):
    expected = model.predict(named(spectra(20, 2, noise=0)[0])).probabilities
    with caplog.at_level(logging.INFO, "knnbayes"):
        got = model.predict(pd.DataFrame(named(spectra(20, 2, grid, noise=0)[0], grid, pattern))).probabilities
    assert_allclose(got, expected, atol=0.01)
    assert caplog.text.count("interpolated") == 1 and np.ptp(expected[:, 0]) > 0.8


@pytest.mark.parametrize(
    ("grid", "lacking"), [(GRID[:-1], "1595 of"), (GRID + 20, "1000 to 1015"), (HOLED + 1, "1205 to 1250")]
)
def test_a_range_that_is_not_covered_is_refused(model, grid, lacking):
    with pytest.raises(InputError, match=f"do not cover {lacking}"):
        model.predict(named(spectra(3, wavelengths=grid)[0], grid))


def test_columns_that_had_no_names_are_still_matched_by_position(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.column_stack([CURVES, LABELS]), "%s", ",")
    fitted = fit(tmp_path / "t.csv", None, model="knn", preprocess="snv")
    assert np.array_equal(fitted.predict(pd.DataFrame(NEW)).probabilities, fitted.predict(NEW).probabilities)


def test_only_a_spectrum_is_interpolated():
    columns = named(np.random.default_rng(0).normal(size=(40, 20)), range(20), "x{}")
    fitted = fit(columns, model="knn")
    del columns["x7"]
    with pytest.raises(InputError, match="lacks 1 column"):
        fitted.predict(columns)


@pytest.mark.parametrize("rows", [1, 12])
def test_a_file_of_bare_wavelengths_with_a_gap_is_interpolated(cli, rows):
    write_table("t.csv", CURVES, LABELS, list(named(CURVES, GRID, "{:g}")))
    cli("fit", "t.csv", "--model", "knn", "--preprocess", "snv,derivative2", "-o", "m.h5", "--seed", 1)
    results = []
    for grid in (GRID, GRID + 1.25):
        curves = spectra(rows, 2, grid, noise=0)[0]
        curves[0, 5] = np.nan
        results.append(cli("predict", "m.h5", write_table("q.csv", curves, names=list(named(curves, grid, "{:g}")))))
    assert "interpolated" in results[1].err and "1 missing value" in results[1].err
    assert_allclose(results[1].numbers(), results[0].numbers(), atol=0.15)


@pytest.mark.parametrize("options", [[], ["--model", "knn", "--preprocess", "derivative2"]])
def test_summary_and_plot_show_the_band_that_matters(cli, options):
    write_table("t.csv", *spectra(60, signal=0.05), list(named(CURVES)))
    cli("fit", "t.csv", *options, "-o", "m.h5", "--seed", 1, "--jobs", 1)
    spectrum = cli("summary", "m.h5", "--format", "json").json["spectrum"]
    best = spectrum["bands"][0]
    assert abs(best["peak"] - TELLING_BAND) <= 20 and spectrum["learned"] == (not options)
    assert np.shape([spectrum["relevance"], *spectrum["class_means"].values()]) == (3, len(GRID))
    assert f"{best['from']:g} to {best['to']:g}" in cli("summary", "m.h5").out
    cli("plot", "m.h5", "-o", "m.svg")
    assert "the mean spectrum" in Path("m.svg").read_text()
