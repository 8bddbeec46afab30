"""All that a model file holds."""

from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.potts.conditional import FieldClassifier
from knnbayes.features.dataset import Training
from knnbayes.pipeline.fitted import Fitted
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints


@dataclass(frozen=True)
class StoredModel:
    settings: Settings
    seed: int
    training: Training
    fitted: Fitted
    held_out_rows: Ints
    """All the training rows, or an evenly spaced sample of a large table."""
    held_out: Floats
    """The probability of each such row's own class, had its label been unknown."""
    nearest_distances: Floats
    """From training rows to the nearest other row, sorted."""

    def draws(self) -> dict[str, np.ndarray]:
        """Posterior draws by parameter, each (chain, draw). `auto` and `knn` have none."""
        classifier = self.fitted.classifier
        return classifier.posterior.parameters() if isinstance(classifier, FieldClassifier) else {}

    def check(self) -> None:
        """Raise ValueError unless the parts fit one another."""
        self.training.check()
        self.fitted.check(len(self.training.schema.features))
        rows = self.fitted.rows
        if not (
            np.array_equal(rows.labels, self.training.labels)
            and rows.class_count == self.training.class_count
            and self.held_out.shape == rows.labels[self.held_out_rows].shape == (len(self.held_out),)
            and self.nearest_distances.ndim == 1
            and len(self.nearest_distances)
        ):
            raise ValueError("its fit does not belong to its training rows")
