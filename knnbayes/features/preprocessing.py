"""What is done to each row's spectrum before the columns are scaled: its gaps are filled, then `--preprocess`."""

from dataclasses import dataclass

import numpy as np

from knnbayes.features.spectrum import FEWEST_COLUMNS
from knnbayes.settings import STEPS, Settings, preprocessing_steps
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.errors import InputError
from knnbayes.support.wording import quoted
from knnbayes.tables.schema import Schema
from knnbayes.tables.wavelengths import bridged, stretch_starts, wavelengths_of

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

    def record(self) -> Record:
        curves = {"wavelengths": self.wavelengths, "shapes": self.shapes, "references": self.references}
        return {"features": self.columns, "steps": self.steps, "window": self.window} | curves

    @classmethod
    def restore(cls, record: Record) -> "Preprocessing":
        names = "features", "wavelengths", "shapes", "steps", "window", "references"
        return cls(*(record[name] for name in names))

    def check(self, features: int) -> None:
        """Raise ValueError unless this can be applied to a table with so many features."""
        width = len(self.columns)
        if not (
            self.columns.dtype.kind == "i"
            and 0 <= self.columns.min() <= self.columns.max() < features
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
    if preprocessing_steps(settings) and not schema.spectrum:
        raise InputError(
            f"--preprocess is for spectra, and this table has no run of {FEWEST_COLUMNS} or more ordered columns that "
            "vary smoothly: leave it out, or put the wavelengths in the column names"
        )


def fit_preprocessing(schema: Schema, values: Floats, settings: Settings) -> Preprocessing | None:
    """From some or all of the training rows. Unless it is told to, only `auto` treats a spectrum as one."""
    check_spectrum(schema, settings)
    steps = preprocessing_steps(settings)
    if not (schema.spectrum and (steps or (settings.model == "auto" and settings.preprocess is None))):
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


def spectrum_note(schema: Schema, preprocessing: Preprocessing) -> str:
    columns = preprocessing.columns
    steps = preprocessing.steps
    first, last = (quoted(schema.features[place].name) for place in columns[[0, -1]])
    found = f"The {len(columns):,} columns from {first} to {last} vary smoothly, so they are taken as a spectrum"
    if not steps:
        return f"{found}. Held-out loss weighs its bands, slopes and SNV; --preprocess none stops that."
    window = f", in windows of {preprocessing.window} columns" * (not _DERIVATIVES.keys().isdisjoint(steps))
    return f"{found}, and preprocessed by {', then '.join(steps)}{window}."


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
