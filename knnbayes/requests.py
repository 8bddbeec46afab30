"""The options of each command but `fit`, whose own are `Settings`.

The command line imports this, so it imports no numerical package.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from knnbayes.findings import Finding, tell
from knnbayes.options import SHARE, Options, check_texts, option, switch
from knnbayes.settings import Reading
from knnbayes.support.errors import InputError
from knnbayes.support.workers import Progress, Workers, available_cores, one_blas_thread

shown_progress: ContextVar[Progress | None] = ContextVar("shown_progress", default=None)
"""Where the library reports its progress. The command line sets it."""

_running = partial(option, panel="Running")
_keep = partial(option, tuple, "Copy this column of the table to the output. all copies every one.", metavar="COL")
_level = partial(option, float, "The confidence level of intervals and prediction sets.", SHARE, default=0.95)
_replicates = partial(option, int, "How many bootstrap resamples to fit.", (2, 100_000), default=500)
_costs = partial(option, Path, "Predict the class of least expected cost, by this table.", metavar="FILE.yaml")


@dataclass(frozen=True, kw_only=True)
class Running(Options):
    seed: int | None = _running(
        int, "The random seed. The same seed gives the same results.", (0, 2**128), "drawn and shown"
    )
    jobs: int | None = _running(int, "The number of cores to use.", (1, 1_024), "all cores")

    def told_seed(self) -> int:
        """The seed that was given, or a fresh one."""
        seed = fresh_seed() if self.seed is None else self.seed
        tell(Finding("seed", f"Seed: {seed}"))
        return seed

    @contextmanager
    def workers(self) -> Iterator[Workers]:
        with one_blas_thread():
            yield Workers(self.jobs or available_cores(), shown_progress.get())


def fresh_seed() -> int:
    return secrets.randbelow(2**32)


@dataclass(frozen=True, kw_only=True)
class Study(Running):
    checkpoint: Path | None = _running(Path, "Save finished work in this file, and resume from it.", metavar="FILE")
    scheduler: str | None = _running(str, "Run on this Dask cluster.", metavar="ADDRESS")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("checkpoint", self.checkpoint and Path(self.checkpoint))


@dataclass(frozen=True, kw_only=True)
class Querying(Reading):
    """How a table to predict is read."""

    keep: tuple[str, ...] | None = _keep()


@dataclass(frozen=True, kw_only=True)
class Level(Options):
    level: float = _level()


@dataclass(frozen=True, kw_only=True)
class Thresholding(Options):
    positive: Any = option(
        object,
        "The class that thresholds, curves and contributions are about.",
        shown="the event, such as yes or case, or else the rarest",
        metavar="CLASS",
    )
    threshold: float | None = option(
        float, "Predict the `positive` class when its probability is at least this.", SHARE, metavar="P"
    )
    sensitivity: float | None = option(
        float, "Choose the threshold that finds this share of the `positive` class.", SHARE, metavar="S"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(getattr(self, name, None) is not None for name in ("threshold", "sensitivity", "costs")) > 1:
            raise InputError("`threshold`, `sensitivity` and `costs` each decide the prediction: give only one of them")

    @property
    def has_threshold(self) -> bool:
        return bool(self.threshold or self.sensitivity)


@dataclass(frozen=True, kw_only=True)
class Answering(Level):
    extrapolate: bool = switch("Take every value as it stands, and answer even rows far outside the training rows.")

    @property
    def may_refuse(self) -> bool:
        """A table that is unlike the training table is not refused if the question is how strange its rows are."""
        return not any(getattr(self, name, None) for name in ("extrapolate", "novelty", "reject"))


@dataclass(frozen=True, kw_only=True)
class Predicting(Answering, Thresholding):
    interval: str | None = option(
        str,
        "Add an interval for each probability. Use confidence, since posterior intervals are too narrow.",
        ("confidence", "posterior"),
    )
    sets: bool = switch("Add the set of plausible classes.")
    by_class: bool | None = option(
        bool, "Hold the rates of `sets` and `reject` in each class.", shown="in any class that would suffer"
    )
    novelty: bool = switch("Add how strange each row is beside the training rows, from 0 to 1.")
    explain: int = option(
        int, "Add the N training rows that weigh most in each prediction.", (0, 1_000), default=0, metavar="N"
    )
    costs: Any = _costs()
    per_group: bool = switch("Give one answer for each group, from all its rows.")
    reject: float | None = option(
        float,
        "Make no call for rows like no class. This share of ordinary rows is rejected too.",
        SHARE,
        metavar="RATE",
    )
    prevalence: Any = option(
        list, "A class's share where the model is used, or the word estimate.", metavar="CLASS=SHARE"
    )
    joint: bool = switch("Let the new rows influence one another. For dnn and bknn.")
    contributions: bool = switch("Add each feature's Shapley contribution to the probability.")
    stamp: bool = switch("Add the model's id and the version of knnbayes.")
    strict: bool = switch("Write every row, then fail if one has no call or the table is unlike training.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by_class and not self.sets and self.reject is None:
            raise InputError("`by_class` is for prediction sets and rejection: add `sets` or `reject`")
        if self.contributions and self.per_group:
            raise InputError("`contributions` explains single rows, so it cannot be given with `per_group`")
        alone = "interval", "sets", "explain", "per_group", "prevalence", "contributions", "sensitivity"
        for name in alone if self.joint else ():
            if getattr(self, name):
                raise InputError(f"`{name}` needs each row to be predicted alone, so it cannot be given with `joint`")
        if not isinstance(self.prevalence, Mapping | None):
            self._set("prevalence", _shares(check_texts("prevalence", self.prevalence)))


def _shares(entries: tuple[str, ...]) -> dict[str, str] | str | None:
    if entries in ((), ("estimate",)):
        return "".join(entries) or None
    pairs = [entry.rpartition("=") for entry in entries]
    if not all(name for name, _, _ in pairs):
        raise InputError(
            "`prevalence` takes each class with its share, such as ill=0.05, or else the one word estimate"
        )
    shares = {name.strip(): share.strip() for name, _, share in pairs}
    if len(shares) < len(pairs):
        raise InputError("`prevalence` names a class twice")
    return shares


@dataclass(frozen=True, kw_only=True)
class Resampling(Answering):
    replicates: int = _replicates()


@dataclass(frozen=True, kw_only=True)
class _Assessing(Thresholding):
    subgroup: Any = option(object, "Also score the rows with each value of this column.", metavar="COL")
    reject: float | None = option(
        float, "The share of its own rows that a one-class model may reject.", SHARE, "0.05", metavar="RATE"
    )

    def check_for(self, is_one_class: bool) -> None:
        """Refuse the options that have no meaning for this kind of model."""
        if self.reject and not is_one_class:
            raise InputError("this command uses `reject` only with `one_class`. Give that, or leave `reject` out")
        for name in "positive", "threshold", "sensitivity", "subgroup", "costs", "keep", "permutations":
            if is_one_class and getattr(self, name, None) is not None:
                raise InputError(f"`{name}` needs class probabilities, and a `one_class` model gives only novelty")


@dataclass(frozen=True, kw_only=True)
class Scoring(_Assessing):
    ids: bool = switch("Show ids, group names and other names. Otherwise rows are given by their numbers.")


@dataclass(frozen=True, kw_only=True)
class Validating(_Assessing):
    folds: Any = option(object, "The number of folds, or loo to leave one out.", shown="10", metavar="N|loo")
    repeats: int | None = option(int, "How many times to split the rows.", (1, 10_000), "1 for folds, else 20")
    train_fraction: float | None = option(float, "Train on this share of the rows, and test on the rest.", SHARE)
    train_size: int | None = option(int, "Train on this many rows, and test on the rest.")
    costs: Any = _costs()
    keep: tuple[str, ...] | None = _keep()
    permutations: int | None = option(
        int, "Repeat the study this many times with shuffled labels, for a p-value.", (1, 100_000), metavar="N"
    )
    one_class: str | None = option(
        str, "Learn from this class alone, and measure how often each class is rejected.", metavar="CLASS"
    )


@dataclass(frozen=True, kw_only=True)
class Relabelling(Options):
    draws: int = option(int, "How many labellings to draw.", (1, 1_000_000), default=200)
    sweeps: int = option(int, "How many sweeps to run for each labelling.", (1, 1_000_000), default=256)


@dataclass(frozen=True, kw_only=True)
class Simulating(Options):
    scenario: str = option(
        object, "ripley, or a YAML file that describes a mixture of normals.", default="ripley", metavar="NAME|FILE"
    )
    rows: int | None = option(int, "The number of rows in a simulated table.", (1, 1_000_000_000), "the scenario's")


@dataclass(frozen=True, kw_only=True)
class Covering(Simulating, Level):
    replicates: int = _replicates()
    estimator: tuple[str, ...] | None = option(
        tuple,
        "A model and its kind of interval: posterior, doubled, confidence or bootstrap.",
        shown="bknn:pseudo:posterior and knn:bootstrap",
        metavar="MODEL[:METHOD]:INTERVAL",
    )
    repeats: int = option(int, "How many training tables to draw.", (2, 100_000), default=100)
