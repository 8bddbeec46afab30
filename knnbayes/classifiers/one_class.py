"""`--one-class`: there is nothing to tell apart, so all that such a model can say is how novel a row is."""

from typing import Any, Self

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.findings import Finding
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, quoted

_FEWEST_UNITS = 5


class OneClass(Classifier):
    """It gives its class the probability 1."""

    stored_as = "one_class"
    held_out_by = "leaving out {unit}s"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        units = len(np.unique(job.rows.units()))
        size = counted(units, "row" if job.rows.groups is None else "group")
        name = quoted(job.class_names[0])
        if units < _FEWEST_UNITS:
            raise InputError(f"`one_class` {name} has {size}, and at least {_FEWEST_UNITS} are needed")
        finding = Finding(
            "one class",
            f"Learned from the {size} of the class {name} alone.",
            remedy="predict gives each row's novelty, and with `reject` says which are not of this class, "
            f"at a rate of false alarms down to {1 / (units + 1):.2g}.",
        )
        return cls(job.rows, job.settings), Diagnostics(method="one-class", findings=(finding,))

    def probabilities(self, queries: Floats) -> Floats:
        return np.ones((len(queries), 1))

    def influence(self, queries: Floats) -> Any:
        return np.full((len(queries), len(self.rows.labels)), 1 / len(self.rows.labels))

    def held_out(self, chosen: Ints) -> Floats:
        return np.ones((len(chosen), 1))

    def check(self) -> None:
        if self.rows.class_count != 1:
            raise ValueError("it is a one-class model with several classes")

    def description(self, diagnostics: Diagnostics) -> str:
        return "their distance from the rows of one class"
