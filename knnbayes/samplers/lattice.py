"""log Z on a lattice, as the weighted least-squares fit to its measured differences.

One axis is the reach. The other is beta for path sampling, and the number of bonds for the microcanonical method. Its
nodes are called edges, and the spaces between them bins.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats

OWN, TO_PREVIOUS, TO_NEXT = range(3)
"""What is measured at a node: the slope along its own reach, and the slopes towards the two neighbouring reaches."""


class Measured(NamedTuple):
    """The last axis of `values` holds several sets of measurements, each of which is fitted on its own."""

    values: Floats
    precisions: Floats


def trapezium(start: Floats, end: Floats, start_slope: Floats, end_slope: Floats) -> Floats:
    """The integral of f over (0, 1), with Euler and Maclaurin's correction: (f(0) + f(1)) / 2 + (f'(0) - f'(1)) / 12"""
    return (start + end) / 2 + (start_slope - end_slope) / 12


def fit_lattice(along: Measured, across: Measured, levels: dict[int, Measured] | None = None) -> Floats:
    """(edges, reaches, sets): the z, with z[0] = 0, that best fits three kinds of measurement:

        along.values[b, r]     of  z[b + 1, r] - z[b, r]                    precisions (bins, reaches, reaches)
        across.values[b, r]    of  z[., r + 1] - z[., r], as a mean over    precisions (bins, reaches - 1)
                                   the edges b and b + 1
        levels[e].values[r]    of  z[e, r] itself                           precisions (reaches, reaches)

    Only neighbouring edges are linked, so the normal equations are block tridiagonal. Edges are eliminated from the
    last to the first, each as z[b + 1] = offset - gain z[b], and then substituted from the first to the last.
    """
    bins, reaches, sets = along.values.shape
    half_differences = np.diff(np.eye(reaches), axis=0) / 2
    across_matrices = half_differences.T @ (across.precisions[..., None] * half_differences)
    across_sums = half_differences.T @ (across.precisions[..., None] * across.values)
    along_sums = along.precisions @ along.values

    # What the edges that are already eliminated add to the equations of the next one.
    matrix = np.zeros((reaches, reaches))
    sums = np.zeros((reaches, sets))
    eliminated = []
    for b in reversed(range(bins)):
        if level := (levels or {}).get(b + 1):
            matrix = matrix + level.precisions
            sums = sums + level.precisions @ level.values
        diagonal = across_matrices[b] + along.precisions[b]
        off_diagonal = across_matrices[b] - along.precisions[b]
        inverse = np.linalg.inv(diagonal + matrix)
        offset = inverse @ (sums + across_sums[b] + along_sums[b])
        gain = inverse @ off_diagonal
        matrix = diagonal - off_diagonal @ gain
        sums = across_sums[b] - along_sums[b] - off_diagonal @ offset
        eliminated.append((offset, gain))

    z = [np.zeros((reaches, sets))]
    for offset, gain in reversed(eliminated):
        z.append(offset - gain @ z[-1])
    return np.array(z)
