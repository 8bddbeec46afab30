"""Scripts, programs and settings files that were written against a release keep working."""

import json
import shutil

import knnbayes
from tests.support import ROOT
from tests.surface import surface

FORMATS = ROOT / "tests" / "formats"
CHANGED = ("by_class KEYWORD_ONLY False", "intercepts KEYWORD_ONLY False")
"""Defaults that have changed on purpose. docs/changelog.md has the upgrade step for each."""


def test_released_commands_options_columns_keys_and_names_are_all_there(cli):
    now, releases = surface(cli), list(FORMATS.glob("*/surface.json"))
    assert releases and all(hasattr(knnbayes, name) for name in knnbayes.__all__)
    for then in (json.loads(path.read_text()) for path in releases):
        assert {name: now["ordered"][name][: len(items)] for name, items in then["ordered"].items()} == then["ordered"]
        assert [
            item
            for name, items in then["unordered"].items()
            for item in items
            if item not in (*now["unordered"][name], *CHANGED)
        ] == []


def test_a_released_settings_file_still_runs(cli):
    shutil.copy(FORMATS / "1" / "options" / "train.csv", ".")
    cli("fit", "--config", FORMATS / "1" / "options" / "fit.yaml")
    assert cli("summary", "train.dnn.h5", "--format", "json").json["seed"] == 1
