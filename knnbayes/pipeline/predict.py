"""`predict`, from top to bottom: probabilities, then intervals, sets, decisions, explanations and novelty."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.design.names import numbered
from knnbayes.findings import Finding, collected, tell, warning
from knnbayes.model import Model
from knnbayes.pipeline.basis import Basis, refusing_other_scales
from knnbayes.pipeline.cases import Cases, by_group, joined, single_rows
from knnbayes.pipeline.contributions import Attribution
from knnbayes.pipeline.drift_check import TableCheck
from knnbayes.pipeline.fit import interval_model
from knnbayes.pipeline.joint import check_joint, joint_probabilities
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.reject import Screen
from knnbayes.pipeline.rejections import Rejections
from knnbayes.pipeline.results import Contributions, Prediction, first_best, plain_prediction
from knnbayes.pipeline.scorecard import Scorecard
from knnbayes.pipeline.sets import set_members, weak_sets
from knnbayes.pipeline.threshold import calls, threshold_for
from knnbayes.requests import Predicting, Running
from knnbayes.settings import check_posterior
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError, StrictError
from knnbayes.support.messages import quoted
from knnbayes.support.workers import INLINE, Workers
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut, set_thresholds, with_likeliest
from knnbayes.uncertainty.costs import cost_matrix
from knnbayes.uncertainty.intervals import enclosing, interval_ends
from knnbayes.uncertainty.per_group import Pool, fit_pool
from knnbayes.uncertainty.prevalence import estimate_shares, given_shares, shifted, shifted_held_out
from knnbayes.version import __version__

_ROWS_AT_ONCE = 4_096
_DRAWN_CELLS_AT_ONCE = 1_000
_NEED_SEVERAL_CLASSES = (
    *("interval", "sets", "explain", "costs", "prevalence", "joint", "contributions"),
    *("threshold", "sensitivity"),
)
_POSTERIOR_CAVEAT = warning(
    "posterior interval",
    "Posterior intervals show only the uncertainty in the model's parameters. They leave out the sampling noise in the "
    "training rows, and hold the true probability far less often than their level says.",
    remedy="For intervals that do hold it, give `interval=confidence`.",
)


def whole_prediction(model: Model, blocks: Iterable[QueryBlock], request: Predicting, running: Running) -> Prediction:
    with collected() as findings:
        (prediction,) = predictions(model, [joined(blocks, 0, "a prediction", "split the table")], request, running)
    return replace(prediction, findings=tuple(findings))


def predictions(
    model: Model, blocks: Iterable[QueryBlock], request: Predicting, running: Running
) -> Iterator[Prediction]:
    """One for each block of rows. What there is to say of the whole table is told after the last."""
    check = TableCheck(model)
    scorecard = Scorecard(check, positive_class(model.training, request.positive) if request.has_threshold else None)
    blocks = check.watching(blocks)
    if request.may_refuse and len(model.classes) > 1:
        blocks = refusing_other_scales(model, check, blocks)
    with running.workers() as workers:
        answers = Answers(model, request, workers, model.seed if running.seed is None else running.seed)
    if request.per_group or request.joint or request.prevalence == "estimate":
        blocks = [joined(blocks, 100 * (len(model.classes) + request.explain), "a prediction", "split the table")]
    for block in blocks:
        block, cases = _groups(model, block) if request.per_group else (block, single_rows(block.values))
        with running.workers():
            prediction = answers.of(block, cases)
        scorecard.add(block, prediction)
        yield prediction
    with running.workers():
        differences = check.findings()
    of_rows = answers.basis.findings()
    tell(*answers.rejections.findings(), *of_rows, *differences)
    kinds = ", ".join(each.kind for each in differences if each.kind != "overlap")
    if kinds and request.prevalence == "estimate":
        found = (
            f"The estimated shares assume that each class looks as it did in training, and the rows differ ({kinds})."
        )
        tell(warning("prevalence", found, remedy="Do not rely on the estimated shares or their intervals."))
    scorecard.report("group" if request.per_group else "row")
    if request.strict and (faults := [*(each for each in of_rows if each.kind == "no call"), *differences]):
        raise StrictError(" ".join(each.message for each in faults))


def _groups(model: Model, block: QueryBlock) -> tuple[QueryBlock, Cases]:
    column = model.training.schema.group
    if block.groups is None:
        remedy = f"add the column {quoted(column)}" if column else "name their column with `group`"
        raise InputError(f"`per_group` needs each row's group: {remedy}")
    return by_group(block, column or "group")


class Answers:
    """What one request needs of a model, set up once for all the blocks of a table."""

    def __init__(self, model: Model, request: Predicting, workers: Workers = INLINE, seed: int = 0) -> None:
        training = model.training
        for name in filter(request.chosen().get, _NEED_SEVERAL_CLASSES):
            model.require_classes(f"`{name}`")
        if request.joint:
            check_joint(model)
        if request.explain > len(training.labels):
            raise InputError(f"`explain={request.explain}` is more than the {len(training.labels)} training rows")
        self._model = model
        # Novelty is all that one class has to give.
        self._request = request = replace(request, novelty=request.novelty or training.class_count == 1)
        self._workers = workers
        self._seed = seed
        self._costs = None if request.costs is None else cost_matrix(request.costs, training.schema)
        self._positive = None if request.positive is None else positive_class(training, request.positive)
        if request.positive is not None and not (request.contributions or request.has_threshold):
            tell(warning("idle options", "`positive` has no effect without `contributions` or a `threshold`."))
        self._interval_model = self._fit_interval_model(request.interval) if request.interval else None
        self._pool = self._fit_pool() if request.per_group else None
        self._shares: Floats | None = None
        """The classes' shares where the model is used, if they are not those of training."""
        self._estimated: dict[str, tuple[float, float, float]] | None = None
        if request.prevalence and request.prevalence != "estimate":
            self._shares = given_shares(request.prevalence, training.schema, model.class_shares)
        self._thresholds: dict[int, Floats] = {}
        self._call_thresholds: dict[int, float] = {}
        if request.contributions:
            self._attribution = model.once("attribution", lambda: Attribution(model))
            tell(Finding("contributions", self._attribution.note))
        self._screen = Screen(model, request, workers) if request.novelty or request.reject else None
        noun = "group" if request.per_group else "row"
        self.rejections = Rejections(request.reject, noun)
        self.basis = Basis(model, request.extrapolate, noun)

    def of(self, block: QueryBlock, cases: Cases) -> Prediction:
        model = self._model
        request = self._request
        as_given = cases
        cases, has_no_call, is_far = self.basis.judge(block, as_given)
        probabilities, bounds = self._probabilities(block, cases)
        extras: dict[str, Any] = {"prevalence": self._estimated, "groups": block.groups if self._pool else None}
        if request.sets:
            extras["sets"] = self._sets(cases, probabilities) & ~is_far[:, None]
        decisions = self._calls(cases, probabilities) if request.has_threshold else first_best(probabilities)
        if self._costs is not None:
            expected = probabilities @ self._costs
            decisions = first_best(-expected)
            extras["expected_cost"] = expected.min(axis=1)
        labels = np.array(model.classes, object)[decisions]
        if request.explain:
            from knnbayes.pipeline.explain import explain  # It loads sparse matrices, which take a while.

            extras["explanation"] = explain(model, cases, request.explain)
        if request.contributions:
            extras["contributions"] = self._contributions(cases.values, probabilities, decisions)
        labels[has_no_call] = None
        if self._screen:
            screening = self._screen.screen(as_given)
            extras["novelty"] = screening.ranks if request.novelty else None
            extras["novel"] = screening.is_rejected if request.reject else None
            labels[screening.is_rejected] = None
            self.rejections.notice(block, screening)
        if request.stamp:
            extras["stamp"] = {"model_id": model.model_id, "knnbayes_version": __version__}
        return replace(plain_prediction(model.classes, block, probabilities, bounds), labels=labels, **extras)

    def _probabilities(self, block: QueryBlock, cases: Cases) -> tuple[Floats, Floats | None]:
        """Those of each case, and the bounds of their intervals."""
        request = self._request
        model = self._model
        drawn = self._interval_model
        summary = None
        if drawn is model and model.classifier.has_confidence_draws() and not (self._pool or request.prevalence):
            # The draws' mean is the probability, so one pass gives both.
            summary = self._summary_of_draws(model, cases)
            probabilities = summary[0]
        elif request.joint:
            probabilities = joint_probabilities(model, replace(block, values=cases.values), self._seed, self._workers)
        else:
            probabilities = self._pooled(cases, model.probabilities, _ROWS_AT_ONCE)
        if request.prevalence == "estimate":
            self._estimate_shares(probabilities, block, cases)
        probabilities = self._shifted(probabilities)
        if drawn is None:
            return probabilities, None
        if summary is None:
            summary = self._summary_of_draws(drawn, cases)
        return probabilities, enclosing(summary[1:], probabilities)

    def _fit_pool(self) -> Pool:
        model = self._model
        pool = model.once("pool", lambda: fit_pool(model.held_out, model.class_shares))
        if len(model.classes) > 1:
            tell(Finding("pooling", pool.note()))
        return pool

    def _pooled(self, cases: Cases, function: Callable[[Floats], Floats], most_rows: int) -> Floats:
        """Probabilities, or draws of them, for each case from those of its rows."""
        if not (pool := self._pool):
            return cases.means(function, most_rows)
        return pool.probabilities(cases.means(lambda values: pool.evidence(function(values)), most_rows), cases.sizes)

    def _held_out_cases(self, size: int) -> HeldOut:
        """Held-out cases like one of so many rows, from the population in which the model is used."""
        held_out = self._pool.held_out(self._model.held_out, size) if self._pool else self._model.held_out
        return (
            held_out if self._shares is None else shifted_held_out(held_out, self._ratios(self._shares), self._shares)
        )

    def _ratios(self, shares: Floats) -> Floats:
        return np.maximum(shares, 1e-100) / np.maximum(self._model.class_shares, 1e-100)

    def _shifted(self, probabilities: Floats) -> Floats:
        return probabilities if self._shares is None else shifted(probabilities, self._ratios(self._shares))

    def _estimate_shares(self, probabilities: Floats, block: QueryBlock, cases: Cases) -> None:
        if not len(probabilities):
            raise InputError("`prevalence=estimate` needs rows to estimate the shares from, and the table has none")
        model = self._model
        level = self._request.level
        units = numbered(block.groups) if block.groups else np.arange(len(probabilities))
        # The classes draw their random numbers in an order that ignores their names.
        codes = model.training.class_codes
        order = np.argsort(codes)
        held_out = self._held_out_cases(int(np.median(cases.sizes))).reordered(order)
        estimates = estimate_shares(probabilities[:, order], units, held_out, model.class_shares[order], level)[
            :, codes
        ]
        self._estimated = dict(zip(model.classes, map(tuple, estimates.T.tolist()), strict=True))
        for name, (share, lower, upper) in self._estimated.items():
            interval = f"{100 * level:g}% interval {lower:.3f} to {upper:.3f}"
            tell(Finding("prevalence", f"Estimated share of {quoted(name)}: {share:.3f} ({interval})"))
        # An estimate of 0 would rule a class out however clearly a row showed it, so each class gets half a case more.
        shares = estimates[0] + 0.5 / len(probabilities)
        self._shares = shares / shares.sum()

    def _fit_interval_model(self, interval: str) -> Model:
        model = self._model
        if interval == "posterior":
            check_posterior(model.settings, "`interval=posterior`")
            tell(_POSTERIOR_CAVEAT)
        drawn = model.once(("interval", interval), lambda: interval_model(model, interval, self._workers))
        if drawn is not model:
            tell(Finding("intervals", "The intervals come from the auto model, fitted now to the same rows."))
            tell(*(replace(each, found=f"In that model: {each.found}") for each in drawn.findings))
        return drawn

    def _summary_of_draws(self, drawn: Model, cases: Cases) -> Floats:
        """(3, cases, classes): the mean of the draws, and the ends of their interval."""
        level = self._request.level
        step = max(_DRAWN_CELLS_AT_ONCE // len(drawn.classes), 1)
        parts = (self._shifted(self._pooled(part, drawn.probability_draws, step)) for part in cases.parts(step))
        return np.concatenate([[part.mean(axis=2), *interval_ends(part, level)] for part in parts], axis=1)

    def _sets(self, cases: Cases, probabilities: Floats) -> Flags:
        if not self._pool:
            return set_members(self._model, cases.values, probabilities, self._thresholds_for(1))
        sizes = np.minimum(cases.sizes, self._model.rows.largest_group())
        thresholds = np.empty(probabilities.shape)
        for size in np.unique(sizes).tolist():
            thresholds[sizes == size] = self._thresholds_for(size)
        return with_likeliest(probabilities >= thresholds, probabilities)

    def _thresholds_for(self, size: int) -> Floats:
        """For cases of so many rows. What there is to say of them is said for the first size."""
        if size not in self._thresholds:
            request = self._request
            held_out = self._held_out_cases(size)
            self._thresholds[size] = set_thresholds(held_out, request.level, request.by_class)
            if len(self._thresholds) == 1:
                tell(*weak_sets(self._model, self._thresholds[size], request.level))
        return self._thresholds[size]

    def _calls(self, cases: Cases, probabilities: Floats) -> Ints:
        """Groups of each size have their own threshold."""
        request = self._request
        sizes = np.minimum(cases.sizes, self._model.rows.largest_group()).tolist()
        for size in sorted({*sizes} - {*self._call_thresholds}):
            held_out = self._held_out_cases(size) if request.sensitivity else None
            self._call_thresholds[size], finding = threshold_for(self._model, request, held_out)
            tell(*[finding] * (len(self._call_thresholds) == 1))
        thresholds = np.array([self._call_thresholds[size] for size in sizes])
        return calls(probabilities, positive_class(self._model.training, request.positive), thresholds)

    def _contributions(self, values: Floats, probabilities: Floats, decisions: Ints) -> Contributions:
        explained = decisions if self._positive is None else np.full(len(values), self._positive)

        def function(hybrids: Floats) -> Floats:
            return self._shifted(self._attribution.probabilities(hybrids))

        baseline, shares = self._attribution.explain(values, probabilities, explained, function, self._workers)
        return Contributions(
            explained=np.array(self._model.classes, object)[explained],
            baseline=baseline,
            features=tuple(self._attribution.output_names),
            values=shares,
        )
