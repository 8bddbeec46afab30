"""What a model is given to fit."""

from dataclasses import dataclass, field

from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph, build_graph
from knnbayes.pipeline.report import Report
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.memory import check_memory
from knnbayes.support.workers import INLINE, Workers


def distance_of(settings: Settings) -> str:
    """The cosine and learned metrics are Euclidean distances between mapped points."""
    return "manhattan" if settings.metric == "manhattan" else "euclidean"


@dataclass(frozen=True)
class Job:
    rows: Rows
    settings: Settings
    seed: int
    workers: Workers = INLINE
    thorough: bool = False
    """Whether to work out the figures that only a saved model needs."""
    known_distances: Floats | None = None
    report: Report = field(default_factory=Report)

    @property
    def distance(self) -> str:
        return distance_of(self.settings)

    def graph(self, listed: int, bytes_per_entry: int) -> Graph:
        """`bytes_per_entry` is the memory that the whole fit needs for each neighbour of each row."""
        option = "--neighbours" if self.settings.model == "dnn" else "--k-max"
        work = f"a graph of {len(self.rows.labels):,} rows with {listed:,} neighbours each"
        check_memory(len(self.rows.labels) * listed * bytes_per_entry, work, f"lower {option}")
        return build_graph(self.rows, self.distance, listed, self.workers, self.known_distances)
