"""`--model auto`: neighbour fields in a few learned metrics, stacked out of fold. docs/auto.md gives the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.auto.candidates import Candidate, local_member, try_metric
from knnbayes.classifiers.auto.kriging import GlobalMember, fit_global_member
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.rows import Rows
from knnbayes.features.splits import inner_folds
from knnbayes.metrics import learners
from knnbayes.metrics.maps import (
    ClassMetric,
    RankMetric,
    metric_record,
    require_indices,
    require_numbers,
    restore_metric,
)
from knnbayes.metrics.stacking import Validation, stack
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record

MOST_ANCHORS = 2000
MOST_VALIDATED = 6000
_LEARNERS = (
    learners.plain_metric,
    learners.weighted_metric,
    learners.rank_metric,
    learners.whitened_metric,
    learners.class_metric,
)


@dataclass(frozen=True)
class AutoClassifier(Classifier):
    """p(class g | x) is proportional to exp(intercepts[g] + the sum of the members' logits at x)."""

    intercepts: Floats
    global_members: tuple[GlobalMember, ...]
    """Empty when the labels show no sign of depending on the features."""
    local_members: tuple[LocalMember, ...]
    """Only for tables with more rows than anchors."""
    member_shares: Floats
    """Each member's share of the weight, global members first."""
    anchor_count: int
    validated: Ints
    """The rows that were predicted out of fold: all of them, unless the table is large."""
    validated_probabilities: Floats
    relevance: Floats
    """How much each coordinate matters: non-negative, and summing to 1."""

    @classmethod
    def fit(cls, job: Job) -> "AutoClassifier":
        job.workers.report("Learning metrics", 0, 1)
        classifier, job.findings.method = fit_auto(job.rows, job.seed), "stacking"
        job.findings.notes.extend(classifier.notes())
        return classifier

    def predictor(self, rows: Rows) -> "AutoPredictor":
        return AutoPredictor(self, rows)

    def coordinate_relevance(self) -> Floats:
        return self.relevance

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        return {"metric_shares": self.metric_shares()}

    def record(self) -> Record:
        own = [{"rows": each.anchors, "coefficients": each.coefficients} for each in self.global_members]
        own += [{"nearest": np.array(each.neighbour_count)} for each in self.local_members]
        members = {
            str(place): {"metric": metric_record(m.metric), "reach": m.reaches, "ridge": m.ridges, "slope": m.slopes}
            | more
            for place, (m, more) in enumerate(zip(self._members(), own, strict=True))
        }
        validation = {"validated_rows": self.validated, "validated_probabilities": self.validated_probabilities}
        overall = {"intercepts": self.intercepts, "shares": self.member_shares, "relevance": self.relevance}
        return {"ensemble": {"members": members, "sample_size": self.anchor_count} | overall | validation}

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> "AutoClassifier":
        stored, wide, local = record["ensemble"], [], []
        for _, part in sorted(stored.get("members", {}).items()):
            metric, kernels = restore_metric(part["metric"]), (part["reach"], part["ridge"], part["slope"])
            if "nearest" in part:
                local.append(LocalMember(metric, int(part["nearest"]), *kernels))
            else:
                wide.append(GlobalMember(metric, part["rows"], *kernels, part["coefficients"]))
        names = "shares", "sample_size", "validated_rows", "validated_probabilities", "relevance"
        classifier = cls(stored["intercepts"], tuple(wide), tuple(local), *(stored[name] for name in names))
        classifier.check(rows)
        return classifier

    def probabilities(self, rows: Rows, queries: Floats) -> Floats:
        logits = np.tile(self.intercepts, (len(queries), 1))
        for member in self._members():
            logits += member.logits(rows, queries)
        return softmax(logits, axis=1)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """The chosen rows' probabilities from metrics and neighbours that never saw their labels."""
        probabilities = np.empty((len(rows.labels), rows.class_count))
        probabilities[self.validated] = self.validated_probabilities
        others = np.setdiff1d(chosen, self.validated)
        if len(others):
            logits = np.tile(self.intercepts, (len(others), 1))
            for member in self.global_members:
                logits += member.logits(rows, rows.points[others])
            for local in self.local_members:
                logits += local.left_out_logits(rows, others)
            probabilities[others] = softmax(logits, axis=1)
        return probabilities[chosen]

    def row_weights(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, rows): the signed weight of each row's vote for its class, in units of the logits."""
        weights = np.zeros((len(queries), len(rows.labels)))
        for member in self._members():
            weights += member.row_weights(rows, queries)
        return weights

    def influence(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, rows): each row's share of the positive weights. With none, every row counts alike."""
        weights = np.maximum(self.row_weights(rows, queries), 0)
        weights[weights.sum(axis=1) == 0] = rows.copies
        return weights / weights.sum(axis=1, keepdims=True)

    def metric_shares(self) -> dict[str, float]:
        """Each member's share of the weight, largest first."""
        names = [member.metric.name for member in self.global_members]
        names += [f"{member.metric.name}, nearest {member.neighbour_count}" for member in self.local_members]
        return dict(sorted(zip(names, self.member_shares.tolist(), strict=True), key=lambda item: -item[1]))

    def notes(self) -> list[str]:
        """What was sampled or cut short, in sentences for the user."""
        notes = []
        if not self._members():
            notes.append("No metric predicted the labels out of fold, so every prediction is the class shares.")
        if self.anchor_count < len(self.validated):
            notes.append(
                f"The metrics and the wide neighbour weights come from a sample of {self.anchor_count:,} rows, "
                f"and were scored on {len(self.validated):,} rows."
            )
        notes += [
            f"Each prediction also weighs its {member.neighbour_count} nearest among all the rows, "
            f"in the {member.metric.name} metric."
            for member in self.local_members
        ]
        for metric in {member.metric.name: member.metric for member in self._members()}.values():
            if isinstance(metric, RankMetric):
                if len(metric.columns) < len(self.relevance):
                    notes.append(f"The {metric.name} metric uses the {len(metric.columns)} most relevant features.")
                continue
            axes = (metric.pooled if isinstance(metric, ClassMetric) else metric).axes
            if axes is not None and axes.shape[1] == learners.MOST_DIMENSIONS < len(self.relevance):
                notes.append(f"The {metric.name} metric uses the first {axes.shape[1]} principal components.")
        return notes

    def check(self, rows: Rows) -> None:
        """Raise ValueError if a shape or an index does not fit these rows."""
        require_numbers(self.intercepts, (rows.class_count,), "the intercepts")
        require_numbers(self.relevance, (rows.points.shape[1],), "the features' relevance")
        require_indices(self.validated, len(rows.labels), "the held-out rows")
        require_numbers(self.validated_probabilities, (len(self.validated), rows.class_count), "the held-out rows")
        if self.member_shares.shape != (len(self._members()),):
            raise ValueError("the shares of the metrics do not match their number")
        for member in self._members():
            member.check(rows)

    def _members(self) -> tuple[GlobalMember | LocalMember, ...]:
        return (*self.global_members, *self.local_members)


@dataclass(frozen=True)
class AutoPredictor:
    classifier: AutoClassifier
    rows: Rows

    def probabilities(self, queries: Floats) -> Floats:
        return self.classifier.probabilities(self.rows, queries)

    def influence(self, queries: Floats) -> Floats:
        return self.classifier.influence(self.rows, queries)

    def draws(self, queries: Floats) -> Floats:
        return self.probabilities(queries)[..., None]


def fit_auto(rows: Rows, seed: int) -> AutoClassifier:
    plan = inner_folds(rows, seed, MOST_ANCHORS, MOST_VALIDATED)
    validation = Validation(rows.labels[plan.validated], plan.weights, rows.class_shares())
    candidates = [candidate for learn in _LEARNERS for candidate in try_metric(learn, rows, plan, validation)]
    # A local member costs a search of all the rows at every prediction, so only the best one is kept.
    local = sorted(
        (candidate for candidate in candidates if candidate.local), key=lambda candidate: candidate.blend.loss
    )[:1]
    entered = [candidate for candidate in [t for t in candidates if not t.local] + local if len(candidate.settings)]
    multipliers, intercepts = stack(np.array([candidate.blend.logits for candidate in entered]), validation)

    logits = np.tile(intercepts, (len(plan.validated), 1))
    global_members, local_members = [], []
    kept = [
        (candidate, multiplier) for candidate, multiplier in zip(entered, multipliers, strict=True) if multiplier > 0
    ]
    for candidate, multiplier in kept:
        logits += multiplier * candidate.blend.logits
        slopes = multiplier * candidate.blend.slopes
        if candidate.local:
            local_members.append(local_member(candidate.metric, candidate.settings, slopes))
        else:
            global_members.append(fit_global_member(rows, plan.sample, candidate.metric, candidate.settings, slopes))
    shares = np.array([multiplier * candidate.blend.logits.std() for candidate, multiplier in kept])
    return AutoClassifier(
        intercepts=intercepts,
        global_members=tuple(global_members),
        local_members=tuple(local_members),
        member_shares=shares / shares.sum(),
        anchor_count=len(plan.sample),
        validated=plan.validated,
        validated_probabilities=softmax(logits, axis=1),
        relevance=_relevance([candidate for candidate, _ in kept], shares, rows.points.shape[1]),
    )


def _relevance(kept: list[Candidate], shares: Floats, coordinates: int) -> Floats:
    """The metrics' relevances, averaged by their shares. The plain and classwise metrics have no opinion."""
    total = np.zeros(coordinates)
    for candidate, share in zip(kept, shares, strict=True):
        if not isinstance(candidate.metric, ClassMetric) and candidate.metric.name != "plain":
            total += share * candidate.metric.relevance
    return learners.normalised(total)
