"""A fit of `dnn`, `bknn` or `pknn` in words, for the Methods section of a paper."""

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.samplers.target import INTERCEPT_SD
from knnbayes.settings import Settings

_MODELS = {
    "dnn": "the distance nearest-neighbour model, a Markov random field on the labels with the interaction beta",
    "bknn": "the Bayesian k-nearest-neighbour model of Cucala, Marin, Robert and Titterington (2009)",
    "pknn": "the probabilistic nearest-neighbour model of Holmes and Adams (2002)",
}
_KERNELS = {
    "gaussian": "the Gaussian kernel exp(-d² / 2rho²)",
    "exponential": "the exponential kernel exp(-d / rho)",
    "step": "a step kernel of radius rho",
}
_METHODS = {
    "pseudo": "approximated by that of the pseudo-likelihood",
    "microcanonical": "exact, with the normalising constant measured by Swendsen-Wang sweeps at fixed numbers of bonds",
    "reweighting": "exact, with the normalising constant measured by reweighting Swendsen-Wang draws of the labels",
    "path": "exact, with the normalising constant measured by path sampling",
    "exchange": "exact, and was sampled by the exchange algorithm",
    "moller": "exact, and was sampled by Møller's auxiliary-variable method",
}
_SENTENCES = {
    "rho_max": "Log rho had a uniform prior, for rho from {rho_min:.3g} to {rho_max:.3g}",
    "beta_max": "Beta had a uniform prior from 0 to {beta_max:.3g}",
    "lost_weight": "A row kept its {neighbours:,} nearest neighbours{sample}, losing {lost_weight:.2%} of the weight",
    "method": "The posterior was {posterior}",
    "path_error": "The Monte Carlo error of that constant came to {path_error:.2f} posterior standard deviations",
}
"""Each is said if the fit has that figure."""


def describe(settings: Settings, diagnostics: Diagnostics) -> str:
    """Several sentences, of which the first follows "by" and the last has no full stop."""
    sentences = [_MODELS[settings.model]]
    if diagnostics.k_max is None:
        kernel = _KERNELS[settings.kernel or "gaussian"]
        sentences.append(
            f"A row weighed another at the distance d by {kernel}, and its weights were scaled to sum to 1"
        )
    else:
        prior = "was fixed at" if settings.k else "had a uniform prior from 1 to"
        sentences.append(f"The number of neighbours k {prior} {diagnostics.k_max}")
    if settings.intercepts:
        sentences.append(f"Each class had an intercept, with a normal prior of standard deviation {INTERCEPT_SD:g}")
    facts = vars(diagnostics) | {
        "posterior": _METHODS[str(diagnostics.method)],
        "sample": " and a weighted sample of the rest" * (diagnostics.sampling_error is not None),
    }
    sentences += [sentence.format(**facts) for name, sentence in _SENTENCES.items() if facts[name] is not None]
    if sizes := [each.ess for each in diagnostics.convergence if each.ess]:
        sentences.append(f"Every parameter had an effective sample size of at least {min(sizes):,.0f}")
    return ". ".join([*sentences, "Predictions were averaged over the posterior"])
