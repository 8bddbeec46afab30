"""The result of a cross-validation, and each table that is made of it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.pipeline.results import Prediction, renamed_inputs
from knnbayes.store.checkpoint import Outcome
from knnbayes.studies.performance import Performance
from knnbayes.studies.subgroups import Subgroups
from knnbayes.support.arrays import Floats, Ints
from knnbayes.tables.schema import LabelledTable
from knnbayes.uncertainty.estimates import Estimate

Columns = dict[str, Any]
Figures = dict[str, list[Estimate]]
"""Each figure, by name, for each line of a table."""
_OWN_FIGURES = ("error", "brier", "log_loss", "auc", "balanced_error", "calibration_error", "average_precision")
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
    errors_by_k: Floats | None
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

    @cached_property
    def figures(self) -> Figures:
        return _figures(self.performances)

    def scores(self) -> Columns:
        columns = self._name_columns(1) | _score_columns(self.figures)
        return columns if self.permutation_p is None else columns | {"permutation_p": self.permutation_p}

    def subgroup_figures(self) -> tuple[Columns, Figures]:
        """The columns that name each line, and its figures. Guessing and the best model are the subgroup's own."""
        subgroups = self.subgroups
        assert subgroups is not None
        codes = subgroups.codes[self.rows]
        tested = np.unique(codes)
        parts = [_figures([model.subset(codes == code) for model in self.performances]) for code in tested]
        models = len(self.names)
        figures = {name: [part[name][place] for place in range(models) for part in parts] for name in parts[0]}
        lines = {
            "subgroup": np.tile(np.array(subgroups.names, object)[tested], models),
            "rows": np.tile(np.bincount(subgroups.codes[np.unique(self.rows)])[tested], models),
        }
        return self._name_columns(len(tested)) | lines, figures

    def per_subgroup(self) -> Columns:
        lines, figures = self.subgroup_figures()
        return lines | _score_columns(figures)

    def learning_curve(self) -> Columns:
        lines = [models[place] for place in range(len(self.names)) for models in self.by_size.values()]
        figures = {"error": [each.error() for each in lines], "brier": [each.brier() for each in lines]}
        sizes = {"rows": np.tile(list(self.by_size), len(self.names))}
        return self._name_columns(len(self.by_size)) | sizes | _spelt_out(figures, "value", "lower", "upper")

    def per_class(self) -> Columns:
        classes = self.training.schema.classes
        found = [figures for model in self.performances for figures in model.by_class]
        sizes = np.bincount(self.training.labels[np.unique(self.rows)], minlength=len(classes))
        tested = {"class": np.array(classes * len(self.names), object), "rows": np.tile(sizes, len(self.names))}
        figures = {name: [each[name] for each in found] for name in found[0]}
        return self._name_columns(len(classes)) | tested | _spelt_out(figures, "value", "lower", "upper")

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
        classes = self.training.schema.classes
        counts = np.vstack([each.confusion() for each in self.performances])
        predicted = {f"predicted_{name}": counts[:, place] for place, name in enumerate(classes)}
        return self._name_columns(len(classes)) | {"truth": classes * len(self.names)} | predicted

    def predictions(self) -> Columns:
        """With the columns that were kept from the table."""
        classes = self.training.schema.classes
        times = len(self.names)
        repeats, folds = np.divmod(self.split_numbers, self.splits.folds)
        order = np.lexsort((self.training.row_numbers[self.rows], repeats))
        names = np.array(classes, object)
        cases = {
            "repeat": np.tile(repeats[order] + 1, times),
            "fold": np.tile(folds[order] + 1, times),
            "id": self.training.row_names(self.rows[order]) * times,
        }
        truth = np.tile(names[self.performances[0].truth[order]], times)
        labels = np.concatenate([names[each.predicted[order]] for each in self.performances])
        stacked = np.concatenate([each.probabilities[order] for each in self.performances])
        prediction = Prediction(classes=classes, labels=labels, probabilities=stacked)
        before = self._name_columns(len(order)) | cases
        after = {"truth": truth} | prediction.columns()
        kept: Columns = {}
        if table := self.table:
            places = np.searchsorted(table.row_numbers, self.training.row_numbers[self.rows[order]])
            kept = {name: [cells[place] for place in places] * times for name, cells in table.kept.items()}
        return before | renamed_inputs(kept, before | after) | after

    def k_curve(self) -> Columns:
        assert self.errors_by_k is not None
        return {"k": np.arange(1, len(self.errors_by_k) + 1), "error": self.errors_by_k}

    def _name_columns(self, times: int) -> Columns:
        """The columns `model` and `method`, for a table with so many lines for each model."""
        models, methods = np.repeat(np.array(self.names, object), times, axis=0).T
        return {"model": models, "method": methods}


def _figures(models: list[Performance]) -> Figures:
    """Each figure for each model, in the order of the columns."""
    figures = {name: [getattr(model, name)() for model in models] for name in _OWN_FIGURES}
    best = models[int(np.argmin([brier.value for brier in figures["brier"]]))]
    guess = models[0].guessing()
    figures["chance_error"] = [guess.error()] * len(models)
    figures["chance_brier"] = [guess.brier()] * len(models)
    figures["brier_gap"] = [model.brier_gap(best) for model in models]
    if best.costs is not None:
        figures["cost"] = [model.cost() for model in models]
    figures |= {name: [getattr(model, name)() for model in models] for name in CALIBRATION_FIGURES}
    for name in ("sensitivity", "specificity") if best.thresholds is not None else ():
        figures[name] = [model.by_class[model.positive][name] for model in models]
    return figures


def _score_columns(figures: Figures) -> Columns:
    """Scripts rely on this order: the first columns, and then each run of figures followed by their intervals."""
    with_errors = _spelt_out(figures, "value", "se")
    columns = {name: with_errors[name] for name in _FIRST_COLUMNS}
    scores = [name for name in figures if name not in CALIBRATION_FIGURES + _LATER_FIGURES]
    for names in scores, CALIBRATION_FIGURES, _LATER_FIGURES:
        columns |= _spelt_out({name: figures[name] for name in names if name in figures}, "value", "lower", "upper")
    return columns


def _spelt_out(figures: Figures, *parts: str) -> Columns:
    """The figures' values under their own names, and then their other parts, as in `error_lower`."""
    pairs = sorted(product(figures, parts), key=lambda pair: pair[1] != "value")
    return {
        f"{name}_{part}".removesuffix("_value"): np.array([getattr(each, part) for each in figures[name]])
        for name, part in pairs
    }
