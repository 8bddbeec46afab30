"""The axis that column names spell out, such as `nm400`, `nm402`, and spectra measured on another one."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnbayes.findings import Finding
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.tables.grid import Origin
from knnbayes.tables.schema import Schema

_NUMBER = re.compile(r"(?:(?<![^\W_])-)?[0-9]{1,15}(?:[.,][0-9]+)?(?:[eE][+-][0-9]{1,2}(?![0-9]))?")
"""A hyphen after a letter or a digit joins words, and is no minus sign."""
_NOT_A_WORD = re.compile(r"[\W_]")
_STEPS_IN_A_HOLE = 4.0
"""A step so many times those beside it is a band that was cut out, or the space between two detectors."""
_COARSEST = 4.0
"""A step of so many of the model's is no longer a slightly different grid, but a band that was not measured."""
_OVERHANG = 0.99
"""The model's wavelengths may lie this many steps beyond the table's, as they do when one grid is shifted."""
_BARE = (("", ""), ("x", ""))
"""The wording of a plain number, and of one as R writes it in a header."""


class Axis(NamedTuple):
    """Names that differ in one number alone."""

    columns: Ints
    """Their places, in rising order of that number."""
    wavelengths: Floats
    wording: tuple[str, str]
    """What stands before and after the number, in lower case and without punctuation."""


def axes_of(names: Sequence[str]) -> list[Axis]:
    """The longest first. Their order does not depend on that of the names."""
    families: defaultdict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)
    for place, name in enumerate(names):
        for number in _NUMBER.finditer(name):
            before = _NOT_A_WORD.sub("", name[: number.start()]).casefold()
            after = _NOT_A_WORD.sub("", name[number.end() :]).casefold()
            families[before, after].append((float(number[0].replace(",", ".")), place))
    axes = []
    for wording, members in sorted(families.items(), key=lambda family: (-len(family[1]), family[0])):
        if len(members) > 1:
            wavelengths, columns = map(np.array, zip(*sorted(members), strict=True))
            if np.diff(wavelengths).all():
                axes.append(Axis(columns, wavelengths, wording))
    return axes


def named_axis(schema: Schema) -> Axis | None:
    """The axis of a table's spectrum, unless the order came from the places of the columns."""
    axes = axes_of([schema.features[place].name for place in schema.spectrum])
    return axes[0] if axes and np.array_equal(axes[0].columns, np.arange(len(schema.spectrum))) else None


def wavelengths_of(schema: Schema) -> Floats:
    """The numbers in the names of the spectrum's columns, or else 1, 2, 3 and so on."""
    axis = named_axis(schema)
    return axis.wavelengths if axis else np.arange(1.0, len(schema.spectrum) + 1)


def stretch_starts(wavelengths: Floats) -> Ints:
    """Where each unbroken stretch of a rising grid starts, after the first: what `numpy.split` takes."""
    steps = _steps_around(wavelengths)
    return np.flatnonzero(steps[1:-1] > _STEPS_IN_A_HOLE * np.minimum(steps[:-2], steps[2:])) + 1


def _steps_around(wavelengths: Floats) -> Floats:
    """The step before each wavelength and after the last. Those at the two ends are infinite."""
    return np.diff(wavelengths, prepend=-np.inf, append=np.inf)


def bridged(spectra: Floats, wavelengths: Floats) -> Floats:
    """With straight lines across each row's gaps. A row without values stays so."""
    gaps = np.isnan(spectra)
    spectra = spectra.copy()
    for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)):
        spectra[row] = np.interp(wavelengths, wavelengths[~gaps[row]], spectra[row, ~gaps[row]])
    return spectra


@dataclass(frozen=True)
class Regridding:
    columns: Ints
    """The table's columns that are read, in rising order of wavelength."""
    measured: Floats
    wanted: Floats

    def apply(self, spectra: Floats) -> Floats:
        """A cubic spline through each row. A wanted wavelength is a gap if the nearest measured one is."""
        from scipy.interpolate import CubicSpline

        whole = np.nan_to_num(bridged(spectra, self.measured))
        nearest = self.nearest()
        result = whole[:, nearest]
        for stretch in np.split(np.arange(len(self.measured)), stretch_starts(self.measured)):
            if len(stretch) > 1 and len(spectra):
                own = np.isin(nearest, stretch)
                result[:, own] = CubicSpline(self.measured[stretch], whole[:, stretch], axis=1)(self.wanted[own])
        return np.where(np.isnan(spectra[:, nearest]), np.nan, result)

    def nearest(self) -> Ints:
        """For each wanted wavelength, the place of the nearest measured one."""
        return np.searchsorted((self.measured[1:] + self.measured[:-1]) / 2, self.wanted)

    def finding(self, source: Origin, names: Sequence[str]) -> Finding:
        found = f"{source.prefix}The spectrum has {_grid(self.measured)}."
        return Finding(
            "regridded", found, f"It is interpolated to the model's {_grid(self.wanted)}.", columns=tuple(names)
        )


def plan_regridding(
    names: Sequence[str], taken: Collection[int | None], schema: Schema, source: Origin
) -> Regridding | None:
    """None unless columns that are not `taken` are named like the model's spectrum."""
    if (wanted := named_axis(schema)) is None:
        return None
    axes = axes_of(["" if index in taken else name for index, name in enumerate(names)])
    if (measured := next((axis for axis in axes if _are_alike(axis, wanted)), None)) is None:
        return None
    plan = Regridding(measured.columns, measured.wavelengths, wanted.wavelengths)
    if len(lacking := _not_covered(plan)):
        span = f"{lacking[0]:g}" + f" to {lacking[-1]:g}" * (len(lacking) > 1)
        raise InputError(
            f"{source}: the spectrum has {_grid(plan.measured)}, which do not cover {span} of the model's "
            f"{_grid(plan.wanted)}. Measure that range too, or fit a model without it"
        )
    return plan


def _are_alike(measured: Axis, wanted: Axis) -> bool:
    is_as_long = len(measured.columns) * _COARSEST >= len(wanted.columns)
    return measured.wording == wanted.wording or (is_as_long and (measured.wording in _BARE or wanted.wording in _BARE))


def _not_covered(plan: Regridding) -> Floats:
    """The first run of wanted wavelengths that lie outside every stretch of measured ones that is fine enough."""
    own = _steps_around(plan.wanted)
    steps = _steps_around(plan.measured)
    longest = _COARSEST * np.minimum(own[:-1], own[1:]) * (1 + 1e-6)
    nearest = plan.nearest()
    is_inside = steps[np.searchsorted(plan.measured, plan.wanted)] <= longest
    last_step = np.minimum(steps[nearest], steps[nearest + 1])
    is_close = (np.abs(plan.measured[nearest] - plan.wanted) <= _OVERHANG * last_step) & (last_step <= longest)
    lacking = np.flatnonzero(~(is_inside | is_close))
    return plan.wanted[np.split(lacking, np.flatnonzero(np.diff(lacking) > 1) + 1)[0]]


def _grid(wavelengths: Floats) -> str:
    return f"{len(wavelengths):,} columns from {wavelengths[0]:g} to {wavelengths[-1]:g}"
