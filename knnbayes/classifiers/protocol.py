"""What every model is given, and what it must offer. Nothing outside `classifiers/` asks which model it has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.features.spectra import Spectrum
from knnbayes.metrics.maps import Metric
from knnbayes.neighbours.graph import Graph, build_graph
from knnbayes.samplers.target import Target
from knnbayes.settings import MODELS, Settings
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import INLINE, Workers


@dataclass
class Findings:
    """What a fit has to tell its user. It is stored in the model file, and `summary` repeats it."""

    method: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    """Bounds that were chosen and errors that were measured, by name. docs/model-file.md lists them."""


@dataclass(frozen=True)
class Job:
    rows: Rows
    settings: Settings
    seed: int
    workers: Workers = INLINE
    thorough: bool = False
    """Whether to work out the figures that only a saved model needs."""
    known_distances: Floats | None = None
    findings: Findings = field(default_factory=Findings)
    spectrum: Spectrum | None = None
    """Where one lies in the rows, before any learned metric."""
    class_codes: dict[str, int] = field(default_factory=dict)
    """Each class's code by its name, in the order in which results list them. It serves only to name parameters."""

    def graph(self, listed: int, bytes_per_entry: int) -> Graph:
        """`bytes_per_entry` is the memory that the whole fit needs for each neighbour of each row."""
        option = "`neighbours`" if "neighbours" in MODELS[self.settings.model].options else "`k_max`"
        searched = listed + self.rows.largest_group()
        work = f"a graph of {len(self.rows.labels):,} rows with {searched - 1:,} neighbours each"
        check_memory(len(self.rows.labels) * searched * bytes_per_entry, work, f"lower {option}")
        return build_graph(self.rows, distance_of(self.settings), listed, self.workers, self.known_distances)


class Predictor(Protocol):
    """A classifier with its training rows at hand. No query's answer depends on the others."""

    def probabilities(self, queries: Floats) -> Floats:
        """(queries, classes)."""

    def influence(self, queries: Floats) -> Any:
        """(queries, rows): each training row's share of the weight in each prediction, as a SciPy CSR array."""

    def draws(self, queries: Floats) -> Floats:
        """(queries, classes, draws): the probabilities under draws from the posterior, if the model has one."""


class Classifier(ABC):
    """The fitted numbers of a model. `rows` are always those of its job."""

    held_out_by: ClassVar[str] = "leaving out one {unit} at a time, with the parameters fitted to all the rows"
    """How `held_out` works, in words that follow "by". The unit is "row" or "group"."""

    @classmethod
    @abstractmethod
    def fit(cls, job: Job) -> Self:
        """Also names its method, and all that it approximated, in `job.findings`."""

    @abstractmethod
    def predictor(self, rows: Rows) -> Predictor: ...

    @abstractmethod
    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """(chosen, classes): the probabilities of these rows, had the labels of their groups been unknown."""

    @abstractmethod
    def record(self) -> Record:
        """Groups of the model file, by name."""

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, rows: Rows, settings: Settings) -> Self:
        """The reverse of `record`. Raises ValueError unless compiled code can follow every index."""

    @abstractmethod
    def summary(self, figures: dict[str, float], class_codes: Ints) -> dict[str, Any]:
        """Its keys of the JSON summary."""

    def parameter_draws(self) -> dict[str, np.ndarray]:
        """Posterior draws of named parameters, each (chain, draw)."""
        return {}

    def log_likelihood(self, rows: Rows, findings: Findings) -> Floats | None:
        """(chain, draw, row): the log probability of each label given the others, under each of those draws."""
        return None

    def has_confidence_draws(self) -> bool:
        """Whether its draws allow for the sampling noise in the training rows."""
        return False

    def coordinate_relevance(self) -> Floats | None:
        """How much each coordinate of the points matters, in shares."""
        return None

    def learned_metrics(self) -> list[tuple[float, Metric]]:
        """The metrics that it learned for itself, each after its share of the weight."""
        return []

    def error_curve(self) -> Floats | None:
        """The leave-one-out error at k = 1, 2, ..., if k was chosen by it."""
        return None

    def joint_distribution(self, rows: Rows) -> Target | None:
        """The distribution over all labellings of the rows, if the model is one."""
        return None

    def joint_probabilities(self, job: Job, figures: dict[str, float]) -> Floats:
        """(rows, classes), under the joint distribution of the job's rows, whose last class stands for a missing label.

        `figures` are those of the fit.
        """
        raise NotImplementedError


def classifier_of(settings: Settings) -> type[Classifier]:
    """Only the module of the model in use is imported."""
    return resolve_name(f"knnbayes.classifiers.{MODELS[settings.model].classifier}")


def distance_of(settings: Settings) -> str:
    """The cosine and learned metrics are Euclidean distances between mapped points."""
    return "manhattan" if settings.metric == "manhattan" else "euclidean"
