"""Columns and cells that are not what they seem: ticks, serial numbers, dates, limits and groups."""

import re
import time

import numpy as np
import pytest

from knnbayes.tables import grid
from knnbayes.tables.columns.roles import is_serial
from tests.support import write_table
from tests.test_tables_support import CASES, CLEAN, case, files_fixture, names, refusal, with_first_column  # noqa: F401


def error_of(cli, table, *options):
    return float(cli("crossval", table, "--model", "knn", "--seed", 1, *options).numbers("error")[0, 0])


def test_a_column_of_ticks_keeps_what_it_says(cli):
    assert error_of(cli, CASES / "ticked.csv", "--categorical", "smoker") == 0


@pytest.mark.parametrize("missing", ["impute", "drop", "error"])
@pytest.mark.parametrize(("tick", "blank"), [("yes", ""), ("x", "NA"), ("1", ""), ("TRUE", "")])
def test_a_blank_among_ticks_is_a_level(files, tick, blank, missing):
    content = with_first_column("smoker", [tick, blank] * 3)
    table = files.train(content, missing)
    assert table.values[:, 0].tolist() == [1, 0] * 3
    (block,) = files.blocks(content, table.schema, missing="error")
    assert block.values[:, 0].tolist() == [1, 0] * 3


def test_a_gap_among_other_categories_is_a_level_unless_gaps_are_unwanted(files):
    content = with_first_column("colour", ["red", "", "blue", "?", "red", "blue"])
    assert files.train(content).values[:, 0].tolist() == [2, 0, 1, 0, 2, 1]
    assert files.train(content, "drop").schema.features[0].categories == ("blue", "red")
    assert "line 3, column 'colour': a value is missing" in refusal(files.train, content, "error")


def test_a_serial_number_does_not_give_the_class_away(cli):
    assert "--numeric" in cli("fit", CASES / "serial.csv", "--model", "knn").err
    assert error_of(cli, CASES / "serial.csv") > 0.35
    assert error_of(cli, CASES / "serial.csv", "--numeric", "patient") < 0.1


SERIALS = {
    "from one": range(1, 41),
    "down": range(2040, 2000, -1),
    "in tens": range(100, 500, 10),
    "a block for each site": [*range(1001, 1021), *range(2001, 2021)],
    "with holes": [number for number in range(500, 560) if number % 3],
    "shuffled": np.random.default_rng(0).permutation(40) + 1001,
    "with a gap and a repeat": ["", 7, *range(7, 65)],
}


@pytest.mark.parametrize("cells", SERIALS.values(), ids=SERIALS)
def test_serial_numbers_are_left_out(files, cells):
    content = with_first_column("accession", cells)
    assert names(files.train(content)) == ["x"] and re.search("serial numbers: 'accession'.*`numeric`", files.notes)
    assert names(files.train(content, numeric=("accession",))) == ["accession", "x"] and not files.warnings
    assert names(files.train(content, drop=("x",))) == ["accession"]


def test_whole_measurements_are_seldom_taken_for_serial_numbers():
    rng = np.random.default_rng(1)
    columns = [rng.normal(0, sd, rows).round() for rows in (20, 60, 400) for sd in np.geomspace(1, 1e6, 600)]
    assert sum(is_serial(column) for column in columns if len(set(column)) > 0.9 * len(column)) <= 3


def test_dates_are_a_feature_on_request(cli):
    assert error_of(cli, CASES / "dates.csv", "--numeric", "day") <= 0.1


def test_repeated_dates_do_not_become_categories(files):
    content = with_first_column("day", [f"2024-{1 + n % 12:02}-{1 + n % 5:02}" for n in range(180)])
    assert names(files.train(content)) == ["x"] and list(files.train(content).dates) == ["day"]
    assert len(files.train(content, categorical=("day",)).schema.features[0].categories) == 60


@pytest.mark.parametrize(
    "cells",
    [
        ("1970-01-02", "1970-01-31 12:00:00"),
        ("1970-01-02T01:00:00+01:00", "1970-01-31T12:00:00.000000000Z"),
        ("1970/1/2", "1970/01/31 12:00"),
        ("02/01/1970", "31/01/1970 12:00"),
        ("1/2/1970", "1/31/1970 12:00 PM"),
        ("2.1.1970", "31.01.1970 12:00"),
        ("1.2.1970", "01.31.1970 12:00"),
        ("2 Jan 1970", "31-Jan-1970 12:00"),
        ('"January 2, 1970"', "Jan 31 1970 12:00"),
    ],
)
def test_dates_become_days(files, cells):
    table = files.train(with_first_column("day", [*cells, "NA"]), numeric=("day",))
    np.testing.assert_array_equal(table.values[:, 0], [1, 30.5, np.nan])
    assert files.blocks(f"day,x\n{cells[0]},1\n", table.schema)[0].values.tolist() == [[1, 1]]


def test_the_training_order_of_day_and_month_holds_in_every_block(files, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_ROWS", 2)
    schema = files.train(with_first_column("day", ["31/01/1970", "02/01/1970"]), numeric=("day",)).schema
    query = "day,x\n" + "01/11/1970,1\n" * 3
    assert [day for block in files.blocks(query, schema) for day in block.values[:, 0]] == [304] * 3
    assert "line 5, column 'day': '03/25/1970'" in refusal(files.blocks, query + "03/25/1970,1\n", schema)


@pytest.fixture(params=["UTC0", "EST5", "PST8"])
def machine_zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("machine_zone")
def test_time_zones_are_offsets_or_refused(files):
    assert set(files.train(case("date_gmtplus.csv"), numeric=("when",)).values[:, 1]) == {19753 + 9 / 24}
    cells = [
        "1 Jan 1970 9:00 pm UTC",
        "1970-01-01 17:30 -0330",
        "1970-01-01T22:00+01",
        "1/1/1970 16:00 GMT-05:00 (EST)",
    ]
    assert files.train(with_first_column("day", cells), numeric=("day",)).values[:, 0].tolist() == [21 / 24] * 4
    for name, zone in (("date_tzname.csv", "PST"), ("date_badoffset.csv", "+2500")):
        assert f"line 2, column 'when': '2024-01-31 12:00 {zone}' has a time zone" in refusal(
            files.train, case(name), numeric=("when",)
        )
        assert names(files.train(None)) == ["x"]


def test_years_of_two_digits_have_a_fixed_century(files):
    days = files.train(case("date_twodigit.csv"), numeric=("when",)).values[:3, 1]
    assert days.astype("datetime64[D]").astype(str).tolist() == ["1975-01-31", "1976-01-31", "1960-01-31"]
    days = files.train(with_first_column("day", ["5-Mar-29", "05MAR50"]), numeric=("day",)).values[:, 0]
    assert days.astype("datetime64[D]").astype(str).tolist() == ["2029-03-05", "1950-03-05"]


def test_the_model_file_remembers_the_order_of_day_and_month(cli):
    write_table("t.csv", [f"{day}/{month}/2024" for month in (1, 6) for day in (2, 6, 13, 20)], "aaaabbbb", ["day"])
    write_table("q.csv", ["6/1/2024"], names=["day"])
    cli("fit", "t.csv", "--numeric", "day", "--model", "knn", "--k", 1, "--no-calibrate", "-o", "m.h5")
    assert cli("predict", "m.h5", "q.csv").numbers().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "03/02/2024"], "line 2, column 'day': '01/02/2024' may begin with the day or the month"),
        (["13/02/2024", "02/13/2024"], "line 3, column 'day': '02/13/2024' has its day second"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "line 4, column 'day': '2024-02-30' is not a date"),
        (["01.02.2024", "03.02.2024"], "line 2, column 'day': '01.02.2024' may begin with the day or the month"),
        (["25/06/65", "25/06/45"], "line 3, column 'day': '25/06/45' has a year of two digits"),
        (["low", "high", "low"], "line 2, column 'day': 'low' is not a number"),
    ],
)
def test_what_numeric_cannot_read_is_refused(files, cells, cause):
    assert cause in refusal(files.train, with_first_column("day", cells), numeric=("day",))


def test_categories_and_labels_are_found_in_another_spelling(cli):
    cli("fit", CASES / "true_false.csv", "--categorical", "member", "--model", "knn", "-o", "m.h5")
    result = cli("predict", "m.h5", CASES / "true_false_excel.csv")
    assert "'TRUE' as 'True'" in result.err and "error 0.0000" in result.err and "never saw" not in result.err


def test_a_respelt_text_must_match_exactly_one(files):
    trained_on = "c,class\nMale,<=50K\nhid,>50K\nhId,>50K\nMale,>50K\n"
    block = files.query("c,class\nmale,<=50K.\nM ale!,> 50k\nHID,>50K\nhid,>50\n", trained_on)
    assert (block.values[:, 0].tolist(), block.labels.tolist()) == ([0, 0, -1, 2], [0, 1, 1, -2])
    assert "1 row: 'HID' (line 4)" in files.warnings


def test_own_spellings_of_a_gap(files):
    content = "x,y,c,class\nnot done,ND,u,a\n-999.0,2,-999,b\n1,nd,v,a\n5,7,u,b\n2,3,v,-999\n4,1,v,a\n"
    table = files.train(content, na=("-999", "Not done", "ND"))
    expected = [[np.nan, np.nan, 1], [np.nan, 2, 0], [1, np.nan, 2], [5, 7, 1], [4, 1, 2]]
    np.testing.assert_array_equal(table.values, expected)
    np.testing.assert_array_equal(np.delete(files.blocks(content, table.schema)[0].values, 4, 0), expected)
    assert files.train("x,class\n0,0\n2,1\n5,0\n", na=("0",)).schema.classes == ("0", "1")


def test_readings_beyond_a_limit(files):
    assert files.train((CASES / "below_limit.csv").read_bytes()).values[:2, 0].tolist() == [0.025, 0.07]
    assert "half the limit" in files.notes
    content = "a;b;class\n<0,5;> 5;p\n≤1;>=7;q\n0,75;2;p\n<0,5;3;q\n"
    for read in (files.train, lambda content: files.query(content, content)):
        assert read(content).values.tolist() == [[0.25, 5], [0.5, 7], [0.75, 2], [0.25, 3]]
        assert "5 such cells" in files.notes
    assert files.train("<0.5,a\n0.75,b\n2,a\n").values.tolist() == [[0.25], [0.75], [2]]


@pytest.mark.parametrize("levels", [["<30", ">=30"], ["<30", "30-39", ">39"]])
def test_bands_are_categories(files, levels):
    assert files.train(with_first_column("age", levels * 2)).schema.features[0].categories == tuple(sorted(levels))


def test_a_group_is_neither_feature_nor_id(files):
    content = with_first_column("sample_id", ["k1", "k2", "k3", "07"])
    table = files.train(content, group="sample_id")
    assert (table.groups, table.schema.group, table.ids, names(table)) == (
        ("k1", "k2", "k3", "07"),
        "sample_id",
        None,
        ["x"],
    )
    for query, groups in (("x,Sample_ID\n1,m\n", ("m",)), ("m,1.5\n", ("m",)), ("x\n1\n", None), ("1.5\n", None)):
        (block,) = files.blocks(query, table.schema)
        assert (block.groups, block.ids) == (groups, None)
    assert files.blocks("x,oil\n1,m\n", table.schema, group="oil")[0].groups == ("m",)
    assert "line 3, column 'sample_id': the group is missing" in refusal(
        files.train, content.replace("k2", ""), group="1"
    )
    assert "both `label` and `group`" in refusal(files.train, CLEAN, label="class", group="class")


def test_a_column_of_subjects_may_mix_numbers_and_words(files):
    table = files.train(with_first_column("patient", [206, "207a", 208, 209] * 3))
    assert table.schema.features[0].categories == ("206", "207a", "208", "209")


def test_tiny_values_are_standardised_like_any_others(cli):
    values, labels = np.linspace(1, 2, 30) + np.repeat([0, 5], 15), "a" * 15 + "b" * 15
    answers = []
    for scale in (1, 1e-170):
        cli("fit", write_table("t.csv", values * scale, labels), "--model", "knn", "--seed", 1, "-o", "m.h5")
        answers.append(cli("predict", "m.h5", "t.csv").numbers())
    assert answers[1] == pytest.approx(answers[0]) and answers[0][0, 0] > 0.8
