"""The score of `predict` and `bootstrap` on a table that has labels. It counts only what training did not have."""

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.pipeline.results import Prediction, losses
from knnbayes.support.messages import counted
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import QueryBlock


class Scorecard:
    """Whether repeats of training rows are more than chance is known only at the end, so each kind has its own sums."""

    def __init__(self, check: TableCheck, positive: int | None = None) -> None:
        """With a `positive` class, its sensitivity and specificity are told too."""
        self._check = check
        self._positive = positive
        self._sums = np.zeros((3, 8))
        """For each of `TableCheck.familiarity`: the rows scored and their weight, their three losses, and the weights
        of the positive rows, of those among them that were found, and of the false alarms."""
        self._labelled = np.zeros(2, int)
        """Rows of the model's classes, and of others."""
        self._uncalled = 0
        self._refused: np.ndarray | None = None
        """Of those, under `reject`."""

    def add(self, block: QueryBlock, prediction: Prediction) -> None:
        if (truth := block.labels) is None:
            return
        scored = (truth != NO_LABEL) & np.not_equal(prediction.labels, None)  # type: ignore[call-overload]
        self._uncalled += int(np.sum((truth != NO_LABEL) & ~scored))
        kinds = np.array([truth >= 0, truth == UNSEEN_CLASS])
        self._labelled += kinds.sum(axis=1)
        if prediction.novel is not None:
            self._refused = (kinds & prediction.novel).sum(axis=1) + (0 if self._refused is None else self._refused)
        if len(prediction.classes) > 1:
            places = {name: place for place, name in enumerate(prediction.classes)}
            predicted = np.array([places[name] for name in prediction.labels[scored]], int)
            weights = np.ones(len(predicted)) if block.weights is None else block.weights[scored]
            is_positive, is_called = truth[scored] == self._positive, predicted == self._positive
            calls = np.column_stack([is_positive, is_positive & is_called, is_called & ~is_positive])
            each = np.hstack([losses(prediction.probabilities[scored], truth[scored], predicted), calls])
            terms = np.column_stack([np.ones(len(weights)), weights, weights[:, None] * each])
            self._sums += np.eye(3)[self._check.familiarity(block)[scored]].T @ terms

    def report(self, unit: str = "row") -> None:
        noun = f"labelled {unit}"
        if self._refused is not None:
            kinds = "the model's classes", "other classes"
            for refused, count, kind in zip(self._refused.tolist(), self._labelled.tolist(), kinds, strict=True):
                if count:
                    found = f"Refused {refused:,} of {counted(count, noun)} of {kind} ({refused / count:.1%})"
                    tell(Finding("score", found))
        count, weight, *totals, positives, hits, alarms = self._sums[: self._check.least_known()].sum(axis=0)
        if weight:
            error, brier, log_loss = np.divide(totals, weight)
            rows = counted(int(count), noun) + " with a call" * bool(self._uncalled)
            rows += " that training did not have" * bool(count < self._sums[:, 0].sum())
            tell(Finding("score", f"On {rows}: error {error:.4f}, Brier score {brier:.4f}, log loss {log_loss:.4f}"))
        if 0 < positives < weight:
            rates = f"sensitivity is {hits / positives:.1%} and the specificity {1 - alarms / (weight - positives):.1%}"
            tell(Finding("score", f"On those, the {rates}."))
