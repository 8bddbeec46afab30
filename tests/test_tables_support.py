"""The small table that the table tests rewrite in many ways, and helpers to read it."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from knnbayes.settings import Reading, TrainingReading
from knnbayes.support.errors import InputError
from knnbayes.tables.queries import read_queries
from knnbayes.tables.training import read_training

CASES = Path(__file__).parent / "cases"
HEADER = "length,width,class\n"
ROWS = "5.1,-0.25,a\n4.9,3,b\n1200.5,3.25,a\n6.5,2.5,b\n"
CLEAN = HEADER + ROWS
VALUES = [[5.1, -0.25], [4.9, 3], [1200.5, 3.25], [6.5, 2.5]]
LABELS = [0, 1, 0, 1]


class Files:
    """Writes a table and reads it. Keywords go to the Reading or to the reader, as their names say."""

    def __init__(self, folder, caplog):
        self.path, self._caplog = folder / "table.csv", caplog
        caplog.set_level(logging.INFO, logger="knnbayes")

    def _prepare(self, content, kind, options):
        self._caplog.clear()
        if content is not None:
            self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        return kind(**{key: options.pop(key) for key in kind.declarations() if key in options})

    def train(self, content, missing="impute", **options):
        options["missing"] = missing
        return read_training(self.path, self._prepare(content, TrainingReading, options), **options)

    def blocks(self, content, schema, **options):
        return list(read_queries(self.path, schema, self._prepare(content, Reading, options), **options))

    def query(self, content, trained_on=CLEAN, roles=None, **options):
        (block,) = self.blocks(content, self.train(trained_on, **(roles or {})).schema, **options)
        return block

    @property
    def notes(self):
        return self._caplog.text

    @property
    def warnings(self):
        return "\n".join(record.getMessage() for record in self._caplog.records if record.levelno >= logging.WARNING)


@pytest.fixture(name="files")
def files_fixture(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("knnbayes"), "propagate", True)
    return Files(tmp_path, caplog)


def refusal(read, *arguments, **options):
    """The message of the InputError, which must be one line."""
    with pytest.raises(InputError) as caught:
        read(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def case(name):
    return (CASES / name).read_bytes()


def names(table):
    return [feature.name for feature in table.schema.features]


def assert_clean(table):
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.labels.tolist() == LABELS


def lower_limit(monkeypatch, name, most):
    from knnbayes.tables import limits

    monkeypatch.setattr(limits, name, replace(getattr(limits, name), most=most))


def with_first_column(name, cells):
    rows = (f"{cell},{n * 7 % 5}.5,{'ab'[n % 2]}\n" for n, cell in enumerate(cells))
    return ("" if name is None else f"{name},x,class\n") + "".join(rows)
