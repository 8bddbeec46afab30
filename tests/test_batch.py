"""Unattended jobs: kills, full disks, pipes, signals and caches."""

import errno
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

import knnbayes
from knnbayes.cli.main import run
from knnbayes.store.checkpoint import open_checkpoint
from knnbayes.studies.runner import Runner
from knnbayes.support import memory
from knnbayes.support.workers import Workers
from tests.support import ROOT, SAMPLES, blobs, start, wait_until, write_table

TRAIN, TEST = SAMPLES / "train.csv", SAMPLES / "test.csv"
SAVE_UNTIL_KILLED = """
import os, random, signal, sys, time, knnbayes
models = [knnbayes.load(path) for path in sys.argv[1:]]
random.seed(1)
for _ in sys.stdin:
    if (child := os.fork()) == 0:
        while True:
            for model in models:
                model.save("m.h5")
    time.sleep(random.uniform(0.01, 0.08))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    print(flush=True)
"""


def test_50_kills_while_saving_leave_a_whole_model(cli, models):
    shutil.copy(models("knn"), "m.h5")
    command, seen = [sys.executable, "-c", SAVE_UNTIL_KILLED, models("dnn"), models("knn")], set()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as saver:
        for _ in range(50):
            saver.stdin.write(b"\n")
            assert saver.stdout.readline()
            seen.add(knnbayes.load("m.h5").settings.model)
    assert seen == {"dnn", "knn"}


def test_a_full_disk_leaves_the_old_model(cli, models):
    shutil.copy(models("knn"), "m.h5")
    limit = resource.RLIMIT_FSIZE, (100_000, 100_000)
    process = start("fit", TRAIN, "--model", "knn", "-o", "m.h5", "-q", preexec_fn=lambda: resource.setrlimit(*limit))
    assert (process.communicate()[1], process.returncode) == ("Error: m.h5: File too large\n", 1)
    assert list(Path().iterdir()) == [Path("m.h5")] and Path("m.h5").read_bytes() == models("knn").read_bytes()


def test_a_model_is_replaced_under_a_reader(cli, models):
    with h5py.File(shutil.copy(models("dnn"), "m.h5")) as held:
        cli("fit", TRAIN, "--model", "knn", "-o", "m.h5")
        assert np.array_equal(held["posterior/beta"][()], knnbayes.load(models("dnn")).draws["beta"])
    assert knnbayes.load("m.h5").settings.model == "knn"


def test_outputs_are_checked_before_any_work(refused, models):
    shutil.copy(TRAIN, "t.csv")
    shutil.copy(models("knn"), "m.h5")
    Path("link.csv").symlink_to("t.csv")
    Path("notes.txt").write_text("keep")
    assert "is an input" in refused("fit", "t.csv", "-o", "link.csv")
    assert "is an input" in refused("predict", "m.h5", "t.csv", "-o", "./m.h5")
    assert "is not a model file" in refused("fit", "absent.csv", "-o", "notes.txt")
    assert "is a model" in refused("crossval", "absent.csv", "-o", "m.h5")
    assert "cannot write" in refused("fit", "absent.csv", "-o", "nowhere/m.h5")
    assert "is a folder" in refused("fit", "absent.csv", "-o", ".")
    assert "two outputs" in refused("crossval", "absent.csv", "-o", "a.csv", "--confusion", "a.csv")
    assert Path("t.csv").read_bytes() == TRAIN.read_bytes() and Path("notes.txt").read_text() == "keep"


def test_a_bad_row_late_in_a_table_leaves_the_old_output(refused, models):
    Path("q.csv").write_text("x1,x2\n" + "0,1\n" * 60_000 + "0,oops\n")
    Path("p.csv").write_text("old")
    assert "oops" in refused("predict", models("knn"), "q.csv", "-o", "p.csv")
    assert sorted(path.name for path in Path().iterdir()) == ["p.csv", "q.csv"] and Path("p.csv").read_text() == "old"


def test_a_closed_pipe_ends_quietly(cli, models):
    cli("simulate", "data", "--rows", 50_000, "-o", "q.csv")
    with start("predict", models("knn"), "q.csv", "-q") as process:
        assert process.stdout.readline() == "prediction,p_0,p_1\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", TRAIN, "--model", "knn", "-o"),
        ("crossval", TRAIN, "--model", "knn", "-q", "--confusion"),
        ("crossval", TRAIN, "--model", "knn", "-q", "-o", "scores.csv", "--predictions", "-", "--k-curve"),
        ("simulate", "coverage", "--estimator", "pknn:posterior", "--repeats", 2, "-q", "--per-point"),
    ],
)
def test_files_are_still_written_when_a_pipe_closes(cli, arguments):
    cli(*arguments, "heard", "--seed", 1)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        assert start(*arguments, "unheard", "--seed", 1, stdout=closed, stderr=closed).wait() == 0
    if arguments[0] == "fit":
        assert knnbayes.load("unheard").settings == knnbayes.load("heard").settings
    else:
        assert Path("unheard").read_text() == Path("heard").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_quietly_with_no_partial_file(cli, number):
    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = start("simulate", "data", "--rows", 10**9, "-o", "big.csv", "-q", preexec_fn=hear_interrupts)
    wait_until(lambda: list(Path().glob(".big*")))
    process.send_signal(number)
    assert (process.communicate(timeout=30), process.returncode) == (("", ""), -number)
    assert not list(Path().iterdir())


def test_it_runs_where_no_cache_can_be_written(cli, models):
    # Files stand where the cache folders would be, which stops root as well.
    shutil.copytree(ROOT / "knnbayes", "knnbayes", ignore=shutil.ignore_patterns("__pycache__"))
    for package in Path("knnbayes").glob("**/__init__.py"):
        package.with_name("__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name} | {"HOME": os.devnull}
    out, _ = start("predict", models("auto"), TEST, env=environment).communicate()
    assert out == cli("predict", models("auto"), TEST).out


def test_many_jobs_share_a_cold_cache(cli, models, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    jobs = [start("predict", models("auto"), TEST, env=environment) for _ in range(3)]
    assert {job.communicate()[0] for job in jobs} == {cli("predict", models("auto"), TEST).out}
    assert list(tmp_path.glob("cache/**/*.nbi"))


A_KERNEL = """
from knnbayes.support.compiled import kernel

@kernel
def double(number):
    return 2 * number

print(double(21))
"""


def test_a_damaged_or_unwritable_compile_cache_is_compiled_again(tmp_path):
    def output(**options):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, **options)
        return done.stdout + done.stderr

    (script := tmp_path / "script.py").write_text(A_KERNEL)
    assert output() == "42\n"
    for pattern in ("*.nbc", "*.nbi"):
        (path,) = tmp_path.glob(f"cache/**/{pattern}")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert output() == "42\n"
    shutil.rmtree(tmp_path / "cache")
    assert output(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))) == "42\n"


def finished_tasks(path):
    try:
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM replicates").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


@pytest.mark.parametrize("study", ["crossval", "bootstrap", "coverage"])
def test_a_killed_study_goes_on_to_the_same_result(cli, refused, models, study):
    command = {
        "crossval": ["crossval", models("knn"), "--repeats", 20],
        "bootstrap": ["bootstrap", models("knn"), TRAIN, "--replicates", 250],
        "coverage": ["simulate", "coverage", "--estimator", "knn:bootstrap", "--repeats", 25, "--replicates", 10],
    }[study]
    process = start(*command, "--checkpoint", "c.db", "--jobs", 1)
    wait_until(lambda: finished_tasks("c.db"))
    time.sleep(0.05)
    process.kill()
    seed = process.communicate()[1].split("Seed: ")[1].split()[0]
    resumed = cli(*command, "--checkpoint", "c.db")
    assert "going on from" in resumed.err and resumed.out == cli(*command, "--seed", seed).out
    assert "other data, settings" in refused(*command, "--checkpoint", "c.db", "--seed", int(seed) + 1)


def test_a_checkpoint_of_other_data_or_another_kind_of_file_is_refused(cli, refused):
    cli("crossval", TRAIN, "--model", "knn", "--checkpoint", "c.db")
    assert "other data" in refused("crossval", SAMPLES / "iris.csv", "--model", "knn", "--checkpoint", "c.db")
    assert "other data" in refused("crossval", TRAIN, "--model", "knn", "--k", 3, "--checkpoint", "c.db")
    shutil.copy(TEST, "t.csv")
    assert "not a knnbayes checkpoint" in refused("crossval", TRAIN, "--checkpoint", "t.csv")
    assert Path("t.csv").read_bytes() == TEST.read_bytes()


def test_work_beyond_the_memory_is_refused_at_once(refused, monkeypatch):
    monkeypatch.setattr(
        "knnbayes.support.memory._USABLE_SHARE", 2e5 / os.sysconf("SC_PAGE_SIZE") / os.sysconf("SC_PHYS_PAGES")
    )
    assert "lower --k-max" in refused("fit", TRAIN, "--model", "bknn")


def test_a_limit_of_the_job_is_respected(monkeypatch, tmp_path):
    def is_refused():
        memory._cgroup_limits.cache_clear()
        try:
            memory.check_memory(2**29, "the work", "do less")
        except knnbayes.InputError as error:
            return "0.2 GiB can be used here" in str(error)
        return False

    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert not is_refused()
    for variables in ({"SLURM_MEM_PER_NODE": "256"}, {"SLURM_MEM_PER_CPU": "128", "SLURM_CPUS_ON_NODE": "2"}):
        with mock.patch.dict(os.environ, variables):
            assert is_refused()
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "memory").mkdir()
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    for membership, name in (
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/docker/7", "memory/memory.limit_in_bytes"),
    ):
        (tmp_path / "cgroup").write_text(f"5:cpu:/\n{membership}\n")
        assert not is_refused()
        (tmp_path / name).write_text(f"{2**28}\n")
        assert is_refused()


def test_notes_stay_out_of_the_results_when_standard_error_is_closed(cli, models):
    process = start("predict", models("knn"), TEST, stderr=None, preexec_fn=lambda: os.close(2))
    assert (process.communicate()[0], process.returncode) == (cli("predict", models("knn"), TEST).out, 0)


def test_the_model_is_saved_when_standard_error_is_full(cli, monkeypatch):
    full = mock.Mock(isatty=lambda: False, write=mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", full)
        assert run(["fit", str(TRAIN), "--model", "knn", "-o", "m.h5"]) == 0
    assert full.write.called and knnbayes.load("m.h5").settings.model == "knn"


@dataclass(frozen=True)
class SlowestFirst:
    """The first task ends only once all the others are on the disk."""

    path: str
    seed: int = 1

    def __call__(self, number):
        if number == 0:
            wait_until(lambda: finished_tasks(self.path) == 11, seconds=30)
        return {"number": np.array(number)}


def test_finished_tasks_reach_the_checkpoint_while_another_still_runs(tmp_path):
    path = tmp_path / "c.db"
    outcomes = Runner(Workers(2), path).run(SlowestFirst(str(path)), 12, "Tasks")
    assert [outcome["number"] for outcome in outcomes] == list(range(12)) and finished_tasks(path) == 12


def test_two_jobs_cannot_share_a_checkpoint(cli, refused):
    with open_checkpoint(Path("c.db"), "the first job", 1) as first:
        first.add(0, {"x": np.ones(1)})
        wait_until(lambda: finished_tasks("c.db"))
        assert "c.db is in use by another job" in refused("crossval", TRAIN, "--model", "knn", "--checkpoint", "c.db")
        first.add(1, {"x": np.ones(1)})
    assert finished_tasks("c.db") == 2


@pytest.mark.parametrize("release", ["1", "2"])
@pytest.mark.parametrize("seed", [[], ["--seed", 1]])
def test_a_checkpoint_of_an_earlier_release_is_refused_and_left_whole(refused, release, seed):
    old = ROOT / "tests" / "formats" / release / "crossval.db"
    shutil.copyfile(old, "c.db")
    message = refused("crossval", TRAIN, "--model", "knn", "--checkpoint", "c.db", *seed)
    assert "c.db is a checkpoint from another version" in message and Path("c.db").read_bytes() == old.read_bytes()


def test_an_option_given_twice_is_refused_only_where_models_are_compared(cli, refused):
    twice = [TRAIN, "--model", "dnn", "--kernel", "step", "--kernel=gaussian", "--print-config"]
    assert "--kernel is given twice" in refused("crossval", *twice)
    assert "--calibrate is given twice" in refused("crossval", TRAIN, "--calibrate", "--no-calibrate")
    assert "kernel: gaussian" in cli("fit", *twice).out
    assert "seed: 2" in cli("crossval", TRAIN, "--seed", 1, "--seed", 2, "--print-config").out
    assert "folds: '3'" in cli("crossval", TRAIN, "--folds", 3, "-qq", "-j1", "-j2", "--print-config").out


def test_a_bootstrap_interval_of_no_width_is_explained(cli):
    write_table("t.csv", *blobs(40, apart=30))
    Path("q.csv").write_text("id,x1,x2\nnear,0,0\n")
    cli("fit", "t.csv", "--model", "knn", "--no-calibrate", "--k", 3, "-o", "m.h5")
    result = cli("bootstrap", "m.h5", "q.csv", "--replicates", 5)
    assert "no width for 1 row (id 'near')" in result.err and "--no-calibrate" in result.err
    assert np.array_equal(result.numbers("lower_"), result.numbers("upper_"))


@pytest.mark.parametrize("command", [[], ["fit"], ["predict"], ["crossval"], ["simulate", "data"]])
def test_help_gives_flags_no_type(cli, command):
    text = cli(*command, "--help").out
    assert "--help" in text and "bool" not in text.lower()
