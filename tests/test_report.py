"""`report`: what the page says, and how it behaves in a browser."""

import html
import re
import shlex
from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import knnbayes
from knnbayes.classifiers.auto.boosting import BoostedMember
from knnbayes.classifiers.auto.kernel import KernelMember
from knnbayes.classifiers.auto.levels import LevelMember
from knnbayes.classifiers.auto.linear import LinearMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.cli.app import app
from knnbayes.studies.provenance import fit_command
from tests.support import BROWSER, ROOT, SAMPLES, blobs, browser_page, write_table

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
    assert ("Monte Carlo error" in section(page, "fit")) == (model == "dnn") and "R-hat" not in section(page, "fit")


def test_the_page_repeats_crossval_and_its_own_commands_make_it_again(cli):
    points, labels = blobs(60, 3, 3, apart=4)
    labels[17] = "a"
    options = ["--model", "knn", "--k-max", 2, "--no-calibrate", "--drop", "x3", "--na", -999]
    cli("fit", write_table("TABLE", points, labels), *options, "-o", "my model.h5")
    warned = cli("report", "my model.h5", "--seed", 5, "-o", "first.html").err
    (scores,) = cli("crossval", "my model.h5", "--seed", 5).rows
    error, lower, upper = (f"{float(scores[name]):.1%}" for name in ("error", "error_lower", "error_upper"))
    assert f"{error} of the rows , with a 95% interval from {lower} to {upper}" in section("first.html", "summary")
    assert " 18 label a 0.000 c" in section("first.html", "review") and "Ignored x3" in section("first.html", "data")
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
    assert "2 of 11 rows have the values of a training row" in summary and "2 test rows are of a class" in summary
    assert "Nothing here shows that the model is better" in summary and "No test row is of 'c', 'd'" in summary
    assert "6 rows scored. 1 row has no label" in section("t.knn.html", "data")
    cli("report", "t.knn.h5", "--test", write_table("one.csv", others, "a" * 9))
    assert "ROC." not in Path("t.knn.html").read_text() and "nan" not in section("t.knn.html", "performance") + section(
        "t.knn.html", "calibration"
    )


def test_the_methods_name_the_members_of_auto_and_claim_no_posterior_for_it(cli, models):
    kinds = [BoostedMember, KernelMember, LevelMember, LinearMember, LocalMember]
    assert len({kind.method for kind in kinds}) == len(kinds)

    cli("report", models("auto"), "--test", SAMPLES / "test.csv")
    shares = cli("summary", models("auto"), "--format", "json").json["metric_shares"]
    methods = section("auto.html", "methods")
    assert "kernel ridge regression" in methods and "boosted" not in methods
    assert all(member.method in methods for member in knnbayes.load(models("auto")).classifier.members)
    assert ("mixture discriminant" in methods) == ("normals" in shares)
    assert "posterior" not in Path("auto.html").read_text()


def test_warnings_about_the_training_table_are_repeated(cli):
    points, labels = blobs(40)
    points[7, 0] = -9999
    remarks = [f"seen again on day {day}" for day in range(40)]
    table = write_table("t.csv", np.c_[points, remarks], labels, ["x1", "x2", "remarks"])
    cli("fit", table, "--model", "knn", "-q")
    cli("report", "t.knn.h5", "--test", write_table("q.csv", *blobs(20, seed=1)))
    assert "free text" in section("t.knn.html", "warnings") and "-9999" in section("t.knn.html", "fit")


def test_chains_have_their_diagnostics_and_intercepts_their_lines(cli):
    options = "--model", "bknn", "--method", "exchange", "--intercepts", "--draws", 50, "--burn-in", 20, "--k-max", 3
    cli("fit", write_table("t.csv", *blobs(30)), *options, "--seed", 1)
    cli("report", "t.bknn.h5", "--test", write_table("q.csv", *blobs(20, seed=1)))
    assert "R-hat" in section("t.bknn.html", "fit") and "intercept_b" in section("t.bknn.html", "fit")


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
    assert "24 groups, named by the column mouse" in section("t.knn.html", "data")
    cli(
        "report",
        "t.knn.h5",
        "--test",
        write_table("q.csv", np.add(rows, [0.1, 0, 24]), labels.repeat(5), ["x1", "x2", "mouse"]),
    )
    assert "in 24 groups" in section("t.knn.html", "data") and "take groups as" in section("t.knn.html", "methods")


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
    write_table("<u>t.csv", points + 0.01, np.resize(classes, 60), columns)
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


def test_an_outside_table_is_judged_by_its_own_shares_and_set_beside_the_training_rows(cli):
    rng = np.random.default_rng(0)

    def site(share, unit):
        ill = rng.random(150) < share
        marker = 10 + rng.normal(size=150) + ill
        columns = {"marker": marker, "dose": unit * rng.uniform(1, 2 - 0.3 * ill), "ill": np.where(ill, "yes", "no")}
        return pd.DataFrame(columns)

    site(0.3, 1).to_csv("t.csv", index=False)
    outside = site(0.85, 100).assign(ward=rng.choice(["east", "west"], 150))
    outside.loc[:44, "marker"] = None
    outside.to_csv("q.csv", index=False)
    cli("fit", "t.csv", "--model", "logistic", "--seed", 1)
    said = cli("report", "t.logistic.h5", "--test", "q.csv", "--subgroup", "ward", "-o", "r.html").err
    summary, beside = section("r.html", "summary"), section("r.html", "side-by-side")
    share = (outside["ill"] == "no").mean()
    assert f"commonest class would be wrong for {share:.1%}, which beats the model" in summary
    assert "another scale in 'dose'" in summary and "probabilities of 'yes' are too low" in summary
    assert "--by-class" not in summary and "logistic regression" not in summary
    assert "on another scale" in said and "on another scale" in beside
    assert f"{share:.1%}" in beside and "30.0%" in beside
    assert f"east {(outside['ward'] == 'east').sum()} rows" in section("r.html", "subgroups")
    assert "averaged over 32 imputations" in section("r.html", "methods")
    assert "called yes whenever" in section("r.html", "thresholds")
    whole, half = re.findall(
        r"(?:summed over classes. 0 is best|the line above) (\S+)", section("r.html", "performance")
    )
    assert float(half) == pytest.approx(float(whole) / 2, abs=1e-3)


def test_the_verdict_says_whether_logistic_regression_is_as_good(cli):
    points = np.random.default_rng(0).normal(size=(300, 2))
    for labels, words in [
        (points.prod(axis=1) > 0, "clearly beats plain"),
        (points.sum(axis=1) > 0, "is clearly better"),
    ]:
        cli("fit", write_table("t.csv", points[:150], labels[:150]), "--model", "knn", "--k", 40, "--no-calibrate")
        cli("report", "t.knn.h5", "--test", write_table("q.csv", points[150:], labels[150:]), "--positive", "False")
        assert words in section("t.knn.html", "summary")
        assert "called False whenever" in section("t.knn.html", "thresholds")


def test_a_lone_copy_of_the_label_is_warned_of_and_its_sets_cover_as_those_of_predict(cli):
    table = pd.read_csv(ROOT / "tests/cases/label_copy.csv")[["diagnosis_code", "class"]]
    table[:60].to_csv("t.csv", index=False)
    table[60:].to_csv("q.csv", index=False)
    cli("fit", "t.csv", "--model", "logistic", "--seed", 1)
    warning = "'diagnosis_code' gives the class away"
    assert warning in cli("crossval", "t.logistic.h5", "--folds", 2).err
    assert cli("report", "t.logistic.h5", "--seed", 1).err.count(warning) == 1
    assert warning in section("t.logistic.html", "summary") and "figures hold" not in section(
        "t.logistic.html", "summary"
    )
    answers = cli("predict", "t.logistic.h5", "q.csv", "--sets").rows
    covered = np.mean([label in row["set"] for label, row in zip(table["class"][60:], answers, strict=True)])
    shown = re.findall(r"(?:ill|well) (\S+)%", section("t.logistic.html", "sets"))
    assert np.mean(list(map(float, shown))) == pytest.approx(100 * covered, abs=5)


def test_no_name_is_on_the_page_unless_it_is_asked_for(cli):
    def table(path, first):
        rng = np.random.default_rng(first)
        rows = np.arange(first, first + 80)
        doctor = rng.choice(["Secret One", "Secret Two", "Secret Three"], 80)
        ill = (doctor == "Secret One") ^ (rows == 5)
        columns = {"id": [f"Secret row {row}" for row in rows], "home": [f"Secret{row // 2}" for row in rows]}
        columns |= {"seen_by": doctor, "sex": rng.choice(["female", "male"], 80), "x": rng.normal(size=80)}
        pd.DataFrame(columns | {"class": np.where(ill, "ill", "well")}).to_csv(path, index=False)
        return path

    def page(*options):
        cli("report", "m.h5", "--test", "q.csv", "--subgroup", "home", *options)
        text = Path("m.html").read_text()
        return text + "".join(b64decode(picture).decode() for picture in re.findall('base64,([^"]*)', text))

    cli("fit", table("t.csv", 0), "--model", "logistic", "--group", "home", "--categorical", "seen_by", "-o", "m.h5")
    table("q.csv", 60)
    assert "Secret" not in page() and "male" in section("m.html", "side-by-side")
    assert "10 groups were also in training ((hidden)" in section("m.html", "summary")
    assert "60 rows scored, in 30 groups" in section("m.html", "data") and " 6 label " in section("m.html", "review")
    named = page("--ids")
    assert all(name in named for name in ("Secret row 5", "Secret30", "Secret69", ">Secret Two<", " --ids"))


def test_a_rare_class_is_the_headline_and_its_thresholds_reach_a_high_sensitivity(cli):
    def table(path, seed):
        is_ill = np.arange(1_500) < 45
        points = np.random.default_rng(seed).normal(size=1_500) + 1.5 * is_ill
        return write_table(path, points, np.where(is_ill, "ill", "well"))

    cli("fit", table("t.csv", 0), "--model", "logistic", "-o", "m.h5", "--seed", 1)
    cli("report", "m.h5", "--test", table("q.csv", 1), "--threshold", 0.1)
    chances = cli("predict", "m.h5", "q.csv").numbers("p_ill")[:45, 0]
    summary = section("m.html", "summary")
    assert "ill makes up 3.0%" in summary and f"found {np.mean(chances >= 0.1):.1%} of the rows of ill" in summary
    least, found = re.search(r"Precision (\S+) (\S+)%", section("m.html", "thresholds")).groups()
    assert float(found) == pytest.approx(100 * np.mean(chances >= float(least)), abs=0.05) and float(found) >= 98


def test_time_and_weights_are_worded_and_scored_as_crossval_has_them(cli):
    points, labels = blobs(100)
    columns = np.column_stack([points, np.arange(100), 1 + 4 * (labels == "a")])
    write_table("t.csv", columns, labels, ["x1", "x2", "day", "w"])
    cli("fit", "t.csv", "--model", "logistic", "--time", "day", "--weight", "w", "-o", "m.h5", "--seed", 1)
    cli("report", "m.h5", "--seed", 1)
    (scores,) = cli("crossval", "m.h5", "--seed", 1).rows
    summary, data = section("m.html", "summary"), section("m.html", "data")
    assert "70 rows in 7 blocks of time, each predicted from the earlier rows" in summary
    assert f"wrong for {float(scores['error']):.1%}" in summary and "would be wrong for 16.7%" in summary
    assert "ordered in time by day" in data and "its weight in the column w" in data


EVERY_OPTION = [
    "--model knn --k 3 --no-calibrate --scale robust --metric manhattan --sheet second --missing drop --id name"
    " --label kind --group mouse --drop x1 --categorical code --numeric x2 --na -9",
    "--model bknn --method exchange --k-max 3 --beta-max 2 --chains 1 --draws 4 --burn-in 1 --aux-sampler gibbs"
    " --aux-sweeps 1 --evidence --sheet 2 --drop code --independent",
    "--model dnn --method pseudo --kernel step --rho-min 0.1 --rho-max 3 --neighbours 9 --sheet 2 --time mouse",
    "--model pknn --intercepts --k-max 3 --chains 1 --draws 4 --sheet 2 --count code --merge-spellings",
    "--model logistic --sheet 2 --weight code --group mouse",
    "--model knn --separator ; --decimal comma --encoding cp1250 --no-header",
    "--model knn --transpose --preprocess none",
]


@pytest.mark.parametrize("options", EVERY_OPTION)
def test_the_command_to_repeat_a_fit_gives_the_same_model(cli, options):
    points, labels = blobs(24, 3)
    points[2, 1], points[3, 2] = np.nan, -9
    numbers = pd.DataFrame(points, columns=["x1", "x2", "x3"]).assign(kind=labels)
    table = "t.xlsx" if "--sheet" in options else "t.csv"
    if "--sheet" in options:
        more = {"name": [f"n{row}" for row in range(24)], "mouse": np.arange(24) % 12, "code": 1 + np.arange(24) % 3}
        with pd.ExcelWriter(table) as book:
            numbers[:9].to_excel(book, sheet_name="first", index=False)
            pd.concat([pd.DataFrame(more), numbers], axis=1).to_excel(book, sheet_name="second", index=False)
    elif "--transpose" in options:
        numbers.T.to_csv(table, header=False)
    else:
        numbers.replace("a", "ő").to_csv(table, sep=";", decimal=",", encoding="cp1250", header=False, index=False)
    cli("fit", table, *options.split(), "-o", "first.h5")
    first = knnbayes.load("first.h5")
    words = shlex.split(fit_command(first, "again.h5"))
    cli(*(table if word == "TABLE" else word for word in words[1:]))
    again = knnbayes.load("again.h5")
    assert {word for word in options.split() if word.startswith("--")} <= set(words)
    assert (again.settings, again.training.schema) == (first.settings, first.training.schema)
    assert np.array_equal(again.scored.probabilities, first.scored.probabilities)


def test_those_commands_try_every_option_of_fit():
    tried = {word.replace("--no-", "--") for options in EVERY_OPTION for word in options.split()}
    running = {"--output", "--config", "--print-config", "--seed", "--jobs", "--quiet", "--one-class"}
    options = {part.opts[0] for part in typer.main.get_command(app).commands["fit"].params}
    assert {option for option in options if option.startswith("--")} - running - tried == set()


def test_the_methods_state_the_kernel_the_priors_and_the_error_of_an_exact_fit(cli):
    cli("fit", SAMPLES / "train.csv", "--model", "dnn", "--seed", 1, "-o", "m.h5")
    cli("report", "m.h5", "--test", SAMPLES / "test.csv", "-o", "dnn.html")
    methods, figures = section("dnn.html", "methods"), knnbayes.load("m.h5").diagnostics.figures()
    assert "Gaussian kernel" in methods and "Euclidean distance" in methods
    assert f"from 0 to {figures['beta_max']:.3g}" in methods and f"to {figures['rho_max']:.3g}" in methods
    assert f"{figures['path_error']:.2f} posterior standard deviations" in methods
