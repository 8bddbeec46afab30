"""Studies on threads and worker processes: when those start, and that nothing else changes when they do."""

import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

from knnbayes import InputError
from knnbayes.studies import cores
from knnbayes.studies.runner import Runner
from knnbayes.support.processes import ProcessPool
from knnbayes.support.workers import Workers
from tests.support import ROOT, SAMPLES, wait_until


class Machine:
    """Stands in for the clock, the threads and the pool, so that the real dispatcher runs in simulated time.

    The threads share `thread_cores` between them, as the interpreter's lock makes them do.
    """

    def __init__(self, task_seconds, thread_cores, may_fork, warm_up):
        self.task_seconds = task_seconds
        self.thread_cores = thread_cores
        self.may_fork = may_fork
        self.warm_until = self.ready_at = warm_up
        self.now = self.cpu = 0.0
        self.size = 0
        self.work_left = {}

    def start(self, size, fork):
        self.size = size
        self.ready_at = self.now + (self.warm_until if fork else 1.0)

    def submit(self, function, task, batch):
        future = Future()
        future.batch = batch
        future.on_thread = function is cores._run
        future.began = self.now
        self.work_left[future] = len(batch) * self.task_seconds
        return future

    def wait(self, futures, timeout, return_when, step=0.002):
        deadline = self.now + timeout
        done = []
        while not done and self.now < deadline:
            self.now += step
            threads = sum(future.on_thread for future in futures)
            self.cpu += step * min(threads, self.thread_cores if self.now > self.warm_until else 1)
            for future in futures:
                if self.now > (self.warm_until if future.on_thread else self.ready_at):
                    self.work_left[future] -= step * (min(self.thread_cores / threads, 1) if future.on_thread else 1)
                    if self.work_left[future] <= 0:
                        future.set_result((future.batch, self.now - future.began))
                        done.append(future)
        return SimpleNamespace(done=done)

    result = staticmethod(Future.result)

    def close(self, **_):
        pass

    shutdown = close


@pytest.fixture
def simulate(monkeypatch):
    def run(tasks, seconds, jobs, thread_cores=1.1, may_fork=False, memory=1e11, warm_up=0.25):
        """`seconds` of work in all, after the warm-up."""
        machine = Machine(seconds / tasks, thread_cores, may_fork, warm_up)
        clock = SimpleNamespace(monotonic=lambda: machine.now, process_time=lambda: machine.cpu)
        monkeypatch.setattr(cores, "time", clock)
        monkeypatch.setattr(cores, "wait", machine.wait)
        monkeypatch.setattr(cores, "ThreadPoolExecutor", lambda jobs, initializer: machine)
        monkeypatch.setattr(cores, "available_cores", lambda: 16)
        monkeypatch.setattr(cores, "usable_memory", lambda: memory)
        results = list(cores.on_cores(abs, range(tasks), jobs, machine, lengthy=True))
        assert sorted(results) == [(number, number) for number in range(tasks)]
        return machine

    return run


@pytest.mark.parametrize(
    ("tasks", "jobs", "may_fork", "least_gain"),
    [(10, 2, True, 1.9), (500, 2, True, 1.9), (10, 16, True, 8), (500, 2, False, 1.7), (10, 2, False, 1.5)],
)
def test_work_that_holds_the_lock_goes_to_processes(simulate, tasks, jobs, may_fork, least_gain):
    machine = simulate(tasks, 15, jobs, may_fork=may_fork)
    assert machine.size == min(jobs, tasks) - 1
    assert simulate(tasks, 15, 1).now / machine.now > least_gain


def test_many_threads_do_not_take_all_ten_folds_before_processes_can(simulate):
    assert simulate(10, 100, 16).now < 25


@pytest.mark.parametrize(
    "work",
    [
        {"tasks": 10, "seconds": 0.2, "jobs": 16},
        {"tasks": 500, "seconds": 1.5, "jobs": 2},
        {"tasks": 500, "seconds": 0.5, "jobs": 2, "warm_up": 0.7},
        {"tasks": 2, "seconds": 30, "jobs": 2},
        {"tasks": 100, "seconds": 30, "jobs": 1, "may_fork": True},
        {"tasks": 100, "seconds": 30, "jobs": 2, "may_fork": True, "memory": 5e8},
    ],
)
def test_no_process_starts_where_it_would_not_repay_or_fit(simulate, work):
    assert simulate(**work).size == 0


def test_threads_that_scale_are_left_to_it(simulate):
    machine = simulate(320, 160, 16, thread_cores=16)
    assert machine.size == 0 and machine.now < 11.5


def test_processes_never_make_it_slower(simulate):
    rng = np.random.default_rng(1)
    for _ in range(25):
        work = {
            "tasks": int(rng.choice([3, 5, 10, 40, 300])),
            "seconds": rng.uniform(0.5, 12),
            "jobs": int(rng.choice([2, 4])),
            "thread_cores": rng.uniform(1, 2),
        }
        assert simulate(**work).now < 1.1 * simulate(**work, memory=0).now, work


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
            self.mark.touch()
            logging.getLogger("knnbayes.probe").warning("Task %d is %s.", number, "odd")
            logging.getLogger("knnbayes.probe").debug("Nobody asked.")
            if self.deed == "refuse":
                raise InputError("lower --k-max")
            if self.deed == "die":
                os.kill(os.getpid(), signal.SIGKILL)
        threads = max(library["num_threads"] for library in threadpool_info())
        return {"number": number, "process": os.getpid(), "blas_threads": threads}


@pytest.fixture
def eager(monkeypatch):
    """Any study starts a fresh worker at once."""
    monkeypatch.setattr(cores, "available_cores", lambda: 2)
    monkeypatch.setattr(cores._Dispatcher, "_processes_repay", lambda self: True)


def test_a_worker_serves_every_stage_and_its_records_and_errors_come_back(eager, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.chdir(tmp_path)
    Path("random.py").write_text("raise SystemExit")
    runner = Runner(Workers(2))
    environment = dict(os.environ)
    stages = [runner.run(Probe(tmp_path / name, os.getpid()), 3, name) for name in ("first", "second")]
    remote = [outcome for stage in stages for outcome in stage if outcome["process"] != os.getpid()]
    (worker,) = {outcome["process"] for outcome in remote}
    assert [[outcome["number"] for outcome in stage] for stage in stages] == [[0, 1, 2]] * 2
    assert {outcome["blas_threads"] for outcome in remote} == {1} and dict(os.environ) == environment
    assert caplog.messages == [f"Task {outcome['number']} is odd." for outcome in remote]
    with pytest.raises(InputError, match=r"^lower --k-max$"):
        runner.run(Probe(tmp_path / "third", os.getpid(), "refuse"), 3, "third")
    assert not psutil.pid_exists(worker)


def test_the_tasks_of_a_killed_worker_are_done_again(eager, tmp_path, caplog):
    outcomes = Runner(Workers(2)).run(Probe(tmp_path / "mark", os.getpid(), "die"), 4, "Tasks")
    assert [outcome["number"] for outcome in outcomes] == [0, 1, 2, 3]
    assert len(caplog.messages) == 1 and "goes on in threads" in caplog.text


def test_threads_do_the_work_where_no_process_can_start(eager, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("multiprocessing.current_process", lambda: SimpleNamespace(daemon=True, name="daemon"))
    assert len(Runner(Workers(2)).run(Probe(tmp_path, os.getpid()), 4, "Tasks")) == 4
    assert "goes on in threads" in caplog.text


def test_workers_end_with_their_pool():
    pool = ProcessPool()
    pool.start(1, fork=False)
    worker = pool.result(pool.submit(os.getpid))
    pool.submit(time.sleep, 1_000)
    del pool
    assert not psutil.pid_exists(worker)


# Neither program has a main guard. Each writes the file `shared` once a worker has finished a task.
WATCHED = """
import os, signal, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
signal.signal(signal.SIGINT, signal.default_int_handler)
from knnbayes.studies import cores
from knnbayes.support.processes import ProcessPool

def result(future, read=ProcessPool.result):
    if read(future)[0]:
        open("shared", "w").close()
    return read(future)

ProcessPool.result = staticmethod(result)
cores.available_cores = lambda: 2
"""
COMMAND_LINE = (
    WATCHED
    + """
cores._Dispatcher._processes_repay = lambda self: False
from knnbayes.cli.main import main
main()
"""
)
SCRIPT = (
    WATCHED
    + """
cores._Dispatcher._processes_repay = lambda self: True
import knnbayes
print("once", flush=True)
try:
    knnbayes.crossval(sys.argv[1], models=knnbayes.Settings(model="knn"), repeats=300, jobs=2)
except KeyboardInterrupt:
    print("interrupted")
"""
)


def launch(program, *arguments):
    Path("program.py").write_text(program)
    return subprocess.Popen(
        [sys.executable, "program.py", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
    )


def ended_by(number, process):
    """What a program wrote, once it and all its children have gone. Ctrl-C goes to them all, and a kill to it alone."""
    wait_until(lambda: Path("shared").exists() or process.poll() is not None)
    children = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    output = process.communicate(timeout=60)
    assert children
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


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the command line fork")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_and_its_forks_quietly(cli, models, number):
    process = launch(COMMAND_LINE, "bootstrap", models("pknn"), SAMPLES / "train.csv", "--replicates", 9_999, "-qj2")
    assert ended_by(number, process) == ("", "") and process.returncode == -number


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the command line fork")
def test_forks_give_the_numbers_and_the_checkpoint_of_one_job(cli):
    command = "crossval", SAMPLES / "iris.csv", "--model", "auto", "--model", "knn", "--folds", 3, "--seed", 1
    alone = cli(*command, "--jobs", 1)
    process = launch(COMMAND_LINE, *command, "--jobs", 2, "--checkpoint", "c.db")
    assert process.communicate() == alone and Path("shared").exists()
    resumed = cli(*command, "--checkpoint", "c.db")
    assert resumed.out == alone.out and "6 of 6 finished" in resumed.err
