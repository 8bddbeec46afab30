"""Nearest-neighbour classification that says how sure it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knnbayes.settings import Settings
from knnbayes.support.errors import InputError
from knnbayes.version import __version__

if TYPE_CHECKING:
    from knnbayes.api import Model, crossval, fit, load
    from knnbayes.pipeline.results import Prediction

__all__ = ["InputError", "Model", "Prediction", "Settings", "__version__", "crossval", "fit", "load"]


def __getattr__(name: str) -> Any:
    """The numerical packages load on first use, so that the command line starts quickly."""
    if name in __all__:
        return getattr(import_module("knnbayes.api"), name)
    raise AttributeError(f"module 'knnbayes' has no attribute {name!r}")
