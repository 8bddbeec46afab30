"""Nearest-neighbour classification that says how sure it is. docs/library.md describes the public interface."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from knnbayes.findings import Finding
from knnbayes.settings import Settings
from knnbayes.support.errors import InputError, StrictError
from knnbayes.version import __version__

if TYPE_CHECKING:
    from knnbayes.model import Model
    from knnbayes.pipeline.comparison import compare
    from knnbayes.pipeline.fit import fit
    from knnbayes.pipeline.results import Prediction
    from knnbayes.store.hdf5 import load
    from knnbayes.studies.coverage import simulate_coverage, simulate_data
    from knnbayes.studies.crossval import crossval, validate

__all__ = [
    "Finding",
    "InputError",
    "Model",
    "Prediction",
    "Settings",
    "StrictError",
    "__version__",
    "compare",
    "crossval",
    "fit",
    "load",
    "simulate_coverage",
    "simulate_data",
    "validate",
]
_MODULES = {
    "Model": "model",
    "Prediction": "pipeline.results",
    "compare": "pipeline.comparison",
    "crossval": "studies.crossval",
    "fit": "pipeline.fit",
    "load": "store.hdf5",
    "simulate_coverage": "studies.coverage",
    "simulate_data": "studies.coverage",
    "validate": "studies.crossval",
}


def __getattr__(name: str) -> Any:
    """The numerical packages load on first use, so that the command line starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module 'knnbayes' has no attribute {name!r}")
    return resolve_name(f"knnbayes.{_MODULES[name]}:{name}")
