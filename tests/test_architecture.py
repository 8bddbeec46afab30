"""Imports run one way, only the command line prints, and help starts without the numerical packages."""

import ast
import re
import subprocess
import sys

import pytest

from knnbayes.settings import MODELS
from tests.support import ROOT, SAMPLES

LAYERS = [
    "version support tuning findings",
    "options",
    "settings",
    "requests tables",
    "features",
    "design neighbours",
    "metrics samplers",
    "classifiers uncertainty",
    "model",
    "pipeline",
    "store",
    "studies",
    "plots",
    "cli estimator __init__",
    "__main__",
]
LAYER_OF = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
TREES = {path.relative_to(ROOT / "knnbayes"): ast.parse(path.read_text()) for path in ROOT.glob("knnbayes/**/*.py")}


def imported_parts(nodes):
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names]
            yield from (name.split(".")[1] for name in names if name.startswith("knnbayes."))


def test_imports_run_one_way():
    """Only the methods of `Model`, which are the commands, load modules from further down."""
    upward = [
        (str(path), part)
        for path, tree in TREES.items()
        for part in imported_parts(tree.body if str(path) == "model.py" else ast.walk(tree))
        if part != (own := path.parts[0].removesuffix(".py")) and LAYER_OF[part] >= LAYER_OF[own]
    ]
    assert upward == []


def branches_on_a_model(tree):
    """Comparisons with a model's name, lookups by one, and questions about a classifier's or a member's type."""

    def has_name(node):
        return any(isinstance(part, ast.Constant) and part.value in MODELS for part in ast.walk(node))

    for node in ast.walk(tree):
        text = ast.unparse(node) if isinstance(node, ast.Call | ast.Subscript) else ""
        if (
            (isinstance(node, ast.Compare | ast.MatchValue) and has_name(node))
            or (isinstance(node, ast.Dict) and any(key and has_name(key) for key in node.keys))
            or re.match(
                r"isinstance\(.*(Classifier|Ensemble|Member|OneClass)|.*\.model\.(starts|ends)with|.*\.model\]$", text
            )
        ):
            yield node.lineno


def knows_of_old_formats(text):
    return re.findall(
        r"(?i)(?<!SQLite )formats? ?[123]\b|format_version|(?:old|older|earlier) (?:model|file|format)|migrat", text
    )


def test_only_classifiers_and_settings_branch_on_a_model():
    """A migration must know what an earlier format stored for each."""
    allowed = ("classifiers", "settings.py", "format1.py", "migration.py")
    found = {
        str(path): [*branches_on_a_model(tree)] for path, tree in TREES.items() if not set(path.parts) & {*allowed}
    }
    assert {path: lines for path, lines in found.items() if lines} == {}
    templates = "".join(path.read_text() for path in ROOT.glob("knnbayes/plots/templates/*.html"))
    assert not re.search(rf"""["']({"|".join(MODELS)})["']""", templates)


def test_only_the_store_knows_of_old_formats():
    sources = [path for path in ROOT.glob("knnbayes/**/*.*") if path.suffix in (".py", ".html")]
    assert {path.parent.name for path in sources if knows_of_old_formats(path.read_text())} == {"store"}


@pytest.mark.parametrize(
    "source",
    [
        "if settings.model == 'dnn': pass",
        "x = name not in ('auto', 'logistic')",
        "x = settings.model.endswith('nn')",
        "x = {'knn': 1}.get(name)",
        "x = table[settings.model]",
        "x = isinstance(each, KernelMember)",
    ],
)
def test_the_search_for_such_branches_finds_them(source):
    assert list(branches_on_a_model(ast.parse(source))) == [1]
    assert knows_of_old_formats("# Formats 1 and 2 did not keep them.") and not knows_of_old_formats(source)


def test_each_public_class_name_has_one_meaning():
    classes = [node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name in classes if classes.count(name) > 1 and name[0] != "_"] == []


def test_only_the_command_line_prints():
    printers = {
        path.parts[0] for path, tree in TREES.items() for node in ast.walk(tree) if getattr(node, "id", None) == "print"
    }
    assert printers == {"cli"}


def packages_loaded_by(*arguments):
    script = "import sys; from knnbayes.cli.main import *; limit_blas_before_it_loads(); "
    script += "assert run(sys.argv[1:]) == 0; print(*sys.modules)"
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
    assert not packages_loaded_by(*command) & {"scipy.linalg", "scipy.interpolate", "scipy.spatial"}
