"""The CSV writer."""

import numpy as np
import pytest

from knnbayes.tables.writing import delimited_text


def written(*blocks, verbatim=False):
    return "".join(delimited_text(blocks, verbatim))


def test_one_header_then_rows():
    first = {"p": np.array([1 / 3, np.nan, -0.0]), "n": np.array([1, -2, 10**12]), "t": ["a,b", None, 'say "x"']}
    second = {"p": [1e-20], "n": [float("nan")], "t": np.array(["z"])}
    assert written(first, second) == 'p,n,t\n0.3333333333,1,"a,b"\n,-2,\n0,1000000000000,"say ""x"""\n1e-20,,z\n'


def test_an_empty_block_gives_the_header():
    assert written({"p": np.empty(0), "t": ()}) == "p,t\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "-x"])
def test_formulas_are_escaped(text):
    assert written({text: [text]}) == f"'{text}\n'{text}\n"
    assert written({text: [text]}, verbatim=True) == f"{text}\n{text}\n"


@pytest.mark.parametrize("text", ["-1", "+1", "-1.5e-3", "-", "+", "01", "[red]x", "a/b", "$x$", "a=b"])
def test_other_text_is_untouched(text):
    assert written({"t": [text]}) == f"t\n{text}\n"


def test_blocks_must_agree():
    with pytest.raises(ValueError, match="header"):
        written({"a": [1]}, {"b": [1]})
    with pytest.raises(ValueError, match="shorter"):
        written({"a": [1, 2], "b": [1]})
