"""Run the method that the settings ask for, and report what it measured."""

import math
from urllib.parse import quote

import numpy as np

from knnbayes.classifiers.potts.prior import null_log_evidence
from knnbayes.classifiers.protocol import Findings, Job
from knnbayes.neighbours.weights import NEAREST, observed_agreement
from knnbayes.samplers.grid import GridDensity
from knnbayes.samplers.mcmc.chains import Chains, Proposal, Transition, parameter_values
from knnbayes.samplers.mcmc.diagnostics import LEAST_ESS, MOST_RHAT, acceptance_rates, converged, diagnose, stuck_chains
from knnbayes.samplers.mcmc.intercepts import PseudoModes, exact_chains, pseudo_chains
from knnbayes.samplers.mcmc.jump import measure_jump
from knnbayes.samplers.mcmc.metropolis import ExactLikelihood
from knnbayes.samplers.mcmc.relaxation import (
    FEWEST_SWEEPS,
    Relaxation,
    measure_relaxation,
    probes_of_draws,
    probes_of_grid,
)
from knnbayes.samplers.microcanonical.errors import Errors
from knnbayes.samplers.microcanonical.joint import Imputation, MissingLabels, impute
from knnbayes.samplers.microcanonical.rounds import Microcanonical, ObservedLabels
from knnbayes.samplers.microcanonical.separated import try_separated
from knnbayes.samplers.path import PathEstimate, path_posterior
from knnbayes.samplers.pseudo import Peak, find_peak, pseudo_posterior, reaches_near_peak
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import BETA, POSITION, Target, reaches_at
from knnbayes.support.arrays import Floats

CHAIN_METHODS = ("exchange", "moller")
_CHAINS = 4
_BURN_IN = 50
_DRAWS = 1_000
"""For each chain: the draws from a grid, and the most that are kept of a model with intercepts."""
_MOST_PATH_ERROR = 0.2
_MOST_HYSTERESIS = 0.25
"""Both in posterior standard deviations. A larger value gets a warning."""
_SLOW_SWEEPS = 64
"""With intercepts, a need for more sweeps than this is taken as the mark of the jump from disorder to order."""
_SWEEPS_WITHIN_PHASE = 24
"""Enough for an auxiliary labelling that starts on the right side of the jump."""
_MOST_NAMED = 3
"""Parameters that get a warning of their own when they have not converged."""
_MUCH_OF_THE_AGREEMENT = 0.4
"""--intercepts is advised where the class shares give this share of the agreement above chance."""
_MOST_LABEL_ERROR = 0.5 / LEAST_ESS**0.5
"""The error of a probability of one half, from the fewest effective draws that a fit accepts."""


def reach_name(rule: int) -> str:
    return "k" if rule == NEAREST else "rho"


def stored_name(parameter: str) -> str:
    """A parameter's name in the model file. What HDF5 cannot hold of a class's name is percent-encoded."""
    return "".join(c if c.isprintable() and c not in "/%" else quote(c, "", errors="surrogatepass") for c in parameter)


def grid_mcse(draws: np.ndarray, figures: dict[str, float]) -> float | None:
    """The error of the mean of N independent draws from a grid: sd sqrt(1 / N + (the error of log Z, in sd)^2)."""
    if not np.ptp(draws):
        return None
    return float(draws.std(ddof=1)) * math.hypot(draws.size**-0.5, figures.get("path_error", 0.0))


def sample_posterior(target: Target, job: Job, intercept_names: list[str]) -> Floats:
    """(chains, draws, parameters) points, by the method that the findings name. Any intercepts are named by code."""
    seeded = SeededWorkers(np.random.SeedSequence(job.seed), job.workers)
    draws = (_sample_with_intercepts if job.settings.intercepts else _sample_without_intercepts)(target, job, seeded)
    names = "beta", reach_name(target.rule), *intercept_names
    values = dict(zip(names, parameter_values(target.rule, draws), strict=True))
    if target.rule == NEAREST and np.ptp(values["k"]) == 0:
        job.findings.notes.append(f"k is constant at {values['k'].flat[0]:.0f}.")
    if job.settings.intercepts or job.findings.method in CHAIN_METHODS:
        _diagnose_chains(values, job.findings)
    _check_bounds(target, draws, job.findings)
    if job.thorough and not job.settings.intercepts:
        _check_class_shares(target, draws, job.findings)
    return draws


def _sample_without_intercepts(target: Target, job: Job, seeded: SeededWorkers) -> Floats:
    settings = job.settings
    findings = job.findings
    workers = job.workers
    method = findings.method
    symmetric = settings.model != "pknn"
    evidence = job.thorough and settings.evidence
    if method == "pseudo":
        posterior, best_reaches = pseudo_posterior(target, symmetric, workers)
    elif job.thorough:
        best_reaches = reaches_near_peak(target, symmetric, workers)
    if job.thorough:
        _record_peak(find_peak(target, symmetric, best_reaches, workers), findings)
    if method != "pseudo" or evidence:
        exact = try_separated(target, seeded) or Microcanonical(target, ObservedLabels(target), seeded).locate()

    if method in CHAIN_METHODS:
        draws = _run_chains(target, exact.rough_posterior(), job, seeded)
    else:
        if method == "microcanonical":
            posterior, errors = exact.posterior()
            _record_log_z_errors(errors, findings)
        elif method == "path":
            label_sampler = settings.aux_sampler or "cluster"
            estimate = path_posterior(target, exact.rough_posterior(), label_sampler, settings.aux_sweeps, seeded)
            posterior = estimate.posterior
            _record_path_errors(estimate, findings)
        shape = settings.chains or _CHAINS, settings.draws or _DRAWS
        draws = posterior.draw(np.random.default_rng(seeded.seeds), shape[0] * shape[1]).reshape(*shape, 2)
    if evidence:
        _record_evidence(*exact.evidence(), job)
    return draws


def _run_chains(target: Target, rough: GridDensity, job: Job, seeded: SeededWorkers) -> Floats:
    """(chains, draws, 2) by the exchange algorithm or Møller's method, with proposals from a rough posterior."""
    settings = job.settings
    findings = job.findings
    label_sampler = settings.aux_sampler or "cluster"
    centre, probes = probes_of_grid(target, rough)
    sweeps = 1
    if label_sampler != "perfect":
        sweeps = _choose_sweeps(measure_relaxation(target, centre, probes, label_sampler, seeded), job)
    likelihood = ExactLikelihood(label_sampler, sweeps, centre if findings.method == "moller" else None)
    # Starts are spread twice as widely as the posterior, so that R-hat can see chains that do not mix.
    starts = rough.tempered(1 / 4).draw(seeded.new_rng(), settings.chains or _CHAINS)
    chains = Chains(target, starts, seeded)
    transition = Transition(likelihood, Proposal(rough))
    findings.figures["burn_in"] = burn_in = _BURN_IN if settings.burn_in is None else settings.burn_in
    chains.run(transition, burn_in, "Burn-in")
    draws = chains.run(transition, settings.draws) if settings.draws else chains.run_until_converged(transition)
    findings.figures["acceptance_rate"] = float(acceptance_rates(draws[..., BETA]).mean())
    return draws


def _sample_with_intercepts(target: Target, job: Job, seeded: SeededWorkers) -> Floats:
    settings = job.settings
    findings = job.findings
    workers = job.workers
    modes = PseudoModes(target, settings.model != "pknn", workers)
    if job.thorough:
        _record_peak(modes.peak(), findings)
    count = settings.chains or _CHAINS
    jump = None
    if findings.method == "pseudo":
        chains, pseudo = pseudo_chains(modes, count, seeded)
        transition, _, burn_in = chains.warm_up(chains.first_transition(pseudo), settings.burn_in)
    else:
        # The first warm-up is by exchange, with few sweeps. It finds where to measure how many are needed.
        label_sampler = settings.aux_sampler or "cluster"
        likelihood = ExactLikelihood(label_sampler, settings.aux_sweeps or FEWEST_SWEEPS)
        chains = exact_chains(modes, count, seeded)
        transition, points, burn_in = chains.warm_up(chains.first_transition(likelihood), settings.burn_in)
        relaxation = measure_relaxation(target, *probes_of_draws(points), label_sampler, seeded)
        slow = not relaxation.settled or relaxation.sweeps > _SLOW_SWEEPS
        if slow and label_sampler == "cluster" and target.class_count > 2:
            jump = measure_jump(target, points, seeded)
            relaxation = Relaxation(_SWEEPS_WITHIN_PHASE, settled=True)
            findings.notes.append(
                "Sweeps are slow to cross from disorder to order, so each starts from a measured mix."
            )
        likelihood = ExactLikelihood(
            label_sampler, _choose_sweeps(relaxation, job), starts=jump.starts if jump else None
        )
        if slow:
            transition, points, more = chains.warm_up(transition._replace(likelihood=likelihood), settings.burn_in)
            burn_in += more
        if findings.method == "moller":
            likelihood = likelihood._replace(plug_in=points.mean(axis=0))
        transition = transition._replace(likelihood=likelihood)

    findings.figures["burn_in"] = burn_in
    draws = (
        chains.run(transition, settings.draws)
        if settings.draws
        else chains.run_until_converged(transition, _DRAWS, chains.adapt)
    )
    if jump:
        _record_log_z_errors(jump.errors(draws.reshape(-1, draws.shape[-1])), findings)
    return draws


def _choose_sweeps(relaxation: Relaxation, job: Job) -> int:
    """The sweeps for each auxiliary labelling: as given, or as measured. Warns where they may be too few."""
    settings = job.settings
    findings = job.findings
    needed = relaxation.sweeps
    sweeps = settings.aux_sweeps or needed
    findings.figures.update(aux_sweeps=sweeps, aux_sweeps_needed=needed)
    label_sampler = settings.aux_sampler or "cluster"
    findings.notes.append(f"Each auxiliary draw takes {sweeps:,} {label_sampler} sweeps (measured need: {needed:,}).")
    if sweeps < needed:
        findings.warnings.append(
            f"--aux-sweeps {sweeps:,} is below the {needed:,} measured on this graph, so the posterior may be "
            "biased. Leave the option out."
        )
    elif not relaxation.settled:
        remedy = "Leave out --method and the --aux options: the default crosses the jump to order."
        if settings.intercepts and label_sampler == "cluster":
            remedy = "Compare a fit with more --aux-sweeps."
        findings.warnings.append(f"The auxiliary sweeps stick on this graph, so the posterior may be biased. {remedy}")
    return sweeps


def _record_peak(peak: Peak, findings: Findings) -> None:
    findings.figures.update(mple_beta=peak.beta, mple_reach=peak.reach, mple_log=peak.log_pseudo_likelihood)


def _record_log_z_errors(errors: Errors, findings: Findings) -> None:
    findings.figures.update(path_error=errors.total, path_hysteresis=errors.hysteresis)
    findings.notes.append(f"The error of log Z moves the posterior by about {errors.total:.2f} standard deviations.")
    if errors.total > _MOST_PATH_ERROR:
        cause = "The sweeps stick" if errors.lag > errors.total / 2 else "log Z is hard to measure on this table"
        findings.warnings.append(
            f"{cause}, so the posterior may be off by {errors.total:.1f} standard deviations. Compare another --seed."
        )


def _record_path_errors(estimate: PathEstimate, findings: Findings) -> None:
    # The estimate lies midway between those of rising and falling beta, so half their gap counts as its error.
    error = math.hypot(estimate.monte_carlo_error, estimate.spacing_error, estimate.hysteresis / 2)
    findings.figures.update(path_error=error, path_hysteresis=estimate.hysteresis)
    findings.notes.append(f"Path sampling's own error is about {error:.2f} posterior standard deviations.")
    # Noise alone parts the two directions by a few Monte Carlo errors.
    if estimate.hysteresis > max(_MOST_HYSTERESIS, 8 * estimate.monte_carlo_error):
        findings.warnings.append(
            f"The sweeps stick: raising and lowering beta give posteriors {estimate.hysteresis:.1f} standard "
            "deviations apart. Leave --method out: the default crosses the jump to order."
        )
    elif error > _MOST_PATH_ERROR:
        findings.warnings.append(
            f"Path sampling is imprecise here, by {error:.1f} posterior standard deviations. Leave --method out."
        )


def _record_evidence(log_evidence: float, errors: Errors, job: Job) -> None:
    null = null_log_evidence(job.rows.class_sizes())
    job.findings.figures.update(log_evidence=log_evidence, log_evidence_se=errors.total, null_log_evidence=null)
    job.findings.notes.append(
        f"Log evidence: {log_evidence:.2f} ± {errors.total:.2g}. The null evidence, of labels that ignore the "
        f"features, is {null:.2f}{', so the neighbours explain nothing' if log_evidence < null else ''}."
    )


def _diagnose_chains(values: dict[str, Floats], findings: Findings) -> None:
    if stuck := stuck_chains(values["beta"]):
        findings.warnings.append(
            f"{stuck} of {len(values['beta'])} chains are stuck: they hardly ever moved. Raise --draws, or try another "
            "--method."
        )
    diagnoses = {name: diagnose(draws) for name, draws in values.items()}
    for name, diagnosis in diagnoses.items():
        figures = {"ess": diagnosis.ess, "rhat": diagnosis.rhat, "mcse": diagnosis.mcse}
        findings.figures.update({f"{kind}_{stored_name(name)}": value for kind, value in figures.items() if value})
    failing = [name for name, diagnosis in diagnoses.items() if not converged(diagnosis)]
    for name in failing[:_MOST_NAMED]:
        findings.warnings.append(
            f"{name} has not converged: ESS {diagnoses[name].ess or np.nan:.0f} (wanted {LEAST_ESS}), R-hat "
            f"{diagnoses[name].rhat or np.nan:.3f} (wanted under {MOST_RHAT}). Raise --draws, or try another --method."
        )
    if len(failing) > _MOST_NAMED:
        findings.warnings.append(f"Nor have {len(failing) - _MOST_NAMED:,} of the other parameters: see summary.")


def _check_bounds(target: Target, draws: Floats, findings: Findings) -> None:
    """Warn if over 2.5% of the draws lie within a quarter of a standard deviation of a bound that the user can move."""
    prior = target.prior
    betas = draws[..., BETA]
    positions = draws[..., POSITION]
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


def _check_class_shares(target: Target, draws: Floats, findings: Findings) -> None:
    """Warn if unequal classes alone would give much of the agreement that beta has to explain.

    At beta = 0 the model expects neighbours to agree 1 / G of the time. Shuffled labels agree
    sum over g of n_g (n_g - 1) / (n (n - 1)) of the time, at any reach. The observed ones agree S(y) / n of the time.
    """
    graph, rule, classes, _ = target
    sizes = np.bincount(graph.labels, graph.sizes, classes)
    rows = sizes.sum()
    chi_square = ((sizes - rows / classes) ** 2).sum() / (rows / classes)
    if chi_square < classes - 1 + 2 * math.sqrt(2 * (classes - 1)):  # Equal classes differ this much by chance.
        return
    reach = reaches_at(rule, np.median(draws[..., POSITION], keepdims=True)).item()
    observed = observed_agreement(graph, target.weights_at(reach), classes) / rows
    shuffled = sizes @ (sizes - 1) / (rows * (rows - 1))
    if shuffled - 1 / classes > _MUCH_OF_THE_AGREEMENT * (observed - 1 / classes):
        findings.warnings.append(
            f"Unequal class shares alone could account for much of beta: neighbours agree {observed:.0%} of the time, "
            f"and would {shuffled:.0%} with the labels shuffled, where beta = 0 expects {1 / classes:.0%}. "
            "Add --intercepts, so that beta measures only what the neighbours explain."
        )


def sample_jointly(target: Target, job: Job) -> tuple[Floats, Floats]:
    """`predict --joint`: new rows share one graph and one Z with the training rows, and their labels are missing.

    Gives draws of beta and position, and the (sites, classes) probabilities. Diagnostics go into the job's findings.
    """
    findings = job.findings
    seeded = SeededWorkers(np.random.SeedSequence(job.seed), job.workers)
    rounds = Microcanonical(target, MissingLabels(target), seeded).locate()
    posterior, errors = rounds.posterior()
    _record_log_z_errors(errors, findings)
    if rounds.gave_up:
        findings.warnings.append(
            "The posterior did not settle in the work allowed, as can happen with many classes and few labels. "
            "Compare another --seed, or predict fewer rows together."
        )
    draws = posterior.draw(np.random.default_rng(seeded.seeds), _CHAINS * _DRAWS)[None]
    _check_bounds(target, draws, findings)
    for name, each in zip(("beta", reach_name(target.rule)), parameter_values(target.rule, draws), strict=True):
        if error := grid_mcse(each, findings.figures):
            findings.notes.append(f"{name} = {each.mean():.4g} ± {each.std():.2g} (Monte Carlo error {error:.2g})")
    imputation = impute(target, rounds.likelihood.parts, posterior, seeded)
    _diagnose_labels(imputation, target, findings)
    return draws, imputation.probabilities


def _diagnose_labels(imputation: Imputation, target: Target, findings: Findings) -> None:
    """Report the largest error of a joint probability, and warn of rows on which independent runs disagree."""
    missing = target.graph.labels == target.class_count
    largest = max(imputation.errors[missing].max(), 0.001)
    findings.notes.append(
        f"The Monte Carlo error of a probability is at most about {largest:.3f}. That is the largest standard error, "
        "with that of log Z."
    )
    errors = imputation.sweep_errors.max(axis=1) * missing
    if stuck := int(target.graph.sizes[errors > _MOST_LABEL_ERROR].sum()):
        findings.warnings.append(
            f"The labels have not converged: independent runs disagree on {stuck:,} of the rows, whose probabilities "
            f"may be off by {2 * errors.max():.2f} or more. Compare another --seed, or predict without --joint."
        )
