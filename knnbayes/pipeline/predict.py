"""`predict`, from top to bottom: probabilities, then intervals, sets, decisions, explanations and novelty."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.pipeline.cases import Cases, by_group, joined, numbered, single_rows
from knnbayes.pipeline.contributions import Attribution
from knnbayes.pipeline.drift_check import TableCheck, warn_of
from knnbayes.pipeline.joint import check_joint, joint_probabilities
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.reject import Screen, Screening
from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Contributions, Prediction, first_best, plain_prediction
from knnbayes.pipeline.sets import set_members, warn_of_weak_sets
from knnbayes.settings import check_posterior
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import RowTally, counted, quoted
from knnbayes.support.workers import INLINE, Workers
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut, set_thresholds
from knnbayes.uncertainty.costs import cost_matrix
from knnbayes.uncertainty.intervals import POSTERIOR_CAVEAT, enclosing, interval_ends, interval_model
from knnbayes.uncertainty.per_group import Pool, fit_pool
from knnbayes.uncertainty.prevalence import estimate_shares, given_shares, shifted, shifted_held_out

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4_096
_DRAWN_CELLS_AT_ONCE = 1_000


class Forecaster:
    """Classes are in the order of their codes until a `Prediction` is made."""

    def __init__(self, model: StoredModel, request: Request, workers: Workers = INLINE) -> None:
        training = model.training
        if training.class_count == 1:
            request = request.for_one_class()
        if request.joint:
            check_joint(model)
        if request.explain > len(training.labels):
            raise InputError(f"`explain={request.explain}` is more than the {len(training.labels)} training rows")
        self._model = model
        self._request = request
        self._workers = workers
        self._codes = training.class_codes
        self._classes = training.schema.classes
        self._costs = None if request.costs is None else cost_matrix(request.costs, self._classes)
        self._positive = None if request.positive is None else positive_class(training, request.positive)
        if request.positive is not None and not request.contributions:
            log.warning("`positive` will have no effect without `contributions`.")

        self._interval_model = self._fit_interval_model(request.interval) if request.interval else None
        self._trained_shares = model.fitted.rows.class_shares()
        self._pool = self._fit_pool() if request.per_group else None
        self._shares: Floats | None = None
        """The classes' shares where the model is used, if they are not those of training."""
        self._estimated: dict[str, tuple[float, float, float]] | None = None
        if request.prevalence and not isinstance(request.prevalence, str):
            shares = given_shares(request.prevalence, self._classes, self._trained_shares[self._codes])
            self._shares = shares[np.argsort(self._codes)]
        self._thresholds: dict[int, Floats] = {}
        self._attribution = self._fit_attribution() if request.contributions else None
        self._screen = Screen(model, request, workers)
        self._cautions = Cautions(request, model.completes_gaps)

    def answers(
        self, blocks: Iterable[QueryBlock], check: TableCheck | None = None
    ) -> Iterator[tuple[QueryBlock, Prediction]]:
        """Each block of rows with its prediction. A `check` is shown every row, and its findings are logged."""
        request = self._request
        if check:
            blocks = check.watching(blocks)
        if request.per_group or request.joint or request.prevalence == "estimate":
            cells = 100 * (len(self._classes) + request.explain)
            blocks = [joined(blocks, cells, "a prediction", "split the table")]
        for block in blocks:
            block, cases = self._groups(block) if request.per_group else (block, single_rows(block.values))
            yield block, self._prediction(block, cases, check)
        self._cautions.report()
        if check:
            warn_of(check.findings())

    def _prediction(self, block: QueryBlock, cases: Cases, check: TableCheck | None) -> Prediction:
        request = self._request
        probabilities, bounds = self._probabilities(block, cases, check)
        prediction = plain_prediction(self._classes, probabilities[:, self._codes], bounds)
        extras: dict[str, Any] = {"prevalence": self._estimated, "groups": block.groups if self._pool else None}
        if request.sets:
            extras["sets"] = self._sets(cases, probabilities)[:, self._codes]
        decisions = first_best(prediction.probabilities)
        if self._costs is not None:
            expected = prediction.probabilities @ self._costs
            decisions = first_best(-expected)
            extras["expected_cost"] = expected.min(axis=1)
        labels = np.array(self._classes, object)[decisions]
        if request.explain:
            from knnbayes.pipeline.explain import explain  # It loads sparse matrices, which take a while.

            extras["explanation"] = explain(self._model, cases, request.explain)
        if request.contributions:
            extras["contributions"] = self._contributions(cases.values, probabilities, decisions)
        screening = self._screen.screen(cases)
        if request.novelty:
            extras["novelty"] = screening.ranks
        if request.reject is not None:
            extras["novel"] = screening.is_rejected
            labels[screening.is_rejected] = None
        self._cautions.notice(block, screening, extras.get("sets"))
        return replace(prediction, labels=labels, **extras)

    def _probabilities(self, block: QueryBlock, cases: Cases, check: TableCheck | None) -> tuple[Floats, Floats | None]:
        """Those of each case, and the bounds of their intervals, which are in the order of the schema."""
        request = self._request
        fitted = self._model.fitted
        drawn = self._interval_model
        summary = None
        if drawn is fitted and fitted.classifier.has_confidence_draws() and not (self._pool or request.prevalence):
            # The draws' mean is the probability, so one pass gives both.
            summary = self._summary_of_draws(fitted, cases)
            probabilities = summary[0]
        elif request.joint:
            probabilities = joint_probabilities(self._model, block, request.seed, self._workers)
        else:
            probabilities = self._pooled(cases, fitted.probabilities, _ROWS_AT_ONCE)
        if request.prevalence == "estimate":
            self._estimate_shares(probabilities, block, cases, check)
        probabilities = self._shifted(probabilities)
        if drawn is None:
            return probabilities, None
        if summary is None:
            summary = self._summary_of_draws(drawn, cases)
        return probabilities, enclosing(summary[1:], probabilities)[..., self._codes]

    def _groups(self, block: QueryBlock) -> tuple[QueryBlock, Cases]:
        column = self._model.training.schema.group
        if block.groups is None:
            remedy = f"add the column {quoted(column)}" if column else "name their column with `group`"
            raise InputError(f"`per_group` needs each row's group: {remedy}")
        return by_group(block, column or "group")

    def _fit_pool(self) -> Pool:
        pool = self._model.once("pool", lambda: fit_pool(self._held_out_rows(), self._trained_shares))
        if len(self._classes) > 1:
            log.info(pool.note())
        return pool

    def _pooled(self, cases: Cases, function: Callable[[Floats], Floats], most_rows: int) -> Floats:
        """Probabilities, or draws of them, for each case from those of its rows."""
        if not (pool := self._pool):
            return cases.means(function, most_rows)
        return pool.probabilities(cases.means(lambda values: pool.evidence(function(values)), most_rows), cases.sizes)

    def _held_out_rows(self) -> HeldOut:
        rows = self._model.fitted.rows
        chosen = self._model.held_out_rows
        return HeldOut(self._model.held_out, rows.labels[chosen], rows.units()[chosen], np.ones(len(chosen)))

    def _held_out_cases(self, size: int) -> HeldOut:
        """Held-out cases like one of so many rows, from the population in which the model is used."""
        held_out = self._pool.held_out(self._held_out_rows(), size) if self._pool else self._held_out_rows()
        return (
            held_out if self._shares is None else shifted_held_out(held_out, self._ratios(self._shares), self._shares)
        )

    def _ratios(self, shares: Floats) -> Floats:
        return np.maximum(shares, 1e-100) / np.maximum(self._trained_shares, 1e-100)

    def _shifted(self, probabilities: Floats) -> Floats:
        return probabilities if self._shares is None else shifted(probabilities, self._ratios(self._shares))

    def _estimate_shares(
        self, probabilities: Floats, block: QueryBlock, cases: Cases, check: TableCheck | None
    ) -> None:
        if not len(probabilities):
            raise InputError("`prevalence=estimate` needs rows to estimate the shares from, and the table has none")
        level = self._request.level
        units = numbered(block.groups) if block.groups else np.arange(len(probabilities))
        held_out = self._held_out_cases(int(np.median(cases.sizes)))
        estimates = estimate_shares(probabilities, units, held_out, self._trained_shares, level)
        self._estimated = dict(zip(self._classes, map(tuple, estimates.T[self._codes].tolist()), strict=True))
        for name, (share, lower, upper) in self._estimated.items():
            log.info(
                f"Estimated share of {quoted(name)}: {share:.3f} ({100 * level:g}% interval {lower:.3f} to {upper:.3f})"
            )
        if kinds := [each["kind"] for each in check.findings() if each["kind"] != "overlap"] if check else []:
            log.warning(
                "Do not rely on the estimated shares or their intervals. They assume that each class looks as it did "
                f"in training, and the rows differ ({', '.join(kinds)})."
            )
        # An estimate of 0 would rule a class out however clearly a row showed it, so each class gets half a case more.
        shares = estimates[0] + 0.5 / len(probabilities)
        self._shares = shares / shares.sum()

    def _fit_interval_model(self, interval: str) -> Fitted:
        fitted = self._model.fitted
        if interval == "posterior":
            check_posterior(self._model.settings.model, "`interval=posterior`")
        drawn = self._model.once(("interval", interval), lambda: interval_model(fitted, interval, self._workers))
        if not drawn.classifier.has_confidence_draws():
            log.warning(POSTERIOR_CAVEAT)
        elif drawn is not fitted:
            log.info("The intervals come from the auto model, fitted now to the same rows.")
            for note in drawn.findings.notes:
                log.info(f"In that model: {note[0].lower()}{note[1:]}")
        return drawn

    def _summary_of_draws(self, drawn: Fitted, cases: Cases) -> Floats:
        """(3, cases, classes): the mean of the draws, and the ends of their interval."""
        level = self._request.level
        step = max(_DRAWN_CELLS_AT_ONCE // len(self._classes), 1)
        parts = (self._shifted(self._pooled(part, drawn.draws, step)) for part in cases.parts(step))
        return np.concatenate([[part.mean(axis=2), *interval_ends(part, level)] for part in parts], axis=1)

    def _sets(self, cases: Cases, probabilities: Floats) -> Flags:
        if self._model.completes_gaps and not self._pool:
            return set_members(self._model.fitted, cases.values, probabilities, self._thresholds_for(1))
        sizes = np.minimum(cases.sizes, self._model.fitted.rows.largest_group())
        thresholds = np.empty(probabilities.shape)
        for size in np.unique(sizes).tolist():
            thresholds[sizes == size] = self._thresholds_for(size)
        return probabilities >= thresholds

    def _thresholds_for(self, size: int) -> Floats:
        """For cases of so many rows. What there is to say of them is said for the first size."""
        if size not in self._thresholds:
            request = self._request
            held_out = self._held_out_cases(size)
            self._thresholds[size] = set_thresholds(held_out, request.level, request.by_class)
            if len(self._thresholds) == 1:
                if (count := len(self._model.held_out_rows)) < len(self._model.training.labels):
                    log.info(f"The sets are calibrated on a sample of {count:,} training rows.")
                names = np.array(self._classes, object)[np.argsort(self._codes)]
                warn_of_weak_sets(held_out, self._thresholds[size], names, request.level)
        return self._thresholds[size]

    def _fit_attribution(self) -> Attribution:
        attribution = self._model.once("attribution", lambda: Attribution(self._model))
        log.info(attribution.note)
        return attribution

    def _contributions(self, values: Floats, probabilities: Floats, decisions: Ints) -> Contributions:
        assert self._attribution
        explained = decisions if self._positive is None else np.full(len(values), self._positive)

        def function(hybrids: Floats) -> Floats:
            return self._shifted(self._model.fitted.probabilities(hybrids))

        codes = self._codes[explained]
        baseline, shares = self._attribution.explain(values, probabilities, codes, function, self._workers)
        return Contributions(
            explained=np.array(self._classes, object)[explained],
            baseline=baseline,
            features=tuple(self._attribution.output_names),
            values=shares,
        )


class Cautions:
    def __init__(self, request: Request, completes_gaps: bool) -> None:
        self._request = request
        self._noun = "group" if request.per_group else "row"
        self._beyond = RowTally("line")
        self._empty_sets = RowTally("line")
        self._rejected = RowTally("line")
        self._too_empty = RowTally("line")
        self._unmended_gaps = RowTally("line")
        self._minds_gaps = not completes_gaps and (request.sets or (request.novelty and request.reject is None))
        self._seen = 0
        self._any_far = False

    def notice(self, block: QueryBlock, screening: Screening, sets: Flags | None) -> None:
        self._any_far |= bool(screening.is_far.any())
        self._count(self._beyond, block, screening.is_beyond)
        self._count(self._rejected, block, screening.is_rejected & ~screening.is_too_empty)
        self._count(self._too_empty, block, screening.is_too_empty)
        if sets is not None:
            self._count(self._empty_sets, block, np.count_nonzero(sets, axis=1) == 0)
        if self._minds_gaps:
            self._count(self._unmended_gaps, block, np.count_nonzero(np.isnan(block.values), axis=1) > 0)
        self._seen += len(screening.ranks)

    def _count(self, tally: RowTally, block: QueryBlock, chosen: Flags) -> None:
        rows = np.flatnonzero(chosen)
        names: Sequence[Any] | np.ndarray
        if block.ids:
            tally.word = "group" if self._request.per_group else "id"
            names = [block.ids[row] for row in rows]
        elif block.lines is None:
            tally.word = self._noun
            names = self._seen + rows + 1
        else:
            names = block.lines[rows]
        tally.add(names)

    def report(self) -> None:
        request = self._request
        noun = self._noun
        if request.reject is not None:
            names = f": {self._rejected.places}" * bool(self._rejected.count)
            log.info(
                f"Rejected {self._rejected.count:,} of {counted(self._seen, noun)} as unlike any class, where "
                f"{'at most ' * request.by_class}about {request.reject * self._seen:,.3g} ordinary ones would be{names}"
            )
        elif self._beyond.count and (self._any_far or request.novelty):
            log.warning(
                f"{counted(self._beyond.count, f'{noun} lies', f'{noun}s lie')} beyond all that was seen "
                f"({self._beyond.places}): further from the training rows than any of those is from the rest. "
                "A confident prediction means little there." + " `novelty` shows how far." * (not request.novelty)
            )
        if self._unmended_gaps.count:
            log.warning(
                "In a model file of format 1 or 2, sets and novelty do not hold their rates for rows with gaps "
                f"({self._unmended_gaps.places}). Fit the model again to mend that."
            )
        if self._too_empty.count:
            log.warning(
                f"No call for {counted(self._too_empty.count, noun)} with too few values ({self._too_empty.places})."
            )
        if self._empty_sets.count:
            log.warning(
                f"The set is empty for {counted(self._empty_sets.count, noun)} ({self._empty_sets.places}). The model "
                f"is right more often than `level={request.level:g}` asks, so its least certain answers are the misses "
                "that the level allows. Read an empty set as undecided, or raise `level`."
            )
