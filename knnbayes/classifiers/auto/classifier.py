"""`--model auto`: neighbours' votes in a few learned metrics, stacked out of fold. docs/auto.md gives the method."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
from scipy.special import softmax

from knnbayes import tuning
from knnbayes.classifiers.auto.candidates import logistic_candidates, spectral_candidates, usual_candidates
from knnbayes.classifiers.auto.cross_validation import Plan, after_pilot, cross_validate, make_plan
from knnbayes.classifiers.auto.dirichlet import lattice
from knnbayes.classifiers.auto.ensemble import Ensemble, smoothed
from knnbayes.classifiers.auto.member import Candidate, Member
from knnbayes.classifiers.auto.mixture import weigh_mixture
from knnbayes.classifiers.auto.variance import fit_variance
from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.protocol import Job
from knnbayes.findings import Finding
from knnbayes.metrics import learners
from knnbayes.metrics.stacking import Stack, stack
from knnbayes.support.arrays import Floats
from knnbayes.support.memory import check_memory

Kind = TypeVar("Kind", bound=Ensemble)

_MOST_ROWS_FOR_LOGISTIC = 100_000


class AutoClassifier(Ensemble):
    held_out_by = "cross-validation over {unit}s inside the fit, which also tuned the blend of metrics"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        """Stack the candidates, then add the mixture of normals and the variance."""
        rows = job.rows
        count, coordinates = rows.points.shape
        work = f"auto on {count:,} rows of {coordinates:,} coordinates in {rows.class_count:,} classes"
        needed = memory_needed(count, coordinates, rows.class_count, max(job.workers.jobs, 1))
        check_memory(needed, work, "lower `jobs`, or use fewer rows, columns or classes")

        plan = make_plan(rows, tuning.MOST_SUBSAMPLED)
        candidates = usual_candidates(rows) + (spectral_candidates(job.spectrum, coordinates) if job.spectrum else [])
        stacked, fit, centres = _stacked(cls, after_pilot(candidates, plan, job.workers), plan, job)
        subsample = plan.whole.subsample
        variance = fit_variance(stacked.members, fit, centres, rows, subsample, stacked.held_out(subsample))
        mixture, held_out = weigh_mixture(plan, stacked.validated_probabilities, fit.shrinkage)
        classifier = replace(
            stacked,
            validated_probabilities=smoothed(held_out, rows, variance.effective_size),
            variance=variance,
            mixture=mixture,
            lattice=lattice(rows.class_count)[plan.whole.class_places],
        )
        return classifier, _diagnostics("stacking", classifier._limits())

    def description(self, diagnostics: Diagnostics) -> str:
        methods = [*dict.fromkeys(member.method for member in self.members)]
        methods += ["mixture discriminant analysis, averaged with the stack"] * bool(self.mixture)
        used = f". In this fit they were {'; '.join(methods)}" * bool(methods)
        return f"its auto model, which stacks several members by their out-of-fold log loss{used}"

    def _limits(self) -> Iterator[str]:
        if not self.members:
            yield "No metric predicted the labels out of fold, so every prediction is the class shares."
        if self.sample_size < len(self.rows.labels):
            yield (
                f"The wide neighbour weights and the intervals come from a sample of {self.sample_size:,} rows. "
                f"Boosted trees were grown on all the rows, and the blend was scored on {len(self.validated_rows):,}."
            )
        if self.members and self.sample_size > tuning.MOST_INDUCING_POINTS:
            yield f"Intervals treat detail finer than {tuning.MOST_INDUCING_POINTS} rows can follow as unknown."
        yield from dict.fromkeys(limit for member in self.members for limit in member.limits())


class LogisticClassifier(Ensemble):
    """`--model logistic`: the linear member alone, with its ridge chosen out of fold."""

    held_out_by = "cross-validation over {unit}s inside the fit, which also tuned the ridge"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        classifier = _stacked(cls, logistic_candidates(job.rows), make_plan(job.rows, _MOST_ROWS_FOR_LOGISTIC), job)[0]
        return classifier, _diagnostics("ridge", classifier._limits())

    def description(self, diagnostics: Diagnostics) -> str:
        return "ridge logistic regression, with its penalties weighed by cross-validation"

    def _limits(self) -> Iterator[str]:
        if not self.members:
            yield "No ridge predicted the labels out of fold, so every prediction is the class shares."
        if self.sample_size < len(self.rows.labels):
            yield f"The regression was fitted to a sample of {self.sample_size:,} rows."
        if min(self.sample_size, len(self.relevance)) > tuning.MOST_DIMENSIONS:
            yield f"The regression uses the first {tuning.MOST_DIMENSIONS} principal components."


def _diagnostics(method: str, limits: Iterable[str]) -> Diagnostics:
    """`limits` say what was sampled or cut short."""
    return Diagnostics(method=method, findings=tuple(Finding("approximation", limit) for limit in limits))


def _stacked(kind: type[Kind], candidates: list[Candidate], plan: Plan, job: Job) -> tuple[Kind, Stack, Floats]:
    """Try the candidates out of fold, weigh them, and fit those with any weight again to all the rows.

    Beside the classifier come its weights, and each member's mean held-out logits.
    """
    rows = job.rows
    tried = list(job.workers.map(lambda candidate: cross_validate(candidate, plan), candidates, "Learning metrics"))
    priors = np.array([candidate.prior for candidate, _ in tried])
    losses = np.array([blended.loss for _, blended in tried])
    # A member's own loss adjusts its prior a little, by a factor of e at most.
    priors = priors * np.exp(np.maximum((losses.min() - losses) / (5 * tuning.TEMPERATURE), -1))
    logits = np.array([blended.logits for _, blended in tried])
    fit = stack(logits, priors, plan.validation)
    # A member none of whose settings predicts has logits of 0, and nothing to fit.
    fit = fit._replace(unshrunk=fit.unshrunk * [len(blended.chosen) > 0 for _, blended in tried])
    kept = np.flatnonzero(fit.multipliers)

    def refit(place: int) -> Member:
        candidate, blended = tried[place]
        return candidate.rule.fit(plan.whole, candidate, fit.multipliers[place] * blended.slopes)

    members = tuple(job.workers.map(refit, kept.tolist(), "Final fit"))
    logits = fit.multipliers[kept, None, None] * logits[kept]
    centres = plan.validation.weights @ logits / plan.validation.weights.sum()
    spreads = np.array([(each - centre).std() for each, centre in zip(logits, centres, strict=True)])
    classifier = kind(
        rows=rows,
        settings=job.settings,
        intercepts=fit.intercepts,
        members=members,
        shares=learners.normalised(spreads) if members else spreads,
        sample_size=len(plan.whole.subsample),
        validated_rows=plan.validated,
        validated_probabilities=softmax(fit.intercepts + logits.sum(axis=0), axis=1),
        relevance=_relevance(members, spreads, rows.points.shape[1]),
    )
    return classifier, fit, centres


def memory_needed(rows: int, coordinates: int, classes: int, threads: int) -> float:
    """In bytes: copies of the table, and for each thread the square systems and every setting's votes."""
    subsampled = min(rows, tuning.MOST_SUBSAMPLED)
    validated = min(rows, tuning.MOST_VALIDATED)
    each = 4 * subsampled**2 + 15 * subsampled * coordinates + 40 * validated * classes
    return 8.0 * (9 * rows * (coordinates + classes) + min(threads, 8) * each) + 2**25


def _relevance(members: tuple[Member, ...], shares: Floats, coordinates: int) -> Floats:
    """The members' relevances, averaged by their shares."""
    total = np.zeros(coordinates)
    for member, share in zip(members, shares, strict=True):
        if (relevance := member.relevance()) is not None:
            total += share * relevance
    return learners.normalised(total)
