"""The library interface. docs/library.md describes it; everything outside `knnbayes.__all__` is private."""

from knnbayes.api.model import Model, fit, load
from knnbayes.api.validation import crossval
from knnbayes.pipeline.results import Prediction

__all__ = ["Model", "Prediction", "crossval", "fit", "load"]
