"""Predict new rows together: they share one graph and one Z with the training rows, and their labels are missing."""

import numpy as np

from knnbayes.classifiers.potts.inference import check_bounds, diagnose_draws, microcanonical_surface
from knnbayes.classifiers.protocol import Findings, Job
from knnbayes.neighbours.weights import NEAREST
from knnbayes.samplers.diagnostics import LEAST_ESS
from knnbayes.samplers.imputation import Imputation, impute
from knnbayes.samplers.missing import PartlyLabelled
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.support.arrays import Floats

_DRAWS = (4, 1_000)
_MOST_ERROR = 0.5 / LEAST_ESS**0.5
"""The error of a probability of one half, from the fewest effective draws that a fit accepts."""


def sample_jointly(target: Target, job: Job) -> tuple[Floats, Floats]:
    """Draws of beta and position, and the (sites, classes) probabilities. Diagnostics go into the job's findings."""
    seeds, findings = np.random.SeedSequence(job.seed), job.findings
    exact = PartlyLabelled(target, seeds, job.workers)
    surface = microcanonical_surface(exact, findings)
    if exact.gave_up:
        findings.warnings.append(
            "The posterior did not settle in the work allowed, as can happen with many classes and few labels. "
            "Compare another --seed, or predict fewer rows together."
        )
    draws = surface.draw(np.random.default_rng(seeds), int(np.prod(_DRAWS))).reshape(*_DRAWS, 2)
    diagnose_draws(target, draws, findings)
    check_bounds(target, draws.reshape(-1, 2), findings)
    reach_name = "k" if target.rule == NEAREST else "rho"
    for name, values in (("beta", draws[..., 0]), (reach_name, reaches_at(target.rule, draws[..., 1]))):
        if ess := findings.figures.get(f"ess_{name}"):
            checks = f"ESS {ess:,.0f}, R-hat {findings.figures.get(f'rhat_{name}', np.nan):.3f}"
            findings.notes.append(f"{name} = {values.mean():.4g} ± {values.std():.2g} ({checks})")
    imputation = impute(target, surface, exact.clamped_series(), seeds, job.workers)
    _diagnose_labels(imputation, target, findings)
    return draws, imputation.probabilities


def _diagnose_labels(imputation: Imputation, target: Target, findings: Findings) -> None:
    """A shift of the posterior by so many standard deviations moves a probability by as many of its own."""
    errors = imputation.errors.max(axis=1)
    largest = np.hypot(imputation.errors, findings.figures["path_error"] * imputation.spreads).max()
    findings.notes.append(f"The Monte Carlo error of a probability is at most about {max(largest, 0.001):.3f}.")
    if stuck := int(target.graph.sizes[errors > _MOST_ERROR].sum()):
        findings.warnings.append(
            f"The labels have not converged: independent runs disagree on {stuck:,} of the rows, whose probabilities "
            f"may be off by {2 * errors.max():.2f} or more. Compare another --seed, or predict without --joint."
        )
