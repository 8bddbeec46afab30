"""`--model knn`: the vote of the k nearest rows, with k chosen by leave-one-out error.

The calibration is a multinomial logistic regression of each row's label on its leave-one-out vote shares:

    p(y = g | x)  proportional to  exp(intercepts[g] + slope * share of class g among the k nearest)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.potts.prior import k_range
from knnbayes.classifiers.protocol import Classifier, Job, distance_of
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph, graph_record, restore_graph, rows_seen
from knnbayes.neighbours.joining import Joiner
from knnbayes.neighbours.weights import NEAREST, observed_fields, weights_at
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.compiled import kernel
from knnbayes.support.regression import fit_softmax

_SLOPE_SD, _INTERCEPT_SD = 10.0, 5.0
_LEAST_SLOPE = 0.01
_POINTS_PER_BLOCK = 128


@dataclass(frozen=True)
class VoteClassifier(Classifier):
    k: int
    metric: str
    graph: Graph
    errors: Floats
    """The leave-one-out error of the majority vote at k = 1, 2, ..."""
    slope: float | None
    """None for raw vote shares."""
    intercepts: Floats

    @classmethod
    def fit(cls, job: Job) -> Self:
        return cls.fit_with_shares(job)[0]

    @classmethod
    def fit_with_shares(cls, job: Job, start: Floats | None = None) -> tuple[Self, Floats]:
        """Also each site's leave-one-out shares. `start`, a guess at the slope and the intercepts, only saves time."""
        rows, findings, (k_min, k_max) = job.rows, job.findings, k_range(job.settings, job.rows)
        graph = job.graph(k_max, bytes_per_entry=40)
        errors = _left_out_errors(graph, rows.class_count, k_max)
        k = k_min + int(np.argmin(errors[k_min - 1 :].round(12)))
        findings.method = "loo"
        findings.figures.update(k_max=k_max, leave_one_out_error=float(errors[k - 1]))
        findings.notes.append(f"k = {k}, with a leave-one-out error of {errors[k - 1]:.1%}.")
        if k_min < k == k_max < rows.copies.sum() - 1:
            findings.warnings.append(f"The best k is the largest that was tried, {k}. To try more, raise --k-max.")
        shares = _left_out_shares(graph, k, rows.class_count)
        slope, intercepts = (
            _calibration(job, graph, shares, start) if job.settings.calibrate else (None, np.zeros(rows.class_count))
        )
        return cls(k, distance_of(job.settings), graph, errors, slope, intercepts), shares

    def predictor(self, rows: Rows) -> "VotePredictor":
        joiner = Joiner(rows, self.graph, self.metric, self.k, NEAREST, np.array([float(self.k)]), False)
        return VotePredictor(self, joiner)

    def calibrated(self, shares: Floats) -> Floats:
        return shares if self.slope is None else softmax(self.intercepts + self.slope * shares, axis=1)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        return self.calibrated(_left_out_shares(self.graph, self.k, rows.class_count)[self.graph.site_of_row[chosen]])

    def errors_by_k(self, rows: Rows, points: Floats, labels: Ints) -> Floats:
        """The majority vote's error on these labelled points at k = 1, 2, ... Level classes share the win."""
        joiner = Joiner(rows, self.graph, self.metric, 0, NEAREST, np.arange(1.0, len(self.errors) + 1), False)
        credit = np.zeros(len(self.errors))
        for start in range(0, len(points), _POINTS_PER_BLOCK):
            shares = joiner.fields(points[start : start + _POINTS_PER_BLOCK])
            winners = shares > shares.max(axis=2, keepdims=True) - 1e-9
            right = winners[np.arange(len(shares)), :, labels[start : start + _POINTS_PER_BLOCK]]
            credit += (right / winners.sum(axis=2)).sum(axis=0)
        return 1 - credit / len(points)

    def error_curve(self) -> Floats:
        return self.errors

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        k = dict.fromkeys(("mean", "sd", "lower", "upper", "ess", "rhat")) | {"mean": self.k}
        calibration = {"slope": self.slope, "intercepts": self.intercepts[class_codes].tolist()}
        return {"parameters": {"k": k}, "calibration": None if self.slope is None else calibration}

    def record(self) -> Record:
        vote = {"k": self.k, "error_by_k": self.errors, "slope": self.slope, "intercepts": self.intercepts}
        return {"vote": vote, "graph": graph_record(self.graph)}

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> Self:
        k, errors, slope, intercepts = map(record["vote"].get, ("k", "error_by_k", "slope", "intercepts"))
        finite = np.isfinite([slope or 0, *intercepts]).all()
        if not (1 <= k <= min(len(rows.labels), len(errors)) and intercepts.shape == (rows.class_count,) and finite):
            raise ValueError("its k or its calibration does not fit its training rows")
        return cls(int(k), distance_of(settings), restore_graph(record["graph"], rows), errors, slope, intercepts)


@dataclass(frozen=True)
class VotePredictor:
    classifier: VoteClassifier
    joiner: Joiner

    def probabilities(self, queries: Floats) -> Floats:
        return self.classifier.calibrated(self.joiner.fields(queries)[:, 0])

    def influence(self, queries: Floats) -> Floats:
        return self.joiner.influence(queries, np.ones(1))

    def draws(self, queries: Floats) -> Floats:
        return self.probabilities(queries)[..., None]


def _calibration(job: Job, graph: Graph, shares: Floats, start: Floats | None) -> tuple[float, Floats]:
    classes = job.rows.class_count
    counts = (graph.labels[:, None] == np.arange(classes)) * graph.sizes[:, None] * 1.0
    precision = np.diag([_SLOPE_SD**-2] + [_INTERCEPT_SD**-2] * classes)
    mode, _ = fit_softmax(shares[None], counts, np.zeros(classes), precision, start=start)
    if mode[0] >= _LEAST_SLOPE:
        return float(mode[0]), mode[1:]
    # Leaving a row out takes a vote from its own class, so useless votes look like votes against.
    job.findings.warnings.append("The votes do not predict the labels, so probabilities are near the class shares.")
    return _LEAST_SLOPE, np.log(job.rows.class_sizes() + 0.5)


def _left_out_shares(graph: Graph, k: int, class_count: int) -> Floats:
    return observed_fields(graph, weights_at(graph, NEAREST, float(k)), class_count, False)


@kernel
def _left_out_errors(graph: Graph, class_count: int, k_max: int) -> Floats:
    """One walk down each list serves every k. Rows level with the k-th share its place, and level classes the win."""
    offsets, neighbours, distances, labels, sizes, copies, _ = graph
    errors, votes, level = np.zeros(k_max), np.empty(class_count, np.int64), np.zeros(class_count, np.int64)
    shared_win, one = 1 - 1 / np.arange(class_count + 1), np.uint64(1)
    for site in range(len(sizes)):
        entry, stop, own = np.uint64(offsets[site]), np.uint64(offsets[site + 1]), np.uint64(labels[site])
        votes[:], counted, top, at_top = 0, 0, 0, class_count
        while counted < k_max and entry < stop:
            alone = entry + one == stop or distances[entry + one] != distances[entry]
            if alone and sizes[neighbours[entry]] == 1:
                # The usual step: one more vote, which can only tie with the lead or take it.
                label = np.uint64(labels[neighbours[entry]])
                votes[label] += 1
                at_top, top = at_top * (votes[label] <= top) + (votes[label] >= top), max(top, votes[label])
                errors[counted] += sizes[site] * (1.0 if votes[own] < top else shared_win[at_top])
                entry, counted = entry + one, counted + 1
                continue
            start, level_rows = entry, 0
            while entry < stop and distances[entry] == distances[start]:
                seen = rows_seen(sizes, copies, site, neighbours[entry])
                level[labels[neighbours[entry]]] += seen
                entry, level_rows = entry + one, level_rows + seen
            for taken in range(1, min(level_rows, k_max - counted) + 1):
                ahead = equal = 0
                for rival in range(class_count):
                    lead = (votes[rival] - votes[own]) * level_rows + (level[rival] - level[own]) * taken
                    ahead, equal = ahead + (lead > 0), equal + (lead == 0)
                errors[counted + taken - 1] += sizes[site] * (1.0 if ahead else shared_win[equal])
            counted, top, at_top = counted + level_rows, 0, 0
            for rival in range(class_count):
                votes[rival], level[rival] = votes[rival] + level[rival], 0
                at_top, top = at_top * (votes[rival] <= top) + (votes[rival] >= top), max(top, votes[rival])
        errors[counted:] += sizes[site] * (1.0 if votes[own] < top else shared_win[at_top])
    return errors / sizes.sum()
