"""How a table is read, and what is fitted to it. The command line imports this, so it imports no numerical package."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from knnbayes.options import Options, check_choice, check_texts, described, option, switch
from knnbayes.support.errors import InputError
from knnbayes.support.messages import either


class ModelKind(NamedTuple):
    """All that the rest of knnbayes may know of a model before it is fitted."""

    classifier: str
    """Where its class is, under `knnbayes.classifiers`."""
    options: tuple[str, ...] = ()
    """The fields of `Settings` that it uses, beside those that every model does."""
    methods: tuple[str, ...] = ()
    """The ways to find its posterior. A model with none has no posterior."""
    is_symmetric: bool = False
    """Whether neighbours act on one another, which gives the labels a joint distribution."""
    learns_features: bool = False
    """Whether it weighs rows, features, rare levels and gaps for itself. The papers' models take them as they are."""
    tries_spectra: bool = False
    """Whether it treats a spectrum as one without being told to."""


_BY_K, _BY_RHO = ("metric", "k", "k_max"), ("metric", "kernel", "rho_min", "rho_max", "neighbours")
_SAMPLED = ("beta_max", "chains", "draws", "intercepts")
_EXACT = (*_SAMPLED, "burn_in", "aux_sampler", "aux_sweeps", "evidence")
_METHODS = ("exchange", "moller", "path", "pseudo", "microcanonical", "reweighting")
_GRID_METHODS = ("microcanonical", "path")
_OWN_SWEEPS = ("microcanonical", "reweighting")
"""The exact methods that take no `aux_sampler` or `aux_sweeps`."""
MODELS = {
    "auto": ModelKind("auto.classifier:AutoClassifier", learns_features=True, tries_spectra=True),
    "dnn": ModelKind("potts.classifier:PottsClassifier", (*_BY_RHO, *_EXACT), _METHODS, is_symmetric=True),
    "bknn": ModelKind("potts.classifier:PottsClassifier", (*_BY_K, *_EXACT), _METHODS, is_symmetric=True),
    "pknn": ModelKind("potts.classifier:PottsClassifier", (*_BY_K, *_SAMPLED), ("pseudo",)),
    "knn": ModelKind("knn:VoteClassifier", (*_BY_K, "calibrate")),
    "logistic": ModelKind("auto.classifier:LogisticClassifier", learns_features=True),
}
STEPS = ("snv", "msc", "smooth", "derivative1", "derivative2")
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
DECIMAL_WORDS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}

_TABLE = "Reading the table"
_table = partial(option, panel=_TABLE)
_column = partial(_table, metavar="COL")
_model = partial(option, panel="Model")
_prior = partial(option, shown="follows the data", panel="Prior")
_sampling = partial(option, panel="Sampling")
_COUNT, _LENGTH, _RHO = (1, 10_000_000), (1, 1_000_000), (1e-100, 1e100)


@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    """How any table is read. A column is given by its name, or by its position from 1."""

    id: str | None = _column(str, "The column that names the rows.")
    group: str | None = _column(str, "The column that names each row's sample, subject or batch.")
    missing: str = _table(
        str,
        "What to do with missing values. Only training rows can be dropped.",
        ("impute", "drop", "error"),
        default="impute",
    )
    separator: str | None = _table(str, "The character between cells, such as ; or tab or space.", shown="worked out")
    decimal: str | None = _table(str, "The decimal mark: point or comma.", shown="worked out")
    encoding: str | None = _table(str, "The encoding of the text, such as utf-8 or cp1250.", shown="worked out")
    header: bool | None = _table(bool, "Whether a row names the columns.", shown="worked out")
    sheet: str | None = _table(str, "A workbook's sheet, by name or by position from 1.")
    transpose: bool = switch("Read a table whose samples are its columns.", panel=_TABLE)
    na: tuple[str, ...] | None = _table(
        tuple, "One more spelling of a missing value. COL=VALUE holds in that column alone.", metavar="VALUE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.separator is not None:
            separator = SEPARATOR_WORDS.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator.isalnum() or separator in '"\r\n\0':
                raise InputError(f"`separator` must be tab, space or a character such as ;, not {self.separator!r}")
            self._set("separator", separator)
        if self.decimal is not None:
            if self.decimal.lower() not in DECIMAL_WORDS:
                raise InputError(f"`decimal` must be point or comma, not {self.decimal!r}")
            self._set("decimal", DECIMAL_WORDS[self.decimal.lower()])
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"`encoding` {self.encoding!r} is unknown: try utf-8, utf-16 or cp1252") from None


@dataclass(frozen=True, kw_only=True)
class TrainingReading(Reading):
    """How a training table is read."""

    label: str | None = _column(
        str, "The column of classes, by name or by position from 1.", shown="class, label, target, or the last"
    )
    drop: tuple[str, ...] | None = _column(tuple, "Leave this column out.")
    categorical: tuple[str, ...] | None = _column(tuple, "Keep this column as a feature, and read it as categories.")
    numeric: tuple[str, ...] | None = _column(
        tuple, "Keep this column as a feature, and read it as numbers. Dates become days."
    )
    time: str | None = _column(str, "The column that orders the rows in time.", shown="a date, if it matters")
    independent: bool = switch("Every row is a separate case: look for no groups, copies or time.", panel=_TABLE)
    count: str | None = _column(str, "The column that says how many identical cases a row stands for.")
    weight: str | None = _column(str, "The column of sampling weights. For auto and logistic.")
    merge_spellings: bool = switch("Join labels that differ only in case, spaces or punctuation.", panel=_TABLE)

    def __post_init__(self) -> None:
        super().__post_init__()
        for first, second in (("independent", "group"), ("independent", "time"), ("count", "weight")):
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"`{first}` and `{second}` contradict each other: give only one")


@dataclass(frozen=True, kw_only=True)
class Fitting(Options):
    """The options of the models. What is None follows the data."""

    method: str = _model(
        str, "How to find the posterior. pseudo is quick and biased.", ("auto", *_METHODS), "auto", default="auto"
    )
    scale: str = _model(
        str,
        "How to scale numeric features.",
        ("standard", "robust", "none"),
        "standard; none in simulate",
        default="standard",
    )
    metric: str | None = _model(
        str,
        "The distance between rows, for dnn, bknn, pknn and knn.",
        ("euclidean", "manhattan", "cosine", "learned"),
        "euclidean",
    )
    kernel: str | None = _model(
        str, "How the weights of dnn fall with distance.", ("gaussian", "exponential", "step"), "gaussian"
    )
    k: int | None = _prior(int, "Fix the number of neighbours.", _COUNT, shown=None)
    k_max: int | None = _prior(
        int, "The largest number of neighbours to consider.", _COUNT, shown="half the rows, at most 200"
    )
    beta_max: float | None = _prior(
        float, "The upper bound of beta, which is how strongly neighbours agree.", (1e-6, 1_000)
    )
    rho_min: float | None = _prior(float, "The lower bound of rho, the distance over which weights fall off.", _RHO)
    rho_max: float | None = _prior(float, "The upper bound of rho.", _RHO)
    neighbours: int | None = _model(
        int, "How many neighbours dnn keeps for each row.", _COUNT, "all, or a sample of the furthest"
    )
    chains: int | None = _sampling(int, "The number of Markov chains.", (1, 64), "4")
    draws: int | None = _sampling(int, "How many draws to keep from each chain.", _LENGTH, "until converged")
    burn_in: int | None = _sampling(int, "How many draws to discard at the start of each chain.", (0, 1_000_000), "50")
    aux_sampler: str | None = _sampling(
        str, "How to draw the auxiliary labels.", ("cluster", "gibbs", "perfect"), "cluster"
    )
    aux_sweeps: int | None = _sampling(
        int, "How many sweeps to run for each draw of the auxiliary labels.", _LENGTH, "measured"
    )
    calibrate: bool = _model(bool, "Whether knn turns votes into probabilities.", shown="calibrate", default=True)
    preprocess: str | None = _model(
        object,
        f"The steps for a spectrum, in order and joined by commas: {', '.join(STEPS)}. With none, auto tries none.",
        shown="auto chooses; the others take none",
        metavar="STEPS",
    )
    intercepts: bool | None = _model(
        bool, "For dnn, bknn and pknn: give each class an intercept.", shown="if unequal classes would inflate beta"
    )


@dataclass(frozen=True, kw_only=True)
class Settings(TrainingReading, Fitting):
    """The options of `knnbayes fit`, under the same names."""

    model: str = option(
        str, "auto usually predicts best. dnn, bknn and pknn have a posterior.", tuple(MODELS), default="auto"
    )
    evidence: bool = switch("Also estimate the marginal likelihood, for Bayes factors.")
    one_class: str | None = option(
        str, "Learn from this class's rows alone, to tell them from others.", metavar="CLASS"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preprocess is not None:
            self._set("preprocess", _checked_steps(self.preprocess))
        if "intercepts" not in self.kind.options:
            self._set("intercepts", self.intercepts or None)
        if self.rho_min and self.rho_max and self.rho_min >= self.rho_max:
            raise InputError(f"`rho_min` ({self.rho_min:g}) must be less than `rho_max` ({self.rho_max:g})")
        if self.k and self.k_max:
            raise InputError("`k` fixes k, so it cannot be given with `k_max`")
        if reason := _against_method(self.model, self.method):
            raise InputError(f"`method={self.method}` does not suit `model={self.model}`: {reason}")
        if self.evidence and not self.kind.is_symmetric:
            raise InputError(
                f"`evidence` is for `model` {either(_USERS['evidence'])}: {self.model} has no joint "
                "distribution of the labels, so it has no marginal likelihood. Compare it by crossval"
            )
        for name, value in self.chosen().items():
            if name in _DEFINE_THE_MODEL and name not in self.kind.options:
                given = f"`{name}=False`" if value is False else f"`{name}`"
                raise InputError(f"{given} is for `model` {either(_USERS[name])}, not {self.model}")
        if self.intercepts and (against := against_intercepts(self)):
            raise InputError("`intercepts` cannot be given with {}: {}".format(*against))
        if self.aux_sampler and self.method in _OWN_SWEEPS:
            raise InputError(
                f"`aux_sampler` is for `method` exchange, moller or path: {self.method} has its own sweeps"
            )
        if self.evidence and self.method == "reweighting":
            raise InputError("`evidence` needs Z itself, and `method=reweighting` measures only its changes")
        if self.aux_sampler and (self.method == "pseudo" or not self.kind.is_symmetric):
            raise InputError("`aux_sampler` is for the exact methods of dnn and bknn, which alone draw labellings")

    @property
    def kind(self) -> ModelKind:
        return MODELS[self.model]

    @property
    def distance(self) -> str:
        """The cosine and learned metrics are Euclidean distances between mapped points."""
        return "manhattan" if self.metric == "manhattan" else "euclidean"

    @property
    def for_learning(self) -> "Settings":
        """Those of the model that prepares the features: this one, or `auto` if that is to learn its metric."""
        is_learned = self.metric == "learned" and self.one_class is None
        return Settings(scale=self.scale, preprocess=self.preprocess) if is_learned else self

    @property
    def steps(self) -> tuple[str, ...]:
        """Those of `preprocess`."""
        return tuple(step for step in (self.preprocess or "").split(",") if step in STEPS)

    def idle_options(self) -> list[str]:
        """The options that were given and will have no effect."""
        idle = {name for name in _USERS if name not in self.kind.options}
        if self.method in ("pseudo", "path", *_OWN_SWEEPS):
            idle.add("burn_in")
        if self.method in ("pseudo", *_OWN_SWEEPS) or self.aux_sampler == "perfect":
            idle.add("aux_sweeps")
        return [name for name in self.chosen() if name in idle]


Settings.__doc__ = f"{Settings.__doc__}\n{described(Settings)}"
_USERS = {
    name: [model for model, other in MODELS.items() if name in other.options]
    for kind in MODELS.values()
    for name in kind.options
}
"""The models that use each option, for the options that some do not."""
_DEFINE_THE_MODEL = ("metric", "kernel", "k", "calibrate", "intercepts")
"""Given to a model that has no use for them, these are refused. The rest only get a warning."""


def settings_for_each(
    names: Sequence[str], options: dict[str, Any], inherited: Settings | None = None
) -> list[Settings]:
    """Settings for several models, each named MODEL or MODEL:METHOD, with every option given to those that use it.

    `inherited` settings, from a model file, apply where they suit and are not overruled. They only compare
    predictions, so `evidence` is not among them.
    """
    overruled = {"k": "k_max", "k_max": "k"}
    shared = {key: value for key, value in vars(inherited or Settings()).items() if overruled.get(key) not in options}
    shared |= options | {"evidence": False}
    check_choice("`method`", shared["method"], ("auto", *_METHODS))
    result = []
    for name in names:
        model, _, method = name.partition(":")
        check_choice("`model`", model, tuple(MODELS))
        used = {key: value for key, value in shared.items() if model in _USERS.get(key, (model,))}
        # An inherited method that has no room for intercepts gives way to them.
        gives_way = used.get("intercepts") and "method" not in options and shared["method"] in _GRID_METHODS
        method = method or ("auto" if gives_way or _against_method(model, shared["method"]) else shared["method"])
        if method in ("pseudo", *_OWN_SWEEPS):
            used.pop("aux_sampler", None)
        used |= {"model": model, "method": method}
        result.append(Settings(**used))
    # An option that no model took is offered to the first after all, which refuses it or warns of it.
    taken = {key for each in result for key in each.chosen()} | ({"method"} if all(":" in n for n in names) else set())
    unused = {key: value for key, value in options.items() if key not in taken and value != getattr(Settings, key)}
    return [replace(result[0], **unused), *result[1:]]


def check_posterior(settings: Settings, subject: str) -> None:
    if not settings.kind.methods:
        others = either([name for name, kind in MODELS.items() if kind.methods])
        raise InputError(
            f"{subject}: only {others} can have a posterior. For {settings.model}, use confidence or bootstrap"
        )


def _checked_steps(value: Any) -> str:
    """The library also takes a list."""
    steps = [step.strip() for step in ",".join(check_texts("preprocess", value)).lower().split(",")]
    for step in steps:
        check_choice("`preprocess`", step, (*STEPS, "none"))
    if "none" in steps and len(steps) > 1:
        raise InputError("`preprocess=none` cannot be joined with other steps")
    return ",".join(steps)


def _against_method(model: str, method: str) -> str | None:
    if method == "auto" or method in MODELS[model].methods:
        return None
    if MODELS[model].methods:
        return f"{model} has no joint distribution, so only {either(MODELS[model].methods)} applies"
    return f"{model} has no posterior to sample, so leave `method` out or choose dnn, bknn or pknn"


def against_intercepts(settings: Settings) -> tuple[str, str] | None:
    """The option that exists only for the papers' model, if one was given, and why."""
    if settings.evidence:
        return "`evidence`", "that needs Z itself, which is measured for beta and the reach alone"
    if settings.method in _GRID_METHODS:
        return f"`method={settings.method}`", "its grid has no room for more parameters than beta and the reach"
    if settings.aux_sampler == "perfect":
        return "`aux_sampler=perfect`", "its coupling treats all classes alike. Use cluster or gibbs"
    return None
