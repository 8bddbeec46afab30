"""`--model auto`: neighbours' votes in a few learned metrics, stacked. docs/auto.md gives the method."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.candidates import local_candidates, spectral_candidates, usual_candidates
from knnbayes.classifiers.auto.cross_validation import Plan, cross_validate, make_plan
from knnbayes.classifiers.auto.dirichlet import lattice
from knnbayes.classifiers.auto.ensemble import Ensemble, smoothed
from knnbayes.classifiers.auto.logistic import fit_logistic
from knnbayes.classifiers.auto.member import Candidate, Member
from knnbayes.classifiers.auto.mixture import weigh_mixture
from knnbayes.classifiers.auto.variance import fit_variance
from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.protocol import Job
from knnbayes.findings import Finding
from knnbayes.metrics.stacking import Blend, Stack, stack
from knnbayes.support.arrays import Floats
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import Workers

_MOST_ROWS_FOR_LOGISTIC = 100_000
_NO_SIGNAL = "The features did not predict the labels of held-out rows, so every prediction is the class shares."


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
        tried = _tried(candidates, plan, job.workers)
        fit, members, logits = _stacked(tried, plan, job.workers)
        stacked = cls.of_members(job, plan, fit.intercepts, members, fit.intercepts + logits.sum(axis=0))
        centres = np.average(logits, axis=1, weights=plan.validation.weights)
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
        findings = () if members else (Finding("no signal", _NO_SIGNAL),)
        return classifier, Diagnostics(method="stacking", findings=findings)

    def description(self, diagnostics: Diagnostics) -> str:
        methods = [*dict.fromkeys(member.method for member in self.members)]
        methods += ["mixture discriminant analysis, averaged with the stack"] * bool(self.mixture)
        used = f". In this fit they were {'; '.join(methods)}" * bool(methods)
        return f"its auto model, which stacks several members by their held-out log loss{self._sample()}{used}"


class LogisticClassifier(Ensemble):
    held_out_by = "cross-validation over {unit}s inside the fit, which also tuned the ridge"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        plan = make_plan(job.rows, _MOST_ROWS_FOR_LOGISTIC)
        return cls.of_members(job, plan, plan.validation.offsets(), *fit_logistic(plan)), Diagnostics(method="ridge")

    def description(self, diagnostics: Diagnostics) -> str:
        is_cut = min(self.rows.points.shape) > tuning.MOST_DIMENSIONS
        components = f" on the first {tuning.MOST_DIMENSIONS} principal components" * is_cut
        return f"ridge logistic regression{components}, with its penalty chosen by cross-validation{self._sample()}"


def _tried(candidates: list[Candidate], plan: Plan, workers: Workers) -> list[tuple[Candidate, Blend]]:
    """The candidates' held-out votes. If not every row can vote in a kernel member, the nearest of them all do too."""
    validate = partial(cross_validate, plan=plan)
    tried = list(workers.map(validate, candidates, "Learning metrics"))
    if len(plan.whole.voters) < len(plan.whole.usable):
        by_loss = [candidate for candidate, _ in sorted(tried, key=lambda trial: trial[1].loss)]
        tried += workers.map(validate, local_candidates(by_loss), "Searching all the rows")
    return tried


def _stacked(
    tried: list[tuple[Candidate, Blend]], plan: Plan, workers: Workers
) -> tuple[Stack, tuple[Member, ...], Floats]:
    """The weights, the members that earn any, fitted again to all the rows, and their held-out logits."""
    fit = stack([blended for _, blended in tried], np.array([each.prior for each, _ in tried]), plan.validation)
    kept = np.flatnonzero(fit.multipliers)

    def refit(place: int) -> Member:
        candidate, blended = tried[place]
        return candidate.rule.fit(plan.whole, candidate, fit.multipliers[place] * blended.slopes)

    logits = fit.multipliers[:, None, None] * [blended.logits for _, blended in tried]
    return fit, tuple(workers.map(refit, kept.tolist(), "Final fit")), logits[kept]


def memory_needed(rows: int, coordinates: int, classes: int, threads: int) -> float:
    """In bytes: copies of the table, and for each thread the square systems and every setting's votes."""
    subsampled = min(rows, tuning.MOST_SUBSAMPLED)
    validated = min(rows, tuning.MOST_VALIDATED)
    each = 4 * subsampled**2 + 15 * subsampled * coordinates + 40 * validated * classes
    return 8.0 * (9 * rows * (coordinates + classes) + min(threads, 8) * each) + 2**25
