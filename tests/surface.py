"""Prints what scripts and programs can rely on, as JSON. tests/formats/*/surface.json holds that of each release."""

import dataclasses
import inspect
import json
import subprocess
import sys
from pathlib import Path

import typer

import knnbayes
from knnbayes.cli.app import app
from knnbayes.estimator import BayesianNeighborsClassifier

TABLE = str(Path(__file__).parent.parent / "sample_data" / "iris.csv")
STUDY = ["simulate", "coverage", "--repeats", "2", "--estimator", "knn:bootstrap", "--replicates", "2"]
WRITERS = {
    "predict": [
        "predict",
        "m.h5",
        TABLE,
        "--interval=posterior",
        "--sets",
        "--novelty",
        "--explain=2",
        "--costs=c.yaml",
        "-o",
    ],
    "bootstrap": ["bootstrap", "m.h5", TABLE, "--replicates", "2", "-o"],
    **{
        f"crossval {flag}": ["crossval", TABLE, "--model", "knn", "--folds", "2", flag]
        for flag in ("-o", "--confusion", "--predictions", "--k-curve")
    },
    "simulate data": ["simulate", "data", "--truth", "-o"],
    "simulate labels": ["simulate", "labels", "m.h5", "--draws", "2", "-o"],
    **{f"simulate coverage {flag}": [*STUDY, flag] for flag in ("-o", "--per-point")},
    "predict --reject": ["predict", "m.h5", TABLE, "--keep=1", "--explain=1", "--reject=0.1", "-o"],
    "suggest": ["suggest", "m.h5", TABLE, "-o"],
    "crossval --per-class": ["crossval", TABLE, "--model", "knn", "--folds", "2", "--per-class"],
    "predict --contributions": ["predict", "m.h5", TABLE, "--reject=0.1", "--contributions", "--stamp", "-o"],
    **{
        f"crossval {flag}": ["crossval", TABLE, "--model", "knn", "--folds", "2", "--subgroup", "1", flag]
        for flag in ("--per-subgroup", "--learning-curve")
    },
}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield (
                prefix + name,
                sorted(flag for part in command.params for flag in part.opts + part.secondary_opts if flag[0] == "-"),
            )


def arguments(function):
    return [
        f"{part.name} {part.kind.name} {part.default!r}" for part in inspect.signature(function).parameters.values()
    ]


def surface(run):
    """`run` takes a command line, in an empty folder."""
    Path("c.yaml").write_text("{}")
    run("fit", TABLE, "--model", "dnn", "--method", "pseudo", "-o", "m.h5")
    columns = {}
    for name, command in WRITERS.items():
        run(*command, "out.csv")
        columns[name] = Path("out.csv").read_text().splitlines()[0].split(",")[:40]
    model, estimator = knnbayes.Model, BayesianNeighborsClassifier
    functions = [knnbayes.fit, knnbayes.load, knnbayes.crossval, knnbayes.Settings, model.predict, model.bootstrap]
    functions += [
        model.suggest,
        model.check,
        model.save,
        estimator,
        estimator.fit,
        estimator.predict_interval,
        estimator.save,
        estimator.load,
    ]
    return {
        "ordered": columns | {"summary": list(knnbayes.load("m.h5").summary())},
        "unordered": dict(commands(typer.main.get_command(app)))
        | {function.__qualname__: arguments(function) for function in functions}
        | {
            "knnbayes": knnbayes.__all__,
            "Model": [name for name in dir(knnbayes.load("m.h5")) if name[0] != "_"],
            "Prediction": [part.name for part in dataclasses.fields(knnbayes.Prediction)],
        },
    }


if __name__ == "__main__":
    command = [sys.executable, "-m", "knnbayes"]
    print(json.dumps(surface(lambda *more: subprocess.run([*command, *more], check=True, capture_output=True))))
