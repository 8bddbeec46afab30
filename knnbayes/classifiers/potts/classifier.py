"""`dnn`, `bknn` and `pknn`: build the graph, sample the posterior, and measure what was approximated."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from knnbayes.classifiers.potts.conditional import Posterior, PottsPredictor, pointwise_log_likelihood, softmax_in_place
from knnbayes.classifiers.potts.inference import grid_mcse, reach_name, sample_jointly, sample_posterior, stored_name
from knnbayes.classifiers.potts.prior import default_prior, k_range, kernel_neighbours, stored_prior
from knnbayes.classifiers.protocol import Classifier, Findings, Job, distance_of
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph, graph_record, representatives, restore_graph
from knnbayes.neighbours.new_points import NewPoints
from knnbayes.neighbours.search import Searcher
from knnbayes.neighbours.weights import KERNELS, NEAREST, log_kernels, observed_votes, weights_at
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Box, Target, intercepts_at, reaches_at
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.workers import Workers

MOST_ROWS_FOR_EXACT = 5_000
_PROBES = 48
"""Points at which the error of the predictions is measured. Four times as many rows measure the lost weight."""
_TOLERATED = 0.01
_HELD_OUT_DRAWS = 32
_PSEUDO_BYTES = 40
_EXACT_BYTES = 160
"""The memory that a fit needs for each neighbour of each row."""


@dataclass(frozen=True)
class PottsClassifier(Classifier):
    rule: int
    symmetric: bool
    """Whether the coupling is W + W', or W alone."""
    metric: str
    list_length: int
    """How many neighbours each of the graph's lists was asked to hold."""
    graph: Graph
    posterior: Posterior
    intercept_codes: dict[str, int] = field(default_factory=dict)
    """Each intercept's class code by the parameter's name, in the order in which they are shown."""

    @classmethod
    def fit(cls, job: Job) -> Self:
        rows = job.rows
        settings = job.settings
        findings = job.findings
        rule = _rule(settings)
        findings.method = _choose_method(job)
        list_length = k_range(settings, rows)[1] if rule == NEAREST else kernel_neighbours(settings, rows)
        needs_normalising_constant = findings.method != "pseudo" or settings.evidence
        graph = job.graph(list_length, _EXACT_BYTES if needs_normalising_constant else _PSEUDO_BYTES)
        prior = default_prior(settings, rows, graph, rule)
        findings.figures["beta_max"] = prior.beta_high
        if rule == NEAREST:
            findings.figures["k_max"] = list_length
        else:
            findings.figures["rho_min"] = float(np.exp(prior.position_low))
            findings.figures["rho_max"] = float(np.exp(prior.position_high))

        class_codes = job.class_codes or {str(code): code for code in range(rows.class_count)}
        codes = {f"intercept_{name}": code for name, code in class_codes.items() if settings.intercepts}
        draws = sample_posterior(
            Target(graph, rule, rows.class_count, prior), job, sorted(codes, key=codes.__getitem__)
        )
        symmetric = settings.model != "pknn"
        classifier = cls(rule, symmetric, distance_of(settings), list_length, graph, _posterior(rule, draws), codes)
        _measure_approximations(classifier, job)
        return classifier

    def predictor(self, rows: Rows, refinement: int = 1) -> PottsPredictor:
        def new_points_at(reaches: Floats) -> NewPoints:
            return NewPoints(rows, self.graph, self.metric, self.list_length, self.rule, reaches, self.symmetric)

        return PottsPredictor(self.posterior, self.rule, new_points_at, rows.class_count, refinement)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """Each chosen row's conditional given the others."""
        betas, reaches, intercepts = self.posterior.thinned(_HELD_OUT_DRAWS if len(rows.labels) < 20_000 else 2)
        sites = self.graph.site_of_row[chosen]
        total = np.zeros((len(chosen), rows.class_count))
        for draw, (beta, reach) in enumerate(zip(betas, reaches, strict=True)):
            votes = observed_votes(
                self.graph, weights_at(self.graph, self.rule, reach), rows.class_count, self.symmetric
            )
            total += softmax_in_place(beta * votes[sites] + (0 if intercepts is None else intercepts[draw]))
        return total / len(betas)

    def parameter_draws(self) -> dict[str, np.ndarray]:
        draws = {"beta": self.posterior.beta, reach_name(self.rule): self.posterior.reach}
        if (intercepts := self.posterior.intercepts) is not None:
            draws |= {name: intercepts[..., code] for name, code in self.intercept_codes.items()}
        return draws

    def log_likelihood(self, rows: Rows, findings: Findings) -> Floats | None:
        return pointwise_log_likelihood(
            self.graph, self.rule, rows.class_count, self.symmetric, self.posterior, findings
        )

    def joint_distribution(self, rows: Rows) -> Target | None:
        return Target(self.graph, self.rule, rows.class_count, Box(0.0, 0.0, 0.0, 0.0)) if self.symmetric else None

    def joint_probabilities(self, job: Job, figures: dict[str, float]) -> Floats:
        list_length = self.list_length if self.rule == NEAREST else kernel_neighbours(job.settings, job.rows)
        graph = job.graph(list_length, _EXACT_BYTES)
        prior = stored_prior(job.settings, figures, self.rule)
        draws, probabilities = sample_jointly(Target(graph, self.rule, job.rows.class_count - 1, prior), job)
        refitted = replace(self, list_length=list_length, graph=graph, posterior=_posterior(self.rule, draws))
        _measure_approximations(refitted, job)
        return probabilities[graph.site_of_row]

    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        chains, length = self.posterior.beta.shape
        independent = "burn_in" not in figures  # Only Markov chains have one.
        parameters = {}
        for name, draws in self.parameter_draws().items():
            lower, upper = np.quantile(draws, [0.025, 0.975], method="inverted_cdf").tolist()
            parameters[name] = {
                "mean": float(draws.mean()),
                "sd": float(draws.std(ddof=1)) if draws.size > 1 else None,
                "lower": lower,
                "upper": upper,
                **{kind: figures.get(f"{kind}_{stored_name(name)}") for kind in ("ess", "rhat", "mcse")},
            }
            if independent:
                parameters[name]["mcse"] = grid_mcse(draws, figures)
        reach = figures["mple_reach"]
        k_posterior = None
        if self.rule == NEAREST:
            reach = round(reach)
            values, counts = np.unique(self.posterior.reach, return_counts=True)
            k_posterior = dict(zip(map(str, values), (counts / counts.sum()).tolist(), strict=True))
        return {
            "chains": chains,
            "draws": length,
            "parameters": parameters,
            "k_posterior": k_posterior,
            "max_pseudo_likelihood": {
                "beta": figures["mple_beta"],
                reach_name(self.rule): reach,
                "log": figures["mple_log"],
            },
            "independent_draws": independent,
        }

    def record(self) -> Record:
        record: Record = {
            "posterior": {stored_name(name): draws for name, draws in self.parameter_draws().items()},
            "graph": graph_record(self.graph) | {"list_length": self.list_length},
        }
        if codes := self.intercept_codes:
            record["intercepts"] = {"names": tuple(codes), "classes": np.array(list(codes.values()))}
        return record

    @classmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> Self:
        rule = _rule(settings)
        list_length = int(record["graph"]["list_length"])
        beta = record["posterior"]["beta"]
        reach = record["posterior"][reach_name(rule)]
        least, most = (1, len(rows.labels)) if rule == NEAREST else (1e-300, 1e101)
        shaped = beta.ndim == 2 and beta.size and beta.shape == reach.shape
        if not (
            list_length > 0 and shaped and ((beta >= 0) & (beta < 1e101) & (reach >= least) & (reach <= most)).all()
        ):
            raise ValueError("its draws do not fit its model")
        codes = {}
        intercepts = None
        if settings.intercepts:
            codes = dict(zip(record["intercepts"]["names"], record["intercepts"]["classes"].tolist(), strict=True))
            by_code = sorted(codes, key=codes.__getitem__)
            intercepts = np.stack([record["posterior"][stored_name(name)] for name in by_code], axis=-1)
            complete = sorted(codes.values()) == list(range(rows.class_count))
            if not (complete and intercepts.shape[:-1] == beta.shape and (np.abs(intercepts) < 1e101).all()):
                raise ValueError("its intercepts do not fit its classes")
        graph = restore_graph(record["graph"], rows)
        posterior = Posterior(beta, reach, intercepts)
        return cls(rule, settings.model != "pknn", distance_of(settings), list_length, graph, posterior, codes)


def _rule(settings: Settings) -> int:
    return KERNELS[settings.kernel or "gaussian"] if settings.model == "dnn" else NEAREST


def _posterior(rule: int, draws: Floats) -> Posterior:
    """From (chain, draw, parameter) points, whose reach is still a position."""
    reaches = reaches_at(rule, draws[..., POSITION])
    return Posterior(
        beta=np.ascontiguousarray(draws[..., BETA]),
        reach=reaches.astype(np.int64) if rule == NEAREST else reaches,
        intercepts=intercepts_at(draws) if draws.shape[-1] > FIRST_INTERCEPT else None,
    )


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
    if small and settings.intercepts:
        job.findings.notes.append("Method: exchange, which samples the exact posterior with intercepts.")
        return "exchange"
    if small:
        job.findings.notes.append("Method: microcanonical, which measures Z and draws from the exact posterior.")
        return "microcanonical"
    job.findings.notes.append(
        f"Method: pseudo, an approximation, as there are over {MOST_ROWS_FOR_EXACT:,} rows. "
        "`method=exchange` is exact and slower."
    )
    return "pseudo"


def _measure_approximations(classifier: PottsClassifier, job: Job) -> None:
    """Measure the errors of a truncated graph and of predicting from a thinned posterior, and report them."""
    findings = job.findings
    kept = classifier.list_length
    if classifier.rule != NEAREST and kept + 1 < len(classifier.graph.sizes):
        lost = _lost_weight(classifier, job.rows, float(np.median(classifier.posterior.reach)))
        findings.figures.update(neighbours=kept, lost_weight=lost)
        sentence = f"The graph keeps each row's {kept:,} nearest neighbours, which loses {lost:.2%} of the weight."
        if lost > _TOLERATED:
            findings.warnings.append(f"{sentence} Raise `neighbours`.")
        else:
            findings.notes.append(sentence)
    if job.thorough:
        findings.figures["prediction_error"] = error = _prediction_error(classifier, job.rows, job.workers)
        if error > _TOLERATED:
            findings.warnings.append(
                f"Predictions average over a thinned posterior, which moves a probability by up to {error:.3f}."
            )


def _lost_weight(classifier: PottsClassifier, rows: Rows, reach: float) -> float:
    """The mean share of a site's kernel sum that lies beyond its list of neighbours, over evenly spaced sites."""
    graph = classifier.graph
    members = representatives(graph.site_of_row)
    points = rows.points[members]
    group_of_site = members if rows.groups is None else rows.groups[members]
    searcher = Searcher(points, classifier.metric)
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


def _prediction_error(classifier: PottsClassifier, rows: Rows, workers: Workers) -> float:
    """The most that four times the draws and reaches would change a probability, at points between training rows."""
    pairs = np.random.default_rng(0).integers(len(rows.labels), size=(2, _PROBES))
    points: Floats = rows.points[pairs].mean(axis=0)
    finer, usual = workers.map(
        lambda refinement: classifier.predictor(rows, refinement).probabilities(points), (4, 1), "Checking predictions"
    )
    return float(np.abs(usual - finer).max())
