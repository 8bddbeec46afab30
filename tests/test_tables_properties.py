"""Seeded property tests of the readers and the writer."""

import csv
import gzip
import io

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from knnbayes.support.errors import InputError
from tests.test_tables_support import CLEAN, files_fixture, names  # noqa: F401
from tests.test_tables_writing import written

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
LABELS = ["a", "B b", "é", "None", "-1", "01", "=1+1", "x,y", "x;y", 'say "x"', "#1"]


@st.composite
def tables(draw):
    width = draw(st.integers(1, 4))
    number = st.floats(-1e6, 1e6).map(lambda value: round(value, 2)) | st.just(np.nan)
    rows = draw(st.lists(st.lists(number, min_size=width, max_size=width), min_size=1, max_size=8))
    rows.insert(draw(st.integers(0, len(rows))), [0.25] * width)
    classes = draw(st.lists(st.sampled_from(LABELS), min_size=2, max_size=2, unique=True))
    return np.array(rows), [classes[row % 2] for row in range(len(rows))]


@seeded
@given(
    table=tables(),
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Results\n\n", "# a comment\n"]),
    has_header=st.booleans(),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_any_dialect_gives_the_table_back(
    files, table, separator, decimal, line_end, quoting, encoding, title, has_header, pack
):
    values, labels = table
    assume(has_header or values.shape[1] > 1 or (separator, decimal) != (" ", ","))  # `0,5 a` is also valid CSV.
    header = [f"x {index}" for index in range(values.shape[1])]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    if has_header:
        writer.writerow([*header, "kind"])
    for row, label in zip(values.tolist(), labels, strict=True):
        writer.writerow([*("NA" if np.isnan(value) else repr(value).replace(".", decimal) for value in row), label])
    content = pack((title + text.getvalue()).encode(encoding))

    read = files.train(content)
    np.testing.assert_array_equal(read.values, values)
    assert [read.schema.classes[code] for code in read.labels] == labels
    assert not has_header or names(read) == header
    (block,) = files.blocks(content, read.schema)
    np.testing.assert_array_equal(block.values, values)
    np.testing.assert_array_equal(block.labels, read.labels)


PIECES = [*',;\t "#-.\n\n\n', "\r", "1", "2.5", "1,234", "a", "class", "id", "length", "NA", "inf", "sep=", "\0", "é"]


@seeded
@given(
    start=st.integers(0, len(CLEAN)),
    length=st.integers(0, len(CLEAN)),
    noise=st.lists(st.sampled_from(PIECES), max_size=20).map("".join).map(str.encode) | st.binary(max_size=20),
    header=st.sampled_from([None, True, False]),
)
def test_a_damaged_table_is_read_or_refused_in_one_line(files, start, length, noise, header):
    content = CLEAN.encode()[:start] + noise + CLEAN.encode()[start + length :]
    for read in (files.train, files.query):
        try:
            assert not np.isinf(read(content, header=header).values).any()
        except InputError as error:
            assert "\n" not in str(error)


@seeded
@given(st.lists(st.tuples(st.text(max_size=8), st.floats(-1e300, 1e300)), max_size=6), st.booleans())
def test_written_rows_parse_back(rows, verbatim):
    texts, numbers = [text for text, _ in rows], np.array([number for _, number in rows])
    header, *parsed = csv.reader(io.StringIO(written({"t": texts, "p": numbers}, verbatim=verbatim), newline=""))
    assert header == ["t", "p"]
    np.testing.assert_allclose([float(number) for _, number in parsed], numbers, rtol=1e-9)
    for (field, _), text in zip(parsed, texts, strict=True):
        assert field == text or (not verbatim and field == "'" + text)
        assert verbatim or not field.startswith(("=", "@", "\t", "\r"))
