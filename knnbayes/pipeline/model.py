"""All that a model file holds."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from knnbayes.classifiers.fitted import Fitted
from knnbayes.features.dataset import Training
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints

Made = TypeVar("Made")


class _Cache(dict[Hashable, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model leaves its cache behind."""
        return type(self), ()


@dataclass(frozen=True)
class StoredModel:
    settings: Settings
    seed: int
    training: Training
    fitted: Fitted
    held_out_rows: Ints
    """All the training rows, or an evenly spaced sample of a large table."""
    held_out: Floats
    """(held-out rows, class codes): the probabilities of each, had the labels of its group been unknown."""
    nearest_distances: Floats
    """From evenly spaced training rows to the nearest row of another group."""
    learned_novelty: bool
    """Whether novelty is measured in learned metrics, and not by that distance."""
    reading_warnings: tuple[str, ...]
    log_likelihood: Floats | None = None
    """(chain, draw, row), for other programs, so with the rows in the order of the user's table."""
    group_names: tuple[str, ...] = ()
    """Those of the training groups, sorted. Formats 1 and 2 did not keep them."""
    completes_gaps: bool = True
    """Whether sets and novelty go over a row's completions. Formats 1 and 2 keep the answers that they always gave."""
    reading_options: Mapping[str, Any] = field(default_factory=dict)
    """The options for reading the table that `fit` was given, and that `settings` has no field for."""
    model_id: str | None = None
    """The start of the checksum of the file that it was first saved as. None until `store.hdf5.identified`."""
    _cache: _Cache = field(default_factory=_Cache, init=False, repr=False, compare=False)

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What `make` gives. It is kept, so that later predictions need not repeat a set-up."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]
