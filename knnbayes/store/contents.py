"""Where each part of a model lies in the file. docs/model-file.md describes the layout."""

from dataclasses import replace
from urllib.parse import quote

import numpy as np

import knnbayes.store.sampled_mixture  # noqa: F401  An upgraded model may have one.
from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.posterior import Posterior
from knnbayes.classifiers.probability_metric import ProbabilityMetric
from knnbayes.classifiers.protocol import classifier_of
from knnbayes.features.coordinates import Preparation
from knnbayes.features.dataset import Training
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import LinearMetric
from knnbayes.model import Model, Scored
from knnbayes.neighbours.graph import checked_graph
from knnbayes.settings import Settings
from knnbayes.store.codec import decode, encode
from knnbayes.support.arrays import Record, require_indices, require_numbers
from knnbayes.tables.schema import Feature, Schema

DRAW_GROUPS = ("posterior", "log_likelihood")
"""ArviZ reads the datasets of every top-level group, so only these lie there, and the rest under /model."""
_GRAPH = ("offsets", "neighbours", "distances", "site_of_row", "strides")


def model_record(model: Model) -> Record:
    classifier = model.classifier
    schema = model.training.schema
    graph = classifier.neighbour_graph()
    return {
        "posterior": {stored_name(name): draws for name, draws in model.draws.items()},
        "log_likelihood": {"y": model.log_likelihood},
        "model": {
            "settings": vars(model.settings) | {"seed": str(model.seed)},
            "diagnostics": encode(model.diagnostics),
            "columns": encode(schema, "features", "spectrum") | _features_record(schema),
            "training": encode(model.training, "schema"),
            "preparation": encode(model.preparation) | {"points": model.rows.points},
            "learned_metric": model.learned_metric
            and encode(model.learned_metric) | {"points": classifier.rows.points},
            "graph": graph and {name: getattr(graph, name) for name in _GRAPH},
            classifier.stored_as: encode(classifier),
            "held_out": encode(model.scored),
            "novelty": {"distances": model.nearest_distances},
        },
    }


def restore_model(record: Record) -> Model:
    """Raises ValueError, TypeError or KeyError unless the parts fit one another."""
    parts = record["model"]
    seed = int(parts["settings"].pop("seed"))
    settings = Settings(**parts["settings"])
    training = decode(Training, parts["training"], schema=restore_schema(parts["columns"]))
    training.check()
    count = len(training.labels)
    preparation = decode(Preparation, parts["preparation"])
    preparation.check(len(training.schema.features))
    points = parts["preparation"]["points"]
    require_numbers(points, (count, len(preparation.sources)), "the preparation")
    rows = mapped = preparation.rows(training, np.ones(count, np.int64), points)
    rows.check()
    metric = None
    if "learned_metric" in parts:
        metric = _restore_metric(parts["learned_metric"], rows, settings.for_learning)
        mapped = rows.mapped_to(parts["learned_metric"]["points"])
        require_numbers(mapped.points, (count, metric.apply(points[:1]).shape[1]), "the learned metric")

    kind = classifier_of(settings)
    graph = checked_graph(mapped, *map(parts["graph"].get, _GRAPH)) if "graph" in parts else None
    posterior = _restore_posterior(record["posterior"], training) if "posterior" in record else None
    classifier = decode(kind, parts.get(kind.stored_as, {}), mapped, settings, graph, posterior)
    classifier.check()

    model = Model(
        settings=settings,
        seed=seed,
        training=training,
        used=np.arange(count),
        preparation=preparation,
        rows=rows,
        learned_metric=metric,
        classifier=classifier,
        diagnostics=decode(Diagnostics, parts["diagnostics"]),
        saved_scores=decode(Scored, parts["held_out"]),
        nearest_distances=parts["novelty"]["distances"],
        log_likelihood=record.get("log_likelihood", {}).get("y"),
    )
    require_indices(model.scored.rows, count, "the held-out rows")
    require_numbers(model.scored.probabilities, (len(model.scored.rows), training.class_count), "the held-out rows")
    require_numbers(model.nearest_distances, (min(len(model.nearest_distances), count),), "the novelty scale")
    return model


def stored_name(parameter: str) -> str:
    """What HDF5 cannot hold of a class's name is percent-encoded."""
    return "".join(c if c.isprintable() and c not in "/%" else quote(c, "", errors="surrogatepass") for c in parameter)


def _restore_metric(record: Record, rows: Rows, settings: Settings) -> ProbabilityMetric | LinearMetric:
    if "learner" not in record:  # The metrics of the earlier formats were linear.
        metric = decode(LinearMetric, record)
        metric.check(rows.points.shape[1])
        return metric
    learner = decode(classifier_of(settings), record["learner"], replace(rows, levels=None), settings)
    learner.check()
    return ProbabilityMetric(learner)


def _restore_posterior(draws: Record, training: Training) -> Posterior:
    intercepts = None
    if len(draws) > 2:
        names = np.array(training.schema.classes, object)[np.argsort(training.class_codes)]
        intercepts = np.stack([draws[stored_name(f"intercept_{name}")] for name in names], axis=-1)
    return Posterior(draws["beta"], draws["k" if "k" in draws else "rho"], intercepts)


def _features_record(schema: Schema) -> Record:
    """A list for each fact, since a group for each of thousands of features would be slow."""
    features = schema.features
    return {
        "features": tuple(feature.name for feature in features),
        "categories": {str(place): feature.categories or None for place, feature in enumerate(features)},
        "dates": np.flatnonzero([feature.is_date for feature in features]),
        "day_first": {str(place): feature.day_first for place, feature in enumerate(features)},
        "spectrum": np.array(schema.spectrum, np.int64),
    }


def restore_schema(columns: Record) -> Schema:
    categories = columns.get("categories", {})
    day_first = columns.get("day_first", {})
    dates = set(columns.get("dates", ()))
    features = tuple(
        Feature(name, categories.get(str(place), ()), place in dates, day_first.get(str(place)))
        for place, name in enumerate(columns["features"])
    )
    return decode(Schema, columns, features=features, spectrum=tuple(map(int, columns.get("spectrum", ()))))
