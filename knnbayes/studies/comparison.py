"""The result of a cross-validation, and each table that is made of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.pipeline.results import Prediction, renamed_inputs
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.performance import Performance
from knnbayes.studies.runner import gathered
from knnbayes.studies.subgroups import Subgroups
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.estimates import Estimate

Columns = dict[str, Any]
Figures = dict[str, Estimate]
"""One line of a table."""
_SCORES = ("error", "brier", "log_loss", "auc", "balanced_error", "calibration_error")
CALIBRATION_FIGURES = ("calibration_slope", "calibration_intercept", "observed_over_expected")
_LATER_FIGURES = ("average_precision", "sensitivity", "specificity")
_FIRST_COLUMNS = (
    *("error", "error_se", "brier", "log_loss", "brier_se", "log_loss_se"),
    *("auc", "balanced_error", "calibration_error", "chance_error", "chance_brier", "brier_gap", "brier_gap_se"),
)


@dataclass(frozen=True)
class Comparison:
    """Each test of a row is a case."""

    training: Training
    splits: Splits
    names: list[tuple[str, str]]
    """Each model's name and method."""
    rows: Ints
    split_numbers: Ints
    by_size: dict[int, list[Performance]]
    """Of each model, by the mean number of rows that it was trained on, in rising order."""
    first_outcomes: list[Outcome]
    """Of the first model on each split, with what the probe measured."""
    permutation_p: Floats | None
    """For each model."""
    subgroups: Subgroups | None = None
    table: LabelledTable | None = None
    """As it was read, with any columns to keep."""

    @property
    def performances(self) -> list[Performance]:
        """Of each model, trained on all that the splits allow."""
        return self.by_size[max(self.by_size)]

    @property
    def titles(self) -> list[str]:
        """What to call the models in a sentence or a legend."""
        models = [model for model, _ in self.names]
        return [model if models.count(model) == 1 else f"{model}:{method}" for model, method in self.names]

    def scores(self) -> Columns:
        columns = self._stacked([_score_columns([line]) for line in _figures(self.performances)])
        return columns if self.permutation_p is None else columns | {"permutation_p": self.permutation_p}

    def per_subgroup(self) -> Columns:
        """Guessing and the best model are the subgroup's own."""
        if self.subgroups is None:
            raise InputError("`per_subgroup` needs `subgroup`, which says how to divide the rows")
        _, names, codes = self.subgroups
        tested, sizes = np.unique(codes[np.unique(self.rows)], return_counts=True)
        parts = [_figures([model.subset(codes[self.rows] == code) for model in self.performances]) for code in tested]
        subgroups = {"subgroup": np.array(names, object)[tested], "rows": sizes}
        return self._stacked([subgroups | _score_columns(lines) for lines in zip(*parts, strict=True)])

    def learning_curve(self) -> Columns:
        tables = []
        for by_size in zip(*self.by_size.values(), strict=True):
            lines = [{"error": each.error(), "brier": each.brier()} for each in by_size]
            tables.append({"rows": list(self.by_size)} | _spelt_out(lines, lines[0]))
        return self._stacked(tables)

    def per_class(self) -> Columns:
        sizes = np.bincount(self.training.labels[np.unique(self.rows)], minlength=len(self._classes))
        classes = {"class": self._classes, "rows": sizes}
        return self._stacked([classes | _spelt_out(each.by_class, each.by_class[0]) for each in self.performances])

    def verdict(self) -> str:
        """Whether the best model is clearly better than the next, which for a lone model is guessing."""
        ranked = sorted(zip(self.titles, self.performances, strict=True), key=lambda pair: pair[1].brier().value)
        ranked.append(("guessing", self.performances[0].guessing()))
        winner, best = ranked[0]
        rival, second = ranked[1]
        gap = second.brier_gap(best)
        return (
            f"{winner} is {'clearly' if gap.lower > 0 else 'not clearly'} better than {rival}: its Brier score is "
            f"{'higher' if gap.value < 0 else 'lower'} by {abs(gap.value):.2g}, "
            f"with a standard error of {gap.se:.2g}."
        )

    def confusion(self) -> Columns:
        headings = [f"predicted_{name}" for name in self._classes]
        counts = [dict(zip(headings, each.confusion().T, strict=True)) for each in self.performances]
        return self._stacked([{"truth": self._classes} | columns for columns in counts])

    def predictions(self) -> Columns:
        """With the columns that were kept from the table."""
        repeats, folds = np.divmod(self.split_numbers, self.splits.folds)
        order = np.lexsort((self.training.row_numbers[self.rows], repeats))
        rows = self.rows[order]
        ids = np.array(self.training.row_names(rows), object)
        cases = {"repeat": repeats[order] + 1, "fold": folds[order] + 1, "id": ids}
        kept = {}
        if self.table:
            places = self.table.row_numbers.searchsorted(self.training.row_numbers[rows])
            kept = {name: np.array(cells, object)[places] for name, cells in self.table.kept.items()}
        classes = self.training.schema.classes
        tables = []
        for each in self.performances:
            labels = self._classes[each.predicted[order]]
            prediction = Prediction(classes=classes, labels=labels, probabilities=each.probabilities[order])
            results = {"truth": self._classes[each.truth[order]]} | prediction.columns()
            tables.append(cases | renamed_inputs(kept, dict.fromkeys(["model", "method", *cases, *results])) | results)
        return self._stacked(tables)

    def k_curve(self) -> Columns:
        """Up to the largest k that every split has."""
        outcomes = self.first_outcomes
        if "errors" not in outcomes[0]:
            raise InputError("the error at each k was not measured: call validate() with `k_curve=True`")
        length = min(len(outcome["errors"]) for outcome in outcomes)
        curves = [outcome["errors"][:length] for outcome in outcomes]
        return {"k": np.arange(1, length + 1), "error": np.average(curves, 0, np.bincount(self.split_numbers))}

    @property
    def _classes(self) -> np.ndarray:
        return np.array(self.training.schema.classes, object)

    def _stacked(self, tables: list[Columns]) -> Columns:
        """A table for each model as one, with the columns `model` and `method` in front."""
        lines = len(next(iter(tables[0].values())))
        models, methods = np.repeat(np.array(self.names, object), lines, axis=0).T
        return {"model": models, "method": methods} | {name: gathered(tables, name) for name in tables[0]}


def _figures(models: list[Performance]) -> list[Figures]:
    """Of each model, in the order of the columns."""
    best = min(models, key=lambda model: model.brier().value)
    guess = best.guessing()
    lines = []
    for model in models:
        line = {name: getattr(model, name)() for name in (*_SCORES, *CALIBRATION_FIGURES, "average_precision")}
        line |= {"chance_error": guess.error(), "chance_brier": guess.brier(), "brier_gap": model.brier_gap(best)}
        if model.costs is not None:
            line["cost"] = model.cost()
        if model.thresholds is not None:
            line |= {name: model.by_class[model.positive][name] for name in ("sensitivity", "specificity")}
        lines.append(line)
    return lines


def _score_columns(lines: Sequence[Figures]) -> Columns:
    """Scripts rely on this order: the first columns, and then each run of figures followed by their intervals."""
    with_errors = _spelt_out(lines, lines[0], ["se"])
    columns = {name: with_errors[name] for name in _FIRST_COLUMNS}
    scores = [name for name in lines[0] if name not in CALIBRATION_FIGURES + _LATER_FIGURES]
    for names in scores, CALIBRATION_FIGURES, _LATER_FIGURES:
        columns |= _spelt_out(lines, [name for name in names if name in lines[0]])
    return columns


def _spelt_out(lines: Sequence[Figures], names: Collection[str], parts: Sequence[str] = ("lower", "upper")) -> Columns:
    """These figures' values under their own names, and then their other parts, as in `error_lower`."""
    values = {name: [line[name].value for line in lines] for name in names}
    return values | {
        f"{name}_{part}": [getattr(line[name], part) for line in lines] for name in names for part in parts
    }
