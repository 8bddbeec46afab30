"""knnbayes as a scikit-learn classifier. It needs the `sklearn` extra."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial, update_wrapper
from inspect import Parameter, Signature, signature
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np

import knnbayes
from knnbayes.pipeline.fit import fit_table
from knnbayes.pipeline.results import first_best
from knnbayes.requests import Running
from knnbayes.settings import MODELS, Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.workers import available_cores
from knnbayes.tables.files.frames import type_of_labels
from knnbayes.tables.grid import cell_text
from knnbayes.tables.training import read_training

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "knnbayes.estimator needs the 'sklearn' extra: run  pip install \".[sklearn]\"  in the knnbayes folder"
    ) from error

__all__ = ["BayesianNeighborsClassifier"]

_DEFAULTS = {"model": Settings.model} | asdict(Settings()) | {"random_state": None, "n_jobs": None}
_SIGNATURE = Signature(
    [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    + [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD if name == "model" else Parameter.KEYWORD_ONLY, default=default)
        for name, default in _DEFAULTS.items()
    ]
)
_PREDICT_OPTIONS = [
    name for name, part in signature(knnbayes.Model.predict).parameters.items() if part.kind == part.KEYWORD_ONLY
]
_LABEL_TYPES: dict[str, Callable[[str], Any]] = {
    "str": lambda name: "" if name == _EMPTY_LABEL else name,
    "int": int,
    "float": float,
    "bool": "True".__eq__,
}
_EMPTY_LABEL = "(empty)"
"""The model's name for the class "", which in a table would mean a row without a label."""


class _WeighingMethod:
    """A method whose signature shows `sample_weight` only for a model that takes it. Ensembles look there."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None or (kind := MODELS.get(str(estimator.model))) is None or kind.learns_features:
            return self._method.__get__(estimator, owner)
        unweighted = update_wrapper(partial(self._method, estimator), self._method)
        unweighted.__signature__ = Signature([*signature(self._method).parameters.values()][1:-1])  # type: ignore
        return unweighted


class BayesianNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """The parameters are the options of `knnbayes fit`, with `random_state` for --seed and `n_jobs` for --jobs.

    Every column of X is a feature, unless a parameter gives it another role. Data frames may have text columns and
    gaps. After fitting, `model_` is the `knnbayes.Model`.
    """

    # What metadata routing may pass on. scikit-learn cannot see it in the signatures.
    __metadata_request__predict: ClassVar = dict.fromkeys(_PREDICT_OPTIONS)
    __metadata_request__predict_proba: ClassVar = dict.fromkeys(_PREDICT_OPTIONS)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        bound = _SIGNATURE.bind(self, *arguments, **options)
        bound.apply_defaults()
        for name in _DEFAULTS:
            setattr(self, name, bound.arguments[name])

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]

    @_WeighingMethod
    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """X: The features, as a matrix or a data frame.
        y: Each row's class.
        groups: Each row's sample, subject or batch, or the name of the column of X that has them.
        sample_weight: Each row's sampling weight, for auto and logistic.
        """
        for name in ("model_", "classes_"):
            self.__dict__.pop(name, None)
        settings = Settings(**{name: _plain(getattr(self, name)) for name in asdict(Settings())})
        if settings.one_class is not None:
            raise InputError("one_class makes no classifier: pass it to knnbayes.fit")
        validate_data(self, X, y, skip_check_array=True)
        X = _checked(X)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        names = [_name(label) for label in classes.tolist()]
        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))
        settings = replace(settings, group=groups) if isinstance(groups, str) else settings
        table = read_training(X, settings, labels=[names[code] for code in codes], groups=groups, guess_roles=False)
        if sample_weight is not None:
            if not settings.kind.learns_features:
                raise InputError(f"sample_weight is for `model` auto or logistic, not {settings.model}")
            weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
            weights = weights[table.row_numbers - 1]
            table = replace(table, weights=weights).subset(np.flatnonzero(weights))
        model = fit_table(table, settings, Running(seed=seed, jobs=self._jobs()), may_refuse=False)
        # Labels that come as text are classes whatever they look like, and their type is stored apart.
        schema = replace(model.training.schema, label_type=type_of_labels(classes))
        return self._holding(replace(model, training=replace(model.training, schema=schema)), classes)

    def predict_proba(self, X: Any, **options: Any) -> Floats:
        """A column for each of `classes_`, for the rows of `X`. The options are those of `Model.predict`."""
        return self._predict(X, **options).probabilities[:, self._order]

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        """The likeliest class of each row of `X`. The options are those of `Model.predict`.

        With `costs`, it is the class of least expected cost. With `reject`, None for a row that is like no class.
        """
        prediction = self._predict(X, **options)
        best = first_best(prediction.probabilities[:, self._order])
        if prediction.expected_cost is not None:
            places = {self.model_.classes[column]: place for place, column in enumerate(self._order)}
            best = np.array([places.get(label, 0) for label in prediction.labels], int)
        has_no_call = np.equal(prediction.labels, None)  # type: ignore[call-overload]
        if prediction.novel is None and not has_no_call.any():
            return self.classes_[best]
        return np.where(has_no_call, np.array(None), self.classes_[best])

    def predict_interval(
        self, X: Any, level: float = 0.95, interval: str = "confidence", **options: Any
    ) -> tuple[Any, Any]:
        """The bounds on `predict_proba` for `X`. `level`, `interval` and the options are as for `Model.predict`."""
        prediction = self._predict(X, interval=interval, level=level, **options)
        return prediction.lower[:, self._order], prediction.upper[:, self._order]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file at `path`, which the command line can use."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open the model file at `path`. `classes_` are numbers or booleans if a program gave them as such."""
        model = knnbayes.load(path)
        estimator = cls(**asdict(model.settings), random_state=model.seed)
        estimator.n_features_in_ = len(model.features)
        return estimator._holding(model, np.sort([*map(_LABEL_TYPES[model.training.schema.label_type], model.classes)]))

    def _holding(self, model: "knnbayes.Model", classes: np.ndarray) -> Self:
        self.model_ = model
        self.classes_ = classes
        self._order = [model.classes.index(_name(label)) for label in classes.tolist()]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _jobs(self) -> int:
        """As in joblib, None is one and -1 is every core."""
        jobs = 1 if self.n_jobs is None else _plain(self.n_jobs)
        return max(available_cores() + 1 + jobs, 1) if isinstance(jobs, int) and jobs < 0 else jobs

    def _predict(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self)
        X = _checked(X)
        named = hasattr(X, "columns") and set(self.model_.features) <= set(map(str, X.columns))
        if hasattr(self, "feature_names_in_") or not named:
            validate_data(self, X, skip_check_array=True, reset=False)
        options = {"jobs": self._jobs(), "extrapolate": True} | {name: _plain(value) for name, value in options.items()}
        return self.model_.predict(X if named else np.asarray(X), **options)


def _name(label: Any) -> str:
    return cell_text(label) or _EMPTY_LABEL


def _plain(value: Any) -> Any:
    """A grid of parameters that is an array hands out NumPy's scalars."""
    return value.item() if isinstance(value, np.generic) else value


def _checked(X: Any) -> Any:
    """A data frame keeps its names and its text. Anything else must be a matrix of numbers."""
    return X if hasattr(X, "columns") else check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")
