"""What to fit, as one validated object. The command line imports this, so it imports no numerical package."""

import difflib
import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from knnbayes.support.errors import InputError

ModelName = Literal["auto", "dnn", "bknn", "pknn", "knn"]
Method = Literal["auto", "exchange", "moller", "path", "pseudo"]
Scale = Literal["standard", "robust", "none"]
Metric = Literal["euclidean", "manhattan", "cosine", "learned"]
Kernel = Literal["gaussian", "exponential", "step"]
AuxSampler = Literal["cluster", "gibbs", "perfect"]
CHOICES = {
    "model": get_args(ModelName),
    "method": get_args(Method),
    "scale": get_args(Scale),
    "metric": get_args(Metric),
    "kernel": get_args(Kernel),
    "aux_sampler": get_args(AuxSampler),
}
_RANGES: dict[str, tuple[type, float, float]] = {
    "k": (int, 1, 10_000_000),
    "k_max": (int, 1, 10_000_000),
    "neighbours": (int, 1, 10_000_000),
    "beta_max": (float, 1e-6, 1_000),
    "rho_min": (float, 1e-100, 1e100),
    "rho_max": (float, 1e-100, 1e100),
    "chains": (int, 1, 64),
    "draws": (int, 1, 1_000_000),
    "burn_in": (int, 0, 1_000_000),
    "aux_sweeps": (int, 1, 1_000_000),
}
_NAMED, _BAYESIAN, _JOINT = ("dnn", "bknn", "pknn", "knn"), ("dnn", "bknn", "pknn"), ("dnn", "bknn")
_MODELS_THAT_USE = {
    "metric": _NAMED,
    "kernel": ("dnn",),
    "k": ("bknn", "pknn", "knn"),
    "calibrate": ("knn",),
    "k_max": ("bknn", "pknn", "knn"),
    "rho_min": ("dnn",),
    "rho_max": ("dnn",),
    "neighbours": ("dnn",),
    "beta_max": _BAYESIAN,
    "chains": _BAYESIAN,
    "draws": _BAYESIAN,
    "burn_in": _JOINT,
    "aux_sampler": _JOINT,
    "aux_sweeps": _JOINT,
}
_DEFINE_THE_MODEL = ("metric", "kernel", "k", "calibrate")
"""Given to a model that has no use for them, these are refused. The rest only get a warning."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `knnbayes fit`, under the same names. What is None follows the data."""

    model: str = "auto"
    method: str = "auto"
    scale: str = "standard"
    metric: str | None = None
    kernel: str | None = None
    k: int | None = None
    k_max: int | None = None
    beta_max: float | None = None
    rho_min: float | None = None
    rho_max: float | None = None
    neighbours: int | None = None
    chains: int | None = None
    draws: int | None = None
    burn_in: int | None = None
    aux_sampler: str | None = None
    aux_sweeps: int | None = None
    calibrate: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value, option = getattr(self, field.name), _option(field.name)
            if value is None and field.default is None:
                continue
            if field.name in CHOICES:
                check_choice(option, value, CHOICES[field.name])
            elif field.name in _RANGES:
                object.__setattr__(self, field.name, check_number(option, value, *_RANGES[field.name]))
            elif not isinstance(value, bool):
                raise InputError(f"{field.name} must be true or false, not {value!r}")
        if (self.model, self.metric) == ("auto", "learned"):
            object.__setattr__(self, "metric", None)  # auto always learns its metrics
        if self.rho_min and self.rho_max and self.rho_min >= self.rho_max:
            raise InputError(f"--rho-min ({self.rho_min:g}) must be less than --rho-max ({self.rho_max:g})")
        if self.k and self.k_max:
            raise InputError("--k fixes k, so it cannot be given with --k-max")
        if reason := _against_method(self.model, self.method):
            raise InputError(f"--method {self.method} does not suit --model {self.model}: {reason}")
        for name in _DEFINE_THE_MODEL:
            if name in _given(self) and self.model not in _MODELS_THAT_USE[name]:
                raise InputError(f"{_option(name)} is for --model {_either(_MODELS_THAT_USE[name])}, not {self.model}")
        if self.aux_sampler and (self.method == "pseudo" or self.model not in _JOINT):
            raise InputError("--aux-sampler is for the exact methods of dnn and bknn, which alone draw labellings")


def idle_options(settings: Settings) -> list[str]:
    """The options that were given and will have no effect."""
    idle = [name for name in _given(settings) if settings.model not in _MODELS_THAT_USE[name]]
    if settings.method in ("pseudo", "path"):
        idle += [name for name in _given(settings) if name == "burn_in"]
    if settings.method == "pseudo" or settings.aux_sampler == "perfect":
        idle += [name for name in _given(settings) if name == "aux_sweeps"]
    return [_option(name) for name in dict.fromkeys(idle)]


def settings_for_each(
    names: Sequence[str], options: dict[str, Any], inherited: dict[str, Any] | None = None
) -> list[Settings]:
    """Settings for several models, each named MODEL or MODEL:METHOD, with every option given to those that use it.

    `inherited` settings, from a model file, apply where they suit and are not overruled.
    """
    overruled = {"k": "k_max", "k_max": "k"}
    shared = {key: value for key, value in (inherited or {}).items() if overruled.get(key) not in options} | options
    shared_method, result = shared.get("method", "auto"), []
    check_choice("--method", shared_method, CHOICES["method"])
    for name in names:
        model, _, method = name.partition(":")
        check_choice("--model", model, CHOICES["model"])
        method = method or ("auto" if _against_method(model, shared_method) else shared_method)
        used = {key: value for key, value in shared.items() if model in _MODELS_THAT_USE.get(key, (model,))}
        if method == "pseudo":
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


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be {_either(choices)}, not {value!r}{suggestion(str(value), choices)}")


def check_number(option: str, value: Any, kind: type, low: float, high: float) -> Any:
    """The value as a plain int or float, if it is one and lies in the range."""
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        shown = [f"{end:,}" if isinstance(end, int) and end < 1e12 else f"{end:.3g}" for end in (low, high)]
        raise InputError(
            f"{option} must be a {'whole ' * (kind is int)}number from {shown[0]} to {shown[1]}, not {value!r}"
        )
    return kind(value)


def check_share(option: str, value: float) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 < value < 1):
        raise InputError(f"{option} must lie between 0 and 1, such as 0.9, not {value!r}")


def resolve_seed(seed: int | None) -> int:
    """The seed that was given, or a fresh one."""
    return secrets.randbelow(2**32) if seed is None else check_number("--seed", seed, int, 0, 2**128)


def suggestion(word: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean {match!r}?)" for match in difflib.get_close_matches(word.lower(), list(known), 1))


def _against_method(model: str, method: str) -> str | None:
    if method == "auto" or model in _JOINT:
        return None
    if model == "pknn":
        return None if method == "pseudo" else "pknn has no joint distribution, so only pseudo applies"
    return f"{model} has no posterior to sample, so leave --method out or choose dnn, bknn or pknn"


def _given(settings: Settings) -> list[str]:
    return [name for name in _MODELS_THAT_USE if getattr(settings, name) != getattr(Settings, name)]


def _option(name: str) -> str:
    return "--no-calibrate" if name == "calibrate" else "--" + name.replace("_", "-")


def _either(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"
