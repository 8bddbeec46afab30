"""Run the method that the settings ask for, and return its draws with what it measured."""

import math
from collections.abc import Iterator

import numpy as np

from knnbayes.classifiers.diagnostics import Convergence, Diagnostics, grid_mcse, telling
from knnbayes.classifiers.potts.prior import null_log_evidence
from knnbayes.classifiers.protocol import Job
from knnbayes.findings import Finding, warning
from knnbayes.neighbours.weights import NEAREST
from knnbayes.samplers.mcmc.chains import Chains, Proposal, parameter_values
from knnbayes.samplers.mcmc.diagnostics import LEAST_ESS, MOST_RHAT, acceptance_rates, converged, diagnose, stuck_chains
from knnbayes.samplers.mcmc.metropolis import ExactLikelihood
from knnbayes.samplers.mcmc.relaxation import Relaxation, measure_relaxation
from knnbayes.samplers.mcmc.walkers import Walkers
from knnbayes.samplers.microcanonical.errors import Errors
from knnbayes.samplers.microcanonical.joint import Imputation, MissingLabels, impute
from knnbayes.samplers.microcanonical.rounds import Microcanonical, ObservedLabels
from knnbayes.samplers.path import PathEstimate, path_posterior
from knnbayes.samplers.pseudo import Peak, find_peak, pseudo_posterior, reaches_near_peak
from knnbayes.samplers.pseudo_intercepts import PseudoModes
from knnbayes.samplers.reweighting.rounds import reweighted_posterior
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import BETA, POSITION, Target
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats

CHAIN_METHODS = ("exchange", "moller")
_CHAINS = 4
_BURN_IN = 50
_DRAWS = 1_000
"""For each chain, unless it runs until it has converged."""
_TEMPERING = 0.8
"""Moves out of the tails are the noisiest. Proposing the tails a little too often makes up for that."""
_POOL = 16_000
"""With intercepts, chains propose from at least this many draws of the reweighting."""
_MOST_PATH_ERROR = 0.2
_MOST_HYSTERESIS = 0.25
"""Both in posterior standard deviations. A larger value gets a warning."""
_NO_SIGNAL = 0.15
"""If beta may be this small, the labels say nothing of the reach, whose posterior then fills its prior."""
_MOST_NAMED = 3
"""Parameters that get a warning of their own when they have not converged."""
_MOST_LABEL_ERROR = 0.5 / LEAST_ESS**0.5
"""The error of a probability of one half, from the fewest effective draws that a fit accepts."""


def reach_name(rule: int) -> str:
    return "k" if rule == NEAREST else "rho"


def sample_posterior(target: Target, job: Job, method: str, intercept_names: list[str]) -> tuple[Floats, Diagnostics]:
    """(chains, draws, parameters) points, and their diagnostics. `intercept_names` are in the order of class codes."""
    settings = job.settings
    seeded = SeededWorkers(Seed(job.seed), job.workers)
    shape = settings.chains or _CHAINS, settings.draws or _DRAWS
    sample = _sample_by_walkers if settings.intercepts or method == "reweighting" else _sample_on_grid
    draws, diagnostics = sample(target, job, method, shape, seeded)
    values = _named_values(target, draws, intercept_names)
    if target.rule == NEAREST and np.ptp(values["k"]) == 0:
        diagnostics |= telling(Finding("constant k", f"k is constant at {values['k'].flat[0]:.0f}."))
    if diagnostics.burn_in is not None:
        diagnostics |= _diagnose_chains(values, diagnostics.path_error or 0.0)
    return draws, diagnostics | telling(*_check_bounds(target, draws, job.settings))


def _named_values(target: Target, draws: Floats, intercept_names: list[str]) -> dict[str, Floats]:
    names = "beta", reach_name(target.rule), *intercept_names
    return dict(zip(names, parameter_values(target, draws), strict=True))


def _sample_on_grid(
    target: Target, job: Job, method: str, shape: tuple[int, int], seeded: SeededWorkers
) -> tuple[Floats, Diagnostics]:
    """The methods that hold beta and the reach on a grid, and the chains that propose from one."""
    settings = job.settings
    symmetric = settings.kind.is_symmetric
    evidence = job.thorough and settings.evidence
    diagnostics = Diagnostics()
    if method == "pseudo":
        posterior, best_reaches = pseudo_posterior(target, symmetric, job.workers)
    elif job.thorough:
        best_reaches = reaches_near_peak(target, symmetric, job.workers)
    if job.thorough:
        diagnostics |= _report_peak(find_peak(target, symmetric, best_reaches, job.workers))
    if method != "pseudo" or evidence:
        exact = Microcanonical(target, ObservedLabels(target), seeded).locate()

    if method in CHAIN_METHODS:
        rough = exact.rough_posterior()
        tempered = rough.tempered(_TEMPERING)
        points = rough.draw(seeded.new_rng(), _DRAWS)
        proposal = Proposal(tempered.draw, tempered.log_density_at, np.cov(points.T))
        # Starts are spread twice as widely as the posterior, so that R-hat can see chains that do not mix.
        starts = rough.tempered(1 / 4).draw(seeded.new_rng(), shape[0])
        draws, of_chains = _run_chains(target, points, proposal, starts, settings, method, seeded)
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
        draws = posterior.draw(np.random.default_rng(seeded.seeds), math.prod(shape)).reshape(*shape, 2)
    if evidence:
        diagnostics |= _report_evidence(*exact.evidence(), null_log_evidence(job.rows.class_sizes()))
    return draws, diagnostics


def _sample_by_walkers(
    target: Target, job: Job, method: str, shape: tuple[int, int], seeded: SeededWorkers
) -> tuple[Floats, Diagnostics]:
    """Reweighting, and every method with intercepts. The chains of `exchange` and `moller` propose from reweighting."""
    settings = job.settings
    if settings.intercepts:
        modes = PseudoModes(target, settings.kind.is_symmetric, job.workers)
        peak = modes.peak()
    else:
        peak = find_peak(target, True, reaches_near_peak(target, True, job.workers), job.workers)
    diagnostics = _report_peak(peak)
    walkers: Walkers
    if method == "pseudo":
        walkers = modes.posterior(peak, seeded.new_rng())
    else:
        walkers, errors = reweighted_posterior(target, peak, bool(settings.intercepts), seeded)
    if method in CHAIN_METHODS:
        pool = walkers.draw(max(_POOL, 2 * math.prod(shape)))
        proposal = Proposal(lambda rng, count: rng.choice(pool, count), walkers.log_density, np.cov(pool.T))
        starts = seeded.new_rng().choice(pool, shape[0])
        draws, of_chains = _run_chains(target, pool, proposal, starts, settings, method, seeded)
        return draws, diagnostics | of_chains
    diagnostics |= Diagnostics(burn_in=walkers.steps)
    if method == "reweighting":
        diagnostics |= _report_log_z(errors)
    return walkers.draw(math.prod(shape)).reshape(*shape, -1), diagnostics


def _run_chains(
    target: Target,
    rough: Floats,
    proposal: Proposal,
    starts: Floats,
    settings: Settings,
    method: str,
    seeded: SeededWorkers,
) -> tuple[Floats, Diagnostics]:
    """(chains, draws, parameters) by the exchange algorithm or Møller's method, given draws of a `rough` posterior."""
    label_sampler = _label_sampler(settings)
    sweeps, diagnostics = 1, Diagnostics()
    if label_sampler != "perfect":
        sweeps, diagnostics = _choose_sweeps(measure_relaxation(target, rough, label_sampler, seeded), settings)
    likelihood = ExactLikelihood(label_sampler, sweeps, rough.mean(axis=0) if method == "moller" else None)
    chains = Chains(target, likelihood, proposal, starts, seeded)
    burn_in = _BURN_IN if settings.burn_in is None else settings.burn_in
    chains.run(burn_in, "Burn-in")
    draws = chains.run(settings.draws) if settings.draws else chains.run_until_converged()
    acceptance_rate = float(acceptance_rates(draws[..., BETA]).mean())
    return draws, diagnostics | Diagnostics(burn_in=burn_in, acceptance_rate=acceptance_rate)


def _label_sampler(settings: Settings) -> str:
    return settings.aux_sampler or "cluster"


def _choose_sweeps(relaxation: Relaxation, settings: Settings) -> tuple[int, Diagnostics]:
    """The sweeps for each auxiliary labelling: as given, or as measured. Warns where they may be too few."""
    needed = relaxation.sweeps
    sweeps = settings.aux_sweeps or needed
    diagnostics = Diagnostics(aux_sweeps=sweeps, aux_sweeps_needed=needed)
    if sweeps < needed:
        found = (
            f"`aux_sweeps={sweeps:,}` is below the {needed:,} measured on this graph, so the posterior may be biased."
        )
        diagnostics |= telling(warning("few sweeps", found, remedy="Leave the option out."))
    elif not relaxation.settled:
        found = "The auxiliary sweeps stick on this graph, so the posterior may be biased."
        remedy = "Leave out `method`, `aux_sampler` and `aux_sweeps`: the default crosses the jump to order."
        diagnostics |= telling(warning("sweeps stick", found, remedy=remedy))
    return sweeps, diagnostics


def _report_peak(peak: Peak) -> Diagnostics:
    return Diagnostics(mple_beta=peak.beta, mple_reach=peak.reach, mple_log=peak.log_pseudo_likelihood)


def _report_log_z(errors: Errors) -> Diagnostics:
    diagnostics = Diagnostics(path_error=errors.total, path_hysteresis=errors.hysteresis)
    if errors.total > _MOST_PATH_ERROR:
        cause = "The sweeps stick" if errors.lag > errors.total / 2 else "log Z is hard to measure on this table"
        found = f"{cause}, so the posterior may be off by {errors.total:.1f} standard deviations."
        diagnostics |= telling(warning("imprecise log Z", found, remedy="Compare another `seed`."))
    return diagnostics


def _report_path(estimate: PathEstimate) -> Diagnostics:
    _, monte_carlo_error, spacing_error, hysteresis = estimate
    # The estimate lies midway between those of rising and falling beta, so half their gap counts as its error.
    error = math.hypot(monte_carlo_error, spacing_error, hysteresis / 2)
    diagnostics = Diagnostics(path_error=error, path_hysteresis=hysteresis)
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
    return diagnostics


def _report_evidence(log_evidence: float, errors: Errors, null: float) -> Diagnostics:
    found = (
        f"Log evidence: {log_evidence:.2f} ± {errors.total:.2g}. The null evidence, of labels that ignore the "
        f"features, is {null:.2f}{', so the neighbours explain nothing' if log_evidence < null else ''}."
    )
    return Diagnostics(log_evidence=log_evidence, log_evidence_se=errors.total, findings=(Finding("evidence", found),))


def _diagnose_chains(values: dict[str, Floats], log_z_error: float) -> Diagnostics:
    """The error of log Z, in posterior standard deviations, is added to that of each mean."""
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
    convergence = tuple(
        Convergence(name, each.ess, each.rhat, each.mcse and math.hypot(each.mcse, log_z_error * values[name].std()))
        for name, each in diagnoses.items()
    )
    return Diagnostics(findings=tuple(findings), convergence=convergence)


def _check_bounds(target: Target, draws: Floats, settings: Settings) -> Iterator[Finding]:
    """Say if over 2.5% of the draws lie within a quarter of a standard deviation of a bound that the user can move.

    The default bounds of rho get only a note, as the weights hardly change beyond them.
    """
    _, beta_high, low, high = target.prior
    betas, positions = draws[..., BETA], draws[..., POSITION]
    bounds = [("beta", betas, beta_high, beta_high, "raise `beta_max`", True)]
    if np.quantile(betas, 0.025) < min(_NO_SIGNAL, beta_high / 10):
        yield Finding("no signal", "Beta may be near 0, so the neighbours may explain nothing, at any reach.")
    elif target.rule != NEAREST:
        bounds.append(("rho", positions, high, np.exp(high), "raise `rho_max`", bool(settings.rho_max)))
        bounds.append(("rho", positions, low, np.exp(low), "lower `rho_min`", bool(settings.rho_min)))
    elif high - low > 1 and high < target.rows - 1:
        bounds.append(("k", positions, high, high - 0.5, "raise `k_max`", True))
    for name, values, edge, shown, remedy, is_warning in bounds:
        if np.mean(np.abs(values - edge) < values.std() / 4) > 0.025:
            found = f"The posterior of {name} presses on the prior's bound, {shown:.4g}, so it depends on that choice."
            yield Finding(f"bound of {name}", found, remedy=f"To see how much, {remedy}.", is_warning=is_warning)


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
    diagnostics |= telling(*_check_bounds(target, draws, job.settings))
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
