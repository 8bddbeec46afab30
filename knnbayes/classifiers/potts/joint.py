"""Predict new rows together: they share one graph and one Z with the training rows, and their labels are missing."""

import numpy as np

from knnbayes.classifiers.potts.inference import check_bounds, grid_mcse, reach_name, record_log_z_errors
from knnbayes.classifiers.protocol import Findings, Job
from knnbayes.samplers.mcmc.chains import parameter_values
from knnbayes.samplers.mcmc.diagnostics import LEAST_ESS
from knnbayes.samplers.microcanonical.joint import Imputation, PartlyLabelled, impute
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats

_DRAWS = 4_000
_MOST_ERROR = 0.5 / LEAST_ESS**0.5
"""The error of a probability of one half, from the fewest effective draws that a fit accepts."""


def sample_jointly(target: Target, job: Job) -> tuple[Floats, Floats]:
    """Draws of beta and position, and the (sites, classes) probabilities. Diagnostics go into the job's findings."""
    findings = job.findings
    seeds = np.random.SeedSequence(job.seed)
    rounds = PartlyLabelled(target, seeds, job.workers)
    posterior, errors = rounds.posterior()
    record_log_z_errors(errors, findings)
    if rounds.gave_up:
        findings.warnings.append(
            "The posterior did not settle in the work allowed, as can happen with many classes and few labels. "
            "Compare another --seed, or predict fewer rows together."
        )
    draws = posterior.draw(np.random.default_rng(seeds), _DRAWS)[None]
    check_bounds(target, draws, findings)
    for name, each in zip(("beta", reach_name(target.rule)), parameter_values(target.rule, draws), strict=True):
        if error := grid_mcse(each, findings.figures):
            findings.notes.append(f"{name} = {each.mean():.4g} ± {each.std():.2g} (Monte Carlo error {error:.2g})")
    imputation = impute(target, rounds.estimate, seeds, job.workers)
    _diagnose_labels(imputation, target, findings)
    return draws, imputation.probabilities


def _diagnose_labels(imputation: Imputation, target: Target, findings: Findings) -> None:
    missing = target.graph.labels == target.class_count
    largest = max(imputation.errors[missing].max(), 0.001)
    findings.notes.append(
        f"The Monte Carlo error of a probability is at most about {largest:.3f}. That is the largest standard error, "
        "with that of log Z."
    )
    errors = imputation.sweep_errors.max(axis=1) * missing
    if stuck := int(target.graph.sizes[errors > _MOST_ERROR].sum()):
        findings.warnings.append(
            f"The labels have not converged: independent runs disagree on {stuck:,} of the rows, whose probabilities "
            f"may be off by {2 * errors.max():.2f} or more. Compare another --seed, or predict without --joint."
        )
