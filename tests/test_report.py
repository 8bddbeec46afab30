"""`report`: what the page says, and how it behaves in a browser."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from knnbayes.store.hdf5 import load_model
from knnbayes.studies.assessment import separation
from knnbayes.studies.provenance import checksum
from tests.support import BROWSER, SAMPLES, blobs, browser_page, write_table

PHONE, DESKTOP = 320, 1280


def section(page, name):
    """The text of one part of a page."""
    markup = re.search(rf'<section id="{name}".*?</section>', Path(page).read_text(), re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


@pytest.mark.parametrize("model", ["auto", "dnn", "knn"])
def test_a_test_table_is_scored_as_predict_scores_it(cli, models, model):
    cli("report", models(model), "--test", SAMPLES / "test.csv")
    answers = cli("predict", models(model), SAMPLES / "test.csv", "--sets")
    error, brier = map(float, re.search(r"error (\S+), Brier score (\S+),", answers.err).groups())
    summary, page = section(f"{model}.html", "summary"), f"{model}.html"
    assert f"wrong for {error:.1%}" in summary and "are clearly better than guessing" in summary
    assert "too sure" not in summary
    assert float(re.search(r"is (\S+) against", summary)[1]) == pytest.approx(brier, abs=6e-4)
    truth = np.loadtxt(SAMPLES / "test.csv", str, delimiter=",", skiprows=1)[:, -1]
    covered = np.mean([label in row["set"] for label, row in zip(truth, answers.rows, strict=True) if label == "1"])
    assert f" 1 {covered:.1%} " in section(page, "sets") and "0.50" in section(page, "thresholds")
    assert ("R-hat" in section(page, "posterior")) == (model == "dnn")


def test_the_page_repeats_crossval_and_its_own_commands_make_it_again(cli):
    points, labels = blobs(60, 3, 3, apart=4)
    labels[17] = "a"
    options = ["--model", "knn", "--k-max", 2, "--no-calibrate", "--drop", "x3", "--na", -999]
    cli("fit", write_table("TABLE", points, labels), *options, "-o", "my model.h5")
    warned = cli("report", "my model.h5", "--seed", 5, "-o", "first.html").err
    (scores,) = cli("crossval", "my model.h5", "--seed", 5).rows
    error, lower, upper = (f"{float(scores[name]):.1%}" for name in ("error", "error_lower", "error_upper"))
    assert f"{error} of the rows , with a 95% interval from {lower} to {upper}" in section("first.html", "summary")
    assert " 18 a 0.000 c 1.000" in section("first.html", "suspects") and "Ignored x3" in section("first.html", "data")
    assert all(warning in section("first.html", "warnings") for warning in re.findall("Warning: (.*)", warned))
    for command in html.unescape(re.search("<pre>(.*)</pre>", Path("first.html").read_text(), re.DOTALL)[1]).split(
        "\n"
    ):
        cli(*shlex.split(command)[1:], "--jobs", 1, "--quiet")
    assert Path("my model.html").read_text() == Path("first.html").read_text()


def test_the_summary_says_what_to_beware_of(cli):
    points, labels = blobs(40, 2, 4, apart=0)
    cli("fit", write_table("t.csv", points, labels), "--model", "knn", "--seed", 1)
    others = blobs(9, seed=1)[0]
    write_table("test.csv", [*points[:2], *others], ["a", "b", *"aaabbbzz", ""])
    cli("report", "t.knn.h5", "--test", "test.csv")
    summary = section("t.knn.html", "summary")
    assert "2 test rows have exactly the values" in summary and "2 test rows are of a class" in summary
    assert "Nothing here shows that the model is better" in summary and "No test row is of 'c', 'd'" in summary
    assert "8 rows scored. 1 row has no label" in section("t.knn.html", "data")
    cli("report", "t.knn.h5", "--test", write_table("one.csv", others, "a" * 9))
    assert "ROC" not in section("t.knn.html", "curves") and "nan" not in section("t.knn.html", "performance")


def test_warnings_about_the_training_table_are_repeated(cli):
    points, labels = blobs(40)
    points[7, 0] = -9999
    cli("fit", write_table("t.csv", points, labels), "--model", "knn", "-q")
    cli("report", "t.knn.h5", "--test", write_table("q.csv", *blobs(20, seed=1)))
    assert "-9999" in Path("t.knn.html").read_text().split('id="warnings"')[1].split("</section>")[0]


def test_overconfidence_is_named(cli):
    cli("fit", SAMPLES / "train.csv", "--model", "knn", "--k", 1, "--no-calibrate")
    cli("report", "train.knn.h5", "--test", SAMPLES / "test.csv")
    error = float(re.search(r"wrong for (\S+)%", summary := section("train.knn.html", "summary"))[1])
    assert f"90% or more, it was right only {100 - error:.0f}% of the time" in summary


def test_groups_are_the_units(cli):
    points, labels = blobs(24, apart=1)
    rows = (
        np.repeat(np.column_stack([points, np.arange(24)]), 5, axis=0) + [[0.01, 0.01, 0]] * np.arange(120)[:, None] / 9
    )
    write_table("t.csv", rows, labels.repeat(5), ["x1", "x2", "mouse"])
    cli("fit", "t.csv", "--model", "knn", "--group", "mouse")
    cli("report", "t.knn.h5")
    assert "120 rows from 24 groups" in section("t.knn.html", "summary")
    assert "and 4 more" in section("t.knn.html", "suspects")
    cli("report", "t.knn.h5", "--test", "t.csv")
    assert "in 24 groups" in section("t.knn.html", "data") and "take groups as" in section("t.knn.html", "methods")


def test_the_checksum_follows_the_values_and_not_their_order(cli):
    def training(points, labels, names=("u", "v")):
        cli("fit", write_table("t.csv", points, labels, names), "--model", "knn")
        return load_model(Path("t.knn.h5")).training

    points, labels = blobs(20)
    first = training(points, labels)
    assert checksum(first) == checksum(training(points[::-1, ::-1], labels[::-1], ("v", "u")))
    assert (
        len({checksum(each) for each in (first, training(points, labels[::-1]), training(points + 1e-9, labels))}) == 3
    )
    ratios = f_classif(points, labels)[0]
    assert separation(first) == pytest.approx(ratios / (ratios + 18))


def test_wrong_requests_are_refused(refused, models):
    assert "no column 'class'" in refused("report", models("knn"), "--test", write_table("q.csv", blobs(5)[0]))
    assert "at least two rows" in refused("report", models("knn"), "--test", write_table("q.csv", *blobs(5)))
    assert "must end in .html" in refused("report", models("knn"), "-o", "r.pdf")
    assert "are for --test" in refused("report", models("knn"), "--sheet", 2)
    assert "is an input" in refused("report", models("knn"), "--test", "q.csv", "-o", "q.csv")


@pytest.mark.skipif(not BROWSER, reason="chromium is not installed")
def test_in_a_browser_the_page_is_quiet_fits_and_keeps_markup_as_text(cli, models):
    classes = ["<script>console.error(1)</script>", '"><img src=absent.png>', "{{ 7 * 7 }} $a_$ " + "long" * 30]
    columns, file = ["<b>bold</b> &amp;", "</style><h1>x", "<!-- y"], "<i>m&lt;.h5"
    points, labels = blobs(60, 3, 26, apart=0.1)
    write_table("<u>t.csv", points, np.resize(classes, 60), columns)
    cli("fit", "<u>t.csv", "--model", "pknn", "-o", file)
    cli("report", file, "--test", "<u>t.csv", "-o", "markup.html")
    cli("fit", write_table("t.csv", points, labels), "--model", "knn")
    cli("report", "t.knn.h5", "-o", "letters.html")
    cli("report", models("auto"), "--test", SAMPLES / "test.csv", "-o", "two.html")

    with browser_page() as page:
        heard = []
        page.on("request", lambda request: heard.append(request.url))
        page.on("console", lambda message: heard.append(message.text))
        page.on("pageerror", lambda error: heard.append(error.message))
        addresses = [Path(f"{name}.html").resolve().as_uri() for name in ("two", "letters", "markup")]
        for address in addresses:
            page.goto(address)
            assert page.evaluate("document.images.length >= 4 && [...document.images].every(i => i.naturalWidth)")
            for width in (PHONE, 641, DESKTOP):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width, address
        assert heard == addresses
        assert all(text in page.inner_text("body") for text in (*classes, *columns, file, "<u>t.csv"))
        assert page.title() == f"Validation of {file}" and page.locator("script, u, h1").count() == 1
