"""What is said about rows to predict, and the columns in which it is written."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnbayes.findings import Finding
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.tables.schema import QueryBlock


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The training rows that weigh most in each prediction, heaviest first. Each array is (rows, neighbours)."""

    ids: np.ndarray
    classes: np.ndarray
    weights: Floats
    class_weights: Floats
    """(rows, classes): the share of the weight that all the training rows of each class carry."""


@dataclass(frozen=True, kw_only=True)
class Contributions:
    """Each row's `baseline` and `values` add up to its probability of the class that is `explained`."""

    explained: np.ndarray
    baseline: Floats
    features: tuple[str, ...]
    """The names of the features and bands, and last perhaps `others`."""
    values: Floats
    """(rows, features)."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Arrays have a row for each row predicted, and a column for each of `classes`. What was not asked for is None."""

    classes: tuple[str, ...]
    labels: np.ndarray
    """The predicted class, as text."""
    probabilities: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    sets: Flags | None = None
    novelty: Floats | None = None
    expected_cost: Floats | None = None
    explanation: Explanation | None = None
    novel: Flags | None = None
    """Which rows were rejected. Their label is None."""
    groups: tuple[str, ...] | None = None
    """The group of each answer, if there is one answer for each."""
    prevalence: dict[str, tuple[float, float, float]] | None = None
    """Each class's estimated share, and the ends of its interval."""
    kept: dict[str, list[str]] | None = None
    """The cells of the input columns that were asked for."""
    contributions: Contributions | None = None
    stamp: dict[str, str] | None = None
    """`model_id` and `knnbayes_version`."""
    id_column: str | None = None
    ids: tuple[str, ...] | None = None
    findings: tuple[Finding, ...] = ()
    """All that there was to say of these rows. `Model.predict_blocks` only logs them."""

    def columns(self, ids: bool = False) -> dict[str, Any]:
        """The columns that `knnbayes predict` writes. `pandas.DataFrame` takes them as they are.

        ids: Whether to put the table's id column first, as the command does.
        """
        columns: dict[str, Any] = {"prediction": self.labels}
        if len(self.classes) > 1:
            columns |= {f"p_{name}": self.probabilities[:, place] for place, name in enumerate(self.classes)}
        if self.lower is not None and self.upper is not None:
            for place, name in enumerate(self.classes):
                columns[f"lower_{name}"] = self.lower[:, place]
                columns[f"upper_{name}"] = self.upper[:, place]
        if self.sets is not None:
            names = np.array([name.replace("\\", "\\\\").replace("|", "\\|") for name in self.classes], object)
            columns["set"] = ["|".join(names[members]) for members in self.sets]
        if self.novelty is not None:
            columns["novelty"] = self.novelty
        if self.expected_cost is not None:
            columns["expected_cost"] = self.expected_cost
        if self.explanation is not None:
            for place in range(self.explanation.weights.shape[1]):
                columns[f"neighbour_{place + 1}_id"] = self.explanation.ids[:, place]
                columns[f"neighbour_{place + 1}_class"] = self.explanation.classes[:, place]
                columns[f"neighbour_{place + 1}_weight"] = self.explanation.weights[:, place]
            columns["neighbours_weight"] = self.explanation.weights.sum(axis=1)
            columns |= {f"weight_{name}": self.explanation.class_weights[:, at] for at, name in enumerate(self.classes)}
        if self.novel is not None:
            columns["novel"] = np.where(self.novel, "yes", "no").astype(object)
        if (shapley := self.contributions) is not None:
            columns |= {"explained": shapley.explained, "baseline": shapley.baseline}
            columns |= {f"contribution_{name}": shapley.values[:, at] for at, name in enumerate(shapley.features)}
        columns |= {name: [text] * len(self.labels) for name, text in (self.stamp or {}).items()}
        columns = renamed_inputs(self.kept or {}, columns) | columns
        return {unused_name(self.id_column, "id_", columns): self.ids} | columns if ids and self.id_column else columns


def renamed_inputs(kept: dict[str, Any], results: dict[str, Any]) -> dict[str, Any]:
    """Input columns, under names that no result has. One whose own name is free keeps it."""
    renamed: dict[str, Any] = {}
    for name, cells in kept.items():
        renamed[unused_name(name, "input_", {*results, *kept, *renamed}) if name in results else name] = cells
    return renamed


def unused_name(name: str, prefix: str, taken: Container[str]) -> str:
    while name in taken:
        name = prefix + name
    return name


def first_best(scores: Floats) -> Ints:
    """The column of each row's highest score. Of scores that differ only by rounding, the first wins."""
    top = scores.max(axis=1, keepdims=True)
    return np.argmax(scores >= top - 1e-12 * np.abs(top), axis=1)


def plain_prediction(
    classes: tuple[str, ...], block: QueryBlock, probabilities: Floats, bounds: Floats | None = None
) -> Prediction:
    lower, upper = (None, None) if bounds is None else bounds
    return Prediction(
        classes=classes,
        labels=np.array(classes, object)[first_best(probabilities)],
        probabilities=probabilities,
        lower=lower,
        upper=upper,
        kept=block.kept or None,
        id_column=block.id_column,
        ids=block.ids,
    )


def losses(probabilities: Floats, truth: Ints, predicted: Ints | None = None) -> Floats:
    """(rows, 3): error, Brier score and log loss. A negative `truth` is a class that the model does not have."""
    own = np.where(truth >= 0, probabilities[np.arange(len(truth)), np.maximum(truth, 0)], 0.0)
    wrong = (first_best(probabilities) if predicted is None else predicted) != truth
    brier = np.maximum((probabilities**2).sum(axis=1) - 2 * own + 1, 0)
    return np.column_stack([wrong, brier, -np.log(np.maximum(own, 1e-15))])
