"""A plane through the training rows, on which predictions can be drawn."""

from dataclasses import dataclass

import numpy as np

from knnbayes.pipeline.model import StoredModel
from knnbayes.support.arrays import Floats

_MOST_ROWS = 1_000


@dataclass(frozen=True)
class Plane:
    """The place p on the page is the point `origin + p @ axes` among the prepared points."""

    origin: Floats
    axes: Floats
    places: Floats
    """Of the rows that are shown."""
    labels: np.ndarray
    names: tuple[str, str]
    is_whole_space: bool


def plane_of(model: StoredModel) -> Plane:
    """The two features themselves if that is all there are, or else the first two principal components."""
    training, fitted = model.training, model.fitted
    shown = np.linspace(0, len(training.labels) - 1, min(len(training.labels), _MOST_ROWS)).astype(int)
    features, labels = training.schema.features, training.schema_labels[shown]
    if len(features) == 2 and not any(f.categories for f in features) and not fitted.preparation.unit_length:
        corners = fitted.preparation.apply(np.array([[0.0, 0], [1, 0], [0, 1]]))
        names = features[0].name, features[1].name
        return Plane(corners[0], corners[1:] - corners[0], training.values[shown], labels, names, True)
    points = fitted.rows.points[shown]
    centre, axes = points.mean(axis=0), np.zeros((2, points.shape[1]))
    components = np.linalg.svd(points - centre, full_matrices=False)[2][:2]
    axes[: len(components)] = components
    return Plane(
        centre, axes, (points - centre) @ axes.T, labels, ("Principal component 1", "Principal component 2"), False
    )
