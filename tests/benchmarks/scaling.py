"""Wall time of whole studies with one job and with two, and on one and two Dask workers of one thread each. The machine
must be quiet and have two free cores. Parts: auto, coverage, others (dnn and knn, beside --release) and dask.

It reads papers/ and more/.
The last section of docs/performance.md says where those tables can be had.
"""

from pathlib import Path

from tests.benchmarks.harness import apart, heading, row, run
from tests.support import COMMAND

SEEDED = "--seed", 1, "--quiet"


def prepare(model, table, program=COMMAND, name="now"):
    """Fits a model file, and compiles what its studies need."""
    path = f"{table.stem}.{model}.{name}.h5"
    if not Path(path).exists():
        run(*program, "fit", table, "--model", model, "-o", path, *SEEDED)
        run(*program, "bootstrap", path, table, "--replicates", 2, *SEEDED)
    return path


def one_and_two_jobs(name, *command, release=None):
    """`release` is the same study as a command of the release."""
    one, two = (run(*COMMAND, *command, *SEEDED, "--jobs", jobs) for jobs in (1, 2))
    assert one.out == two.out, f"{name} depends on --jobs"
    beside = two.wall / run(*release, *SEEDED, "--jobs", 2).wall if release else ""
    row(name, one.wall, two.wall, one.wall / two.wall, beside)


def auto(options):
    pima = options.data / "papers/pima.csv"
    one_and_two_jobs(
        "bootstrap, auto, 32 resamples of pima", "bootstrap", prepare("auto", pima), pima, "--replicates", 32
    )
    yeast = prepare("auto", options.data / "more/yeast.csv")
    one_and_two_jobs("crossval, auto, 10 folds of yeast", "crossval", yeast)
    run(*COMMAND, "report", prepare("knn", options.data / "papers/iris.csv"))  # Fills matplotlib's cache of fonts.
    one_and_two_jobs("report, auto, yeast", "report", yeast)


def coverage(options):
    run(*COMMAND, "simulate", "coverage", "--repeats", 2, "--replicates", 2)
    one_and_two_jobs("simulate coverage, 8 repeats", "simulate", "coverage", "--repeats", 8)


def others(options):
    table = options.data / "papers/ripley_train.csv"
    for name, model, study, extra in (
        ("crossval, dnn, 10 folds of ripley", "dnn", "crossval", ()),
        ("crossval, knn, 10 folds of ripley", "knn", "crossval", ()),
        ("bootstrap, knn, 500 resamples of ripley", "knn", "bootstrap", (table,)),
        ("bootstrap, knn, 3,000 resamples of ripley", "knn", "bootstrap", (table, "--replicates", 3_000)),
    ):
        release = None
        if options.release:
            program = apart(options.release)
            release = *program, study, prepare(model, table, program, "release"), *extra
        one_and_two_jobs(name, study, prepare(model, table), *extra, release=release)


def dask(options):
    from distributed import LocalCluster

    pima = options.data / "papers/pima.csv"
    command = *COMMAND, "bootstrap", prepare("auto", pima), pima, *SEEDED
    seconds = []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            on_cluster = *command, "--scheduler", cluster.scheduler_address
            run(*on_cluster, "--replicates", 4)  # A standing cluster has imported the package.
            seconds.append(run(*on_cluster, "--replicates", 32).wall)
    row("bootstrap, auto, 32 resamples of pima, on Dask workers", *seconds, seconds[0] / seconds[1], "")


PARTS = {part.__name__: part for part in (auto, coverage, others, dask)}


def main(options):
    heading("study", "seconds with one", "with two", "times as fast", "time with two, over the release's")
    for name, part in PARTS.items():
        if name in (options.part or PARTS):
            part(options)
