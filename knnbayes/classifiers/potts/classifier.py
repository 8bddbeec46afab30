"""`dnn`, `bknn` and `pknn`: build the graph, sample the posterior, and measure what was approximated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics, telling
from knnbayes.classifiers.posterior import Posterior
from knnbayes.classifiers.potts.conditional import Conditional, pointwise_log_likelihood, softmax_in_place
from knnbayes.classifiers.potts.description import describe
from knnbayes.classifiers.potts.inference import sample_jointly, sample_posterior
from knnbayes.classifiers.potts.prior import default_prior, k_range, kernel_neighbours, stored_prior
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.splits import evenly_spaced
from knnbayes.findings import Finding, flag, warning
from knnbayes.neighbours.graph import Graph, representatives
from knnbayes.neighbours.new_points import NewPoints
from knnbayes.neighbours.search import Searcher, list_entries
from knnbayes.neighbours.weights import KERNELS, NEAREST, log_kernels, observed_agreement, observed_votes, weights_at
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Box, Target, intercepts_at, reach_at, reaches_at
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, require_numbers
from knnbayes.support.workers import Workers

_MOST_ROWS_FOR_MICROCANONICAL = 5_000
"""Its cost grows faster than the rows."""
_PROBES = 48
"""Points at which the error of the predictions is measured. Four times as many rows measure the lost weight."""
_POSTERIOR_PROBES = 1_000
_TOLERATED = 0.01
_MOST_SAMPLING_ERROR = 0.5
"""In posterior standard deviations."""
_HELD_OUT_DRAWS = 32
_LEAST_BYTES = 48
_EXACT_BYTES = 160
"""The memory that a fit needs for each neighbour of each row."""


@dataclass(frozen=True)
class PottsClassifier(Classifier):
    graph: Graph
    list_length: int
    """How many of its nearest rows a new point is joined to."""
    posterior: Posterior

    stored_as = "potts"

    @classmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        rows = job.rows
        settings = job.settings
        rule = _rule(settings)
        list_length = k_range(settings, rows)[1] if rule == NEAREST else kernel_neighbours(settings, rows)
        is_light = settings.method in ("auto", "pseudo", "reweighting") and not settings.evidence
        graph = job.graph(list_length, _LEAST_BYTES if is_light else _EXACT_BYTES, _is_sampled(settings))
        prior = default_prior(settings, rows, graph, rule)
        target = Target(graph, rule, rows.class_count, prior)
        method = _choose_method(target, settings)
        diagnostics = Diagnostics(method=method, beta_max=float(prior.beta_high))
        if rule == NEAREST:
            diagnostics |= Diagnostics(k_max=list_length)
        else:
            rho_min, rho_max = np.exp([prior.position_low, prior.position_high]).tolist()
            diagnostics |= Diagnostics(rho_min=rho_min, rho_max=rho_max)
        if settings.method == "auto":
            kind = "Pseudo-likelihood" if method == "pseudo" else "Exact"
            diagnostics |= telling(Finding("method", f"{kind} posterior (method: {method})."))
            job = _mentioning_pseudo(job) if method != "pseudo" else job
        intercept_names = [f"intercept_{name}" for name in job.class_names if settings.intercepts]
        draws, sampling = sample_posterior(target, job, method, intercept_names)
        classifier = cls(rows, settings, graph, list_length, _posterior(target, draws))
        list_length, approximations = _approximations(classifier, job)
        return replace(classifier, list_length=list_length), diagnostics | sampling | approximations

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
        graph = job.graph(list_length, _EXACT_BYTES, _is_sampled(job.settings))
        target = Target(graph, self.rule, self.rows.class_count, stored_prior(job.settings, fitted, self.rule))
        draws, probabilities, sampling = sample_jointly(target, job)
        posterior = _posterior(target, draws)
        refitted = replace(self, rows=job.rows, list_length=list_length, graph=graph, posterior=posterior)
        return probabilities[graph.site_of_row], sampling | _approximations(refitted, job)[1]

    def description(self, diagnostics: Diagnostics) -> str:
        return describe(self.settings, diagnostics)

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


def _posterior(target: Target, draws: Floats) -> Posterior:
    """From (chain, draw, parameter) points, whose reach is still a position."""
    reaches = reaches_at(target.rule, draws[..., POSITION])
    return Posterior(
        beta=np.ascontiguousarray(draws[..., BETA]),
        reach=reaches.astype(np.int64) if target.rule == NEAREST else reaches,
        intercepts=intercepts_at(draws, target.class_count) if draws.shape[-1] > FIRST_INTERCEPT else None,
    )


def _is_sampled(settings: Settings) -> bool:
    """Whether the graph has a sample of the neighbours beyond the nearest."""
    return _rule(settings) != NEAREST and not settings.neighbours


def _choose_method(target: Target, settings: Settings) -> str:
    if settings.method != "auto" or not settings.kind.is_symmetric:
        return settings.method if settings.kind.is_symmetric else "pseudo"
    if settings.aux_sampler or settings.aux_sweeps or settings.burn_in is not None:
        return "exchange"
    # A learned metric strings the rows out along a line, whose long domains make the ramps slow.
    is_beyond_ramps = (
        target.rows > _MOST_ROWS_FOR_MICROCANONICAL or settings.metric == "learned" or _is_separated(target)
    )
    return "reweighting" if settings.intercepts or (is_beyond_ramps and not settings.evidence) else "microcanonical"


def _is_separated(target: Target) -> bool:
    """Whether many classes lie well apart. Ramps that rise from disorder then lag, as each clump must order alone."""
    if target.class_count < (5 if target.rule == NEAREST else 25):
        return False
    disagreement = target.rows - target.agreement_at(reach_at(target.rule, target.prior.position_low))
    # At the jump from disorder to order, about one label in G differs from its neighbours'.
    return disagreement < target.rows / (2 * target.class_count)


def _mentioning_pseudo(job: Job) -> Job:
    """Progress is shown only when a fit is long, which is when the quicker method is worth knowing of."""

    def progress(stage: str, done: int, total: int) -> None:
        hint = f" ({flag('method', 'pseudo')} is quicker, but approximate)" * (stage != "Pseudo-likelihood")
        job.workers.report(stage + hint, done, total)

    return replace(job, workers=replace(job.workers, progress=progress))


def _approximations(classifier: PottsClassifier, job: Job) -> tuple[int, Diagnostics]:
    """The neighbours that a new point needs, and the errors of a sparse graph and of a thinned posterior."""
    diagnostics = Diagnostics()
    graph = classifier.graph
    if classifier.rule != NEAREST and classifier.list_length + 1 < len(graph.sizes):
        lost, needed = _lost_weight(classifier, float(np.median(classifier.posterior.reach)))
        diagnostics = Diagnostics(neighbours=classifier.list_length, lost_weight=lost)
        if lost > _TOLERATED:
            found = f"The graph leaves out the furthest neighbours, which have {lost:.2%} of the weight."
            diagnostics |= telling(warning("lost weight", found, remedy="Raise `neighbours`."))
        if len(graph.strides):
            error = _sampling_error(classifier)
            diagnostics |= Diagnostics(sampling_error=error)
            if error > _MOST_SAMPLING_ERROR and job.settings.method != "pseudo":
                found = f"Sampling the further neighbours may move the posterior by {error:.1f} standard deviations."
                diagnostics |= telling(
                    warning("sampled neighbours", found, remedy="To avoid that, give a large `neighbours`.")
                )
            classifier = replace(classifier, list_length=max(classifier.list_length, needed))
    if job.thorough:
        error = _prediction_error(classifier, job.workers)
        diagnostics |= Diagnostics(prediction_error=error)
        if error > _TOLERATED:
            found = f"Predictions average over a thinned posterior, which moves a probability by up to {error:.3f}."
            diagnostics |= telling(Finding("thinned posterior", found))
    return classifier.list_length, diagnostics


def _lost_weight(classifier: PottsClassifier, reach: float) -> tuple[float, int]:
    """The mean share of a site's kernel sum that lies beyond the end of its list, over evenly spaced sites.

    Also gives the number of nearest sites that have all but a thousandth of the weight, up to the longest list's end.
    """
    graph = classifier.graph
    members = representatives(graph.site_of_row)
    points = classifier.rows.points[members]
    groups = classifier.rows.units()[members]
    searcher = Searcher(points, classifier.settings.distance)
    log_kept = weights_at(graph, classifier.rule, reach).log_totals
    probes = evenly_spaced(len(points), 4 * _PROBES)
    lost = 0.0
    by_rank = np.zeros(len(points))
    for site in probes:
        distances = searcher.distances(points[site])
        # No one site weighs more than the whole list, so only rounding could take the logarithm above 0.
        ratios = np.exp(np.minimum(log_kernels(classifier.rule, reach, distances) - log_kept[site], 0))
        ratios *= graph.sizes * (groups != groups[site])
        beyond = ratios[distances > graph.distances[graph.offsets[site + 1] - 1] * (1 + 1e-9)].sum()
        lost += beyond / (1 + beyond) / len(probes)
        by_rank += np.sort(ratios)[::-1] / max(ratios.sum(), 1) / len(probes)
    return float(lost), int(np.sum(np.cumsum(by_rank[::-1]) > lost + _TOLERATED / 10))


def _sampling_error(classifier: PottsClassifier) -> float:
    """How far the sampling of the further neighbours may move the posterior, in its standard deviations.

    It adds noise to W, and so to log L. If two neighbours agree with the chance p, that has the variance

        V = beta^2 p (1 - p) sum over the entries of W^2 (1 - 1 / stride)

    and lowers log L by V / 2 on average. Only the changes of these over the posterior matter.
    """
    graph = classifier.graph
    betas, reaches, _ = classifier.posterior.thinned(_POSTERIOR_PROBES)
    probes = evenly_spaced(len(graph.sizes), 20 * _PROBES)
    nodes = np.quantile(reaches, [0, 0.16, 0.5, 0.84, 1])
    at_nodes = []
    for reach in nodes:
        weights = weights_at(graph, classifier.rule, reach)
        entries = list_entries(graph.offsets[probes], weights.ends[probes] - graph.offsets[probes])
        squares = (weights.shares[entries] * graph.sizes[graph.neighbours[entries]]) ** 2
        agreement = observed_agreement(graph, weights, classifier.rows.class_count) / graph.sizes.sum()
        noise = squares @ (1 - 1 / graph.strides[entries]) / len(probes) * graph.sizes.sum()
        at_nodes.append(noise * max(agreement * (1 - agreement), 0))
    variances = betas**2 * np.interp(reaches, nodes, at_nodes)
    return float(np.hypot(variances.std() / 2, np.sqrt(variances).std()))


def _prediction_error(classifier: PottsClassifier, workers: Workers) -> float:
    """The most that twice the draws and reaches would change a probability, at points between training rows."""
    rows = classifier.rows
    pairs = np.random.default_rng(0).integers(len(rows.labels), size=(2, _PROBES))
    points: Floats = rows.points[pairs].mean(axis=0)
    finer, usual = workers.map(
        lambda refinement: classifier.conditional(refinement).probabilities(points), (2, 1), "Checking predictions"
    )
    return float(np.abs(usual - finer).max())
