"""The axis that column names spell out, such as `nm400`, `nm402` or `1802.5 cm-1`, `1798.7 cm-1`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.tables.schema import Schema

_NUMBER = re.compile(r"(?:(?<![^\W_])-)?[0-9]{1,15}(?:[.,][0-9]+)?(?:[eE][+-][0-9]{1,2}(?![0-9]))?")
"""A hyphen after a letter or a digit joins words, and is no minus sign."""
_STEPS_IN_A_HOLE = 4.0
"""A step so many times those beside it is a band that was cut out, or the space between two detectors."""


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
            before, after = (
                re.sub(r"[\W_]", "", part).casefold() for part in (name[: number.start()], name[number.end() :])
            )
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
    steps = np.diff(wavelengths)
    beside = np.pad(steps, 1, constant_values=np.inf)
    return np.flatnonzero(steps > _STEPS_IN_A_HOLE * np.minimum(beside[:-2], beside[2:])) + 1


def bridged(spectra: Floats, wavelengths: Floats) -> Floats:
    """With straight lines across each row's gaps. A row without values stays so."""
    spectra, gaps = spectra.copy(), np.isnan(spectra)
    for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)):
        spectra[row] = np.interp(wavelengths, wavelengths[~gaps[row]], spectra[row, ~gaps[row]])
    return spectra
