"""`--model auto`: neighbour fields in a few learned metrics, stacked out of fold. docs/auto.md gives the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.auto import trials
from knnbayes.classifiers.auto.candidates import Candidate, usual_candidates
from knnbayes.classifiers.auto.dirichlet import lattice
from knnbayes.classifiers.auto.doubt import MOST_LANDMARKS, fit_doubt
from knnbayes.classifiers.auto.kriging import GlobalMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.auto.logistic import LogisticMember
from knnbayes.classifiers.auto.member import Member
from knnbayes.classifiers.auto.mixture import Mixture, suits_normals, weigh_mixture
from knnbayes.classifiers.auto.posterior import AutoPredictor, Posterior, smoothed
from knnbayes.classifiers.auto.viewpoints import spectral_candidates
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.rows import Rows
from knnbayes.metrics import learners
from knnbayes.metrics.maps import ClassMetric, LinearMetric, Metric, RankMetric, restore_metric
from knnbayes.metrics.stacking import stack
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.checks import require_indices, require_numbers
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import INLINE, Workers

_RULES: dict[str, type[Member]] = {"coefficients": GlobalMember, "gradients": LogisticMember, "nearest": LocalMember}
"""Each rule, by the name that only its record has."""


@dataclass(frozen=True)
class AutoClassifier(Classifier):
    """The stack gives class g a probability proportional to exp(intercepts[g] + the sum of the members' logits)."""

    intercepts: Floats
    members: tuple[Member, ...]
    """Empty when the labels show no sign of depending on the features."""
    member_shares: Floats
    anchor_count: int
    validated: Ints
    """The rows that were predicted out of fold: all of them, unless the table is large."""
    validated_probabilities: Floats
    relevance: Floats
    """How much each coordinate matters: non-negative, and summing to 1."""
    posterior: Posterior | None
    """None in a format 1 model, which has the stack alone."""

    held_out_by: ClassVar[str] = "cross-validation over {unit}s inside the fit, which also tuned the blend of metrics"

    @classmethod
    def fit(cls, job: Job) -> "AutoClassifier":
        (count, coordinates), classes = job.rows.points.shape, job.rows.class_count
        work = f"auto on {count:,} rows of {coordinates:,} coordinates in {classes:,} classes"
        needed = memory_needed(count, coordinates, classes, max(job.workers.jobs, 1))
        check_memory(needed, work, "lower --jobs, or use fewer rows, columns or classes")
        extra = spectral_candidates(job.spectrum, coordinates) if job.spectrum else []
        classifier, job.findings.method = fit_auto(job.rows, job.workers, extra), "stacking"
        job.findings.notes.extend(classifier.notes(count))
        return classifier

    def predictor(self, rows: Rows) -> AutoPredictor:
        return AutoPredictor(rows, self.intercepts, self.members, self.posterior)

    def has_confidence_draws(self) -> bool:
        return self.posterior is not None

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        probabilities = np.empty((len(rows.labels), rows.class_count))
        probabilities[self.validated] = self.validated_probabilities
        if len(others := np.setdiff1d(chosen, self.validated)):
            logits = sum((member.left_out_logits(rows, others) for member in self.members), self.intercepts[None])
            probabilities[others] = softmax(logits, axis=1)
            if self.posterior:
                probabilities[others] = smoothed(probabilities[others], rows, self.posterior.doubt.row_count)
        return probabilities[chosen]

    def coordinate_relevance(self) -> Floats:
        return self.relevance

    def learned_metrics(self) -> list[tuple[float, Metric]]:
        pairs = zip(self.member_shares.tolist(), self.members, strict=True)
        spatial = [(share, member.metric) for share, member in pairs if member.metric.is_spatial]
        return [(share / sum(each for each, _ in spatial), metric) for share, metric in spatial]

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        return {"metric_shares": self.metric_shares()}

    def metric_shares(self) -> dict[str, float]:
        """The share of the weight of each member, and of the mixture of normals, largest first."""
        weight = self.posterior.mixture.weight if self.posterior and self.posterior.mixture else 0.0
        shares = dict(zip((m.name for m in self.members), ((1 - weight) * self.member_shares).tolist(), strict=True))
        return dict(sorted((shares | ({"normals": weight} if weight else {})).items(), key=lambda item: -item[1]))

    def notes(self, row_count: int) -> list[str]:
        """What was sampled or cut short, in sentences for the user."""
        notes = []
        if not self.members:
            notes.append("No metric predicted the labels out of fold, so every prediction is the class shares.")
        if self.anchor_count < row_count:
            notes.append(
                f"The metrics, the wide neighbour weights and the intervals come from a sample of "
                f"{self.anchor_count:,} rows, and were scored on {len(self.validated):,} rows."
            )
        notes += [
            f"Each prediction also weighs its {member.neighbour_count} nearest among all the rows, "
            f"in the {member.metric.name} metric."
            for member in self.members
            if isinstance(member, LocalMember)
        ]
        if self.members and self.anchor_count > MOST_LANDMARKS:
            notes.append(f"Intervals count detail finer than {MOST_LANDMARKS} landmark rows can follow as doubt.")
        for metric in {member.metric.name: member.metric for member in self.members}.values():
            linear = metric.pooled if isinstance(metric, ClassMetric) else metric
            if isinstance(metric, RankMetric) and len(metric.columns) < len(self.relevance):
                notes.append(f"The {metric.name} metric uses the {len(metric.columns)} most relevant features.")
            axes = linear.axes if isinstance(linear, LinearMetric) else None
            if axes is not None and axes.shape[1] == learners.MOST_DIMENSIONS < len(self.relevance):
                notes.append(f"The {metric.name} metric uses the first {axes.shape[1]} principal components.")
        return notes

    def record(self) -> Record:
        return {
            "ensemble": {
                "intercepts": self.intercepts,
                "members": {str(place): member.record() for place, member in enumerate(self.members)},
                "shares": self.member_shares,
                "sample_size": self.anchor_count,
                "validated_rows": self.validated,
                "validated_probabilities": self.validated_probabilities,
                "relevance": self.relevance,
                **(self.posterior.record() if self.posterior else {}),
            }
        }

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> "AutoClassifier":
        stored = record["ensemble"]
        parts = stored.get("members", {})
        members = tuple(_restore_member(parts[str(place)], rows) for place in range(len(parts)))
        validated, probabilities = stored["validated_rows"], stored["validated_probabilities"]
        require_numbers(stored["intercepts"], (rows.class_count,), "the intercepts")
        require_numbers(stored["relevance"], (rows.points.shape[1],), "the features' relevance")
        require_indices(validated, len(rows.labels), "the held-out rows")
        require_numbers(probabilities, (len(validated), rows.class_count), "the held-out rows")
        if stored["shares"].shape != (len(members),) or not (stored["shares"] >= 0).all():
            raise ValueError("the shares of the metrics do not fit their number")
        posterior = Posterior.restore(stored, members, rows) if "doubt" in stored else None
        sizes = stored["shares"], stored["sample_size"]
        return cls(stored["intercepts"], members, *sizes, validated, probabilities, stored["relevance"], posterior)


class LogisticClassifier(AutoClassifier):
    """`--model logistic`: the linear member alone."""

    @classmethod
    def fit(cls, job: Job) -> "LogisticClassifier":
        job.findings.method = "ridge"
        return cls(**vars(fit_auto(job.rows, job.workers, linear_only=True)))

    def has_confidence_draws(self) -> bool:
        return False


def fit_auto(
    rows: Rows, workers: Workers = INLINE, extra: Sequence[Candidate] = (), seed: int = 0, linear_only: bool = False
) -> AutoClassifier:
    """Try the usual candidates and the `extra` ones, stack them, refit them to all the rows, and find the posterior."""
    plan = trials.make_plan(rows, seed)
    candidates = trials.shortlist([*usual_candidates(rows), *extra][-1 if linear_only else 0 :], plan, workers)
    tried = workers.map(lambda candidate: trials.cross_validate(candidate, plan), candidates, "Learning metrics")
    entered = [(candidate, blend) for candidate, blend in tried if len(blend.chosen)]
    priors = np.array([candidate.prior for candidate, _ in entered])
    fit = stack(np.array([blend.logits for _, blend in entered]), priors, plan.validation)

    kept = [(*trial, multiplier) for trial, multiplier in zip(entered, fit.multipliers, strict=True) if multiplier > 0]
    members = tuple(workers.map(lambda each: plan.member(each[0], each[2] * each[1].slopes), kept, "Final fit"))
    logits = np.reshape([m * blend.logits for _, blend, m in kept], (-1, len(plan.validated), rows.class_count))
    stacked = softmax(fit.intercepts + logits.sum(axis=0), axis=1)
    centres = plan.validation.weights @ logits / plan.validation.weights.sum()
    shares = (logits - centres[:, None]).std(axis=(1, 2)) if members else np.empty(0)
    of_sample = stacked[plan.validated.searchsorted(plan.sample)]
    fit = fit._replace(multipliers=fit.multipliers[fit.multipliers > 0])
    doubt = fit_doubt(members, fit, centres, rows, plan.sample, of_sample)

    mixture: Mixture | None = None
    if members and not linear_only and len(plan.sample) == len(rows.labels) and suits_normals(rows):
        mixture, pooled = weigh_mixture(rows.subset(plan.sample), plan.folds[plan.sample], plan.class_places, of_sample)
        stacked[plan.sample] = pooled
    return AutoClassifier(
        intercepts=fit.intercepts,
        members=members,
        member_shares=shares / shares.sum(),
        anchor_count=len(plan.sample),
        validated=plan.validated,
        validated_probabilities=smoothed(stacked, rows, doubt.row_count),
        relevance=_relevance(members, shares, rows.points.shape[1]),
        posterior=Posterior(doubt, mixture, lattice(rows.class_count)[plan.class_places]),
    )


def memory_needed(rows: int, coordinates: int, classes: int, threads: int) -> float:
    """In bytes: copies of the table, and for each thread the square systems and every setting's fields."""
    anchors, validated = min(rows, trials.MOST_ANCHORS), min(rows, trials.MOST_VALIDATED)
    each = 4 * anchors**2 + 10 * anchors * coordinates + 40 * validated * classes
    return 8.0 * (6 * rows * (coordinates + classes) + min(threads, 8) * each) + 2**25


def _restore_member(record: Record, rows: Rows) -> Member:
    metric = restore_metric(record["metric"])
    metric.check(rows.points.shape[1])
    (rule,) = (rule for name, rule in _RULES.items() if name in record)
    return rule.restore(record, rows, metric)


def _relevance(members: tuple[Member, ...], shares: Floats, coordinates: int) -> Floats:
    """The members' relevances, averaged by their shares."""
    total = np.zeros(coordinates)
    for member, share in zip(members, shares, strict=True):
        if (relevance := member.relevance()) is not None:
            total += share * relevance
    return learners.normalised(total)
