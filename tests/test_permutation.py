"""`crossval --permutations`."""

import numpy as np
import pytest

import knnbayes
from knnbayes.features.dataset import arrange
from knnbayes.pipeline.study_design import study_design
from knnbayes.studies.permutation import permuted
from knnbayes.tables.training import read_training
from tests.support import blobs, write_table


def test_groups_of_any_size_keep_one_label_and_pairs_are_swapped():
    groups = np.repeat(np.arange(12), np.arange(12) % 4 + 1)
    points = np.arange(len(groups), dtype=float)[:, None]
    rng = np.random.default_rng(0)
    shuffled = permuted(training := arrange(read_training(points, labels=groups % 3, groups=groups)), rng)
    pairs = np.unique([shuffled.groups, shuffled.labels], axis=1)
    assert np.bincount(pairs[1]).tolist() == [4, 4, 4] and (shuffled.labels != training.labels).any()

    shuffled = permuted(training := arrange(read_training(points, labels=[0, 1] * 15, groups=np.arange(30) // 2)), rng)
    assert set(np.bincount(shuffled.groups, shuffled.labels)) == {1} and (shuffled.labels != training.labels).any()


def test_blocks_of_time_move_whole_and_in_order():
    rng = np.random.default_rng(0)
    settings = knnbayes.Settings(time="day")
    table = read_training({"x": rng.normal(size=80), "day": np.arange(80)}, settings, labels=rng.integers(2, size=80))
    training = study_design(table, settings)
    before, after = (
        each.labels[np.argsort(each.times)].reshape(10, 8).tolist() for each in (training, permuted(training, rng))
    )
    assert before != after and sorted(before) == sorted(after)


@pytest.mark.parametrize("respected", [True, False])
def test_random_labels_of_groups_pass_for_chance_only_if_the_groups_are_respected(respected):
    rng = np.random.default_rng(0)
    groups = np.arange(48) // 4
    settings = knnbayes.Settings(model="knn", k=3, calibrate=False, independent=not respected)
    found = []
    for seed in range(20 if respected else 3):
        points = rng.normal(size=(12, 3))[groups] + rng.normal(0, 0.1, (48, 3))
        options = {"groups": groups if respected else None, "folds": 2, "seed": seed, "jobs": 1}
        found += [*knnbayes.crossval(points, groups % 2, settings, permutations=9, **options)["permutation_p"]]
    assert 0.35 < np.mean(found) < 0.75 and np.mean(np.equal(found, 0.1)) <= 0.3 if respected else max(found) == 0.1


def test_a_real_signal_has_the_least_p_value_and_the_other_columns_do_not_change(cli):
    command = "crossval", write_table("t.csv", *blobs(40, apart=3)), "--model", "knn", "--folds", 2, "--seed", 1
    (plain,), first = cli(*command).rows, cli(*command, "--permutations", 19, "--checkpoint", "c.db")
    assert list(first.rows[0].items()) == [*plain.items(), ("permutation_p", "0.05")]
    again = cli(*command, "--permutations", 19, "--checkpoint", "c.db")
    assert again.out == first.out and "21 of 21 finished tasks" in again.err
