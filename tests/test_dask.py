"""Studies on a real scheduler and workers, each a process of its own on loopback."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

from tests.support import SAMPLES, start, wait_until
from tests.test_batch import finished_tasks


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def launch(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        dashboard = ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen([*command, *dashboard], cwd=folder, stderr=subprocess.DEVNULL))

    try:
        note = folder / "scheduler.json"
        launch("scheduler", "--port", "0", "--scheduler-file", note)
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        address = json.loads(note.read_text())["address"]
        for _ in range(2):
            launch("worker", address, "--nthreads", "1", "--no-nanny")
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_studies_on_a_cluster_give_the_local_numbers_even_if_a_worker_dies(cli, models, cluster):
    address, client, (_, *workers) = cluster
    for command in (
        ["crossval", SAMPLES / "iris.csv", "--model", "knn", "--model", "auto", "--folds", 3, "--seed", 1],
        ["crossval", SAMPLES / "iris.csv", "--model", "knn", "--folds", 2, "--permutations", 3, "--seed", 1],
        ["crossval", SAMPLES / "iris.csv", "--model", "knn", "--folds", 2, "--one-class", "setosa", "--seed", 1],
        ["simulate", "coverage", "--repeats", 3, "--replicates", 5, "--seed", 1],
    ):
        assert cli(*command, "--scheduler", address).out == cli(*command).out

    command = ["bootstrap", models("knn"), SAMPLES / "train.csv", "--replicates", 400, "--seed", 1]
    with start(*command, "--scheduler", address) as study, ThreadPoolExecutor(1) as reader:
        output = reader.submit(study.communicate)
        wait_until(lambda: sum(map(len, client.has_what().values())) >= 150)
        assert study.poll() is None
        workers[0].kill()
        assert output.result()[0] == cli(*command).out


def test_a_lost_scheduler_gives_one_line_and_keeps_the_checkpoint(cli, models, cluster):
    """This ends the cluster, so it comes last."""
    address, client, (scheduler, *_) = cluster
    client.close()
    command = ["bootstrap", models("knn"), SAMPLES / "train.csv", "--replicates", 1_000, "--checkpoint", "c.db", "-q"]
    with start(*command, "--scheduler", address) as study:
        wait_until(lambda: finished_tasks("c.db"))
        scheduler.kill()
        out, err = study.communicate()
    assert (out, err) == ("", f"Error: {address}: the Dask scheduler was lost: start it and run again\n")
    assert study.returncode == 1 and finished_tasks("c.db")
