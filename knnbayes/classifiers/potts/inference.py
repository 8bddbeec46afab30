"""Run the method that the settings ask for, and return its draws with what it measured."""

import math
from collections.abc import Iterator

import numpy as np

from knnbayes.classifiers.diagnostics import Convergence, Diagnostics, grid_mcse, telling
from knnbayes.classifiers.potts.prior import null_log_evidence
from knnbayes.classifiers.protocol import Job
from knnbayes.findings import Finding, warning
from knnbayes.neighbours.weights import NEAREST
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
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import BETA, POSITION, Target, reach_at
from knnbayes.settings import MODELS, Settings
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


def sample_posterior(target: Target, job: Job, method: str, intercept_names: list[str]) -> tuple[Floats, Diagnostics]:
    """(chains, draws, parameters) points, and their diagnostics. `intercept_names` are in the order of class codes."""
    intercepts = job.settings.intercepts
    sample = _sample_with_intercepts if intercepts else _sample_without_intercepts
    draws, diagnostics = sample(target, job, method, SeededWorkers(Seed(job.seed), job.workers))
    values = _named_values(target, draws, intercept_names)
    if target.rule == NEAREST and np.ptp(values["k"]) == 0:
        diagnostics |= telling(Finding("constant k", f"k is constant at {values['k'].flat[0]:.0f}."))
    if intercepts or method in CHAIN_METHODS:
        diagnostics |= _diagnose_chains(values)
    diagnostics |= telling(*_check_bounds(target, draws))
    if job.thorough and not intercepts:
        diagnostics |= telling(*_check_class_shares(target, draws))
    return draws, diagnostics


def _named_values(target: Target, draws: Floats, intercept_names: list[str]) -> dict[str, Floats]:
    names = "beta", reach_name(target.rule), *intercept_names
    return dict(zip(names, parameter_values(target.rule, draws), strict=True))


def _sample_without_intercepts(
    target: Target, job: Job, method: str, seeded: SeededWorkers
) -> tuple[Floats, Diagnostics]:
    settings = job.settings
    symmetric = MODELS[settings.model].is_symmetric
    evidence = job.thorough and settings.evidence
    diagnostics = Diagnostics()
    if method == "pseudo":
        posterior, best_reaches = pseudo_posterior(target, symmetric, job.workers)
    elif job.thorough:
        best_reaches = reaches_near_peak(target, symmetric, job.workers)
    if job.thorough:
        diagnostics |= _report_peak(find_peak(target, symmetric, best_reaches, job.workers))
    if method != "pseudo" or evidence:
        exact = try_separated(target, seeded) or Microcanonical(target, ObservedLabels(target), seeded).locate()

    if method in CHAIN_METHODS:
        draws, of_chains = _run_chains(target, exact.rough_posterior(), settings, method, seeded)
        diagnostics |= of_chains
    else:
        if method == "microcanonical":
            posterior, errors = exact.posterior()
            diagnostics |= _report_log_z(errors)
        elif method == "path":
            rough = exact.rough_posterior()
            estimate = path_posterior(target, rough, _label_sampler(settings), settings.aux_sweeps, seeded)
            posterior = estimate.posterior
            diagnostics |= _report_path(estimate)
        shape = settings.chains or _CHAINS, settings.draws or _DRAWS
        draws = posterior.draw(np.random.default_rng(seeded.seeds), math.prod(shape)).reshape(*shape, 2)
    if evidence:
        diagnostics |= _report_evidence(*exact.evidence(), null_log_evidence(job.rows.class_sizes()))
    return draws, diagnostics


def _run_chains(
    target: Target, rough: GridDensity, settings: Settings, method: str, seeded: SeededWorkers
) -> tuple[Floats, Diagnostics]:
    """(chains, draws, 2) by the exchange algorithm or Møller's method, with proposals from a rough posterior."""
    label_sampler = _label_sampler(settings)
    centre, probes = probes_of_grid(target, rough)
    sweeps, diagnostics = 1, Diagnostics()
    if label_sampler != "perfect":
        relaxation = measure_relaxation(target, centre, probes, label_sampler, seeded)
        sweeps, diagnostics = _choose_sweeps(relaxation, settings)
    likelihood = ExactLikelihood(label_sampler, sweeps, centre if method == "moller" else None)
    transition = Transition(likelihood, Proposal(rough))
    # Starts are spread twice as widely as the posterior, so that R-hat can see chains that do not mix.
    chains = Chains(target, rough.tempered(1 / 4).draw(seeded.new_rng(), settings.chains or _CHAINS), seeded)
    burn_in = _BURN_IN if settings.burn_in is None else settings.burn_in
    chains.run(transition, burn_in, "Burn-in")
    draws = chains.run(transition, settings.draws) if settings.draws else chains.run_until_converged(transition)
    acceptance_rate = float(acceptance_rates(draws[..., BETA]).mean())
    return draws, diagnostics | Diagnostics(burn_in=burn_in, acceptance_rate=acceptance_rate)


def _sample_with_intercepts(target: Target, job: Job, method: str, seeded: SeededWorkers) -> tuple[Floats, Diagnostics]:
    settings = job.settings
    modes = PseudoModes(target, MODELS[settings.model].is_symmetric, job.workers)
    diagnostics = _report_peak(modes.peak()) if job.thorough else Diagnostics()
    count = settings.chains or _CHAINS
    jump = None
    if method == "pseudo":
        chains, pseudo = pseudo_chains(modes, count, seeded)
        transition, _, burn_in = chains.warm_up(chains.first_transition(pseudo), settings.burn_in)
    else:
        # The first warm-up is by exchange, with few sweeps. It finds where to measure how many are needed.
        label_sampler = _label_sampler(settings)
        chains = exact_chains(modes, count, seeded)
        transition = chains.first_transition(ExactLikelihood(label_sampler, settings.aux_sweeps or FEWEST_SWEEPS))
        transition, points, burn_in = chains.warm_up(transition, settings.burn_in)
        relaxation = measure_relaxation(target, *probes_of_draws(points), label_sampler, seeded)
        slow = not relaxation.settled or relaxation.sweeps > _SLOW_SWEEPS
        if slow and label_sampler == "cluster" and target.class_count > 2:
            jump = measure_jump(target, points, seeded)
            relaxation = Relaxation(_SWEEPS_WITHIN_PHASE, settled=True)
            found = "Sweeps are slow to cross from disorder to order, so each starts from a measured mix."
            diagnostics |= telling(Finding("jump", found))
        sweeps, of_sweeps = _choose_sweeps(relaxation, settings)
        diagnostics |= of_sweeps
        likelihood = ExactLikelihood(label_sampler, sweeps, starts=jump.starts if jump else None)
        if slow:
            transition, points, more = chains.warm_up(transition._replace(likelihood=likelihood), settings.burn_in)
            burn_in += more
        if method == "moller":
            likelihood = likelihood._replace(plug_in=points.mean(axis=0))
        transition = transition._replace(likelihood=likelihood)

    if settings.draws:
        draws = chains.run(transition, settings.draws)
    else:
        draws = chains.run_until_converged(transition, _DRAWS, chains.adapt)
    if jump:
        diagnostics |= _report_log_z(jump.errors(draws.reshape(-1, draws.shape[-1])))
    return draws, diagnostics | Diagnostics(burn_in=burn_in)


def _label_sampler(settings: Settings) -> str:
    return settings.aux_sampler or "cluster"


def _choose_sweeps(relaxation: Relaxation, settings: Settings) -> tuple[int, Diagnostics]:
    """The sweeps for each auxiliary labelling: as given, or as measured. Warns where they may be too few."""
    needed = relaxation.sweeps
    sweeps = settings.aux_sweeps or needed
    label_sampler = _label_sampler(settings)
    found = f"Each auxiliary draw takes {sweeps:,} {label_sampler} sweeps (measured need: {needed:,})."
    diagnostics = Diagnostics(aux_sweeps=sweeps, aux_sweeps_needed=needed, findings=(Finding("sweeps", found),))
    if sweeps < needed:
        found = (
            f"`aux_sweeps={sweeps:,}` is below the {needed:,} measured on this graph, so the posterior may be biased."
        )
        diagnostics |= telling(warning("few sweeps", found, remedy="Leave the option out."))
    elif not relaxation.settled:
        found = "The auxiliary sweeps stick on this graph, so the posterior may be biased."
        remedy = "Leave out `method`, `aux_sampler` and `aux_sweeps`: the default crosses the jump to order."
        if settings.intercepts and label_sampler == "cluster":
            remedy = "Compare a fit with more `aux_sweeps`."
        diagnostics |= telling(warning("sweeps stick", found, remedy=remedy))
    return sweeps, diagnostics


def _report_peak(peak: Peak) -> Diagnostics:
    return Diagnostics(mple_beta=peak.beta, mple_reach=peak.reach, mple_log=peak.log_pseudo_likelihood)


def _report_log_z(errors: Errors) -> Diagnostics:
    found = f"The error of log Z moves the posterior by about {errors.total:.2f} standard deviations."
    diagnostics = telling(Finding("log Z error", found))
    if errors.total > _MOST_PATH_ERROR:
        cause = "The sweeps stick" if errors.lag > errors.total / 2 else "log Z is hard to measure on this table"
        found = f"{cause}, so the posterior may be off by {errors.total:.1f} standard deviations."
        diagnostics |= telling(warning("imprecise log Z", found, remedy="Compare another `seed`."))
    return diagnostics | Diagnostics(path_error=errors.total, path_hysteresis=errors.hysteresis)


def _report_path(estimate: PathEstimate) -> Diagnostics:
    _, monte_carlo_error, spacing_error, hysteresis = estimate
    # The estimate lies midway between those of rising and falling beta, so half their gap counts as its error.
    error = math.hypot(monte_carlo_error, spacing_error, hysteresis / 2)
    found = f"Path sampling's own error is about {error:.2f} posterior standard deviations."
    diagnostics = telling(Finding("log Z error", found))
    # Noise alone parts the two directions by a few Monte Carlo errors.
    if hysteresis > max(_MOST_HYSTERESIS, 8 * monte_carlo_error):
        found = (
            f"The sweeps stick: raising and lowering beta give posteriors {hysteresis:.1f} standard deviations apart."
        )
        remedy = "Leave `method` out: the default crosses the jump to order."
        diagnostics |= telling(warning("sweeps stick", found, remedy=remedy))
    elif error > _MOST_PATH_ERROR:
        found = f"Path sampling is imprecise here, by {error:.1f} posterior standard deviations."
        diagnostics |= telling(warning("imprecise log Z", found, remedy="Leave `method` out."))
    return diagnostics | Diagnostics(path_error=error, path_hysteresis=hysteresis)


def _report_evidence(log_evidence: float, errors: Errors, null: float) -> Diagnostics:
    found = (
        f"Log evidence: {log_evidence:.2f} ± {errors.total:.2g}. The null evidence, of labels that ignore the "
        f"features, is {null:.2f}{', so the neighbours explain nothing' if log_evidence < null else ''}."
    )
    return Diagnostics(log_evidence=log_evidence, log_evidence_se=errors.total, findings=(Finding("evidence", found),))


def _diagnose_chains(values: dict[str, Floats]) -> Diagnostics:
    findings = []
    remedy = "Raise `draws`, or try another `method`."
    if stuck := stuck_chains(values["beta"]):
        found = f"{stuck} of {len(values['beta'])} chains are stuck: they hardly ever moved."
        findings.append(warning("stuck chains", found, remedy=remedy))
    diagnoses = {name: diagnose(draws) for name, draws in values.items()}
    failing = [name for name, diagnosis in diagnoses.items() if not converged(diagnosis)]
    for name in failing[:_MOST_NAMED]:
        found = (
            f"{name} has not converged: ESS {diagnoses[name].ess or np.nan:.0f} (wanted {LEAST_ESS}), R-hat "
            f"{diagnoses[name].rhat or np.nan:.3f} (wanted under {MOST_RHAT})."
        )
        findings.append(warning("not converged", found, remedy=remedy))
    if len(failing) > _MOST_NAMED:
        found = f"Nor have {len(failing) - _MOST_NAMED:,} of the other parameters: see summary."
        findings.append(warning("not converged", found))
    convergence = tuple(Convergence(name, each.ess, each.rhat, each.mcse) for name, each in diagnoses.items())
    return Diagnostics(findings=tuple(findings), convergence=convergence)


def _check_bounds(target: Target, draws: Floats) -> Iterator[Finding]:
    """Warn if over 2.5% of the draws lie within a quarter of a standard deviation of a bound that the user can move."""
    _, beta_high, low, high = target.prior
    positions = draws[..., POSITION]
    bounds = [("beta", draws[..., BETA], beta_high, beta_high, "raise `beta_max`")]
    if target.rule != NEAREST:
        bounds.append(("rho", positions, high, np.exp(high), "raise `rho_max`"))
        bounds.append(("rho", positions, low, np.exp(low), "lower `rho_min`"))
    elif high - low > 1 and high < target.rows - 1:
        bounds.append(("k", positions, high, high - 0.5, "raise `k_max`"))
    for name, values, edge, shown, remedy in bounds:
        if np.mean(np.abs(values - edge) < values.std() / 4) > 0.025:
            found = f"The posterior of {name} presses on the prior's bound, {shown:.4g}, so it depends on that choice."
            yield warning(f"bound of {name}", found, remedy=f"To see how much, {remedy}.")


def _check_class_shares(target: Target, draws: Floats) -> Iterator[Finding]:
    """Warn if unequal classes alone would give much of the agreement that beta has to explain.

    At beta = 0 the model expects neighbours to agree 1 / G of the time. Shuffled labels agree
    sum over g of n_g (n_g - 1) / (n (n - 1)) of the time, at any reach. The observed ones agree S(y) / n of the time.
    """
    graph, rule, classes, _ = target
    sizes = np.bincount(graph.labels, graph.sizes, classes)
    rows = target.rows
    chi_square = ((sizes - rows / classes) ** 2).sum() / (rows / classes)
    if chi_square < classes - 1 + 2 * math.sqrt(2 * (classes - 1)):  # Equal classes differ this much by chance.
        return
    observed = target.agreement_at(reach_at(rule, float(np.median(draws[..., POSITION])))) / rows
    shuffled = sizes @ (sizes - 1) / (rows * (rows - 1))
    if shuffled - 1 / classes > _MUCH_OF_THE_AGREEMENT * (observed - 1 / classes):
        yield warning(
            "unequal classes",
            f"Unequal class shares alone could account for much of beta: neighbours agree {observed:.0%} of the time, "
            f"and would {shuffled:.0%} with the labels shuffled, where beta = 0 expects {1 / classes:.0%}.",
            remedy="Add `intercepts=True`, so that beta measures only what the neighbours explain.",
        )


def sample_jointly(target: Target, job: Job) -> tuple[Floats, Floats, Diagnostics]:
    """`predict --joint`: new rows share one graph and one Z with the training rows, and their labels are missing.

    Gives draws of beta and position, the (sites, classes) probabilities, and the diagnostics of both.
    """
    seeded = SeededWorkers(Seed(job.seed), job.workers)
    rounds = Microcanonical(target, MissingLabels(target), seeded).locate()
    posterior, errors = rounds.posterior()
    diagnostics = _report_log_z(errors)
    if rounds.gave_up:
        found = "The posterior did not settle in the work allowed, as can happen with many classes and few labels."
        remedy = "Compare another `seed`, or predict fewer rows together."
        diagnostics |= telling(warning("unsettled posterior", found, remedy=remedy))
    draws = posterior.draw(np.random.default_rng(seeded.seeds), _CHAINS * _DRAWS)[None]
    diagnostics |= telling(*_check_bounds(target, draws))
    for name, each in _named_values(target, draws, []).items():
        if error := grid_mcse(each, errors.total):
            found = f"{name} = {each.mean():.4g} ± {each.std():.2g} (Monte Carlo error {error:.2g})"
            diagnostics |= telling(Finding("joint parameter", found))
    imputation = impute(target, rounds.likelihood.parts, posterior, seeded)
    return draws, imputation.probabilities, diagnostics | telling(*_diagnose_labels(imputation, target))


def _diagnose_labels(imputation: Imputation, target: Target) -> Iterator[Finding]:
    """Report the largest error of a joint probability, and warn of rows on which independent runs disagree."""
    missing = target.graph.labels == target.class_count
    largest = max(imputation.errors[missing].max(), 0.001)
    yield Finding(
        "joint error",
        f"The Monte Carlo error of a probability is at most about {largest:.3f}. That is the largest standard error, "
        "with that of log Z.",
    )
    errors = imputation.sweep_errors.max(axis=1) * missing
    if stuck := int(target.graph.sizes[errors > _MOST_LABEL_ERROR].sum()):
        yield warning(
            "labels not converged",
            f"The labels have not converged: independent runs disagree on {stuck:,} of the rows, whose probabilities "
            f"may be off by {2 * errors.max():.2f} or more.",
            remedy="Compare another `seed`, or predict without `joint`.",
        )
