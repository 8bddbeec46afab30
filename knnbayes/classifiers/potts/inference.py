"""Run the method that the settings ask for, and report what it measured."""

import math

import numpy as np

from knnbayes.classifiers.protocol import Findings
from knnbayes.neighbours.weights import NEAREST
from knnbayes.samplers.chains import CHAIN_METHODS, Chains
from knnbayes.samplers.diagnostics import LEAST_ESS, MOST_RHAT, acceptance_rates, converged, diagnose, stuck_chains
from knnbayes.samplers.microcanonical import Microcanonical
from knnbayes.samplers.path import PathEstimate, path_posterior
from knnbayes.samplers.pseudo import find_peak, pseudo_posterior, reaches_near_peak
from knnbayes.samplers.relaxation import measure_relaxation
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers

_CHAINS, _BURN_IN, _GRID_DRAWS = 4, 50, 1_000
_MOST_PATH_ERROR, _MOST_HYSTERESIS = 0.2, 0.25


def sample_posterior(
    target: Target, settings: Settings, method: str, seed: int, workers: Workers, findings: Findings, thorough: bool
) -> Floats:
    """(chains, draws, 2) draws of beta and position. Unless `thorough`, figures for `summary` alone are skipped."""
    label_sampler, seeds = settings.aux_sampler or "cluster", np.random.SeedSequence(seed)
    symmetric, evidence = settings.model != "pknn", thorough and settings.evidence
    if method == "pseudo":
        surface, best_reaches = pseudo_posterior(target, symmetric, workers)
    elif thorough:
        best_reaches = reaches_near_peak(target, symmetric, workers)
    if thorough:
        peak = find_peak(target, symmetric, best_reaches, workers)
        findings.figures.update(mple_beta=peak.beta, mple_reach=peak.reach, mple_log=peak.log_pseudo_likelihood)
    exact = Microcanonical(target, seeds, workers) if method != "pseudo" or evidence else None
    if exact and method == "microcanonical":
        surface = microcanonical_surface(exact, findings)
    elif exact and method == "path":
        estimate = path_posterior(target, exact.guide(), label_sampler, settings.aux_sweeps, seeds, workers)
        surface = _path_surface(estimate, findings)

    if exact and method in CHAIN_METHODS:
        draws = _run_chains(target, exact.guide(), settings, method, seeds, workers, findings)
    else:
        shape = settings.chains or _CHAINS, settings.draws or _GRID_DRAWS
        draws = surface.draw(np.random.default_rng(seeds), shape[0] * shape[1]).reshape(*shape, 2)
    if exact and evidence:
        _measure_evidence(exact, findings)
    if thorough or method in CHAIN_METHODS:
        diagnose_draws(target, draws, findings)
    check_bounds(target, draws.reshape(-1, 2), findings)
    return draws


def microcanonical_surface(exact: Microcanonical, findings: Findings) -> Surface:
    surface, errors = exact.posterior()
    findings.figures.update(path_error=errors.total, path_hysteresis=errors.hysteresis)
    findings.notes.append(f"The error of log Z moves the posterior by about {errors.total:.2f} standard deviations.")
    if errors.total > _MOST_PATH_ERROR:
        cause = "The sweeps stick" if errors.lag > errors.total / 2 else "log Z is hard to measure on this table"
        findings.warnings.append(
            f"{cause}, so the posterior may be off by {errors.total:.1f} standard deviations. Compare another --seed."
        )
    return surface


def _measure_evidence(exact: Microcanonical, findings: Findings) -> None:
    log_evidence, errors = exact.evidence()
    findings.figures.update(log_evidence=log_evidence, log_evidence_se=errors.total)
    findings.notes.append(f"Log evidence: {log_evidence:.2f} ± {errors.total:.2g}.")


def _path_surface(estimate: PathEstimate, findings: Findings) -> Surface:
    error = math.hypot(estimate.monte_carlo_error, estimate.spacing_error, estimate.hysteresis / 2)
    findings.figures.update(path_error=error, path_hysteresis=estimate.hysteresis)
    findings.notes.append(f"Path sampling's own error is about {error:.2f} posterior standard deviations.")
    if estimate.hysteresis > max(_MOST_HYSTERESIS, 8 * estimate.monte_carlo_error):
        findings.warnings.append(
            f"The sweeps stick: raising and lowering beta give posteriors {estimate.hysteresis:.1f} standard "
            "deviations apart. Leave --method out: the default crosses the jump to order."
        )
    elif error > _MOST_PATH_ERROR:
        findings.warnings.append(
            f"Path sampling is imprecise here, by {error:.1f} posterior standard deviations. Leave --method out."
        )
    return estimate.surface


def _run_chains(
    target: Target,
    rough: Surface,
    settings: Settings,
    method: str,
    seeds: np.random.SeedSequence,
    workers: Workers,
    findings: Findings,
) -> Floats:
    label_sampler, sweeps = settings.aux_sampler or "cluster", 1
    if label_sampler != "perfect":
        needed, settled = measure_relaxation(target, rough, label_sampler, seeds, workers)
        sweeps = settings.aux_sweeps or needed
        findings.figures.update(aux_sweeps=sweeps, aux_sweeps_needed=needed)
        findings.notes.append(
            f"Each auxiliary draw takes {sweeps:,} {label_sampler} sweeps (measured need: {needed:,})."
        )
        if sweeps < needed:
            findings.warnings.append(
                f"--aux-sweeps {sweeps:,} is below the {needed:,} measured on this graph, so the posterior may be "
                "biased. Leave the option out."
            )
        elif not settled:
            findings.warnings.append(
                "The auxiliary sweeps stick on this graph, so the posterior may be biased. Leave out --method and "
                "the --aux options: the default crosses the jump to order."
            )
    chains = Chains(target, rough, method, label_sampler, sweeps, seeds.spawn(settings.chains or _CHAINS), workers)
    burn_in = _BURN_IN if settings.burn_in is None else settings.burn_in
    chains.run(burn_in, adapt=True)
    draws = chains.run(settings.draws) if settings.draws else chains.run_until_converged()
    findings.figures.update(burn_in=burn_in, acceptance_rate=float(acceptance_rates(draws[..., 0]).mean()))
    if stuck := stuck_chains(draws[..., 0]):
        findings.warnings.append(
            f"{stuck} of {len(draws)} chains are stuck: they hardly ever moved. Raise --draws, or try --method path."
        )
    return draws


def diagnose_draws(target: Target, draws: Floats, findings: Findings) -> None:
    reach_name = "k" if target.rule == NEAREST else "rho"
    for name, values in (("beta", draws[..., 0]), (reach_name, reaches_at(target.rule, draws[..., 1]))):
        diagnosis = diagnose(values)
        figures = {f"ess_{name}": diagnosis.ess, f"rhat_{name}": diagnosis.rhat}
        findings.figures.update({key: value for key, value in figures.items() if value is not None})
        if diagnosis.constant and name == "k":
            findings.notes.append(f"k is constant at {values.flat[0]:.0f}, so it has no ESS or R-hat.")
        elif not converged(diagnosis):
            findings.warnings.append(
                f"{name} has not converged: ESS {diagnosis.ess or np.nan:.0f} (wanted {LEAST_ESS}), R-hat "
                f"{diagnosis.rhat or np.nan:.3f} (wanted under {MOST_RHAT}). Raise --draws, or try another --method."
            )


def check_bounds(target: Target, draws: Floats, findings: Findings) -> None:
    """Warn if over 2.5% of the draws lie within a quarter of a standard deviation of a bound that the user can move."""
    prior, (betas, positions) = target.prior, draws.T
    bounds = [("beta", betas, prior.beta_high, prior.beta_high, "raise --beta-max")]
    if target.rule != NEAREST:
        bounds.append(("rho", positions, prior.position_high, np.exp(prior.position_high), "raise --rho-max"))
        bounds.append(("rho", positions, prior.position_low, np.exp(prior.position_low), "lower --rho-min"))
    elif prior.position_high - prior.position_low > 1 and prior.position_high < target.graph.sizes.sum() - 1:
        bounds.append(("k", positions, prior.position_high, prior.position_high - 0.5, "raise --k-max"))
    for name, values, edge, shown, remedy in bounds:
        if np.mean(np.abs(values - edge) < values.std() / 4) > 0.025:
            findings.warnings.append(
                f"The posterior of {name} presses on the prior's bound, {shown:.4g}, so it depends on that choice. "
                f"To see how much, {remedy}."
            )
