"""Imports run one way, only the command line prints, and help starts without the numerical packages."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, SAMPLES

LAYERS = [
    "version support tuning findings",
    "settings",
    "tables",
    "features",
    "neighbours",
    "metrics samplers",
    "classifiers",
    "uncertainty",
    "pipeline",
    "store",
    "studies",
    "plots api",
    "cli estimator __init__",
    "__main__",
]
LAYER_OF = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
TREES = {path.relative_to(ROOT / "knnbayes"): ast.parse(path.read_text()) for path in ROOT.glob("knnbayes/**/*.py")}


def imported_parts(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names]
            yield from (name.split(".")[1] for name in names if name.startswith("knnbayes."))


def test_imports_run_one_way():
    upward = [
        (str(path), part)
        for path, tree in TREES.items()
        for part in imported_parts(tree)
        if part != (own := path.parts[0].removesuffix(".py")) and LAYER_OF[part] >= LAYER_OF[own]
    ]
    assert upward == []


def test_nothing_switches_on_a_classifiers_type():
    assert [
        path for path, tree in TREES.items() if re.search(r"isinstance\(.*(Classifier|Predictor)", ast.unparse(tree))
    ] == []


def test_only_the_command_line_prints():
    printers = {
        path.parts[0] for path, tree in TREES.items() for node in ast.walk(tree) if getattr(node, "id", None) == "print"
    }
    assert printers == {"cli"}


def packages_loaded_by(*arguments):
    script = "import sys; from knnbayes.cli.main import run; assert run(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["simulate", "coverage", "--help"]])
def test_help_imports_no_numerical_package(arguments):
    assert not packages_loaded_by(*arguments) & {"numpy", "scipy", "numba", "h5py", "matplotlib"}


@pytest.mark.parametrize("model", ["auto", "dnn"])
def test_predict_imports_nothing_slow(models, model):
    slow = {"scipy.stats", "scipy.spatial", "scipy.interpolate", "pandas", "sklearn", "arviz_stats", "matplotlib"}
    assert not packages_loaded_by("predict", models(model), SAMPLES / "test.csv") & slow


def test_an_exact_fit_of_a_small_table_imports_nothing_slow(tmp_path):
    command = "fit", SAMPLES / "train.csv", "--model", "dnn", "-o", tmp_path / "model.h5"
    packages_loaded_by(*command)  # Compiling does load SciPy.
    assert not packages_loaded_by(*command) & {"scipy.special", "scipy.linalg", "scipy.interpolate", "scipy.spatial"}
