"""Run the benchmarks, and print their results as Markdown tables. docs/performance.md says what they need."""

import argparse
import contextlib
import importlib
import logging
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

NAMES = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {"harness"})


def absolute(text):
    return Path(text).resolve()


parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)} (default: all)")
parser.add_argument("--data", type=absolute, help="the folder that holds papers/ and more/")
parser.add_argument("--baseline", type=absolute, help="the compiled exchange sampler that exact compares with")
parser.add_argument("--release", type=absolute, help="the knnbayes program of an earlier release, to time beside this")
parser.add_argument("--part", action="append", help="run only the function of this name, in a benchmark of several")
parser.add_argument("--splits", type=int, default=2, help="splits of each table in accuracy")
options = parser.parse_args()
names = options.names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()!r}")
if set(names) - {"coverage", "reading"} and not options.data:
    parser.error("--data is needed")

logging.disable(logging.WARNING)
for name in names:
    benchmark = importlib.import_module(f"tests.benchmarks.{name}")
    print(f"\n## {name}\n\n{benchmark.__doc__}")
    # speed leaves scikit-learn its threads.
    threads = None if name == "speed" else 1
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), threadpool_limits(threads):
        benchmark.main(options)
