"""`--model knn`: the vote of the k nearest rows, with k chosen by leave-one-out error.

The calibration is a multinomial logistic regression of each row's label on its leave-one-out vote shares:

    p(y = g | x)  proportional to  exp(intercepts[g] + slope * share of class g among the k nearest)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.potts.prior import k_range
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.rows import Rows
from knnbayes.findings import Finding, warning
from knnbayes.neighbours.graph import Graph, rows_seen
from knnbayes.neighbours.new_points import NewPoints
from knnbayes.neighbours.weights import NEAREST, observed_votes, weights_at
from knnbayes.support.arrays import Floats, Ints, block_slices, require_numbers
from knnbayes.support.compiled import kernel
from knnbayes.support.regression import fit_softmax

_SLOPE_SD = 10.0
_INTERCEPT_SD = 5.0
_LEAST_SLOPE = 0.01
_POINTS_PER_BLOCK = 128


@dataclass(frozen=True)
class VoteClassifier(Classifier):
    graph: Graph
    k: int
    error_by_k: Floats
    """The leave-one-out error of the majority vote at k = 1, 2, ..."""
    slope: float | None
    """None for raw vote shares."""
    intercepts: Floats

    stored_as = "vote"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        rows = job.rows
        k_min, k_max = k_range(job.settings, rows)
        graph = job.graph(k_max, bytes_per_entry=40)
        errors = _left_out_errors(graph, rows.class_count, k_max)
        k = k_min + int(np.argmin(errors[k_min - 1 :].round(12)))
        findings = [Finding("k", f"The vote is among the k = {k} nearest rows.")]
        if k_min < k == k_max < rows.copies.sum() - 1:
            found = f"The best k is the largest that was tried, {k}."
            findings.append(warning("k at its bound", found, remedy="To try more, raise `k_max`."))
        slope, intercepts = (
            _calibration(rows, graph, k) if job.settings.calibrate else (None, np.zeros(rows.class_count))
        )
        if slope == _LEAST_SLOPE:
            found = "The votes do not predict the labels, so probabilities are near the class shares."
            findings.append(warning("no signal", found))
        diagnostics = Diagnostics(
            method="loo", findings=tuple(findings), k_max=k_max, leave_one_out_error=float(errors[k - 1])
        )
        return cls(rows, job.settings, graph, k, errors, slope, intercepts), diagnostics

    def probabilities(self, queries: Floats) -> Floats:
        return self._calibrated(self._new_points.votes(queries)[:, 0])

    def influence(self, queries: Floats) -> Any:
        return self._new_points.influence(queries, np.ones(1))

    def held_out(self, chosen: Ints) -> Floats:
        shares = _left_out_shares(self.graph, self.k, self.rows.class_count)
        return self._calibrated(shares[self.graph.site_of_row[chosen]])

    def errors_on(self, points: Floats, labels: Ints) -> Floats:
        """The majority vote's error on these labelled points at k = 1, 2, ... Classes that tie share the win."""
        new_points = self._new_points_at(np.arange(1.0, len(self.error_by_k) + 1))
        credit = np.zeros(len(self.error_by_k))
        for block in block_slices(len(points), _POINTS_PER_BLOCK):
            shares = new_points.votes(points[block])
            winners = shares > shares.max(axis=2, keepdims=True) - 1e-9
            right = winners[np.arange(len(shares)), :, labels[block]]
            credit += (right / winners.sum(axis=2)).sum(axis=0)
        return 1 - credit / len(points)

    def error_curve(self) -> Floats:
        return self.error_by_k

    def neighbour_graph(self) -> Graph:
        return self.graph

    def summary(self, class_codes: Ints) -> dict[str, Any]:
        k = dict.fromkeys(("mean", "sd", "lower", "upper", "ess", "rhat")) | {"mean": self.k}
        calibration = {"slope": self.slope, "intercepts": self.intercepts[class_codes].tolist()}
        return {"parameters": {"k": k}, "calibration": None if self.slope is None else calibration}

    def description(self, diagnostics: Diagnostics) -> str:
        return "the vote of the k nearest rows" + ", calibrated by logistic regression" * self.settings.calibrate

    def check(self) -> None:
        require_numbers(np.append(self.intercepts, self.slope or 0), (self.rows.class_count + 1,), "the calibration")
        if not (isinstance(self.k, int) and 1 <= self.k <= min(len(self.rows.labels), len(self.error_by_k))):
            raise ValueError("its k does not fit its training rows")

    @cached_property
    def _new_points(self) -> NewPoints:
        return self._new_points_at(np.array([float(self.k)]))

    def _new_points_at(self, ks: Floats) -> NewPoints:
        return NewPoints(self.rows, self.graph, self.settings.distance, self.k, NEAREST, ks, False)

    def _calibrated(self, shares: Floats) -> Floats:
        return shares if self.slope is None else softmax(self.intercepts + self.slope * shares, axis=1)


def _calibration(rows: Rows, graph: Graph, k: int) -> tuple[float, Floats]:
    """The slope and the intercepts of the module's regression, at their posterior mode under normal priors."""
    classes = rows.class_count
    counts = (graph.labels[:, None] == np.arange(classes)) * graph.sizes[:, None] * 1.0
    precision = np.diag([_SLOPE_SD**-2] + [_INTERCEPT_SD**-2] * classes)
    mode, _ = fit_softmax(_left_out_shares(graph, k, classes)[None], counts, np.zeros(classes), precision)
    if mode[0] >= _LEAST_SLOPE:
        return float(mode[0]), mode[1:]
    # Leaving a row out takes a vote from its own class, so useless votes look like votes against.
    return _LEAST_SLOPE, np.log(rows.class_sizes() + 0.5)


def _left_out_shares(graph: Graph, k: int, class_count: int) -> Floats:
    """(sites, classes): each class's share of the k nearest other rows."""
    return observed_votes(graph, weights_at(graph, NEAREST, float(k)), class_count, False)


@kernel
def _left_out_errors(graph: Graph, class_count: int, k_max: int) -> Floats:
    """The leave-one-out error of the majority vote at k = 1, ..., k_max, from one walk down each row's list.

    A row's error is 1 if another class has more votes than its own, and 1 - 1 / m if its own is one of m that lead.
    Where r rows tie in distance for the last t places, each has t / r of a vote.
    """
    offsets, neighbours, distances, labels, sizes, copies, _, _ = graph
    errors = np.zeros(k_max)
    votes = np.empty(class_count, np.int64)
    tied_votes = np.zeros(class_count, np.int64)
    for site in range(len(sizes)):
        entry = offsets[site]
        stop = offsets[site + 1]
        own = labels[site]
        votes[:] = 0
        counted = 0
        error = 1 - 1 / class_count
        while counted < k_max and entry < stop:
            # A run of rows at one distance. Leads are multiplied by its length, which keeps them whole numbers.
            start = entry
            tied_rows = 0
            while entry < stop and distances[entry] == distances[start]:
                seen = rows_seen(sizes, copies, site, neighbours[entry])
                tied_votes[labels[neighbours[entry]]] += seen
                tied_rows += seen
                entry += 1
            for taken in range(1, min(tied_rows, k_max - counted) + 1):
                ahead = equal = 0
                for rival in range(class_count):
                    lead = (votes[rival] - votes[own]) * tied_rows + (tied_votes[rival] - tied_votes[own]) * taken
                    ahead += lead > 0
                    equal += lead == 0
                error = 1.0 if ahead else 1 - 1 / equal
                errors[counted + taken - 1] += sizes[site] * error
            counted += tied_rows
            for rival in range(class_count):
                votes[rival] += tied_votes[rival]
                tied_votes[rival] = 0
        errors[counted:] += sizes[site] * error
    return errors / sizes.sum()
