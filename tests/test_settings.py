"""Settings, from the command line, from YAML and from Python."""

import math
import re
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from knnbayes import InputError, Settings
from knnbayes.settings import settings_for_each
from tests.support import SAMPLES

TRAIN = SAMPLES / "train.csv"
OPTIONS = Settings.declarations()
NAMES = [name for name in OPTIONS if name != "model"]
anything = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-2, 70),
    st.floats(),
    st.text(max_size=3),
    st.sampled_from([choice for option in OPTIONS.values() if option.kind is str for choice in option.allowed]),
)


@settings(max_examples=400)
@given(st.sampled_from(OPTIONS["model"].allowed), st.dictionaries(st.sampled_from(NAMES), anything, max_size=2))
def test_settings_are_sound_or_refused_in_one_line(model, options):
    try:
        made = Settings(model=model, **options)
    except InputError as error:
        assert "\n" not in str(error) and any(re.search(f"`{name}[`=]", str(error)) for name in options)
        assert not re.search("--[a-z]{2}", str(error))
    else:
        assert Settings(**asdict(made)) == made
        assert all(math.isfinite(value) and value >= 0 for value in asdict(made).values() if isinstance(value, float))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "--label": st.sampled_from(["no", "null", "~", "01", "1e3", "a: b", "é", " x"]),
            "--drop": st.text(st.characters(codec="utf-8"), min_size=1),
            "--beta-max": st.floats(1e-6, 1e3),
            "--seed": st.integers(0, 2**100),
            "--scale": st.sampled_from(OPTIONS["scale"].allowed),
        },
    ),
    st.lists(st.sampled_from(["--no-header", "--no-calibrate", "--quiet"]), unique=True),
)
def test_printed_settings_read_back_the_same(cli, options, flags):
    words = [f"{name}={value}" for name, value in options.items()]
    printed = cli("fit", "t.csv", "--model", "knn", *words, *flags, "--print-config").out
    Path("c.yaml").write_text(printed, encoding="utf-8")
    assert cli("fit", "--config", "c.yaml", "--print-config").out == printed


def test_printed_settings_repeat_the_run(cli):
    Path("c.yaml").write_text(
        cli("crossval", TRAIN, "--model", "knn", "--model", "pknn", "--folds", 3, "--print-config").out
    )
    first = cli("crossval", "--config", "c.yaml")
    assert len(first.rows) == 2 and first == cli("crossval", "--config", "c.yaml")


def test_yaml_values_are_converted_as_typed_ones_and_the_command_line_wins(cli):
    Path("c.yaml").write_text("rho_min: 1e-3\nlabel: no\ndrop: 01\nno-header: yes\nmodel: knn\nk-max: 7\n")
    found = yaml.safe_load(cli("fit", "t.csv", "--config", "c.yaml", "--model", "dnn", "--print-config").out)
    wanted = {"rho-min": 0.001, "label": "no", "drop": ["01"], "header": False, "model": "dnn", "k-max": 7}
    assert {name: found[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("beta-mx: 3", "did you mean 'beta-max'"),
        ("chains: many", "--chains"),
        ("chains: [1, 2]", "takes one value"),
        ("seed: 1\nseed: 2", "line 2"),
        ("- a", "should hold options"),
        ("a: [", "not valid YAML"),
        ("a: &a [*a]", "nested or repeated"),
    ],
)
def test_a_wrong_config_is_refused(refused, text, cause):
    Path("c.yaml").write_text(text)
    assert cause in refused("fit", TRAIN, "--config", "c.yaml")


def test_each_model_takes_the_options_that_it_uses():
    knn, dnn, bknn = settings_for_each(["knn", "dnn", "bknn:path"], {"k_max": 9, "kernel": "step", "method": "pseudo"})
    assert knn == Settings(model="knn", k_max=9)
    assert dnn == Settings(model="dnn", kernel="step", method="pseudo")
    assert bknn == Settings(model="bknn", k_max=9, method="path")
    with pytest.raises(InputError, match="no joint distribution"):
        settings_for_each(["pknn"], {"method": "exchange"})


def test_an_idle_option_is_warned_of(cli):
    assert (
        "--rho-max will have no effect on --model knn" in cli("fit", TRAIN, "--model", "knn", "--rho-max", 2, "-q").err
    )
