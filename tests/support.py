"""What the tests of the commands share."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
COMMAND = [sys.executable, "-m", "knnbayes"]
MODELS = ("auto", "dnn", "bknn", "pknn", "knn")
BROWSER = shutil.which("chromium")


class Result(NamedTuple):
    out: str
    err: str

    @property
    def rows(self):
        return read_rows(self.out)

    @property
    def json(self):
        return json.loads(self.out)

    def numbers(self, prefix="p_"):
        """The columns whose names start with `prefix`, as a matrix."""
        return np.array([[float(v) for name, v in row.items() if name.startswith(prefix)] for row in self.rows])


def read_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_table(path, points, labels=None, names=None):
    points = np.asarray(points).reshape(len(points), -1).tolist()
    names = list(names or (f"x{axis + 1}" for axis in range(len(points[0]))))
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        if labels is None:
            csv.writer(file).writerows([names, *points])
        else:
            csv.writer(file).writerows([[*names, "class"], *([*p, y] for p, y in zip(points, labels, strict=True))])
    return path


def blobs(rows, features=2, classes=2, seed=0, apart=1.5):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return rng.normal(size=(rows, features)) + apart * labels[:, None], np.array(list("abcdefghijklmnopqrstuvwxyz"))[
        labels
    ]


def start(*arguments, **options):
    """The command line as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


@contextmanager
def browser_page():
    """A tab of a headless Chromium that makes no connections of its own. Root cannot use its sandbox."""
    from playwright.sync_api import sync_playwright

    unwanted = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in unwanted)]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=flags, chromium_sandbox=os.geteuid() != 0)
        yield browser.new_page()


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
