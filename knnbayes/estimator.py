"""knnbayes as a scikit-learn classifier. It needs the `sklearn` extra."""

from dataclasses import asdict
from inspect import Parameter, Signature
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np

from knnbayes import api
from knnbayes.pipeline.results import first_best
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import available_cores

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "knnbayes.estimator needs the 'sklearn' extra: run  pip install \".[sklearn]\"  in the knnbayes folder"
    ) from error

__all__ = ["BayesianNeighborsClassifier"]

_DEFAULTS = asdict(Settings()) | {"random_state": None, "n_jobs": None}
_SIGNATURE = Signature(
    [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    + [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD if name == "model" else Parameter.KEYWORD_ONLY, default=default)
        for name, default in _DEFAULTS.items()
    ]
)


class BayesianNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """The parameters are the options of `knnbayes fit`, with `random_state` for --seed and `n_jobs` for --jobs.

    Data frames may have text columns and gaps. After fitting, `model_` is the `knnbayes.Model`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        bound = _SIGNATURE.bind(self, *arguments, **options)
        bound.apply_defaults()
        for name in _DEFAULTS:
            setattr(self, name, bound.arguments[name])

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` is each row's sample, subject or batch, or the name of the column of X that has it."""
        settings = Settings(**{name: getattr(self, name) for name in asdict(Settings())})
        validate_data(self, X, y, skip_check_array=True)
        X = _checked(X)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        names = [str(label) for label in self.classes_]
        state, jobs = self.random_state, self.n_jobs or 1
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))
        jobs = jobs if jobs > 0 else max(available_cores() + 1 + jobs, 1)
        self.model_ = api.fit(X, [names[code] for code in codes], settings, groups=groups, seed=seed, jobs=jobs)
        self._order = [self.model_.classes.index(name) for name in names]
        return self

    def predict_proba(self, X: Any, **options: Any) -> Floats:
        """The options are those of `Model.predict`, such as `prevalence`, `per_group` and `groups`."""
        return self._predict(X, **options).probabilities[:, self._order]

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        """With `costs`, the class of least expected cost. With `reject`, None for a row that is like no class."""
        prediction = self._predict(X, **options)
        best = first_best(prediction.probabilities[:, self._order])
        if prediction.expected_cost is not None:
            places = {self.model_.classes[column]: place for place, column in enumerate(self._order)}
            best = np.array([places.get(label, 0) for label in prediction.labels], int)
        return (
            self.classes_[best]
            if prediction.novel is None
            else np.where(prediction.novel, np.array(None), self.classes_[best])
        )

    def predict_interval(
        self, X: Any, level: float = 0.95, interval: str = "confidence", **options: Any
    ) -> tuple[Any, Any]:
        """The lower and upper bounds on `predict_proba`, each shaped like it."""
        prediction = self._predict(X, interval=interval, level=level, **options)
        return prediction.lower[:, self._order], prediction.upper[:, self._order]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file that the command line can use."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open any model file. It holds labels as text, so `classes_` is text."""
        model = api.load(path)
        estimator = cls(**asdict(model.settings), random_state=model.summary()["seed"])
        estimator.model_, estimator._order = model, np.argsort(model.classes).tolist()
        estimator.classes_, estimator.n_features_in_ = np.sort(model.classes), len(model.features)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _predict(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self)
        X = _checked(X)
        named = hasattr(X, "columns") and set(self.model_.features) <= set(map(str, X.columns))
        if hasattr(self, "feature_names_in_") or not named:
            validate_data(self, X, skip_check_array=True, reset=False)
        return self.model_.predict(X if named else np.asarray(X), **options)


def _checked(X: Any) -> Any:
    """A data frame keeps its names and its text. Anything else must be a matrix of numbers."""
    return X if hasattr(X, "columns") else check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")
