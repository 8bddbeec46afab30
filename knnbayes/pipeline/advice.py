"""Two quick looks at a table for the papers' models: whether it needs intercepts, and whether a metric would help."""

import math
from dataclasses import replace

import numpy as np

from knnbayes.features.coordinates import fit_preparation
from knnbayes.features.dataset import Training
from knnbayes.features.splits import evenly_spaced
from knnbayes.findings import Finding, tell, warning
from knnbayes.metrics.trial import trial_probabilities
from knnbayes.model import Model
from knnbayes.neighbours.search import Searcher
from knnbayes.settings import Settings, against_intercepts

_MOST_ROWS, _PROBES, _NEIGHBOURS = 20_000, 1_000, 10
"""The agreement is that of so many rows with their nearest, among a sample of a large table."""
_MUCH_OF_THE_AGREEMENT = 0.4
_FEWEST_UNITS = 25
"""With fewer rows or groups the trial of a metric is mostly noise."""
_CLEAR_GAIN, _CLEAR_ERRORS = 0.1, 1.5
"""The trial must lower the Brier score by this share, and by this many standard errors."""


def settled(training: Training, settings: Settings) -> Settings:
    """With `intercepts` decided, once for the whole table. They are added if unequal classes would inflate beta.

    At beta = 0 the papers' model expects neighbours to agree 1 / G of the time. Shuffled labels agree
    sum over g of n_g (n_g - 1) / (n (n - 1)) of the time. That must be much of the agreement that beta has to explain.
    """
    if settings.intercepts is not None or "intercepts" not in settings.kind.options or training.class_count < 2:
        return settings
    sizes = training.class_sizes
    count, classes = len(training.labels), len(sizes)
    chi_square = ((sizes - count / classes) ** 2).sum() / (count / classes)
    if chi_square < classes - 1 + 2 * math.sqrt(2 * (classes - 1)):  # Equal classes differ this much by chance.
        return replace(settings, intercepts=False)
    observed = _agreement(training, settings)
    shuffled = sizes @ (sizes - 1) / (count * (count - 1))
    if shuffled - 1 / classes <= _MUCH_OF_THE_AGREEMENT * (observed - 1 / classes):
        return replace(settings, intercepts=False)
    found = (
        f"Unequal classes would inflate beta: neighbours agree {observed:.0%} of the time, and shuffled labels would "
        f"agree {shuffled:.0%}."
    )
    if option := against_intercepts(settings):
        tell(warning("unequal classes", found, remedy=f"To give each class an intercept, leave out {option[0]}."))
    else:
        tell(Finding("intercepts", found, "Each class has an intercept.", "`intercepts=False` fits the papers' model."))
    return replace(settings, intercepts=not option)


def _agreement(training: Training, settings: Settings) -> float:
    """The share of a row's nearest rows of other groups that have its class."""
    copies = np.bincount(evenly_spaced(len(training.labels), _MOST_ROWS), minlength=len(training.labels))
    rows = fit_preparation(training, copies, settings).rows(training, copies)
    probes = evenly_spaced(len(rows.labels), _PROBES)
    searcher = Searcher(rows.points, settings.distance, rows.resolution, rows.units())
    lists = searcher.nearest_outside(rows.points[probes], rows.units()[probes], min(_NEIGHBOURS, len(probes) // 10 + 1))
    lengths = np.diff(lists.offsets)
    agrees = rows.labels[lists.neighbours] == np.repeat(rows.labels[probes], lengths)
    return float(agrees @ np.repeat(1 / np.maximum(lengths, 1), lengths) / len(probes))


def metric_advice(model: Model) -> tuple[Finding, ...]:
    """Say if a learned metric would predict clearly better. The trial takes fewer rows than would slow the fit."""
    scored = model.scored
    chosen = evenly_spaced(len(scored.rows), min(400 + len(model.used) // 12, 1_500))
    rows = model.rows.subset(scored.rows[chosen])
    if len(np.unique(rows.units())) < (_FEWEST_UNITS if rows.groups is None else 5):
        return ()
    codes = model.training.class_codes
    is_own = np.eye(rows.class_count)[rows.labels][:, codes]
    plain = ((scored.probabilities[chosen] - is_own) ** 2).sum(axis=1)
    learned = ((trial_probabilities(rows)[:, codes] - is_own) ** 2).sum(axis=1)
    gains = plain - learned
    error = math.sqrt((np.bincount(rows.units(), gains - gains.mean()) ** 2).sum()) / len(gains)
    if gains.mean() < max(_CLEAR_GAIN * (plain.mean() + 0.01), _CLEAR_ERRORS * error):
        return ()
    found = (
        f"A learned metric should predict better: a quick trial had a held-out Brier score of {learned.mean():.3f}, "
        f"against {plain.mean():.3f} for this model."
    )
    return (Finding("metric advice", found, remedy="To use one, give `metric=learned`."),)
