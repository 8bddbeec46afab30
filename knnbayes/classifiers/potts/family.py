"""`dnn`, `bknn` and `pknn`: build the graph, sample the posterior, and measure what was approximated."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from knnbayes.classifiers.potts.conditional import Posterior, PottsPredictor, conditionals
from knnbayes.classifiers.potts.inference import sample_posterior
from knnbayes.classifiers.potts.pointwise import log_conditionals
from knnbayes.classifiers.potts.prior import default_prior, k_range, kernel_neighbours, stored_prior
from knnbayes.classifiers.potts.transduction import sample_jointly
from knnbayes.classifiers.protocol import Classifier, Findings, Job, distance_of
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph, graph_record, representatives, restore_graph
from knnbayes.neighbours.joining import Joiner
from knnbayes.neighbours.search import Searcher
from knnbayes.neighbours.weights import KERNELS, NEAREST, log_kernels, observed_fields, weights_at
from knnbayes.samplers.target import Box, Target, reaches_at
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.workers import Workers

MOST_ROWS_FOR_EXACT = 5_000
_PROBES = 48
_TOLERATED = 0.01
_HELD_OUT_DRAWS = 32


@dataclass(frozen=True)
class PottsClassifier(Classifier):
    rule: int
    symmetric: bool
    """Whether the coupling is W + W', or W alone."""
    metric: str
    listed: int
    """How many neighbours each of the graph's lists was asked to hold."""
    graph: Graph
    posterior: Posterior

    @classmethod
    def fit(cls, job: Job) -> Self:
        rows, settings, findings = job.rows, job.settings, job.findings
        rule, findings.method = _rule(settings), _choose_method(job)
        listed = k_range(settings, rows)[1] if rule == NEAREST else kernel_neighbours(settings, rows)
        graph = job.graph(listed, bytes_per_entry=40 if findings.method == "pseudo" and not settings.evidence else 160)
        prior = default_prior(settings, rows, graph, rule)
        rho_bounds = {} if rule == NEAREST else zip(("rho_min", "rho_max"), np.exp(prior[2:]).tolist(), strict=True)
        findings.figures |= {"beta_max": prior.beta_high} | (dict(rho_bounds) or {"k_max": listed})

        target = Target(graph, rule, rows.class_count, prior)
        draws = sample_posterior(target, settings, findings.method, job.seed, job.workers, findings, job.thorough)
        classifier = cls(rule, settings.model != "pknn", distance_of(settings), listed, graph, _posterior(rule, draws))
        _measure_approximations(classifier, job)
        return classifier

    def predictor(self, rows: Rows, refinement: int = 1) -> PottsPredictor:
        def joiner_at(reaches: Floats) -> Joiner:
            return Joiner(rows, self.graph, self.metric, self.listed, self.rule, reaches, self.symmetric)

        return PottsPredictor(self.posterior, self.rule, joiner_at, rows.class_count, refinement)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """Each chosen row's conditional given the others."""
        betas, reaches = self.posterior.thinned(_HELD_OUT_DRAWS if len(rows.labels) < 20_000 else 2)
        sites, total = self.graph.site_of_row[chosen], np.zeros((len(chosen), rows.class_count))
        for beta, reach in zip(betas, reaches, strict=True):
            weights = weights_at(self.graph, self.rule, reach)
            total += conditionals(beta * observed_fields(self.graph, weights, rows.class_count, self.symmetric)[sites])
        return total / len(betas)

    def parameter_draws(self) -> dict[str, np.ndarray]:
        return self.posterior.parameters()

    def log_likelihood(self, rows: Rows, findings: Findings) -> Floats | None:
        return log_conditionals(self.graph, self.rule, rows.class_count, self.symmetric, self.posterior, findings)

    def joint_distribution(self, rows: Rows) -> Target | None:
        return Target(self.graph, self.rule, rows.class_count, Box(0.0, 0.0, 0.0, 0.0)) if self.symmetric else None

    def fill_in(self, job: Job, figures: dict[str, float]) -> Floats:
        listed = self.listed if self.rule == NEAREST else kernel_neighbours(job.settings, job.rows)
        graph, prior = job.graph(listed, bytes_per_entry=160), stored_prior(job.settings, figures, self.rule)
        draws, probabilities = sample_jointly(Target(graph, self.rule, job.rows.class_count - 1, prior), job)
        _measure_approximations(replace(self, listed=listed, graph=graph, posterior=_posterior(self.rule, draws)), job)
        return probabilities[graph.site_of_row]

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        summary: dict[str, Any] = dict(zip(("chains", "draws"), self.posterior.beta.shape, strict=True))
        for name, draws in self.parameter_draws().items():
            lower, upper = np.quantile(draws, [0.025, 0.975], method="inverted_cdf").tolist()
            moments = {"mean": float(draws.mean()), "sd": float(draws.std(ddof=1)) if draws.size > 1 else None}
            diagnostics = {kind: figures.get(f"{kind}_{name}") for kind in ("ess", "rhat")}
            summary.setdefault("parameters", {})[name] = moments | {"lower": lower, "upper": upper} | diagnostics
        reach = {"rho": figures["mple_reach"]}
        if self.posterior.k is not None:
            reach, (values, counts) = {"k": round(reach["rho"])}, np.unique(self.posterior.k, return_counts=True)
            summary["k_posterior"] = dict(zip(map(str, values), (counts / counts.sum()).tolist(), strict=True))
        return summary | {"max_pseudo_likelihood": {"beta": figures["mple_beta"], **reach, "log": figures["mple_log"]}}

    def record(self) -> Record:
        return {"posterior": self.parameter_draws(), "graph": graph_record(self.graph) | {"list_length": self.listed}}

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> Self:
        rule, listed = _rule(settings), int(record["graph"]["list_length"])
        beta, reach = (record["posterior"][name] for name in ("beta", "k" if rule == NEAREST else "rho"))
        least, most = (1, len(rows.labels)) if rule == NEAREST else (1e-300, 1e101)
        shaped = beta.ndim == 2 and beta.size and beta.shape == reach.shape
        if not (listed > 0 and shaped and ((beta >= 0) & (beta < 1e101) & (reach >= least) & (reach <= most)).all()):
            raise ValueError("its draws do not fit its model")
        posterior = Posterior(beta, k=reach) if rule == NEAREST else Posterior(beta, rho=reach)
        graph = restore_graph(record["graph"], rows)
        return cls(rule, settings.model != "pknn", distance_of(settings), listed, graph, posterior)


def _rule(settings: Settings) -> int:
    return KERNELS[settings.kernel or "gaussian"] if settings.model == "dnn" else NEAREST


def _posterior(rule: int, draws: Floats) -> Posterior:
    betas, reaches = np.ascontiguousarray(draws[..., 0]), reaches_at(rule, draws[..., 1])
    return Posterior(betas, k=reaches.astype(np.int64)) if rule == NEAREST else Posterior(betas, rho=reaches)


def _choose_method(job: Job) -> str:
    settings = job.settings
    if settings.model == "pknn":
        return "pseudo"
    if settings.method != "auto":
        return settings.method
    small = job.rows.copies.sum() <= MOST_ROWS_FOR_EXACT
    if settings.aux_sampler or (small and (settings.aux_sweeps or settings.burn_in is not None)):
        job.findings.notes.append("Method: exchange, as its options were given. It samples the exact posterior.")
        return "exchange"
    if small:
        job.findings.notes.append("Method: microcanonical, which measures Z and draws from the exact posterior.")
        return "microcanonical"
    job.findings.notes.append(
        f"Method: pseudo, an approximation, as there are over {MOST_ROWS_FOR_EXACT:,} rows. "
        "--method exchange is exact and slower."
    )
    return "pseudo"


def _measure_approximations(classifier: PottsClassifier, job: Job) -> None:
    rows, findings, listed = job.rows, job.findings, classifier.listed
    if classifier.posterior.rho is not None and listed + 1 < len(classifier.graph.sizes):
        lost = _lost_weight(classifier, rows, float(np.median(classifier.posterior.rho)))
        findings.figures.update(neighbours=listed, lost_weight=lost)
        sentence = f"The graph keeps each row's {listed:,} nearest neighbours, which loses {lost:.2%} of the weight."
        if lost > _TOLERATED:
            findings.warnings.append(f"{sentence} Raise --neighbours.")
        else:
            findings.notes.append(sentence)
    if job.thorough:
        findings.figures["prediction_error"] = error = _prediction_error(classifier, rows, job.workers)
        if error > _TOLERATED:
            findings.warnings.append(
                f"Predictions average over a thinned posterior, which moves a probability by up to {error:.3f}."
            )


def _lost_weight(classifier: PottsClassifier, rows: Rows, reach: float) -> float:
    """The mean share of a row's kernel sum that lies beyond its list, over evenly spaced rows."""
    graph = classifier.graph
    members = representatives(graph.site_of_row)
    points, units = rows.points[members], members if rows.groups is None else rows.groups[members]
    searcher, kept = Searcher(points, classifier.metric), weights_at(graph, classifier.rule, reach).log_totals
    losses = []
    for site in np.unique(np.linspace(0, len(points) - 1, 4 * _PROBES).astype(int)):
        distances = searcher.distances(points[site])
        beyond = units != units[site]
        beyond[graph.neighbours[graph.offsets[site] : graph.offsets[site + 1]]] = False
        log_odds = np.minimum(log_kernels(classifier.rule, reach, distances[beyond]) - kept[site], 0)
        outside = np.exp(log_odds) @ graph.sizes[beyond]
        losses.append(outside / (1 + outside))
    return float(np.mean(losses))


def _prediction_error(classifier: PottsClassifier, rows: Rows, workers: Workers) -> float:
    """The most that four times the draws and reaches would change a probability, at points between training rows."""
    pairs = np.random.default_rng(0).integers(len(rows.labels), size=(2, _PROBES))
    points: Floats = rows.points[pairs].mean(axis=0)
    finer, usual = workers.map(
        lambda refinement: classifier.predictor(rows, refinement).probabilities(points), (4, 1), "Checking predictions"
    )
    return float(np.abs(usual - finer).max())
