"""`--model auto`, fitted whole."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from knnbayes import tuning
from knnbayes.classifiers.auto.classifier import AutoClassifier
from knnbayes.classifiers.auto.kernel import KernelMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.protocol import Job
from knnbayes.features.inner_folds import inner_folds, sampling_weights
from knnbayes.metrics import learners
from knnbayes.settings import Settings
from knnbayes.store.codec import decode, encode
from knnbayes.support.workers import Workers
from tests.rows import blobs, fit_auto, metric_shares, rows_of


def xor(count, coordinates, seed):
    generator = np.random.default_rng(seed)
    signs = generator.choice([-1, 1], (count, 2))
    points = generator.normal(size=(count, coordinates))
    points[:, :2] = 0.5 * points[:, :2] + signs
    return points, (signs[:, 0] == signs[:, 1]).astype(int)


def brier(probabilities, labels):
    return ((probabilities - np.eye(probabilities.shape[1])[labels]) ** 2).sum(axis=1).mean()


def predicted(rows, queries):
    return fit_auto(rows).probabilities(queries)


def assert_distributions(values):
    assert (values >= 0).all()
    np.testing.assert_allclose(values.sum(axis=1), 1)


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Lower the limits, so that small tables also take the path of large ones."""
    if request.param == "large":
        monkeypatch.setattr(tuning, "MOST_SUBSAMPLED", 40)
        monkeypatch.setattr(tuning, "BOOSTING_ROWS", (20, 100))
        monkeypatch.setattr(tuning, "BOOSTING_ROUNDS", (20, 60))
    return request.param


def test_classes_that_differ_only_in_spread():
    def shells(count, seed):
        points, labels = blobs(count, 15, gap=0, seed=seed)
        return points * (1 + labels[:, None]), labels

    rows, (queries, truth) = rows_of(*shells(200, 0)), shells(1000, 1)
    model = fit_auto(rows)
    assert np.mean(model.probabilities(queries).argmax(axis=1) != truth) < 0.06
    assert metric_shares(model)["classwise"] > 0.1


def test_row_weights_rebuild_the_logits(size):
    rows, queries = rows_of(*blobs(150, 3, 3)), blobs(6, 3, 3, seed=1)[0]
    model, votes = fit_auto(rows), np.eye(3)[rows.labels]
    voters = [member for member in model.members if isinstance(member, KernelMember | LocalMember)]
    assert voters
    for member in voters:
        shares = votes[getattr(member, "subsample", slice(None))].mean(axis=0)
        np.testing.assert_allclose(member.row_weights(queries) @ (votes - shares), member.logits(queries), atol=1e-6)
    assert_distributions(model.influence(queries).toarray())


def test_probabilities_are_near_the_truth():
    rows, (queries, _) = rows_of(*blobs(300)), blobs(500, seed=1)
    truth = 1 / (1 + np.exp(-2.5 * (queries[:, 0] - 1.25)))
    assert np.abs(predicted(rows, queries)[:, 1] - truth).mean() < 0.04


@pytest.mark.parametrize(("count", "coordinates", "resampled"), [(40, 100, False), (90, 5, True)])
def test_random_labels_give_the_class_shares(count, coordinates, resampled, size):
    """About one table in ten shows a pattern by chance and pays for it, so the promise is about the mean."""
    ratios = []
    for seed in range(10):
        copies = np.random.default_rng(seed).geometric(0.6, count) if resampled else None
        rows = rows_of(*blobs(count, coordinates, gap=0, seed=seed), copies)
        queries, truth = blobs(400, coordinates, gap=0, seed=99)
        shares = np.tile(rows.class_sizes() / rows.copies.sum(), (400, 1))
        ratios.append(brier(predicted(rows, queries), truth) / brier(shares, truth))
    assert np.mean(ratios) < 1.02


def test_held_out_probabilities_are_as_good_as_fresh_ones_and_no_better(size):
    rows, (queries, truth) = rows_of(*xor(400, 6, 0)), xor(2000, 6, 1)
    model = fit_auto(rows)
    held_out = brier(model.held_out(np.arange(len(rows.labels))), rows.labels)
    assert held_out == pytest.approx(brier(model.probabilities(queries), truth), abs=0.05)
    assert brier(model.probabilities(rows.points), rows.labels) < held_out


def test_irrelevant_features_are_found():
    rows, (queries, truth) = rows_of(*xor(200, 12, 0)), xor(1000, 12, 1)
    model = fit_auto(rows)
    assert np.mean(model.probabilities(queries).argmax(axis=1) != truth) < 0.1
    assert model.relevance[:2].sum() > 0.8
    assert sum(metric_shares(model).values()) == pytest.approx(1)


def spectra(count, seed):
    """A small difference between the classes, under large changes of baseline."""
    generator, grid, labels = np.random.default_rng(seed), np.linspace(0, 1, 300), np.arange(count) % 2
    baselines = generator.normal(size=(count, 8)) @ np.cos(np.arange(8)[:, None] * np.pi * grid)
    return baselines + 0.5 * labels[:, None] * np.sin(60 * grid) + 0.1 * generator.normal(size=(count, 300)), labels


def test_more_features_than_rows():
    rows, (queries, truth) = rows_of(*spectra(40, 0)), spectra(200, 1)
    model = fit_auto(rows)
    assert brier(model.probabilities(queries), truth) < 0.05
    assert len(learners.rank_metric(rows).columns) == tuning.MOST_DIMENSIONS


def test_a_large_table_gains_from_the_rows_beyond_the_subsample(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SUBSAMPLED", 100)
    monkeypatch.setattr(tuning, "MOST_VALIDATED", 400)
    points = np.random.default_rng(0).uniform(0, 8, (4500, 2))
    labels = points.astype(int).sum(axis=1) % 2
    rows = rows_of(points[:4000], labels[:4000])
    model, diagnostics = AutoClassifier.fit(Job(rows, Settings(), 0))
    assert np.mean(model.probabilities(points[4000:]).argmax(axis=1) != labels[4000:]) < 0.1
    assert "sample of 100 rows" in model.description(diagnostics) and not diagnostics.findings


def test_samples_keep_rare_classes_and_their_shares():
    rows = rows_of(np.arange(5000.0)[:, None], (np.arange(5000) % 500 == 0).astype(int))
    plan = inner_folds(rows, 0, 100, 300)
    assert rows.labels[plan.sample].sum() >= 4
    assert set(plan.sample) <= set(plan.validated)
    weights = sampling_weights(rows, plan.validated)
    assert np.average(rows.labels[plan.validated], weights=weights) == pytest.approx(10 / 5000)


AWKWARD = {
    "one row": rows_of([[1.0]], [0], class_count=2),
    "two rows": rows_of([[-1.0], [1.0]], [0, 1]),
    "three rows": rows_of([[0, 1], [1, 1], [5, 1]], [0, 0, 1]),
    "all identical": rows_of(np.full((120, 2), 0.1), np.arange(120) % 2),
    "two sites": rows_of(np.arange(120)[:, None] % 2, np.arange(120) % 2),
    "one class present": rows_of(blobs(20)[0], np.zeros(20, int), class_count=3),
    "lone and absent classes": rows_of(blobs(61)[0], np.append(np.arange(60) % 2, 3), class_count=5),
    "a class for each row": rows_of(blobs(50)[0], np.arange(50)),
    "indicators": rows_of(np.eye(8)[np.arange(120) % 8], np.arange(120) % 4),
    "constant column": rows_of(np.c_[blobs(60)[0], np.full(60, 7.0)], np.arange(60) % 2),
    "tiny": rows_of(blobs(60)[0] * 1e-200, np.arange(60) % 2),
    "an outlier": rows_of(np.r_[blobs(60)[0], [[1e90, 0]]], np.arange(61) % 2),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_give_distributions(name, size):
    rows = AWKWARD[name]
    model = fit_auto(rows)
    restored(stored(model), rows)
    queries = np.r_[rows.points[:2], np.full((1, rows.points.shape[1]), 1e100), -rows.points[:1]]
    for values in (
        model.probabilities(queries),
        model.held_out(np.arange(len(rows.labels))),
        model.influence(queries).toarray(),
        model.draws(queries),
    ):
        assert_distributions(values)
    assert_distributions(model.relevance[None])
    assert (model.probabilities(queries)[:, rows.class_sizes() == 0] < 1e-6).all()
    assert model.probabilities(queries[:0]).shape == (0, rows.class_count)


def test_two_rows_earn_no_member_and_give_the_class_shares():
    model = fit_auto(AWKWARD["two rows"])
    assert not model.members
    np.testing.assert_allclose(model.probabilities(np.array([[-1.0], [0.0], [1.0]])), 0.5)


def test_a_mirrored_table_gives_mirrored_answers_and_a_half_in_the_middle():
    labels = np.arange(20) % 2
    model = fit_auto(rows_of(2 * labels[:, None] - 1, labels))
    queries = np.array([[0.01], [0.5], [1.0]])
    right = model.probabilities(queries)
    assert right[0, 1] < right[1, 1] < right[2, 1] and right[2, 1] > 0.9
    np.testing.assert_allclose(model.probabilities(-queries), right[:, ::-1])
    # A tree must send a point on its cut to one side.
    smooth = replace(model, members=tuple(member for member in model.members if member.name != "forest"))
    assert smooth.members
    np.testing.assert_allclose(smooth.probabilities(np.zeros((1, 1))), 0.5)


def test_results_ignore_offsets_and_other_queries(size):
    points, labels = blobs(150, 2, 3)
    points, queries = points.round(), blobs(20, 2, 3, seed=1)[0].round()
    rows, moved = rows_of(points, labels), rows_of(points + 1e9, labels)
    model = fit_auto(rows)
    expected = model.probabilities(queries)
    np.testing.assert_array_equal(predicted(rows, queries), expected)
    np.testing.assert_allclose(predicted(moved, queries + 1e9), expected, atol=1e-5)
    np.testing.assert_allclose(model.probabilities(queries[3:4]), expected[3:4], atol=1e-9)


def stored(model):
    """The record as it comes back from a file, which leaves out what is None or empty."""

    def pruned(record):
        parts = {name: pruned(part) if isinstance(part, dict) else part for name, part in record.items()}
        return {
            name: part for name, part in parts.items() if part is not None and not (isinstance(part, dict) and not part)
        }

    return pruned(encode(model))


def restored(record, rows):
    model = decode(AutoClassifier, record, rows, Settings())
    model.check()
    return model


def arrays_in(record):
    for name, part in record.items():
        if isinstance(part, dict):
            yield from arrays_in(part)
        elif isinstance(part, np.ndarray):
            yield record, name


def test_restore_gives_the_same_draws_and_refuses_what_does_not_fit(size):
    rows, queries = rows_of(*xor(150, 3, 0)), xor(5, 3, 1)[0]
    model = fit_auto(rows)
    record = stored(model)
    np.testing.assert_allclose(restored(record, rows).draws(queries), model.draws(queries))
    for holder, name in arrays_in(record):
        intact = holder[name]
        holder[name] = intact + (1000 if intact.dtype.kind == "i" else np.nan)
        with pytest.raises(ValueError, match=r"not fit"):
            restored(record, rows)
        holder[name] = intact


def test_importing_the_model_loads_no_slow_package():
    slow = "{'scipy.stats', 'scipy.spatial', 'scipy.optimize', 'sklearn'}"
    code = f"import sys, knnbayes.classifiers.auto.classifier; sys.exit(bool({slow} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_threads_change_nothing(size):
    rows, queries = rows_of(*blobs(120, 3, 3)), blobs(5, 3, seed=1)[0]
    alone, together = (fit_auto(rows, Workers(jobs)).draws(queries) for jobs in (0, 2))
    np.testing.assert_array_equal(alone, together)
