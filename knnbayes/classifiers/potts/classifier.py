"""`dnn`, `bknn` and `pknn`: build the graph, sample the posterior, and measure what was approximated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics, telling
from knnbayes.classifiers.posterior import Posterior
from knnbayes.classifiers.potts.conditional import Conditional, pointwise_log_likelihood, softmax_in_place
from knnbayes.classifiers.potts.inference import sample_jointly, sample_posterior
from knnbayes.classifiers.potts.prior import default_prior, k_range, kernel_neighbours, stored_prior
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.findings import Finding, warning
from knnbayes.neighbours.graph import Graph, representatives
from knnbayes.neighbours.new_points import NewPoints
from knnbayes.neighbours.search import Searcher
from knnbayes.neighbours.weights import KERNELS, NEAREST, log_kernels, observed_votes, weights_at
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Box, Target, intercepts_at, reaches_at
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, require_numbers
from knnbayes.support.workers import Workers

MOST_ROWS_FOR_EXACT = 5_000
_PROBES = 48
"""Points at which the error of the predictions is measured. Four times as many rows measure the lost weight."""
_TOLERATED = 0.01
_HELD_OUT_DRAWS = 32
_PSEUDO_BYTES = 40
_EXACT_BYTES = 160
"""The memory that a fit needs for each neighbour of each row."""


_DESCRIPTIONS = {
    "dnn": "the distance nearest-neighbour model, a Markov random field on the labels in which near rows weigh most",
    "bknn": "the Bayesian k-nearest-neighbour model of Cucala, Marin, Robert and Titterington (2009)",
    "pknn": "the probabilistic nearest-neighbour model of Holmes and Adams (2002)",
}
_METHODS = {
    "pseudo": "the pseudo-likelihood approximation",
    "microcanonical": "measuring the normalising constant on a grid, by Swendsen-Wang sweeps at fixed numbers of bonds",
    "path": "path sampling",
    "exchange": "the exchange algorithm",
    "moller": "the auxiliary-variable method of Møller and others",
}


@dataclass(frozen=True)
class PottsClassifier(Classifier):
    graph: Graph
    list_length: int
    """How many neighbours each of the graph's lists was asked to hold."""
    posterior: Posterior

    stored_as = "potts"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        rows = job.rows
        settings = job.settings
        rule = _rule(settings)
        method, reasons = _choose_method(job)
        list_length = k_range(settings, rows)[1] if rule == NEAREST else kernel_neighbours(settings, rows)
        needs_normalising_constant = method != "pseudo" or settings.evidence
        graph = job.graph(list_length, _EXACT_BYTES if needs_normalising_constant else _PSEUDO_BYTES)
        prior = default_prior(settings, rows, graph, rule)
        diagnostics = Diagnostics(method=method, findings=reasons, beta_max=float(prior.beta_high))
        if rule == NEAREST:
            diagnostics |= Diagnostics(k_max=list_length)
        else:
            rho_min, rho_max = np.exp([prior.position_low, prior.position_high]).tolist()
            diagnostics |= Diagnostics(rho_min=rho_min, rho_max=rho_max)
        intercept_names = [f"intercept_{name}" for name in job.class_names if settings.intercepts]
        draws, sampling = sample_posterior(Target(graph, rule, rows.class_count, prior), job, method, intercept_names)
        classifier = cls(rows, settings, graph, list_length, _posterior(rule, draws))
        return classifier, diagnostics | sampling | _approximations(classifier, job)

    @property
    def rule(self) -> int:
        return _rule(self.settings)

    @property
    def is_symmetric(self) -> bool:
        """Whether the coupling is W + W', or W alone."""
        return self.settings.kind.is_symmetric

    def conditional(self, refinement: int = 1) -> Conditional:
        def new_points_at(reaches: Floats) -> NewPoints:
            distance = self.settings.distance
            return NewPoints(self.rows, self.graph, distance, self.list_length, self.rule, reaches, self.is_symmetric)

        return Conditional(self.posterior, self.rule, new_points_at, self.rows.class_count, refinement)

    @cached_property
    def _conditional(self) -> Conditional:
        return self.conditional()

    def probabilities(self, queries: Floats) -> Floats:
        return self._conditional.probabilities(queries)

    def draws(self, queries: Floats) -> Floats:
        return self._conditional.draws(queries)

    def influence(self, queries: Floats) -> Any:
        return self._conditional.influence(queries)

    def held_out(self, chosen: Ints) -> Floats:
        """Each chosen row's conditional given the others."""
        classes = self.rows.class_count
        betas, reaches, intercepts = self.posterior.thinned(_HELD_OUT_DRAWS if len(self.rows.labels) < 20_000 else 2)
        sites = self.graph.site_of_row[chosen]
        total = np.zeros((len(chosen), classes))
        for draw, (beta, reach) in enumerate(zip(betas, reaches, strict=True)):
            votes = observed_votes(self.graph, weights_at(self.graph, self.rule, reach), classes, self.is_symmetric)
            total += softmax_in_place(beta * votes[sites] + (0 if intercepts is None else intercepts[draw]))
        return total / len(betas)

    def neighbour_graph(self) -> Graph:
        return self.graph

    def parameter_posterior(self) -> Posterior:
        return self.posterior

    def log_likelihood(self) -> tuple[Floats | None, Diagnostics]:
        return pointwise_log_likelihood(self.graph, self.rule, self.rows.class_count, self.is_symmetric, self.posterior)

    def joint_distribution(self) -> Target | None:
        return (
            Target(self.graph, self.rule, self.rows.class_count, Box(0.0, 0.0, 0.0, 0.0)) if self.is_symmetric else None
        )

    def joint_probabilities(self, job: Job, fitted: Diagnostics) -> tuple[Floats, Diagnostics]:
        list_length = self.list_length if self.rule == NEAREST else kernel_neighbours(job.settings, job.rows)
        graph = job.graph(list_length, _EXACT_BYTES)
        target = Target(graph, self.rule, self.rows.class_count, stored_prior(job.settings, fitted, self.rule))
        draws, probabilities, sampling = sample_jointly(target, job)
        posterior = _posterior(self.rule, draws)
        refitted = replace(self, rows=job.rows, list_length=list_length, graph=graph, posterior=posterior)
        return probabilities[graph.site_of_row], sampling | _approximations(refitted, job)

    def description(self, diagnostics: Diagnostics) -> str:
        intercepts = " Each class had an intercept, with a normal prior of standard deviation 2."
        return (
            f"{_DESCRIPTIONS[self.settings.model]}.{intercepts * self.settings.intercepts} "
            f"Predictions were averaged over the posterior, found by {_METHODS[str(diagnostics.method)]}"
        )

    def references(self) -> tuple[str, ...]:
        return {"bknn": ("Cucala",), "pknn": ("Holmes",)}.get(self.settings.model, ())

    def check(self) -> None:
        beta, reach, intercepts = vars(self.posterior).values()
        least, most = (1, len(self.rows.labels)) if self.rule == NEAREST else (1e-300, 1e101)
        require_numbers(beta, (None, None), "the posterior")
        in_range = (
            beta.shape == reach.shape and ((beta >= 0) & (beta < 1e101) & (reach >= least) & (reach <= most)).all()
        )
        if not (isinstance(self.list_length, int) and self.list_length > 0 and in_range):
            raise ValueError("its draws do not fit its model")
        if intercepts is not None:
            require_numbers(intercepts, (*beta.shape, self.rows.class_count), "the intercepts")


def _rule(settings: Settings) -> int:
    return KERNELS[settings.kernel or "gaussian"] if "kernel" in settings.kind.options else NEAREST


def _posterior(rule: int, draws: Floats) -> Posterior:
    """From (chain, draw, parameter) points, whose reach is still a position."""
    reaches = reaches_at(rule, draws[..., POSITION])
    return Posterior(
        beta=np.ascontiguousarray(draws[..., BETA]),
        reach=reaches.astype(np.int64) if rule == NEAREST else reaches,
        intercepts=intercepts_at(draws) if draws.shape[-1] > FIRST_INTERCEPT else None,
    )


def _choose_method(job: Job) -> tuple[str, tuple[Finding, ...]]:
    """With the reason, unless the user chose."""
    settings = job.settings
    if settings.method != "auto" or not settings.kind.is_symmetric:
        return settings.method if settings.kind.is_symmetric else "pseudo", ()
    is_small = job.rows.copies.sum() <= MOST_ROWS_FOR_EXACT
    remedy = ""
    if settings.aux_sampler or (is_small and (settings.aux_sweeps or settings.burn_in is not None)):
        method, reason = "exchange", "as its options were given. It samples the exact posterior"
    elif is_small and settings.intercepts:
        method, reason = "exchange", "which samples the exact posterior with intercepts"
    elif is_small:
        method, reason = "microcanonical", "which measures Z and draws from the exact posterior"
    else:
        method, reason = "pseudo", f"an approximation, as there are over {MOST_ROWS_FOR_EXACT:,} rows"
        remedy = "`method=exchange` is exact and slower."
    return method, (Finding("method", f"Method: {method}, {reason}.", remedy=remedy),)


def _approximations(classifier: PottsClassifier, job: Job) -> Diagnostics:
    """The errors of a truncated graph, and of predicting from a thinned posterior."""
    diagnostics = Diagnostics()
    kept = classifier.list_length
    if classifier.rule != NEAREST and kept + 1 < len(classifier.graph.sizes):
        lost = _lost_weight(classifier, float(np.median(classifier.posterior.reach)))
        found = f"The graph keeps each row's {kept:,} nearest neighbours, which loses {lost:.2%} of the weight."
        is_much = lost > _TOLERATED
        finding = Finding("lost weight", found, remedy="Raise `neighbours`." * is_much, is_warning=is_much)
        diagnostics |= Diagnostics(neighbours=kept, lost_weight=lost, findings=(finding,))
    if job.thorough:
        error = _prediction_error(classifier, job.workers)
        diagnostics |= Diagnostics(prediction_error=error)
        if error > _TOLERATED:
            found = f"Predictions average over a thinned posterior, which moves a probability by up to {error:.3f}."
            diagnostics |= telling(warning("thinned posterior", found))
    return diagnostics


def _lost_weight(classifier: PottsClassifier, reach: float) -> float:
    """The mean share of a site's kernel sum that lies beyond its list of neighbours, over evenly spaced sites."""
    rows = classifier.rows
    graph = classifier.graph
    members = representatives(graph.site_of_row)
    points = rows.points[members]
    group_of_site = members if rows.groups is None else rows.groups[members]
    searcher = Searcher(points, classifier.settings.distance)
    log_kept = weights_at(graph, classifier.rule, reach).log_totals
    losses = []
    for site in np.unique(np.linspace(0, len(points) - 1, 4 * _PROBES).astype(int)):
        distances = searcher.distances(points[site])
        beyond = group_of_site != group_of_site[site]
        beyond[graph.neighbours[graph.offsets[site] : graph.offsets[site + 1]]] = False
        # A site beyond the list weighs no more than any in it, so only rounding could take this above 0.
        log_ratios_to_kept = np.minimum(log_kernels(classifier.rule, reach, distances[beyond]) - log_kept[site], 0)
        outside = np.exp(log_ratios_to_kept) @ graph.sizes[beyond]
        losses.append(outside / (1 + outside))
    return float(np.mean(losses))


def _prediction_error(classifier: PottsClassifier, workers: Workers) -> float:
    """The most that four times the draws and reaches would change a probability, at points between training rows."""
    rows = classifier.rows
    pairs = np.random.default_rng(0).integers(len(rows.labels), size=(2, _PROBES))
    points: Floats = rows.points[pairs].mean(axis=0)
    finer, usual = workers.map(
        lambda refinement: classifier.conditional(refinement).probabilities(points), (4, 1), "Checking predictions"
    )
    return float(np.abs(usual - finer).max())
