"""The manual is run, and checked against the program."""

import os
import re
import sys
from pathlib import Path

import pytest
import typer

from knnbayes.cli.app import app
from knnbayes.settings import settings_for_each
from knnbayes.studies.coverage import parse_estimators
from tests.support import ROOT, SAMPLES
from tests.tutorials import BLOCK, TUTORIALS, printed_by

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def assert_prints(commands, shown):
    """The same words, and the same numbers but for their last digits."""
    got, expected = (re.split(r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)", text) for text in (printed_by(commands), shown))
    assert [*map(str.split, got[::2])] == [*map(str.split, expected[::2])]
    assert [*map(float, got[1::2])] == pytest.approx([*map(float, expected[1::2])], rel=0.01, abs=0.002)


def test_the_readmes_first_command_prints_what_it_shows(newcomer):
    # The packages are installed already.
    first = BLOCK.search((ROOT / "README.md").read_text())
    assert_prints(first[2][first[2].index(".venv/bin/knnbayes") :].replace(".venv/bin/", ""), first[3])


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_prints_what_it_shows(newcomer, page):
    steps = list(BLOCK.finditer(page.read_text()))
    assert sum(step[3] is not None for step in steps) >= 4
    for step in steps:
        printed_by(step[2]) if step[3] is None else assert_prints(step[2], step[3])


def test_a_wrong_number_in_a_tutorial_is_noticed():
    assert_prints("echo beta = 1.501", "beta = 1.5\n")
    with pytest.raises(AssertionError):
        assert_prints("echo beta = 1.6", "beta = 1.5\n")


def test_the_library_examples_run(newcomer):
    names = {}
    exec("".join(blocks(DOCS / "library.md", "python")), names)
    assert names["search"].best_score_ > 0.9


def test_the_command_reference_has_every_option_and_no_other():
    sections = dict(re.findall(r"^## (.+)\n((?:(?!^## ).*\n)*)", (DOCS / "commands.md").read_text(), re.MULTILINE))

    def listed(section):
        first_cells = re.findall(r"^\| (`-.*?) \|", sections[section], re.MULTILINE)
        return set(re.findall(r"--[a-z-]+", " ".join(first_cells)))

    for name, command in commands():
        groups = re.findall(r"\[(\w+ options)\]", sections[name])
        documented = listed(name).union(listed("Common options"), *(listed(group.capitalize()) for group in groups))
        real = {option for part in command.params for option in part.opts + part.secondary_opts if option[:2] == "--"}
        assert documented - {"--help"} == real, name


@pytest.mark.parametrize(
    ("name", "command"), list(commands()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_the_examples_in_the_help_are_valid(cli, name, command):
    examples = re.findall(rf"knnbayes ({name} [^|>\n]*)", command.epilog)
    assert examples
    for example in examples:
        assert "seed: " in cli(*example.split(), "--print-config").out
        if estimators := re.findall(r"--estimator (\S+)", example):
            parse_estimators(estimators, {})
        settings_for_each(re.findall(r"--model (\S+)", example) or ["auto"], {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()
