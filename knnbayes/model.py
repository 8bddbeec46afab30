"""The one fitted object, which the command line, the estimator and the studies all use.

Its classifier sees points, and knows the classes by their codes. `Model` takes table values, and gives every result
with the classes in the user's order. Each command is a method that loads its module when it is called.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.probability_metric import ProbabilityMetric
from knnbayes.classifiers.protocol import Classifier
from knnbayes.design.names import stems
from knnbayes.features.completions import Completions
from knnbayes.features.coordinates import Preparation
from knnbayes.features.dataset import Training
from knnbayes.features.gaps import COMPLETIONS
from knnbayes.features.rows import Rows
from knnbayes.findings import Finding
from knnbayes.metrics.maps import LinearMetric
from knnbayes.options import with_keywords
from knnbayes.requests import Answering, Level, Predicting, Querying, Relabelling, Resampling, Running, Scoring, Study
from knnbayes.settings import Reading, Settings
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.tilting import tilted
from knnbayes.support.workers import one_blas_thread
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut

if TYPE_CHECKING:
    from knnbayes.pipeline.results import Prediction

Made = TypeVar("Made")
Data = Any
"""A table's path, a data frame, an Arrow table, a dict of columns, one record or a list of them, or an array."""


@dataclass(frozen=True)
class Scored:
    """Training rows with their probabilities, had the labels of their groups been unknown."""

    rows: Ints
    """All of them, or an evenly spaced sample of a large table."""
    probabilities: Floats
    method: str
    """How they were made, in words that follow "by"."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model:
    """A fitted model. Get one from `fit` or `load`."""

    settings: Settings
    seed: int
    training: Training
    used: Ints
    """The training rows that it was fitted to: all of them, except in a fold or a resample."""
    preparation: Preparation
    rows: Rows
    """Those rows, prepared, and not yet mapped by any learned metric."""
    learned_metric: ProbabilityMetric | LinearMetric | None
    classifier: Classifier
    diagnostics: Diagnostics

    # `fit` adds these. A fold or a resample does without.
    nearest_distances: Floats = field(default_factory=lambda: np.empty(0))
    """From evenly spaced training rows to the nearest row of another group."""
    log_likelihood: Floats | None = None
    """(chain, draw, row), for other programs, so with the rows in the order of the user's table."""

    sources: tuple[Path, ...] = ()
    """The files that its rows were read from, with the table first."""

    # `load` adds these.
    path: Path | None = None
    saved_id: str | None = None
    saved_scores: Scored | None = None

    # --- The public interface

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, in the order of every result."""
        return self.training.schema.classes

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.training.schema.features)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """All that `fit` had to say of the table and the model."""
        return self.diagnostics.findings

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """`beta`, `rho` or `k`, and any intercepts, each shaped (chain, draw). Empty for a model with no posterior."""
        if not (posterior := self.classifier.parameter_posterior()):
            return {}
        draws = {"beta": posterior.beta.copy(), posterior.reach_name: posterior.reach.copy()}
        if posterior.intercepts is not None:
            by_class = np.moveaxis(posterior.intercepts, 2, 0)[self.training.class_codes]
            draws |= {f"intercept_{name}": own for name, own in zip(self.classes, by_class, strict=True)}
        return draws

    @cached_property
    def model_id(self) -> str:
        """The start of the checksum of the file that it was first saved as, or would be."""
        from knnbayes.store.hdf5 import content_id

        return self.saved_id or content_id(self)

    def summary(self) -> dict[str, Any]:
        """What `knnbayes summary --format json` prints."""
        from knnbayes.pipeline.summary import summarise

        with one_blas_thread():
            return summarise(self)

    def headlines(self) -> list[str]:
        """The posterior and the held-out scores in a few sentences, as `knnbayes fit` prints them."""
        from knnbayes.pipeline.held_out import held_out_scores, held_out_sentences
        from knnbayes.pipeline.summary import parameter_sentences, posterior_summary

        return parameter_sentences(posterior_summary(self)) + held_out_sentences(held_out_scores(self))

    @with_keywords
    def predict(
        self, data: Data, *, groups: Any = None, request: Predicting, reading: Querying, running: Running
    ) -> "Prediction":
        """Class probabilities for each row, and whatever else is asked for.

        data: A path, a data frame, an Arrow table, a dict of columns or an array.
        groups: Each row's sample, subject or batch, or the name of the column that has them.
        """
        from knnbayes.pipeline.predict import whole_prediction

        return whole_prediction(self, self.queries(data, reading, groups, request=request), request, running)

    @with_keywords
    def predict_blocks(
        self, data: Data, *, groups: Any = None, request: Predicting, reading: Querying, running: Running
    ) -> Iterator["Prediction"]:
        """As `predict`, but for a block of rows at a time, so that memory does not grow with the table.

        data: A path, - for standard input, or a table in memory.
        groups: Each row's sample, subject or batch, or the name of the column that has them.
        """
        from knnbayes.pipeline.predict import predictions

        return predictions(self, self.queries(data, reading, groups, request=request), request, running)

    @with_keywords
    def check(self, data: Data, *, groups: Any = None, reading: Reading) -> list[dict[str, Any]]:
        """How a table differs from the training rows: dicts of `kind`, `columns` and `message`, or an empty list.

        data: The table, as for `predict`.
        groups: Each row's sample, subject or batch, or the name of the column that has them.
        """
        from knnbayes.pipeline.drift_check import check_table

        with one_blas_thread():
            found = check_table(self, self.queries(data, reading, groups))
        return [{"kind": each.kind, "columns": list(each.columns), "message": each.message} for each in found]

    @with_keywords
    def bootstrap(self, data: Data, *, request: Resampling, reading: Querying, study: Study) -> "Prediction":
        """The model's own probabilities, with intervals from repeating its whole fit on resamples of its rows.

        data: The rows to predict, as for `predict`.
        """
        from knnbayes.studies.bootstrap import bootstrap

        return bootstrap(self, self.queries(data, reading, request=request), request, study)

    def suggest(self, data: Data, count: int = 10, *, groups: Any = None, **reading: Any) -> np.ndarray:
        """The positions, from 0, of the rows that `suggestions` gives for the same `data`, `count` and `groups`."""
        return self.suggestions(data, count, groups=groups, **reading)["row"] - 1

    @with_keywords
    def suggestions(self, data: Data, count: int = 10, *, groups: Any = None, reading: Querying) -> dict[str, Any]:
        """The columns that `knnbayes suggest` writes: the rows whose labels would teach most, best first.

        data: The rows to choose from, as for `predict`.
        count: How many rows to choose, or how many groups if the table has them.
        groups: Each row's sample, subject or batch, or the name of the column that has them.
        """
        from knnbayes.pipeline.suggest import suggestions

        with one_blas_thread():
            return suggestions(self, self.queries(data, reading, groups), count)

    @with_keywords
    def update(
        self, data: Data, labels: Any = None, *, groups: Any = None, reading: Reading, running: Running
    ) -> "Model":
        """A new model with the same settings, for rows like these. This model does not change.

        data: A table as for `predict`, with labelled rows, standards or both. A standard is a training sample that was
            measured again. It has that sample's id or group, and needs no label.
        labels: Each row's class, if the table has no column for it.
        groups: Each row's sample, subject or batch, or the name of the column that has them.
        """
        from knnbayes.pipeline.update import update

        blocks = self.queries(data, Querying(**vars(reading), keep=("all",)), groups)
        with running.workers() as workers:
            new = update(self, blocks, labels, running, workers)
        paths = (data, self.path, *self.sources)
        return replace(new, sources=tuple(Path(each).absolute() for each in paths if isinstance(each, str | PathLike)))

    @with_keywords
    def review(self, *, running: Running) -> dict[str, Any]:
        """The columns that `knnbayes review` writes: a row for each training row, the most doubtful first.

        They are the id if there is one, `row`, `label`, `prediction`, `p_label` (the held-out probability of the
        label), `novelty` (the share of the rows that are less unusual) and `doubt` ("label", "outlier" or "").
        """
        from knnbayes.pipeline.review import review

        with running.workers() as workers:
            return review(self, workers)

    @with_keywords
    def report(self, test: Data = None, *, request: Scoring, reading: Reading, running: Running) -> str:
        """One page of HTML on how well the model works. It needs the `plot` extra.

        test: Labelled rows to score the model on. Without them, its whole fit is cross-validated.
        """
        for package in ("matplotlib", "jinja2"):
            import_extra(package, "plot", "a report")
        from knnbayes.plots.report import report_page

        return report_page(self, test, request, reading, running)

    @with_keywords
    def plot(self, path: str | PathLike[str], *, request: Level) -> None:
        """Draw the posterior, and maps of what is predicted and how surely. It needs the `plot` extra.

        path: The png, svg or pdf file to write.
        """
        from knnbayes.plots.model_figure import plot_model

        with one_blas_thread():
            plot_model(self, request.level, Path(path))

    @with_keywords
    def simulate_labels(self, *, request: Relabelling, running: Running) -> dict[str, Any]:
        """The columns that `knnbayes simulate labels` writes: labellings drawn from the model, to check its fit."""
        from knnbayes.studies.predictive_check import draw_labellings

        return draw_labellings(self, request, running)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file at `path`, whole or not at all.

        It holds the training rows, so a new file is no more readable than the files that they came from.
        """
        from knnbayes.store.hdf5 import save

        save(self, Path(path))

    def __repr__(self) -> str:
        return f"<knnbayes.Model {self.settings.model}: {len(self.features)} features, {len(self.classes)} classes>"

    # --- What the commands build on. `values` are a table's, with a column for each feature.

    def queries(
        self,
        data: Data,
        reading: Reading,
        groups: Any = None,
        subgroup: str | None = None,
        request: Answering | None = None,
    ) -> Iterator[QueryBlock]:
        """`request` is that of `predict` or `bootstrap`, which alone refuse a column that has no known category."""
        schema = self.training.schema
        blocks = read_queries(
            data,
            schema,
            reading,
            groups=groups,
            keep=getattr(reading, "keep", None) or (),
            subgroup=subgroup,
            extrapolate=bool(request and request.extrapolate),
            may_refuse=bool(request and request.may_refuse) and len(self.classes) > 1,
        )
        for block in blocks:
            has_stems = schema.stem and block.ids and not block.groups
            yield replace(block, groups=stems(block.ids or (), schema.stem or "")) if has_stems else block

    def require_classes(self, purpose: str) -> None:
        if len(self.classes) == 1:
            raise InputError(f"{purpose} needs class probabilities, and a `one_class` model gives only novelty")

    @property
    def class_shares(self) -> Floats:
        return self.rows.class_shares()[self.training.class_codes]

    @cached_property
    def scored(self) -> Scored:
        """They are made when they are first needed, since that may take several more fits."""
        from knnbayes.pipeline.held_out import held_out

        with one_blas_thread():
            return self.saved_scores or held_out(self)

    @property
    def held_out(self) -> HeldOut:
        rows = self.scored.rows
        training = self.training
        return HeldOut(
            self.scored.probabilities, training.labels[rows], training.units[rows], training.weights_of(rows)
        )

    @property
    def typical_rows(self) -> Ints:
        """The training rows that new ones are expected to resemble. After an update, those that its scores rest on."""
        return self.scored.rows if self.training.parent_id else self.used

    def left_out(self, chosen: Ints) -> Floats:
        """The classifier's own probabilities for some of the `used` rows, made without the labels of their groups."""
        return self.classifier.held_out(chosen)[:, self.training.class_codes]

    def probabilities(self, values: Floats) -> Floats:
        """(rows, classes). A row with gaps gets the mean over what they might hold."""
        values = self.preparation.preprocessed(values)
        probabilities = self._probabilities(values)
        for gappy, each in self.probabilities_by_completion(values):
            probabilities[gappy] = self._averaged(each, values[gappy])
        return probabilities

    def probabilities_by_completion(self, values: Floats) -> Iterator[tuple[Ints, Floats]]:
        """A few of the preprocessed rows that have gaps, and their probabilities as (rows, completions, classes)."""
        for gappy, completed, gaps in self.completions.for_prediction(values, len(self.classes)):
            yield gappy, self._probabilities(completed, gaps).reshape(len(gappy), COMPLETIONS, -1)

    def probability_draws(self, values: Floats) -> Floats:
        """(rows, classes, draws) from the model's own distribution. The draws take the completions of a row in turn."""

        def drawn(values: Floats, gaps: Flags | None = None) -> Floats:
            return self.classifier.draws(self._queries(values, gaps)).take(self.training.class_codes, axis=1)

        values = self.preparation.preprocessed(values)
        draws = drawn(values)
        _, classes, count = draws.shape
        for gappy, completed, gaps in self.completions.for_prediction(values, classes * count):
            each = drawn(completed, gaps).reshape(len(gappy), COMPLETIONS, classes, count)
            mixed = np.take_along_axis(each, np.arange(count)[None, None, None] % COMPLETIONS, axis=1)[:, 0]
            draws[gappy] = tilted(np.ascontiguousarray(mixed), self._averaged(each.mean(axis=3), values[gappy]))
        return draws

    def mapped(self, points: Floats) -> Floats:
        """From prepared points to those that the classifier takes."""
        return self.learned_metric.apply(points) if self.learned_metric else points

    def feature_relevance(self) -> Floats | None:
        """Each feature's share in the learned metrics, if there are any."""
        shares = self.learned_metric.relevance if self.learned_metric else self.classifier.coordinate_relevance()
        return None if shares is None else np.bincount(self.preparation.sources, shares, len(self.features)) * 1.0

    @cached_property
    def completions(self) -> Completions:
        return Completions(self.training, self.used, self.rows, self.preparation, self._probabilities)

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What `make` gives. It is kept, so that later predictions need not repeat a set-up."""
        made = self.__dict__.setdefault("_made", {})
        if key not in made:
            made[key] = make()
        return made[key]

    def __getstate__(self) -> dict[str, Any]:
        """A pickled model leaves behind what it has set up."""
        return {name: part for name, part in vars(self).items() if name in (*self.__dataclass_fields__, "scored")}

    def _probabilities(self, values: Floats, gaps: Flags | None = None) -> Floats:
        return self.classifier.probabilities(self._queries(values, gaps)).take(self.training.class_codes, axis=1)

    def _queries(self, values: Floats, gaps: Flags | None = None) -> Floats:
        """What the classifier takes: the mapped points, followed by the levels if it learns from any."""
        points = self.mapped(self.preparation.points(values, gaps))
        if self.rows.levels is None or not self.settings.kind.learns_features:
            return points
        return np.hstack([points, values[:, self.preparation.many_levelled]])

    def _averaged(self, by_completion: Floats, values: Floats) -> Floats:
        """The mean over each row's completions. For a row with no values it is known exactly: the class shares."""
        return np.where(np.isnan(values).all(axis=1, keepdims=True), self.class_shares, by_completion.mean(axis=1))
