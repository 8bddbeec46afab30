"""Studies on worker processes: the same results, and a clean end whatever stops them."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from threadpoolctl import threadpool_info

from knnbayes import InputError
from knnbayes.studies.runner import Runner
from knnbayes.support import pool
from knnbayes.support.workers import Workers
from tests.support import ROOT, SAMPLES, wait_until

only_with_forks = pytest.mark.skipif(sys.platform != "linux", reason="only there does the command line fork")


@dataclass(frozen=True)
class Probe:
    """Says where it ran. The parent's tasks wait until a worker has had one, which then does `deed`."""

    mark: Path
    parent: int
    deed: str = ""
    seed: int = 1

    def __call__(self, number):
        if os.getpid() == self.parent:
            wait_until(self.mark.exists, seconds=60)
        else:
            self.mark.write_text(str(os.getpid()))
            if self.deed == "refuse":
                raise InputError("lower --k-max")
        threads = max(library["num_threads"] for library in threadpool_info())
        return {"number": number, "process": os.getpid(), "blas_threads": threads}


@pytest.fixture
def eager(monkeypatch):
    """Any study starts a fresh worker at once."""
    monkeypatch.setattr(pool, "available_cores", lambda: 2)
    monkeypatch.setattr(pool, "_HEAD_START_SECONDS", 0)


def test_a_worker_shares_the_tasks_with_one_blas_thread_and_ends_with_them(eager, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.chdir(tmp_path)
    Path("random.py").write_text("raise SystemExit")
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    outcomes = Runner(Workers(2)).run(Probe(tmp_path / "mark", os.getpid()), 40, "Tasks")
    assert [outcome["number"] for outcome in outcomes] == list(range(40))
    remote = [outcome for outcome in outcomes if outcome["process"] != os.getpid()]
    ((worker, blas_threads),) = {(outcome["process"], outcome["blas_threads"]) for outcome in remote}
    assert blas_threads == 1 and not psutil.pid_exists(worker)
    assert os.environ["OPENBLAS_NUM_THREADS"] == "2" and "PYTHONSAFEPATH" not in os.environ


def test_an_error_in_a_worker_comes_back_and_ends_it(eager, tmp_path):
    with pytest.raises(InputError, match=r"^lower --k-max$"):
        Runner(Workers(2)).run(Probe(tmp_path / "mark", os.getpid(), "refuse"), 3, "Tasks")
    assert not psutil.pid_exists(int((tmp_path / "mark").read_text()))


def test_tasks_that_a_turn_does_not_reach_are_done_once_later(monkeypatch):
    def task(number):
        time.sleep(0.002)
        return -number

    monkeypatch.setattr(pool, "_TURN_SECONDS", 0.003)
    assert sorted(pool.on_cores(task, range(60), 1)) == [(number, -number) for number in range(60)]


@dataclass(frozen=True)
class Large:
    """More than a pipe holds."""

    data: bytes = bytes(2**22)

    def __call__(self, number):
        return number


def test_work_that_ends_while_a_worker_starts_leaves_no_thread_behind(eager):
    before = set(threading.enumerate())
    assert sorted(pool.on_cores(Large(), range(3), 2)) == [(0, 0), (1, 1), (2, 2)]
    wait_until(lambda: set(threading.enumerate()) <= before, seconds=20)


@pytest.mark.parametrize(
    ("jobs", "name", "value"),
    [(1, "_HEAD_START_SECONDS", 0), (2, "_HEAD_START_SECONDS", 1_000), (2, "usable_memory", lambda: 5e8)],
    ids=["one job", "short work", "little memory"],
)
def test_no_process_starts_where_it_would_not_repay_or_fit(eager, monkeypatch, jobs, name, value):
    monkeypatch.setattr(pool, name, value)
    monkeypatch.setattr(pool, "_worker_processes", lambda count: pytest.fail("processes were started"))
    assert dict(pool.on_cores(abs, [-1, -2, -3], jobs)) == {-1: 1, -2: 2, -3: 3}


def test_threads_do_the_work_where_no_process_can_start(eager, monkeypatch):
    monkeypatch.setattr("multiprocessing.process.BaseProcess.daemon", True)
    assert dict(pool.on_cores(abs, [-1, -2, -3], 2)) == {-1: 1, -2: 2, -3: 3}


# No program has a main guard. Each writes the file `shared` once a worker has finished a task.
WATCHED = """
import os, signal, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
signal.signal(signal.SIGINT, signal.default_int_handler)
from concurrent.futures import ThreadPoolExecutor
from knnbayes.support import pool

def wait(running, *arguments, wait=pool.wait):
    futures = wait(running, *arguments)
    for executor, batch in map(running.get, futures.done):
        if batch and not isinstance(executor, ThreadPoolExecutor):
            open("shared", "w").close()
    return futures

pool.wait = wait
pool.available_cores = lambda: 2
"""
COMMAND_LINE = """
from knnbayes.cli.main import main
main()
"""
SCRIPT = """
import knnbayes
print("once", flush=True)
try:
    knnbayes.crossval(sys.argv[1], models=knnbayes.Settings(model="knn"), repeats=1_000, jobs=2)
except KeyboardInterrupt:
    print("interrupted")
"""
BESIDE_SCIKIT_LEARN = """
from pathlib import Path
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from tests.test_cores import Probe

for mark in ("first", "second"):
    list(pool.on_cores(Probe(Path(mark), os.getpid()), range(2), 2))
    assert cross_val_score(KNeighborsClassifier(), *load_iris(return_X_y=True), n_jobs=2).mean() > 0.9
"""


def launch(program, *arguments):
    Path("program.py").write_text(WATCHED + program)
    return subprocess.Popen(
        [sys.executable, "program.py", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
    )


def busy_children(process):
    wait_until(lambda: Path("shared").exists() or process.poll() is not None)
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    return children


def ended_by(number, process):
    """What a program wrote, once it and all its children have gone. Ctrl-C goes to them all, and a kill to it alone."""
    children = busy_children(process)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    output = process.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, children)), seconds=60)
    return output


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("number", "printed"), [(signal.SIGINT, "once\ninterrupted\n"), (signal.SIGKILL, "once\n")])
def test_a_script_with_no_main_guard_ends_cleanly(cli, number, printed):
    assert ended_by(number, launch(SCRIPT, SAMPLES / "train.csv")) == (printed, "")


def test_a_scikit_learn_job_after_ours_prints_nothing(cli):
    process = launch(BESIDE_SCIKIT_LEARN)
    assert (process.communicate(), process.returncode) == (("", ""), 0) and Path("shared").exists()


@pytest.fixture
def long_command(cli, models):
    return launch(COMMAND_LINE, "bootstrap", models("knn"), SAMPLES / "train.csv", "--replicates", 50_000, "-qj2")


@only_with_forks
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_and_its_forks_quietly(long_command, number):
    assert ended_by(number, long_command) == ("", "") and long_command.returncode == -number


@only_with_forks
def test_a_killed_worker_gives_one_line(long_command):
    (worker,) = busy_children(long_command)
    worker.kill()
    line = "Error: a worker process: killed before its work was done: if memory is short, lower --jobs\n"
    assert long_command.communicate(timeout=60) == ("", line) and long_command.returncode == 1


@only_with_forks
def test_forks_give_the_numbers_and_the_checkpoint_of_one_job(cli):
    command = "crossval", SAMPLES / "iris.csv", "--model", "auto", "--model", "knn", "--folds", 3, "--seed", 1
    alone = cli(*command, "--jobs", 1)
    process = launch(COMMAND_LINE, *command, "--jobs", 2, "--checkpoint", "c.db")
    assert process.communicate() == alone and Path("shared").exists()
    resumed = cli(*command, "--checkpoint", "c.db")
    assert resumed.out == alone.out and "6 of 6 finished" in resumed.err
