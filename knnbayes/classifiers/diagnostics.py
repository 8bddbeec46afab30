"""What a fit chose and measured, beside the classifier itself. docs/model-file.md explains each figure."""

from dataclasses import dataclass, replace

import numpy as np

from knnbayes.findings import Finding


@dataclass(frozen=True)
class Convergence:
    """Of one parameter's Markov chains. A figure is None where it is undefined, as for a constant."""

    parameter: str
    ess: float | None = None
    rhat: float | None = None
    mcse: float | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    """Each step of a fit returns its own part, and `|` joins the parts. What does not apply is None."""

    method: str | None = None
    findings: tuple[Finding, ...] = ()
    convergence: tuple[Convergence, ...] = ()
    """Empty unless the draws came from Markov chains."""

    # The bounds of the prior.
    beta_max: float | None = None
    k_max: int | None = None
    rho_min: float | None = None
    rho_max: float | None = None

    # The peak of the pseudo-likelihood.
    mple_beta: float | None = None
    mple_reach: float | None = None
    mple_log: float | None = None

    # The sampler.
    aux_sweeps: int | None = None
    aux_sweeps_needed: int | None = None
    burn_in: int | None = None
    acceptance_rate: float | None = None
    path_error: float | None = None
    """How far the error of log Z may move the posterior, in its standard deviations."""
    path_hysteresis: float | None = None
    log_evidence: float | None = None
    log_evidence_se: float | None = None

    # The approximations.
    neighbours: int | None = None
    lost_weight: float | None = None
    sampling_error: float | None = None
    """How far sampling the further neighbours may move the posterior, in its standard deviations."""
    prediction_error: float | None = None
    log_likelihood_error: float | None = None
    leave_one_out_error: float | None = None

    def __or__(self, later: "Diagnostics") -> "Diagnostics":
        """The findings of both, and the later value of any figure that both have."""
        given = {name: value for name, value in vars(later).items() if value is not None}
        given |= {"findings": self.findings + later.findings, "convergence": self.convergence + later.convergence}
        return replace(self, **given)

    def figures(self) -> dict[str, float]:
        """The numbers that were chosen or measured, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, int | float)}


def telling(*findings: Finding) -> Diagnostics:
    """A part that has findings alone."""
    return Diagnostics(findings=findings)


def grid_mcse(draws: np.ndarray, log_z_error: float) -> float | None:
    """The error of the mean of N independent draws from a grid: sd sqrt(1 / N + (the error of log Z, in sd)^2)."""
    return float(draws.std(ddof=1) * np.hypot(draws.size**-0.5, log_z_error)) if np.ptp(draws) else None
