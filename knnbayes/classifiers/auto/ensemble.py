"""`--model auto`: neighbours' votes in a few learned metrics, stacked out of fold. docs/auto.md gives the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from knnbayes import tuning
from knnbayes.classifiers.auto.boosting import BoostedMember
from knnbayes.classifiers.auto.candidates import Candidate, logistic_candidates, spectral_candidates, usual_candidates
from knnbayes.classifiers.auto.cross_validation import Plan, after_pilot, cross_validate, make_plan
from knnbayes.classifiers.auto.dirichlet import lattice
from knnbayes.classifiers.auto.kernel import KernelMember
from knnbayes.classifiers.auto.levels import LevelMember
from knnbayes.classifiers.auto.linear import LinearMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.auto.member import Member, MetricMember
from knnbayes.classifiers.auto.mixture import weigh_mixture
from knnbayes.classifiers.auto.predictor import AutoPredictor, Spread, smoothed
from knnbayes.classifiers.auto.variance import fit_variance
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.rows import Rows
from knnbayes.metrics import learners
from knnbayes.metrics.maps import ClassMetric, LinearMetric, Metric, RankMetric
from knnbayes.metrics.stacking import Stack, stack
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record, require_indices, require_numbers
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import INLINE, Workers

_RULES: dict[str, type[Member]] = {
    "coefficients": KernelMember,
    "gradients": LinearMember,
    "nearest": LocalMember,
    "leaves": BoostedMember,
    "effects": LevelMember,
}
"""Each rule, by the name that only its record has."""
_MOST_ROWS_FOR_LOGISTIC = 100_000


@dataclass(frozen=True)
class AutoClassifier(Classifier):
    """The stack gives class g a probability proportional to exp(intercepts[g] + the sum of the members' logits)."""

    intercepts: Floats
    members: tuple[Member, ...]
    """Empty when the labels show no sign of depending on the features."""
    member_shares: Floats
    subsample_size: int
    validated: Ints
    """The rows that were predicted out of fold: all of them, unless the table is large."""
    validated_probabilities: Floats
    relevance: Floats
    """How much each coordinate matters: non-negative, and summing to 1."""
    spread: Spread | None
    """None in a format 1 model, which has the stack alone."""

    held_out_by: ClassVar[str] = "cross-validation over {unit}s inside the fit, which also tuned the blend of metrics"

    @classmethod
    def fit(cls, job: Job) -> "AutoClassifier":
        count, coordinates = job.rows.points.shape
        classes = job.rows.class_count
        work = f"auto on {count:,} rows of {coordinates:,} coordinates in {classes:,} classes"
        needed = memory_needed(count, coordinates, classes, max(job.workers.jobs, 1))
        check_memory(needed, work, "lower `jobs`, or use fewer rows, columns or classes")
        extra = spectral_candidates(job.spectrum, coordinates) if job.spectrum else []
        classifier = fit_auto(job.rows, job.workers, extra)
        job.findings.method = "stacking"
        job.findings.notes.extend(classifier.notes(count))
        return classifier

    def predictor(self, rows: Rows) -> AutoPredictor:
        return AutoPredictor(rows, self.intercepts, self.members, self.spread)

    def has_confidence_draws(self) -> bool:
        return self.spread is not None

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """A fit validates all the rows that a model keeps. Only format 1 has others, which get their fitted values."""
        probabilities = np.empty((len(rows.labels), rows.class_count))
        probabilities[self.validated] = self.validated_probabilities
        others = np.setdiff1d(chosen, self.validated)
        probabilities[others] = self.predictor(rows).probabilities(rows.points[others])
        return probabilities[chosen]

    def coordinate_relevance(self) -> Floats:
        return self.relevance

    def learned_metrics(self) -> list[tuple[float, Metric]]:
        spatial = [
            (share, member.metric)
            for share, member in zip(self.member_shares.tolist(), self.members, strict=True)
            if isinstance(member, MetricMember) and member.metric.is_spatial
        ]
        total = sum(share for share, _ in spatial)
        return [(share / total, metric) for share, metric in spatial]

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        return {"metric_shares": self.metric_shares()}

    def metric_shares(self) -> dict[str, float]:
        """The share of the weight of each member, and of the mixture of normals, largest first."""
        weight = self.spread.mixture.weight if self.spread and self.spread.mixture else 0.0
        names = [member.name for member in self.members]
        shares = dict(zip(names, ((1 - weight) * self.member_shares).tolist(), strict=True))
        if weight:
            shares["normals"] = weight
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def notes(self, row_count: int) -> list[str]:
        """What was sampled or cut short, in sentences for the user."""
        notes = []
        if not self.members:
            notes.append("No metric predicted the labels out of fold, so every prediction is the class shares.")
        if self.subsample_size < row_count:
            notes.append(
                f"The wide neighbour weights and the intervals come from a sample of {self.subsample_size:,} rows. "
                f"Boosted trees were grown on all the rows, and the blend was scored on {len(self.validated):,}."
            )
        notes += [
            f"Each prediction also weighs its {member.neighbour_count} nearest among all the rows, "
            f"in the {member.metric.name} metric."
            for member in self.members
            if isinstance(member, LocalMember)
        ]
        if self.members and self.subsample_size > tuning.MOST_INDUCING_POINTS:
            notes.append(f"Intervals treat detail finer than {tuning.MOST_INDUCING_POINTS} rows can follow as unknown.")
        return notes + self._notes_on_dimension_limits()

    def _notes_on_dimension_limits(self) -> list[str]:
        coordinate_count = len(self.relevance)
        notes = []
        metrics = {member.metric.name: member.metric for member in self.members if isinstance(member, MetricMember)}
        for metric in metrics.values():
            linear = metric.pooled if isinstance(metric, ClassMetric) else metric
            if isinstance(metric, RankMetric) and len(metric.columns) < coordinate_count:
                notes.append(f"The {metric.name} metric uses the {len(metric.columns)} most relevant features.")
            axes = linear.axes if isinstance(linear, LinearMetric) else None
            if axes is not None and axes.shape[1] == tuning.MOST_DIMENSIONS < coordinate_count:
                notes.append(f"The {metric.name} metric uses the first {axes.shape[1]} principal components.")
        return notes

    def record(self) -> Record:
        return {
            "ensemble": {
                "intercepts": self.intercepts,
                "members": {str(place): member.record() for place, member in enumerate(self.members)},
                "shares": self.member_shares,
                "sample_size": self.subsample_size,
                "validated_rows": self.validated,
                "validated_probabilities": self.validated_probabilities,
                "relevance": self.relevance,
                **(self.spread.record() if self.spread else {}),
            }
        }

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> "AutoClassifier":
        stored = record["ensemble"]
        parts = stored.get("members", {})
        members = tuple(_restore_member(parts[str(place)], rows) for place in range(len(parts)))
        validated = stored["validated_rows"]
        require_numbers(stored["intercepts"], (rows.class_count,), "the intercepts")
        require_numbers(stored["relevance"], (rows.points.shape[1],), "the features' relevance")
        require_indices(validated, len(rows.labels), "the held-out rows")
        require_numbers(stored["validated_probabilities"], (len(validated), rows.class_count), "the held-out rows")
        if stored["shares"].shape != (len(members),) or not (stored["shares"] >= 0).all():
            raise ValueError("the shares of the metrics do not fit their number")
        return cls(
            intercepts=stored["intercepts"],
            members=members,
            member_shares=stored["shares"],
            subsample_size=stored["sample_size"],
            validated=validated,
            validated_probabilities=stored["validated_probabilities"],
            relevance=stored["relevance"],
            spread=Spread.restore(stored, members, rows) if "doubt" in stored else None,
        )


class LogisticClassifier(AutoClassifier):
    """`--model logistic`: the linear member alone, with its ridge chosen out of fold."""

    held_out_by: ClassVar[str] = "cross-validation over {unit}s inside the fit, which also tuned the ridge"

    @classmethod
    def fit(cls, job: Job) -> "LogisticClassifier":
        plan = make_plan(job.rows, _MOST_ROWS_FOR_LOGISTIC)
        classifier = cls(**vars(_stacked(logistic_candidates(job.rows), plan, job.workers)[0]))
        job.findings.method = "ridge"
        job.findings.notes.extend(classifier.notes(len(job.rows.labels)))
        return classifier

    def notes(self, row_count: int) -> list[str]:
        notes = []
        if not self.members:
            notes.append("No ridge predicted the labels out of fold, so every prediction is the class shares.")
        if self.subsample_size < row_count:
            notes.append(f"The regression was fitted to a sample of {self.subsample_size:,} rows.")
        if min(self.subsample_size, len(self.relevance)) > tuning.MOST_DIMENSIONS:
            notes.append(f"The regression uses the first {tuning.MOST_DIMENSIONS} principal components.")
        return notes


def fit_auto(rows: Rows, workers: Workers = INLINE, extra: Sequence[Candidate] = (), seed: int = 0) -> AutoClassifier:
    """Stack the usual candidates and the `extra` ones, then add the mixture of normals and the spread."""
    plan = make_plan(rows, tuning.MOST_SUBSAMPLED, seed)
    candidates = after_pilot([*usual_candidates(rows), *extra], plan, workers)
    classifier, fit, centres = _stacked(candidates, plan, workers)

    held_out = classifier.validated_probabilities
    subsample = plan.whole.subsample
    of_subsample = held_out[plan.validated.searchsorted(subsample)]
    variance = fit_variance(classifier.members, fit, centres, rows, subsample, of_subsample)
    mixture, held_out = weigh_mixture(plan, held_out, fit.shrinkage)
    spread = Spread(variance, mixture, lattice(rows.class_count)[plan.whole.class_places])
    return replace(classifier, validated_probabilities=smoothed(held_out, rows, variance.effective_size), spread=spread)


def _stacked(candidates: list[Candidate], plan: Plan, workers: Workers) -> tuple[AutoClassifier, Stack, Floats]:
    """Try the candidates out of fold, weigh them, and fit those with any weight again to all the rows.

    Beside the classifier come its weights, and each member's mean held-out logits.
    """
    rows = plan.whole.rows
    tried = list(workers.map(lambda candidate: cross_validate(candidate, plan), candidates, "Learning metrics"))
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
        return plan.whole.fit(candidate, fit.multipliers[place] * blended.slopes)

    members = tuple(workers.map(refit, kept.tolist(), "Final fit"))
    logits = fit.multipliers[kept, None, None] * logits[kept]
    centres = plan.validation.weights @ logits / plan.validation.weights.sum()
    spreads = np.array([(each - centre).std() for each, centre in zip(logits, centres, strict=True)])
    classifier = AutoClassifier(
        intercepts=fit.intercepts,
        members=members,
        member_shares=learners.normalised(spreads) if members else spreads,
        subsample_size=len(plan.whole.subsample),
        validated=plan.validated,
        validated_probabilities=softmax(fit.intercepts + logits.sum(axis=0), axis=1),
        relevance=_relevance(members, spreads, rows.points.shape[1]),
        spread=None,
    )
    return classifier, fit, centres


def memory_needed(rows: int, coordinates: int, classes: int, threads: int) -> float:
    """In bytes: copies of the table, and for each thread the square systems and every setting's votes."""
    subsampled = min(rows, tuning.MOST_SUBSAMPLED)
    validated = min(rows, tuning.MOST_VALIDATED)
    each = 4 * subsampled**2 + 15 * subsampled * coordinates + 40 * validated * classes
    return 8.0 * (9 * rows * (coordinates + classes) + min(threads, 8) * each) + 2**25


def _restore_member(record: Record, rows: Rows) -> Member:
    (rule,) = (rule for name, rule in _RULES.items() if name in record)
    return rule.restore(record, rows)


def _relevance(members: tuple[Member, ...], shares: Floats, coordinates: int) -> Floats:
    """The members' relevances, averaged by their shares."""
    total = np.zeros(coordinates)
    for member, share in zip(members, shares, strict=True):
        if (relevance := member.relevance()) is not None:
            total += share * relevance
    return learners.normalised(total)
