"""What `predict` is asked for. The command line imports this, so it imports no numerical package."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from knnbayes.settings import check_choice, check_number, check_share
from knnbayes.support.errors import InputError

_ONE_ROW_AT_A_TIME = ("interval", "sets", "explain", "per_group", "prevalence", "contributions")
_NEED_SEVERAL_CLASSES = ("interval", "sets", "explain", "costs", "prevalence", "joint", "contributions")


@dataclass(frozen=True, kw_only=True)
class Request:
    interval: str | None = None
    level: float = 0.95
    sets: bool = False
    by_class: bool = False
    novelty: bool = False
    explain: int = 0
    costs: Mapping[str, Any] | None = None
    per_group: bool = False
    reject: float | None = None
    prevalence: Mapping[Any, Any] | str | None = None
    """Shares by class, or `estimate`."""
    joint: bool = False
    seed: int = 0
    """Of the joint prediction's sampler."""
    contributions: bool = False
    positive: Any = None

    def __post_init__(self) -> None:
        if self.interval is not None:
            check_choice("--interval", self.interval, ("confidence", "posterior"))
        check_share("--level", self.level)
        check_number("--explain", self.explain, int, 0, 1_000)
        if self.by_class and not self.sets and self.reject is None:
            raise InputError("--by-class is for prediction sets and rejection: add --sets or --reject")
        if self.contributions and self.per_group:
            raise InputError("--contributions explains single rows, so it cannot be given with --per-group")
        for name in _ONE_ROW_AT_A_TIME if self.joint else ():
            if getattr(self, name):
                flag = f"--{name.replace('_', '-')}"
                raise InputError(f"{flag} rests on predicting each row alone, so it cannot be given with --joint")
        if self.reject is not None:
            check_share("--reject", self.reject, "0.05")
        if not (isinstance(self.prevalence, Mapping | None) or str(self.prevalence) == "estimate"):
            raise InputError(f"prevalence must be a dict of shares by class, or 'estimate', not {self.prevalence!r}")

    def for_one_class(self) -> "Request":
        """Such a model always gives the novelty, and has nothing else to give."""
        for name in _NEED_SEVERAL_CLASSES:
            if getattr(self, name):
                raise InputError(f"--{name} needs class probabilities, and a --one-class model gives only novelty")
        return replace(self, novelty=True)


def parse_prevalence(entries: Sequence[str] | None) -> dict[str, str] | str | None:
    if not entries or list(entries) == ["estimate"]:
        return entries[0] if entries else None
    pairs = [entry.rpartition("=") for entry in entries]
    if not all(name for name, _, _ in pairs):
        raise InputError("--prevalence takes CLASS=SHARE, such as ill=0.05, or else the one word estimate")
    shares = {name.strip(): share.strip() for name, _, share in pairs}
    if len(shares) < len(pairs):
        raise InputError("--prevalence names a class twice")
    return shares
