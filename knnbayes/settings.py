"""What to fit, as one validated object. The command line imports this, so it imports no numerical package."""

import difflib
import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from knnbayes.support.errors import InputError


class ModelKind(NamedTuple):
    classifier: str
    """Where its class is, under `knnbayes.classifiers`."""
    options: tuple[str, ...]
    """The fields of `Settings` that it uses, beside those that every model does."""
    methods: tuple[str, ...] = ()
    has_posterior: bool = False


_BY_K, _BY_RHO = ("metric", "k", "k_max"), ("metric", "kernel", "rho_min", "rho_max", "neighbours")
_SAMPLED = ("beta_max", "chains", "draws", "intercepts")
_EXACT = (*_SAMPLED, "burn_in", "aux_sampler", "aux_sweeps", "evidence")
_METHODS = ("exchange", "moller", "path", "pseudo", "microcanonical")
MODELS = {
    "auto": ModelKind("auto.ensemble:AutoClassifier", (), has_posterior=True),
    "dnn": ModelKind("potts.classifier:PottsClassifier", (*_BY_RHO, *_EXACT), _METHODS, has_posterior=True),
    "bknn": ModelKind("potts.classifier:PottsClassifier", (*_BY_K, *_EXACT), _METHODS, has_posterior=True),
    "pknn": ModelKind("potts.classifier:PottsClassifier", (*_BY_K, *_SAMPLED), ("pseudo",), has_posterior=True),
    "knn": ModelKind("knn:VoteClassifier", (*_BY_K, "calibrate")),
    "logistic": ModelKind("auto.ensemble:LogisticClassifier", ()),
}


class Declaration(NamedTuple):
    """All that validation, the command line and the estimator need to know of an option."""

    panel: str
    help: str
    shown_default: str | None
    kind: type
    allowed: tuple[Any, ...] = ()
    """The choices of a text, or the least and the greatest number. A text without choices is a list of steps."""


def _option(*declaration: Any, default: Any = None) -> Any:
    return field(default=default, metadata={"declaration": Declaration(*declaration)})


_MODEL, _PRIOR, _CHAINS, _FROM_DATA = "Model", "Prior", "Sampling", "follows the data"
_COUNT, _LENGTH, _RHO = (1, 10_000_000), (1, 1_000_000), (1e-100, 1e100)
STEPS = ("snv", "msc", "smooth", "derivative1", "derivative2")
_STEPS_HELP = f"For spectra, in order, joined by commas: {', '.join(STEPS)}. none also stops auto from trying them."
_INTERCEPTS_HELP = "For dnn, bknn and pknn: give each class an intercept, for unequal classes."
_DEFINE_THE_MODEL = ("metric", "kernel", "k", "calibrate", "intercepts")
"""Given to a model that has no use for them, these are refused. The rest only get a warning."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `knnbayes fit`, under the same names. What is None follows the data."""

    model: str = _option(_MODEL, "", None, str, tuple(MODELS), default="auto")
    method: str = _option(_MODEL, "", "auto", str, ("auto", *_METHODS), default="auto")
    scale: str = _option(
        _MODEL, "", "standard; none in simulate", str, ("standard", "robust", "none"), default="standard"
    )
    metric: str | None = _option(
        _MODEL, "Not for auto.", "euclidean", str, ("euclidean", "manhattan", "cosine", "learned")
    )
    kernel: str | None = _option(_MODEL, "For dnn.", "gaussian", str, ("gaussian", "exponential", "step"))
    k: int | None = _option(_PRIOR, "Fix k.", None, int, _COUNT)
    k_max: int | None = _option(_PRIOR, "The largest k.", "half the rows, at most 200", int, _COUNT)
    beta_max: float | None = _option(_PRIOR, "The largest beta.", _FROM_DATA, float, (1e-6, 1_000))
    rho_min: float | None = _option(_PRIOR, "The smallest rho.", _FROM_DATA, float, _RHO)
    rho_max: float | None = _option(_PRIOR, "The largest rho.", _FROM_DATA, float, _RHO)
    neighbours: int | None = _option(_MODEL, "Neighbours that dnn keeps a row.", "all, up to 1,000 rows", int, _COUNT)
    chains: int | None = _option(_CHAINS, "How many chains.", "4", int, (1, 64))
    draws: int | None = _option(_CHAINS, "Draws kept for each chain.", "until converged", int, _LENGTH)
    burn_in: int | None = _option(_CHAINS, "Draws dropped for each chain.", "50", int, (0, 1_000_000))
    aux_sampler: str | None = _option(_CHAINS, "", "cluster", str, ("cluster", "gibbs", "perfect"))
    aux_sweeps: int | None = _option(_CHAINS, "Sweeps for each labelling.", "measured", int, _LENGTH)
    calibrate: bool = _option(_MODEL, "Whether knn turns votes into probabilities.", "calibrate", bool, default=True)
    evidence: bool = _option(_MODEL, "Also estimate the marginal likelihood.", None, bool, default=False)
    preprocess: str | None = _option(_MODEL, _STEPS_HELP, "auto chooses; the others take none", str)
    # How the table is read. The command line has these among its options for tables.
    na: tuple[str, ...] | None = None
    numeric: tuple[str, ...] | None = None
    transpose: bool = False
    categorical: tuple[str, ...] | None = None
    one_class: str | None = None
    """The class whose rows alone are learned from."""
    intercepts: bool = _option(_MODEL, _INTERCEPTS_HELP, "no-intercepts", bool, default=False)

    def __post_init__(self) -> None:
        for name in ("na", "numeric", "categorical"):
            object.__setattr__(self, name, check_texts(name, getattr(self, name)) or None)
        if self.one_class is not None:
            if not isinstance(self.one_class, str | Real):
                raise InputError(f"--one-class must be the name of one class, not {self.one_class!r}")
            object.__setattr__(self, "one_class", str(self.one_class))
        if not isinstance(self.transpose, bool):
            raise InputError(f"transpose must be true or false, not {self.transpose!r}")
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if value is None and getattr(Settings, name) is None:
                continue
            if option.kind is str and not option.allowed:
                object.__setattr__(self, name, _check_steps(value))
            elif option.kind is str:
                check_choice(_flag(name), value, option.allowed)
            elif option.kind is not bool:
                object.__setattr__(self, name, check_number(_flag(name), value, option.kind, *option.allowed))
            elif not isinstance(value, bool):
                raise InputError(f"{name} must be true or false, not {value!r}")
        if (self.model, self.metric) == ("auto", "learned"):
            object.__setattr__(self, "metric", None)  # auto always learns its metrics
        if self.rho_min and self.rho_max and self.rho_min >= self.rho_max:
            raise InputError(f"--rho-min ({self.rho_min:g}) must be less than --rho-max ({self.rho_max:g})")
        if self.k and self.k_max:
            raise InputError("--k fixes k, so it cannot be given with --k-max")
        if reason := _against_method(self.model, self.method):
            raise InputError(f"--method {self.method} does not suit --model {self.model}: {reason}")
        if self.evidence and self.model not in _MODELS_THAT_USE["evidence"]:
            raise InputError(
                f"--evidence is for --model {either(_MODELS_THAT_USE['evidence'])}: {self.model} has no joint "
                "distribution of the labels, so it has no marginal likelihood. Compare it by crossval"
            )
        for name in _DEFINE_THE_MODEL:
            if name in _given(self) and self.model not in _MODELS_THAT_USE[name]:
                raise InputError(f"{_flag(name)} is for --model {either(_MODELS_THAT_USE[name])}, not {self.model}")
        if self.intercepts and (reason := _against_intercepts(self)):
            raise InputError(f"--intercepts cannot be given with {reason}")
        if self.aux_sampler and self.method == "microcanonical":
            raise InputError(
                "--aux-sampler is for --method exchange, moller or path: microcanonical has its own sweeps"
            )
        if self.aux_sampler and (self.method == "pseudo" or self.model not in _MODELS_THAT_USE["aux_sampler"]):
            raise InputError("--aux-sampler is for the exact methods of dnn and bknn, which alone draw labellings")


OPTIONS: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in fields(Settings) if each.metadata
}
_USERS = {name: [model for model, kind in MODELS.items() if name in kind.options] for name in OPTIONS}
_MODELS_THAT_USE = {name: models for name, models in _USERS.items() if models}


def idle_options(settings: Settings) -> list[str]:
    """The options that were given and will have no effect."""
    idle = {name for name, models in _MODELS_THAT_USE.items() if settings.model not in models}
    if settings.intercepts:
        idle.discard("burn_in")  # Every method then runs chains.
    elif settings.method in ("pseudo", "path", "microcanonical"):
        idle.add("burn_in")
    if settings.method in ("pseudo", "microcanonical") or settings.aux_sampler == "perfect":
        idle.add("aux_sweeps")
    return [_flag(name) for name in _given(settings) if name in idle]


def settings_for_each(
    names: Sequence[str], options: dict[str, Any], inherited: dict[str, Any] | None = None
) -> list[Settings]:
    """Settings for several models, each named MODEL or MODEL:METHOD, with every option given to those that use it.

    `inherited` settings, from a model file, apply where they suit and are not overruled.
    """
    overruled = {"k": "k_max", "k_max": "k"}
    shared = {key: value for key, value in (inherited or {}).items() if overruled.get(key) not in options} | options
    shared_method = shared.get("method", "auto")
    check_choice("--method", shared_method, OPTIONS["method"].allowed)
    result = []
    for name in names:
        model, _, method = name.partition(":")
        check_choice("--model", model, tuple(MODELS))
        method = method or ("auto" if _against_method(model, shared_method) else shared_method)
        used = {key: value for key, value in shared.items() if model in _MODELS_THAT_USE.get(key, (model,))}
        if method in ("pseudo", "microcanonical"):
            used.pop("aux_sampler", None)
        result.append(Settings(**{**used, "model": model, "method": method}))
    # An option that no model took is offered to the first after all, which refuses it or warns of it.
    unused = {
        key: value
        for key, value in options.items()
        if key != "model" and value != getattr(Settings, key) and all(getattr(s, key) != value for s in result)
    }
    if all(":" in name for name in names):
        unused.pop("method", None)
    return [replace(result[0], **unused), *result[1:]]


def preprocessing_steps(settings: Settings) -> tuple[str, ...]:
    return tuple(step for step in (settings.preprocess or "").split(",") if step in STEPS)


def _check_steps(value: Any) -> str:
    """The library also takes a list."""
    steps = [step.strip() for step in ",".join(check_texts("--preprocess", value)).lower().split(",")]
    for step in steps:
        check_choice("--preprocess", step, (*STEPS, "none"))
    if "none" in steps and len(steps) > 1:
        raise InputError("--preprocess none cannot be joined with other steps")
    return ",".join(steps)


def check_posterior(model: str, subject: str) -> None:
    if not MODELS[model].has_posterior:
        others = either([name for name, kind in MODELS.items() if kind.has_posterior])
        raise InputError(f"{subject}: only {others} can have a posterior. For {model}, use confidence or bootstrap")


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be {either(choices)}, not {value!r}{suggestion(str(value), choices)}")


def check_number(option: str, value: Any, kind: type, low: float, high: float) -> Any:
    """The value as a plain int or float, if it is one and lies in the range."""
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        shown = [f"{end:,}" if isinstance(end, int) and end < 1e12 else f"{end:.3g}" for end in (low, high)]
        raise InputError(
            f"{option} must be a {'whole ' * (kind is int)}number from {shown[0]} to {shown[1]}, not {value!r}"
        )
    return kind(value)


def check_texts(option: str, values: Any) -> tuple[str, ...]:
    """What a repeatable option takes in the library: nothing, one text or number, or several."""
    if values is None:
        return ()
    values = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not all(isinstance(value, str | Real) for value in values):
        raise InputError(f"{option} must be a text, a number or a list of them, not {values!r}")
    return tuple(map(str, values))


def check_share(option: str, value: float, example: str = "0.9") -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 < value < 1):
        raise InputError(f"{option} must lie between 0 and 1, such as {example}, not {value!r}")


def resolve_seed(seed: int | None) -> int:
    """The seed that was given, or a fresh one."""
    return secrets.randbelow(2**32) if seed is None else check_number("--seed", seed, int, 0, 2**128)


def suggestion(word: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean {match!r}?)" for match in difflib.get_close_matches(word.lower(), list(known), 1))


def _against_method(model: str, method: str) -> str | None:
    if method == "auto" or method in MODELS[model].methods:
        return None
    if MODELS[model].methods:
        return f"{model} has no joint distribution, so only {either(MODELS[model].methods)} applies"
    return f"{model} has no posterior to sample, so leave --method out or choose dnn, bknn or pknn"


def _against_intercepts(settings: Settings) -> str | None:
    if settings.evidence:
        return "--evidence: that needs Z itself, which the exchange algorithm cancels. Compare held-out scores instead"
    if settings.method in ("microcanonical", "path"):
        return (
            f"--method {settings.method}: its grid has no room for more parameters than beta and the reach. "
            "Leave --method out, for exchange"
        )
    if settings.aux_sampler == "perfect":
        return "--aux-sampler perfect: its coupling treats all classes alike. Use cluster or gibbs"
    return None


def _given(settings: Settings) -> list[str]:
    return [name for name in _MODELS_THAT_USE if getattr(settings, name) != getattr(Settings, name)]


def _flag(name: str) -> str:
    return "--no-calibrate" if name == "calibrate" else "--" + name.replace("_", "-")


def either(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"
