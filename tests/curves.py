"""Simulated spectra, for the tests and the benchmark."""

import numpy as np

TELLING_BAND = 1300.0
GRID = np.arange(1000.0, 1600.0, 5.0)


def band(wavelengths, middle, width):
    return np.exp(-(((wavelengths - middle) / width) ** 2) / 2)


def spectra(rows, seed=0, wavelengths=GRID, signal=0.02, noise=0.002):
    """Five broad bands vary alike in both classes, and a weak narrow one tells them apart."""
    rng, labels = np.random.default_rng(seed), np.arange(rows) % 2
    shapes = np.array([band(wavelengths, middle, 70) for middle in (1020, 1150, 1270, 1420, 1560)])
    curves = rng.normal([1.0, 0.4, 0.8, 1.4, 0.6], 0.08, (rows, 5)) @ shapes
    curves += signal * (labels + 0.25 * rng.normal(size=rows))[:, None] * band(wavelengths, TELLING_BAND, 12)
    return curves + noise * rng.normal(size=curves.shape), np.array(["a", "b"])[labels]


def scattered(curves, seed=0):
    """Each with its own gain, of about 15%, and offset, of about 0.3 times a spectrum's standard deviation."""
    gains, offsets = np.random.default_rng(seed).normal(size=(2, len(curves), 1))
    return curves * np.exp(0.15 * gains) + 0.3 * np.nanstd(curves, axis=1).mean() * offsets


def named(curves, wavelengths=GRID, pattern="nm{:g}"):
    return {pattern.format(wavelength): column for wavelength, column in zip(wavelengths, curves.T, strict=True)}


def brier(prediction, labels):
    return float(((prediction.probabilities - (labels[:, None] == np.array(prediction.classes))) ** 2).sum(1).mean())
