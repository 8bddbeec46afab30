"""What every classifier is given, and what it must offer. Nothing outside `classifiers/` asks which one it has.

A classifier sees prepared points, and knows the classes by their codes. `Model` translates both for everything else.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.posterior import Posterior
from knnbayes.features.rows import Rows
from knnbayes.features.spectra import Spectrum
from knnbayes.metrics.maps import Metric
from knnbayes.neighbours.graph import SAMPLED_ENTRIES, Graph, build_graph
from knnbayes.samplers.target import Target
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import INLINE, Workers


@dataclass(frozen=True)
class Job:
    rows: Rows
    settings: Settings
    seed: int
    workers: Workers = INLINE
    thorough: bool = False
    """Whether to work out the figures that only a saved model needs."""
    spectrum: Spectrum | None = None
    """Where one lies in the rows, before any learned metric."""
    class_names: tuple[str, ...] = ()
    """By code. They serve only to name parameters."""

    def graph(self, listed: int, bytes_per_entry: int, sampled: bool = False) -> Graph:
        """`bytes_per_entry` is the memory that the whole fit needs for each neighbour of each row."""
        option = "`neighbours`" if "neighbours" in self.settings.kind.options else "`k_max`"
        entries = listed + sampled * SAMPLED_ENTRIES
        work = f"a graph of {len(self.rows.labels):,} rows with {entries:,} neighbours each"
        check_memory(len(self.rows.labels) * entries * bytes_per_entry, work, f"lower {option}")
        return build_graph(self.rows, self.settings.distance, listed, self.workers, sampled)


@dataclass(frozen=True)
class Classifier(ABC):
    """A subclass's fields are all that is saved of it. No query's answer depends on the others."""

    rows: Rows
    settings: Settings

    stored_as: ClassVar[str]
    """Its group in the model file."""
    held_out_by: ClassVar[str] = "leaving out one {unit} at a time, with the parameters fitted to all the rows"
    """How `held_out` works, in words that follow "by". The unit is "row" or "group"."""

    @classmethod
    @abstractmethod
    def fit(cls, job: Job) -> tuple[Self, Diagnostics]:
        """The diagnostics name the method, and all that it approximated."""

    @abstractmethod
    def probabilities(self, queries: Floats) -> Floats:
        """(queries, classes). A query is a point, followed by its `levels` if the rows have any."""

    @abstractmethod
    def influence(self, queries: Floats) -> Any:
        """(queries, rows): each training row's share of the weight in each prediction, as a SciPy CSR array."""

    @abstractmethod
    def held_out(self, chosen: Ints) -> Floats:
        """(chosen, classes): the probabilities of these rows, had the labels of their groups been unknown."""

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError unless its numbers fit its rows, so that compiled code can follow every index."""

    @abstractmethod
    def description(self, diagnostics: Diagnostics) -> str:
        """How it gives probabilities, for a paper's Methods, in words that follow "by"."""

    def draws(self, queries: Floats) -> Floats:
        """(queries, classes, draws): the probabilities under its own uncertainty, if it has any."""
        return self.probabilities(queries)[..., None]

    def has_confidence_draws(self) -> bool:
        """Whether those draws allow for the sampling noise in the training rows."""
        return False

    def summary(self, class_codes: Ints) -> dict[str, Any]:
        """Keys of the JSON summary that are its own, with any classes in the order given."""
        return {}

    def references(self) -> tuple[str, ...]:
        """The first author of each paper that its description cites."""
        return ()

    def neighbour_graph(self) -> Graph | None:
        return None

    def parameter_posterior(self) -> Posterior | None:
        return None

    def log_likelihood(self) -> tuple[Floats | None, Diagnostics]:
        """(chain, draw, row): the log probability of each label given the others, under each posterior draw."""
        return None, Diagnostics()

    def coordinate_relevance(self) -> Floats | None:
        """How much each coordinate of the points matters, in shares."""
        return None

    def learned_metrics(self) -> list[tuple[float, Metric]]:
        """The metrics that it learned for itself, each after its share of the weight."""
        return []

    def error_curve(self) -> Floats | None:
        """The leave-one-out error at k = 1, 2, ..., if k was chosen by it."""
        return None

    def joint_distribution(self) -> Target | None:
        """The distribution over all labellings of the rows, if the model is one."""
        return None

    def joint_probabilities(self, job: Job, fitted: Diagnostics) -> tuple[Floats, Diagnostics]:
        """(rows, classes), under the joint distribution of the job's rows, whose last class is a missing label."""
        raise NotImplementedError


def classifier_of(settings: Settings) -> type[Classifier]:
    """Only the module of the model in use is imported."""
    place = settings.kind.classifier if settings.one_class is None else "one_class:OneClass"
    return resolve_name(f"knnbayes.classifiers.{place}")
