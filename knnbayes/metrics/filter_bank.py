"""Filter banks for a spectrum: its level or its slope, averaged over bands of one width, as it is or after SNV."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knnbayes.features.spectra import Spectrum, snv
from knnbayes.support.arrays import Floats, Ints, sparse_rows
from knnbayes.tables.wavelengths import stretch_starts

_NARROWEST = 0.8
"""A band's least standard deviation, in columns."""
_TRUNCATION = 3.0
"""How many standard deviations a band extends to either side."""


@dataclass(frozen=True)
class FilterBank:
    """Band b is the sum over t of `weights[b, t] * spectrum[taps[b, t]]`."""

    coordinates: Ints
    centres: Floats
    units: Floats
    """The spectrum is `points[coordinates] * units + centres`."""
    takes_snv: bool
    taps: Ints
    weights: Floats

    def apply(self, points: Floats) -> Floats:
        """(points, bands)."""
        spectra = points[:, self.coordinates] * self.units + self.centres
        return np.ascontiguousarray((snv(spectra) if self.takes_snv else spectra) @ self._matrix(self.weights).T)

    def spread(self, shares: Floats, coordinates: int) -> Floats:
        """Hand each band's share on to the coordinates that it is made of."""
        sizes = np.abs(self.weights)
        parts = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
        return np.bincount(self.coordinates, shares @ self._matrix(parts), coordinates).astype(np.float64)

    def _matrix(self, entries: Floats) -> Any:
        matrix = sparse_rows(entries, self.taps, len(self.coordinates))
        matrix.check_format()
        return matrix


def gaussian_filter_bank(
    spectrum: Spectrum, deviation: float, takes_snv: bool = False, takes_slope: bool = False
) -> FilterBank:
    """Gaussian bands, one standard `deviation` apart, which is in columns. None reaches over a hole.

    A slope is that of the weighted least-squares line, so a constant has none, even at the ends.
    """
    count = len(spectrum.coordinates)
    starts = stretch_starts(spectrum.wavelengths)
    deviation = max(deviation, _NARROWEST)
    stretches = np.searchsorted(starts, np.arange(count), side="right")
    radius = int(np.ceil(_TRUNCATION * deviation))
    middles = np.linspace(0, count - 1, int(count / max(deviation, 1))).round().astype(np.int64)[:, None]
    offsets = np.arange(-radius, radius + 1)
    taps = np.clip(middles + offsets, 0, count - 1)
    weights = np.exp(-((offsets / deviation) ** 2) / 2)
    weights = weights * ((taps == middles + offsets) & (stretches[taps] == stretches[middles]))
    weights /= weights.sum(axis=1, keepdims=True)
    if takes_slope:
        weights *= offsets - weights @ offsets[:, None]
    return FilterBank(spectrum.coordinates, spectrum.centres, spectrum.units, takes_snv, taps, weights)
