"""Spectra: finding a run of ordered columns that vary smoothly, filling its gaps, and `--preprocess`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnbayes.findings import Finding
from knnbayes.settings import STEPS, Settings
from knnbayes.support.arrays import Floats, Ints, are_indices
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.tables.schema import Feature, Schema
from knnbayes.tables.wavelengths import axes_of, bridged, stretch_starts, wavelengths_of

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

_DERIVATIVES = {"smooth": 0, "derivative1": 1, "derivative2": 2}
_DEGREE = 2
_HALF_WINDOWS = (2, 7)
_COLUMNS_PER_HALF_WINDOW = 30
"""Savitzky and Golay's filter fits a parabola to 5 to 15 columns: the usual widths, the wider on finer grids."""
_MOST_SHAPES = 20
_ROWS_PER_SHAPE = 3
_MOST_ROWS_FOR_SHAPES = 200
_LEAST_NOISE = 1e-10
"""In the variance of a whole spectrum."""
_ROUNDING = 1e-12
"""A spectrum that varies by less than this share of its level is flat."""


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


@dataclass(frozen=True)
class Preprocessing:
    columns: Ints
    """The spectrum's places among the features, in rising order of wavelength."""
    wavelengths: Floats
    shapes: Floats
    """(shapes, columns): a constant, the mean spectrum after SNV, and the principal components about it.

    Each component is as long as its standard deviation over that of the noise, so its coefficient has a ridge of 1.
    """
    steps: tuple[str, ...]
    window: int
    references: Floats
    """(steps, columns): the training rows' mean spectrum on entering each step, which `msc` fits the rows to."""

    def apply(self, values: Floats) -> Floats:
        """A copy of table values, with the spectrum changed. A row that has none keeps its gaps."""
        values = self.filled(values)
        measured = np.ix_(~np.isnan(values[:, self.columns[0]]), self.columns)
        spectra = values[measured]
        for step, reference in zip(self.steps, self.references, strict=True):
            spectra = self._after(step, spectra, reference)
        values[measured] = spectra
        return values

    def filled(self, values: Floats) -> Floats:
        """A copy in which a gap holds the blend of shapes that fits its row, plus the interpolated residual.

        This is linear in the row, and leaves the constant free, so the filling follows any offset and gain.
        """
        values = values.copy()
        gaps = np.isnan(values[:, self.columns])
        ridge = np.diag(np.arange(len(self.shapes)) >= 2)
        for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)):
            spectrum = values[row, self.columns]
            known = self.shapes[:, ~gaps[row]]
            targets = np.append(spectrum[~gaps[row]], np.zeros(len(ridge)))
            blend = np.linalg.lstsq(np.vstack([known.T, ridge]), targets)[0]
            fitted = blend @ self.shapes
            filling = fitted + bridged((spectrum - fitted)[None], self.wavelengths)[0]
            values[row, self.columns[gaps[row]]] = filling[gaps[row]]
        return values

    def check(self, features: int) -> None:
        """Raise ValueError unless this can be applied to a table with so many features."""
        width = len(self.columns)
        if not (
            are_indices(self.columns, features)
            and self.columns.shape == self.wavelengths.shape == self.shapes.shape[1:] == (width,)
            and self.references.shape == (len(self.steps), width)
            and set(self.steps) <= set(STEPS)
            and self.window > _DEGREE
            and all(np.isfinite(part).all() for part in (self.wavelengths, self.shapes, self.references))
        ):
            raise ValueError("its preprocessing does not fit its features")

    def _after(self, step: str, spectra: Floats, reference: Floats) -> Floats:
        if step == "snv":
            return snv(spectra)
        if step == "msc":
            return _msc(spectra, reference)
        stretches = np.split(spectra, stretch_starts(self.wavelengths), axis=1)
        return np.hstack([_savitzky_golay(stretch, self.window, _DERIVATIVES[step]) for stretch in stretches])


def check_spectrum(schema: Schema, settings: Settings) -> None:
    if settings.steps and not schema.spectrum:
        raise InputError(
            f"`preprocess` is for spectra, and this table has no run of {FEWEST_COLUMNS} or more ordered columns that "
            "vary smoothly: leave it out, or put the wavelengths in the column names"
        )


def fit_preprocessing(schema: Schema, values: Floats, settings: Settings) -> Preprocessing | None:
    """From some or all of the training rows. Unless it is told to, only `auto` treats a spectrum as one."""
    check_spectrum(schema, settings)
    steps = settings.steps
    if not (schema.spectrum and (steps or (settings.kind.tries_spectra and settings.preprocess is None))):
        return None
    columns = np.array(schema.spectrum)
    wavelengths = wavelengths_of(schema)
    measured = values[~np.isnan(values[:, columns]).all(axis=1)]
    shapes = _shapes(measured[:: 1 + len(measured) // _MOST_ROWS_FOR_SHAPES, columns], wavelengths)
    window = filter_window(len(columns))
    fitted = Preprocessing(columns, wavelengths, shapes, steps, window, np.zeros((len(steps), len(columns))))
    spectra = fitted.filled(measured)[:, columns]
    for step, reference in zip(steps, fitted.references, strict=True):
        reference[:] = spectra.sum(axis=0) / max(len(spectra), 1)
        spectra = fitted._after(step, spectra, reference)
    return fitted


def filter_window(columns: int) -> int:
    return 2 * int(np.clip(columns // _COLUMNS_PER_HALF_WINDOW, *_HALF_WINDOWS)) + 1


def spectrum_finding(schema: Schema, preprocessing: Preprocessing) -> Finding:
    names = tuple(schema.features[place].name for place in preprocessing.columns)
    span = f"The {len(names):,} columns from {quoted(names[0])} to {quoted(names[-1])}"
    found = f"{span} vary smoothly, so they are taken as a spectrum."
    if not (steps := preprocessing.steps):
        return Finding(
            "spectrum", found, "Held-out loss weighs its bands, slopes and SNV.", "`preprocess=none` stops that.", names
        )
    window = f", in windows of {preprocessing.window} columns" * (not _DERIVATIVES.keys().isdisjoint(steps))
    return Finding("spectrum", found, f"It is preprocessed by {', then '.join(steps)}{window}.", columns=names)


def snv(spectra: Floats) -> Floats:
    """The standard normal variate: each row less its mean, over its standard deviation. A flat row becomes 0."""
    levels = np.abs(spectra).max(axis=1, keepdims=True)
    centred = spectra / np.where(levels > 0, levels, 1)
    centred -= centred.mean(axis=1, keepdims=True)
    spreads = centred.std(axis=1, keepdims=True)
    return centred / np.where(spreads > _ROUNDING, spreads, np.inf)


def _msc(spectra: Floats, reference: Floats) -> Floats:
    """Multiplicative scatter correction: (row - a) / b, where a + b * reference fits the row by least squares."""
    shapes = snv(spectra)
    correlations = shapes @ snv(reference[None]).T / len(reference)
    return reference.mean() + reference.std() * shapes / np.where(np.abs(correlations) > _ROUNDING, correlations, 1)


def _savitzky_golay(spectra: Floats, window: int, derivative: int) -> Floats:
    """Derivatives are per column. A short stretch gets a shorter window."""
    from scipy.signal import savgol_filter

    window = min(window, (spectra.shape[1] - 1) // 2 * 2 + 1)
    return savgol_filter(spectra, window, min(_DEGREE, window - 1), derivative, axis=1) if len(spectra) else spectra


def _shapes(spectra: Floats, wavelengths: Floats) -> Floats:
    """Rows with gaps are used only if few have none."""
    whole = ~np.isnan(spectra).any(axis=1)
    spectra = snv(spectra[whole] if 2 * whole.sum() > len(spectra) else bridged(spectra, wavelengths))
    constant = np.ones((1, len(wavelengths)))
    if len(spectra) == 0:
        return constant
    mean = spectra.mean(axis=0)
    centred = spectra - mean
    count = min(_MOST_SHAPES, len(spectra) // _ROWS_PER_SHAPE, len(mean) // _ROWS_PER_SHAPE)
    squares, scores = np.linalg.eigh(centred @ centred.T)
    noise = max(squares[: len(squares) - count].sum() / centred.size, _LEAST_NOISE)
    return np.vstack([constant, mean, scores[:, len(squares) - count :].T @ centred / np.sqrt(len(spectra) * noise)])
