"""Drawing a neighbour j of row i with probability W[i, j], in constant time."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph, rows_seen
from knnbayes.neighbours.weights import Weights, fill_weights, weights_at
from knnbayes.samplers.labels.state import Labelling, first_copy
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole

LOW_BITS = np.uint64(0xFFFFFFFF)
HALF = np.uint64(32)
_THRESHOLD, _OWN, _ALIAS = range(3)
_TAIL, _TAIL_MASS = np.uint32(0xFFFFFFFF), 0.01
"""The mark of the slot that a list's light entries share, and their greatest mass. A long list's is less."""


@inlined
def next_bits(counter: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Steele, Lea and Flood's SplitMix64. Its one word of state stays in a register, where a Generator's cannot."""
    counter += np.uint64(0x9E3779B97F4A7C15)
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return counter, bits ^ (bits >> np.uint64(31))


@inlined
def seed_bits(rng: np.random.Generator) -> np.uint64:
    return (np.uint64(rng.random() * 2.0**32) << HALF) | np.uint64(rng.random() * 2.0**32)


class Links(NamedTuple):
    """W at one reach, with Walker's alias table: a slot gives its own site below a threshold, and another above.

    A kernel's list ends in many light entries. They share one slot, and the few draws that land there walk the list.
    """

    weights: Weights
    starts: Ints
    slots: Ints
    tail_masses: Floats


def links_at(graph: Graph, rule: int, reach: float) -> Links:
    sites, entries = len(graph.sizes), len(graph.neighbours)
    links = Links(
        weights_at(graph, rule, reach),
        np.zeros(sites + 1, np.uint64),
        np.empty((entries, 3), np.uint32),
        np.empty(sites),
    )
    _fill_aliases(graph, links, np.empty(sites + 1))
    return links


@kernel
def fill_links(graph: Graph, rule: int, reach: float, links: Links) -> None:
    fill_weights(graph, rule, reach, links.weights)
    _fill_aliases(graph, links, np.empty(len(graph.sizes) + 1))


@kernel
def _fill_aliases(graph: Graph, links: Links, mass: Floats) -> None:
    offsets, neighbours, _, _, sizes, copies, _ = graph
    (shares, ends, _), starts, slots, tail_masses = links
    one = np.uint64(1)
    for site in range(len(sizes)):
        entry, stop, start = np.uint64(offsets[site]), np.uint64(ends[site]), starts[site]
        length, left, tail_mass = np.uint64(0), 1.0, min(_TAIL_MASS, 1 / (stop - entry))
        while entry + length < stop and (left >= tail_mass or entry + length + one == stop):
            target = neighbours[entry + length]
            mass[length] = shares[entry + length] * rows_seen(sizes, copies, site, target)
            slots[start + length, _OWN] = slots[start + length, _ALIAS] = target
            left -= mass[length]
            length += one
        if entry + length < stop:
            mass[length] = left
            slots[start + length, _OWN] = slots[start + length, _ALIAS] = _TAIL
            length += one
        starts[site + 1], tail_masses[site] = start + length, left

        # One pass over the light slots and one over the heavy, which become light as they give their mass away.
        even, to_threshold, heavy = 1 / length, float(length) * LOW_BITS, np.uint64(0)
        mass[length] = np.inf
        while mass[heavy] <= even:
            heavy += one
        for slot in range(length):
            light = np.uint64(slot)
            while heavy < length and mass[light] <= even:
                slots[start + light, _THRESHOLD] = np.int64(mass[light] * to_threshold)
                slots[start + light, _ALIAS] = slots[start + heavy, _OWN]
                mass[heavy] -= even - mass[light]
                if mass[heavy] > even:
                    break
                light = heavy
                while mass[heavy] <= even:
                    heavy += one
                if light > np.uint64(slot):
                    break


@kernel
def draw_bonds(
    graph: Graph,
    links: Links,
    state: Labelling,
    first: int,
    rows: int,
    counter: np.uint64,
    bonds: Ints,
) -> None:
    """Fill `bonds` with pairs i << 32 | j: i uniform among `rows` rows from `first`, and j drawn from W[i, :]."""
    offsets, neighbours, _, _, sizes, copies, _ = graph
    (shares, ends, _), starts, slots, tail_masses = links
    site_of, first_rows, picks = state.site_of, state.first_rows, np.empty(len(bonds), np.uint32)
    # Alone in its loop, each step is quicker: the random bits are made in vector registers, and the processor waits
    # for many slots of a large table at once.
    for bond in range(len(bonds)):
        counter, bonds[bond] = next_bits(counter)
    for bond in range(len(bonds)):
        scaled = (bonds[bond] >> HALF) * np.uint64(rows)
        row = np.uint64(first) + (scaled >> HALF)
        site = np.uint64(site_of[row])
        start, stop = starts[site], starts[site + np.uint64(1)]
        picks[bond] = start + (((scaled & LOW_BITS) * (stop - start)) >> HALF)
        bonds[bond] = (row << HALF) | (bonds[bond] & LOW_BITS)
    for bond in range(len(bonds)):
        slot = picks[bond]
        picks[bond] = slots[slot, np.uint64(_OWN + ((bonds[bond] & LOW_BITS) >= slots[slot, _THRESHOLD]))]
    single_rows = len(site_of) == len(first_rows)
    for bond in range(len(bonds)):
        row, target = bonds[bond] >> HALF, picks[bond]
        if target == _TAIL:
            counter, bits = next_bits(counter)
            owner = site_of[row]
            left = tail_masses[owner] * (bits >> HALF) / 2.0**32
            head = starts[np.uint64(owner) + np.uint64(1)] - starts[owner] - np.uint64(1)
            for entry in range(np.uint64(offsets[owner]) + head, np.uint64(ends[owner])):
                target = neighbours[entry]
                left -= shares[entry] * (1 if single_rows else rows_seen(sizes, copies, owner, target))
                if left < 0:
                    break
        chosen = whole(target) if single_rows else first_rows[target]
        if not single_rows and sizes[target] > 1:
            counter, bits = next_bits(counter)
            chosen += whole(((bits >> HALF) * np.uint64(rows_seen(sizes, copies, site_of[row], target))) >> HALF)
            if target == site_of[row] and chosen >= first_copy(whole(row), first_rows[target], copies[target]):
                chosen += copies[target]
        bonds[bond] = (row << HALF) | np.uint64(chosen)
