"""Notice a spectrum: a run of ordered columns that vary smoothly. The labels play no part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.tables.schema import Feature
from knnbayes.tables.wavelengths import axes_of, bridged, stretch_starts

FEWEST_COLUMNS = 16
"""A shorter run is hardly wider than a filter."""
_MOST_ROWS = 200
_SMOOTH = 0.3
_SMOOTH_WITHOUT_NUMBERS = 0.05
"""Bounds on `_roughness`. Where only their places suggest an order, columns have more to prove."""
_LEAST_WAVELENGTH = 100
"""Numbers that rise by 1 from below this only count the columns, whatever those hold."""
_STEADY_SLOPES = 0.5
"""The correlation of successive slopes: near 1 along a curve, 0 across a jump, and -0.5 in noise."""
_JUMP = 10.0
_RELATED = 0.5
"""Neighbours belong to different things if they differ by so many usual steps, and correlate less than this."""


class Spectrum(NamedTuple):
    """Where a spectrum lies in prepared points. It is `points[:, coordinates] * units + centres`."""

    coordinates: Ints
    wavelengths: Floats
    centres: Floats
    units: Floats
    is_preprocessed: bool
    """Whether the user has chosen its steps."""


def find_spectrum(features: Sequence[Feature], values: Floats) -> tuple[int, ...]:
    """The places of the longest such run among the features, in rising order of wavelength. Empty if there is none."""
    numeric = np.flatnonzero([not (feature.categories or feature.is_date) for feature in features])
    if len(numeric) < FEWEST_COLUMNS:
        return ()
    sample = values[:: -(-len(values) // _MOST_ROWS)]
    axes = [
        axis
        for axis in axes_of([features[place].name for place in numeric.tolist()])
        if len(axis.columns) >= FEWEST_COLUMNS
    ]
    runs = [(numeric[axis.columns], axis.wavelengths) for axis in axes] or [(numeric, np.arange(len(numeric)) * 1.0)]
    for columns, wavelengths in runs:
        spectra = bridged(sample[:, columns], wavelengths)
        spectra = spectra[~np.isnan(spectra[:, 0])]
        if len(spectra) < 2:
            continue
        spectra /= np.abs(spectra).max() or 1.0
        are_counted = np.median(np.diff(wavelengths)) == 1 and wavelengths[0] < _LEAST_WAVELENGTH
        run = _without_strays(spectra, np.arange(1, len(columns)) if are_counted else stretch_starts(wavelengths))
        if len(run) and _is_smooth(spectra[:, run], bool(axes), are_counted):
            return tuple(columns[run].tolist())
    return ()


def _without_strays(spectra: Floats, suspect: Ints) -> Ints:
    """Leave out the few columns at either end that a jump cuts off, just before one of the `suspect` places."""
    steps = np.median(np.abs(np.diff(spectra)), axis=0)
    centred = spectra - spectra.mean(axis=0)
    spreads = np.linalg.norm(centred, axis=0)
    unrelated = (centred[:, 1:] * centred[:, :-1]).sum(axis=0) <= _RELATED * spreads[1:] * spreads[:-1]
    jumps = np.flatnonzero(unrelated & (steps > _JUMP * np.median(steps))) + 1
    pieces = np.split(np.arange(spectra.shape[1]), np.intersect1d(jumps, suspect))
    long = [piece for piece in pieces if len(piece) >= FEWEST_COLUMNS]
    return np.arange(long[0][0], long[-1][-1] + 1) if long else np.arange(0)


def _is_smooth(spectra: Floats, are_numbered: bool, are_counted: bool) -> bool:
    """Either the rows differ from one another by smooth curves, or they are one smooth curve plus noise."""
    middle = np.median(spectra, axis=0)
    if np.median(_roughness(spectra - middle)) < (_SMOOTH if are_numbered else _SMOOTH_WITHOUT_NUMBERS):
        return True
    slopes = np.diff(middle)
    is_curve = not are_counted or slopes[1:] @ slopes[:-1] > _STEADY_SLOPES * slopes @ slopes
    return bool(are_numbered and is_curve and _roughness(middle) < _SMOOTH)


def _roughness(curves: Floats) -> Floats:
    """Half of von Neumann's ratio: near 0 for a smooth curve, and near 1 for values in no order, or all alike."""
    variances = curves.var(axis=-1)
    return np.where(variances > 0, (np.diff(curves) ** 2).mean(axis=-1) / np.maximum(2 * variances, 1e-300), 1.0)
