"""Fit `dnn`, `bknn` or `pknn`: build the graph, sample the posterior, and measure what was approximated."""

import numpy as np

from knnbayes.classifiers.potts.conditional import FieldClassifier, Posterior
from knnbayes.classifiers.potts.inference import sample_posterior
from knnbayes.classifiers.potts.prior import default_prior, k_range, kernel_neighbours
from knnbayes.classifiers.protocol import Job
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import representatives
from knnbayes.neighbours.search import Searcher
from knnbayes.neighbours.weights import KERNELS, NEAREST, log_kernels, weights_at
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.support.arrays import Floats

MOST_ROWS_FOR_EXCHANGE = 5_000
_PROBES = 48
_TOLERATED = 0.01


def choose_method(job: Job) -> str:
    if job.settings.model == "pknn":
        return "pseudo"
    if job.settings.method != "auto":
        return job.settings.method
    if job.rows.copies.sum() <= MOST_ROWS_FOR_EXCHANGE or job.settings.aux_sampler:
        job.report.notes.append("Method: exchange, which samples the exact posterior.")
        return "exchange"
    job.report.notes.append(
        f"Method: pseudo, an approximation, as there are over {MOST_ROWS_FOR_EXCHANGE:,} rows. "
        "--method exchange is exact and slower."
    )
    return "pseudo"


def fit_bayesian(job: Job, method: str) -> FieldClassifier:
    rows, settings, report = job.rows, job.settings, job.report
    rule = KERNELS[settings.kernel or "gaussian"] if settings.model == "dnn" else NEAREST
    listed = k_range(settings, rows)[1] if rule == NEAREST else kernel_neighbours(settings, rows)
    graph = job.graph(listed, bytes_per_entry=40 if method == "pseudo" else 160)
    prior = default_prior(settings, rows, graph, rule)
    report.figures["beta_max"] = prior.beta_high
    if rule == NEAREST:
        report.figures["k_max"] = listed
    else:
        report.figures.update(rho_min=float(np.exp(prior.position_low)), rho_max=float(np.exp(prior.position_high)))

    target = Target(graph, rule, rows.class_count, prior)
    draws = sample_posterior(target, settings, method, job.seed, job.workers, report, job.thorough)
    betas, reaches = np.ascontiguousarray(draws[..., 0]), reaches_at(rule, draws[..., 1])
    posterior = Posterior(betas, k=reaches.astype(np.int64)) if rule == NEAREST else Posterior(betas, rho=reaches)
    classifier = FieldClassifier(rule, settings.model != "pknn", job.distance, listed, graph, posterior)

    if rule != NEAREST and listed + 1 < len(graph.sizes):
        lost = _lost_weight(classifier, rows, float(np.median(reaches)))
        report.figures.update(neighbours=listed, lost_weight=lost)
        sentence = f"The graph keeps each row's {listed:,} nearest neighbours, which loses {lost:.2%} of the weight."
        if lost > _TOLERATED:
            report.warnings.append(f"{sentence} Raise --neighbours.")
        else:
            report.notes.append(sentence)
    if job.thorough:
        report.figures["prediction_error"] = error = _prediction_error(classifier, rows)
        if error > _TOLERATED:
            report.warnings.append(
                f"Predictions average over a thinned posterior, which moves a probability by up to {error:.3f}."
            )
    return classifier


def _lost_weight(classifier: FieldClassifier, rows: Rows, reach: float) -> float:
    """The mean share of a row's kernel sum that lies beyond its list, over evenly spaced rows."""
    graph = classifier.graph
    points = rows.points[representatives(graph.group_of_row)]
    searcher, kept = Searcher(points, classifier.metric), weights_at(graph, classifier.rule, reach).log_totals
    losses = []
    for group in np.unique(np.linspace(0, len(points) - 1, 4 * _PROBES).astype(int)):
        distances = searcher.distances(points[group])
        beyond = np.ones(len(points), bool)
        beyond[graph.neighbours[graph.offsets[group] : graph.offsets[group + 1]]] = beyond[group] = False
        log_odds = np.minimum(log_kernels(classifier.rule, reach, distances[beyond]) - kept[group], 0)
        outside = np.exp(log_odds) @ graph.sizes[beyond]
        losses.append(outside / (1 + outside))
    return float(np.mean(losses))


def _prediction_error(classifier: FieldClassifier, rows: Rows) -> float:
    """The most that four times the draws and reaches would change a probability, at points between training rows."""
    pairs = np.random.default_rng(0).integers(len(rows.labels), size=(2, _PROBES))
    points: Floats = rows.points[pairs].mean(axis=0)
    usual, finer = (classifier.bind(rows, refinement).probabilities(points) for refinement in (1, 4))
    return float(np.abs(usual - finer).max())
