"""Whether training gives a basis for answering new rows: a table is refused, or a row gets no call, if it does not."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from knnbayes.findings import Finding, warning
from knnbayes.model import Model
from knnbayes.pipeline.cases import Cases, add_rows
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import RowTally, counted, listed
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.fences import Fences, fit_fences
from knnbayes.uncertainty.novelty import PlainNovelty, fit_residual

_MOST_BLAMED = 0.02
"""The share of a row's cells. One wild gene among thousands leaves a basis, and is only taken as missing."""
_ROWS_AT_ONCE = 4_096
_FAR = 2.0
"""One row in n + 1 is further out than any of the n training rows by chance, so it takes twice that distance."""
_FAR_IN_SPREADS = 1.5
_FEWEST_VALUES = 5
_FEWEST_SPECTRA = 20


def fences_of(model: Model) -> Fences:
    """Of the values as the model sees them. Later dates are what a model in use should expect."""

    def make() -> Fences:
        training = model.training
        is_measured = np.array([each.is_number for each in training.schema.features])
        fences = fit_fences(model.preparation.preprocessed(training.values), is_measured)
        spectrum = list(training.schema.spectrum)
        fences.tiny[spectrum] = fences.small[spectrum] = 0  # A baseline may come near 0 anywhere.
        return fences

    return model.once("fences", make)


def refusing_other_scales(model: Model, check: TableCheck, blocks: Iterable[QueryBlock]) -> Iterator[QueryBlock]:
    """The first block is judged before it is passed on. In later ones, rows on another scale get no call."""
    for number, block in enumerate(blocks):
        if not number and len(block.values) > 1:
            crossed = fences_of(model).crossed_by(model.preparation.preprocessed(block.values))
            # A column that is held at a few values is no sample, and nor is the start of one that a table is sorted by.
            rises = np.diff(block.values, axis=0)
            is_sorted = ((rises > 0).sum(axis=0) * (rises < 0).sum(axis=0) == 0) & (len(rises) > _ROWS_AT_ONCE / 4)
            is_held = (np.diff(np.sort(block.values, axis=0), axis=0) > 0).sum(axis=0) < _FEWEST_VALUES
            if found := check.other_scales(crossed.mean(axis=0) > 0.5, is_sorted | is_held):
                raise InputError(
                    f"{found.found} Convert to the units of the training table. For a new instrument or site, bring "
                    "the model to it with update. To take the values as they stand, give `extrapolate`"
                )
        yield block


class Basis:
    """Each row is judged by itself. The rows without a basis are counted over all the blocks of a table."""

    def __init__(self, model: Model, extrapolate: bool, noun: str = "row") -> None:
        self._model = model
        self._extrapolate = extrapolate
        self._noun = noun
        self._blamed = np.zeros(len(model.features), bool)
        self._rows = RowTally("line")
        self._seen = 0

    def judge(self, block: QueryBlock, cases: Cases) -> tuple[Cases, Flags, Flags]:
        """The cases to answer, which of them get no call, and which of those have no cell to blame for it."""
        cases, is_wild = self._without_wild_cells(cases)
        is_unfounded = is_wild | self._is_far(cases)
        add_rows(self._rows, block, is_unfounded, self._seen)
        self._seen += len(is_unfounded)
        has_no_call = is_unfounded & (not self._extrapolate)
        return cases, has_no_call, has_no_call & ~is_wild

    def _without_wild_cells(self, cases: Cases) -> tuple[Cases, Flags]:
        """With the cells beyond the fences as gaps, and which cases have too many of them for a call."""
        crossed = fences_of(self._model).crossed_by(self._model.preparation.preprocessed(cases.values))
        if not crossed.any():
            return cases, np.zeros(len(cases.sizes), bool)
        self._blamed |= crossed.any(axis=0)
        is_wild = Cases(crossed * 1.0, cases.sizes).means(_has_wild_cells, _ROWS_AT_ONCE) >= 0.5
        return cases if self._extrapolate else replace(cases, values=np.where(crossed, np.nan, cases.values)), is_wild

    def _is_far(self, cases: Cases) -> Flags:
        """Much further from the training rows than any of those is from the rest, or a spectrum of another shape."""
        measures = self._model.once("distances", self._distances)

        def is_beyond(values: Floats) -> Floats:
            points = self._model.preparation.apply(values)
            is_whole = ~np.isnan(values).any(axis=1)  # The stand-in for a gap would make an ordinary row look strange.
            return is_whole * np.any([distance(points) > limit for distance, limit in measures], axis=0) * 1.0

        return cases.means(is_beyond, _ROWS_AT_ONCE) >= 0.5

    def _distances(self) -> list[tuple[Callable[[Floats], Floats], float]]:
        """Each with its limit. Rows that lie densely, or all have twins, do not show how far an ordinary one may be."""
        model = self._model
        rows, metric = model.rows, model.settings.distance
        novelty = PlainNovelty(rows, metric, model.nearest_distances)
        spread = float(np.linalg.norm(rows.points.std(axis=0), 1 if metric == "manhattan" else 2))
        measures: list[Any] = [(novelty.scores, max(_FAR * novelty.held_out.max(), _FAR_IN_SPREADS * spread))]
        if model.training.schema.spectrum and model.training.unit_count >= _FEWEST_SPECTRA:
            residual, held_out = fit_residual(rows)
            measures.append((residual, max(_FAR * held_out.max(), 1e-6 * spread)))
        return measures

    def findings(self) -> list[Finding]:
        columns = tuple(compress(self._model.features, self._blamed))
        cells = f"Values far outside the training range of {listed(columns)} count as missing." * bool(columns)
        remedy = "Check them, or give `extrapolate` to take every value as it stands."
        if not self._rows.count:
            return [Finding("wild values", cells, "", remedy, columns)] if columns and not self._extrapolate else []
        rows = f"{counted(self._rows.count, self._noun)} ({self._rows.places})"
        if self._extrapolate:
            found = f"Training gives no basis for the answers to {rows}, far outside the training rows"
            return [warning("extrapolated", found + f" in {listed(columns)}" * bool(columns) + ".", columns=columns)]
        return [
            warning("no call", f"There is no call for {rows}, far outside the training rows.", cells, remedy, columns)
        ]


def _has_wild_cells(crossed: Floats) -> Floats:
    return 1.0 * (crossed.mean(axis=1) >= _MOST_BLAMED)
