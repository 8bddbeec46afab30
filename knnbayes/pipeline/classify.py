"""`predict`, from top to bottom: probabilities, then intervals, sets, novelty, decisions and explanations."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.classifiers.bundle import Fitted
from knnbayes.pipeline.batches import Cases, by_group, joined, numbered, single_rows
from knnbayes.pipeline.cautions import Cautions, warn_of_weak_sets
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Explanation, Prediction, first_best, plain_prediction
from knnbayes.pipeline.screening import Screen
from knnbayes.pipeline.together import check_joint, joint_probabilities
from knnbayes.settings import check_posterior
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.wording import quoted
from knnbayes.support.workers import INLINE, Workers
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut, set_thresholds
from knnbayes.uncertainty.costs import cost_matrix
from knnbayes.uncertainty.intervals import POSTERIOR_CAVEAT, enclosing, interval_ends, interval_model
from knnbayes.uncertainty.pooling import fit_pool
from knnbayes.uncertainty.prevalence import estimate_shares, given_shares, shifted, shifted_held_out

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4_096
_DRAWN_CELLS_AT_ONCE = 1_000
_WEIGHTS_AT_ONCE = 2_000_000


class Forecaster:
    """Classes are in the order of their codes until a `Prediction` is made."""

    def __init__(self, model: StoredModel, request: Request, workers: Workers = INLINE) -> None:
        self._model, self._request, training, rows = model, request, model.training, model.fitted.rows
        self._workers = workers
        if request.joint:
            check_joint(model)
        self._codes, self._classes = training.class_codes, training.schema.classes
        self._costs = None if request.costs is None else cost_matrix(request.costs, self._classes)
        if request.explain > len(training.labels):
            raise InputError(f"--explain {request.explain} is more than the {len(training.labels)} training rows")
        self._drawn = self._interval_model(request.interval, workers) if request.interval else None
        is_own = self._drawn is model.fitted and model.fitted.classifier.has_confidence_draws()
        self._means_suffice = is_own and not (request.per_group or request.prevalence)

        chosen, self._trained = model.held_out_rows, rows.class_shares()
        self._held_out = HeldOut(model.held_out, rows.labels[chosen], rows.units()[chosen], np.ones(len(chosen)))
        self._pool = fit_pool(self._held_out, self._trained) if request.per_group else None
        if self._pool:
            self._held_out = self._pool.held_out(self._held_out)
            log.info(self._pool.note())
        self._ratios: Floats | None = None
        self._estimated: dict[str, tuple[float, float, float]] | None = None
        if request.prevalence and not isinstance(request.prevalence, str):
            self._shift_to(
                given_shares(request.prevalence, self._classes, self._trained[self._codes])[np.argsort(self._codes)]
            )

        self._screen, self._cautions = Screen(model, request, workers), Cautions(request)

    def answers(self, blocks: Iterable[QueryBlock]) -> Iterator[tuple[QueryBlock, Prediction]]:
        """Each block of rows with its prediction. Groups, joint answers and estimated shares need the whole table."""
        request = self._request
        if request.per_group or request.joint or request.prevalence == "estimate":
            cells = 100 * (len(self._classes) + request.explain)
            blocks = [joined(blocks, cells, "a prediction", "split the table")]
        thresholds = None
        for block in blocks:
            block, cases = self._groups(block) if request.per_group else (block, single_rows(block.values))
            summary = self._summary(self._drawn, cases) if self._drawn and self._means_suffice else None
            if summary is not None:
                probabilities = summary[0]
            elif request.joint:
                probabilities = joint_probabilities(self._model, block, request.seed, self._workers)
            else:
                probabilities = self._pooled(cases, self._model.fitted.probabilities, _ROWS_AT_ONCE)
            if request.prevalence == "estimate":
                self._estimate(probabilities, block)
            probabilities = self._shifted(probabilities)
            summary = self._summary(self._drawn, cases) if self._drawn and summary is None else summary
            bounds = None if summary is None else enclosing(summary[1:], probabilities)[..., self._codes]
            prediction = plain_prediction(self._classes, probabilities[:, self._codes], bounds)

            extras: dict[str, Any] = {"prevalence": self._estimated, "groups": block.groups if self._pool else None}
            if request.sets:
                thresholds = self._set_thresholds() if thresholds is None else thresholds
                extras["sets"] = (probabilities >= thresholds)[:, self._codes]
            if self._costs is not None:
                expected = prediction.probabilities @ self._costs
                extras["labels"] = np.array(self._classes, object)[first_best(-expected)]
                extras["expected_cost"] = expected.min(axis=1)
            if request.explain:
                extras["explanation"] = self._explain(cases)
            scores = self._screen.scores(cases)
            if request.novelty:
                extras["novelty"] = self._screen.ranks(scores)
            if request.reject is not None:
                extras["novel"] = scores > self._screen.limit
                extras["labels"] = np.where(extras["novel"], np.array(None), extras.get("labels", prediction.labels))
            prediction = replace(prediction, **extras)
            self._cautions.notice(block, prediction, scores, self._screen.furthest)
            yield block, prediction
        self._cautions.report()

    def _groups(self, block: QueryBlock) -> tuple[QueryBlock, Cases]:
        column = self._model.training.schema.group
        if block.groups is None:
            remedy = f"add the column {quoted(column)}" if column else "name their column with --group"
            raise InputError(f"--per-group needs each row's group: {remedy}")
        return by_group(block, column or "group")

    def _pooled(self, cases: Cases, function: Callable[[Floats], Floats], most_rows: int) -> Floats:
        """Probabilities, or draws of them, for each case from those of its rows."""
        if not (pool := self._pool):
            return cases.means(function, most_rows)
        return pool.probabilities(cases.means(lambda values: pool.evidence(function(values)), most_rows), cases.sizes)

    def _shift_to(self, shares: Floats) -> None:
        self._ratios = np.maximum(shares, 1e-100) / np.maximum(self._trained, 1e-100)
        self._held_out = shifted_held_out(self._held_out, self._ratios, shares)

    def _shifted(self, probabilities: Floats) -> Floats:
        return probabilities if self._ratios is None else shifted(probabilities, self._ratios)

    def _estimate(self, probabilities: Floats, block: QueryBlock) -> None:
        if not len(probabilities):
            raise InputError("--prevalence estimate needs rows to estimate the shares from, and the table has none")
        units, level = numbered(block.groups) if block.groups else np.arange(len(probabilities)), self._request.level
        estimates = estimate_shares(probabilities, units, self._held_out, self._trained, level)
        self._estimated = dict(zip(self._classes, map(tuple, estimates.T[self._codes].tolist()), strict=True))
        for name, (share, lower, upper) in self._estimated.items():
            log.info(
                f"Estimated share of {quoted(name)}: {share:.3f} ({100 * level:g}% interval {lower:.3f} to {upper:.3f})"
            )
        # An estimate of 0 would rule a class out however clearly a row showed it, so each class gets half a case more.
        shares = estimates[0] + 0.5 / len(probabilities)
        self._shift_to(shares / shares.sum())

    def _interval_model(self, interval: str, workers: Workers) -> Fitted:
        if interval == "posterior":
            check_posterior(self._model.settings.model, "--interval posterior")
        drawn = interval_model(self._model.fitted, interval, workers)
        if not drawn.classifier.has_confidence_draws():
            log.warning(POSTERIOR_CAVEAT)
        elif drawn is not self._model.fitted:
            log.info("The intervals come from the auto model, fitted now to the same rows.")
            for note in drawn.findings.notes:
                log.info(f"In that model: {note[0].lower()}{note[1:]}")
        return drawn

    def _summary(self, drawn: Fitted, cases: Cases) -> Floats:
        """(3, cases, classes): the mean of the draws, and the ends of their interval."""
        level, step = self._request.level, max(_DRAWN_CELLS_AT_ONCE // len(self._classes), 1)
        parts = (self._shifted(self._pooled(part, drawn.draws, step)) for part in cases.parts(step))
        return np.concatenate([[part.mean(axis=2), *interval_ends(part, level)] for part in parts], axis=1)

    def _set_thresholds(self) -> Floats:
        if (count := len(self._model.held_out_rows)) < len(self._model.training.labels):
            log.info(f"The sets are calibrated on a sample of {count:,} training rows.")
        thresholds = set_thresholds(self._held_out, self._request.level, self._request.by_class)
        names = np.array(self._classes, object)[np.argsort(self._codes)]
        warn_of_weak_sets(self._held_out, thresholds, names, self._request.level)
        return thresholds

    def _explain(self, cases: Cases) -> Explanation:
        fitted, training, count = self._model.fitted, self._model.training, self._request.explain
        step, parts = max(_WEIGHTS_AT_ONCE // len(training.labels), 1), []
        labels = training.schema_labels
        for part in cases.parts(step):
            shares = part.means(
                lambda values: fitted.predictor.influence(fitted.map(fitted.preparation.apply(values))), step
            )
            heaviest = np.argsort(-shares.round(12), axis=1, kind="stable")[:, :count]
            totals = np.column_stack([shares[:, labels == label].sum(axis=1) for label in range(len(self._classes))])
            parts.append((heaviest, np.take_along_axis(shares, heaviest, 1), totals))
        rows, weights, totals = map(np.concatenate, zip(*parts, strict=True))
        ids = np.array(training.row_names(rows.ravel()), object).reshape(rows.shape)
        classes = np.array(self._classes, object)[labels[rows]]
        ids[weights == 0] = classes[weights == 0] = None
        return Explanation(ids=ids, classes=classes, weights=weights, class_weights=totals)
