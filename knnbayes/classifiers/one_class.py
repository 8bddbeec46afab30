"""`--one-class`: there is nothing to tell apart, so all that such a model can say is how novel a row is."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.rows import Rows
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record


@dataclass(frozen=True)
class OneClass(Classifier):
    """It is its own predictor, and gives its class the probability 1."""

    row_count: int

    held_out_by: ClassVar[str] = "leaving out {unit}s"

    @classmethod
    def fit(cls, job: Job) -> "OneClass":
        job.findings.method = "one-class"
        return cls(len(job.rows.labels))

    def predictor(self, rows: Rows) -> "OneClass":
        return self

    def probabilities(self, queries: Floats) -> Floats:
        return np.ones((len(queries), 1))

    def draws(self, queries: Floats) -> Floats:
        return np.ones((len(queries), 1, 1))

    def influence(self, queries: Floats) -> Floats:
        return np.full((len(queries), self.row_count), 1 / self.row_count)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        return np.ones((len(chosen), 1))

    def record(self) -> Record:
        return {}

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> "OneClass":
        if rows.class_count != 1:
            raise ValueError("it is a one-class model with several classes")
        return cls(len(rows.labels))

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        return {}
