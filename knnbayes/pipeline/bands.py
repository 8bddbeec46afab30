"""Which wavelengths of a spectrum matter, for `summary` and the pictures."""

from typing import Any

import numpy as np

from knnbayes.metrics.learners import class_contrast
from knnbayes.pipeline.model import StoredModel
from knnbayes.support.arrays import Floats
from knnbayes.tables.wavelengths import stretch_starts, wavelengths_of

_SMOOTHING = 0.008
"""As a share of the spectrum. Neighbouring wavelengths stand in for one another, so their own shares are noise."""
_MOST_BANDS = 5


def describe_spectrum(model: StoredModel, relevance: dict[str, float] | None) -> dict[str, Any] | None:
    """`relevance` is that of each feature, if the model learned any. Otherwise the curve describes the table."""
    training = model.training
    preparation = model.fitted.preparation
    schema = training.schema
    columns = list(schema.spectrum)
    if not columns:
        return None
    if relevance is None:
        shares = np.bincount(preparation.sources, class_contrast(model.fitted.rows) ** 2)[columns].astype(np.float64)
    else:
        shares = np.array([relevance[schema.features[place].name] for place in columns])
    wavelengths = wavelengths_of(schema)
    curve = np.concatenate([_smoothed(part, len(columns)) for part in np.split(shares, stretch_starts(wavelengths))])
    curve /= curve.sum() or 1.0
    spectra = np.ma.masked_invalid(preparation.preprocessed(training.values)[:, columns])
    means = {name: spectra[training.schema_labels == label].mean(axis=0) for label, name in enumerate(schema.classes)}
    return {
        "wavelengths": wavelengths.tolist(),
        "relevance": curve.tolist(),
        "learned": relevance is not None,
        "bands": _bands(wavelengths, curve),
        "class_means": {name: mean.tolist() for name, mean in means.items()},
    }


def _smoothed(shares: Floats, columns: int) -> Floats:
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(shares, _SMOOTHING * columns)


def _bands(wavelengths: Floats, curve: Floats) -> list[dict[str, float]]:
    """The runs that stand above the mean, with the greatest share first."""
    above = curve > curve.mean() * (1 + 1e-9)
    edges = np.union1d(np.flatnonzero(np.diff(above)) + 1, stretch_starts(wavelengths))
    runs = [run for run in np.split(np.arange(len(curve)), edges) if above[run[0]]]
    return [
        {
            "from": float(wavelengths[run[0]]),
            "to": float(wavelengths[run[-1]]),
            "peak": float(wavelengths[run[curve[run].argmax()]]),
            "share": float(curve[run].sum()),
        }
        for run in sorted(runs, key=lambda run: -curve[run].sum())[:_MOST_BANDS]
    ]
