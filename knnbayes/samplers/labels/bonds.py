"""Drawing a neighbour j of row i with probability W[i, j], in constant time."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph, rows_seen
from knnbayes.neighbours.weights import Weights, fill_weights, weights_at
from knnbayes.samplers.labels.agreement import Labelling, first_copy
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole
from knnbayes.support.splitmix import splitmix64

LOW_BITS = np.uint64(0xFFFFFFFF)
HALF = np.uint64(32)
"""A bond from row i to row j is one word: i << HALF | j."""
_THRESHOLD, _OWN, _ALIAS = range(3)
_TAIL, _TAIL_MASS = np.uint32(0xFFFFFFFF), 0.01
"""The mark of the slot that a list's light entries share, and their greatest mass. A long list's is less."""


@inlined
def seed_bits(rng: np.random.Generator) -> np.uint64:
    """The start of a SplitMix stream, which is six times as quick as the generator."""
    return (np.uint64(rng.random() * 2.0**32) << HALF) | np.uint64(rng.random() * 2.0**32)


class Links(NamedTuple):
    """W at one reach, with Walker's alias table: a slot gives its own site below a threshold, and another above.

    A kernel's list ends in many light entries. They share one slot, and the few draws that land there walk the list.
    """

    weights: Weights
    starts: Ints
    """Each site's first slot."""
    slots: Ints
    """(slots, 3): the threshold, the slot's own site, and its alias."""
    tail_masses: Floats
    """The weight that each site's shared slot stands for."""


def links_at(graph: Graph, rule: int, reach: float) -> Links:
    sites = len(graph.sizes)
    links = Links(
        weights_at(graph, rule, reach),
        np.zeros(sites + 1, np.uint64),
        np.empty((len(graph.neighbours), 3), np.uint32),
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
    """Build each site's alias table from `links.weights`. `mass` is scratch space for one list."""
    offsets, neighbours, _, _, sizes, copies, _, _ = graph
    (shares, ends, _), starts, slots, tail_masses = links
    one = np.uint64(1)
    for site in range(len(sizes)):
        # A slot for each heavy entry, and one for all the rest.
        entry, stop = np.uint64(offsets[site]), np.uint64(ends[site])
        start = starts[site]
        tail_mass = min(_TAIL_MASS, 1 / (stop - entry))
        length = np.uint64(0)
        left = 1.0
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
        starts[site + 1] = start + length
        tail_masses[site] = left

        # One pass over the light slots and one over the heavy, which become light as they give their mass away.
        even = 1 / length
        to_threshold = float(length) * LOW_BITS
        heavy = np.uint64(0)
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
    stream: np.uint64,
    bonds: Ints,
) -> None:
    """Fill `bonds` with pairs i << 32 | j: i uniform among `rows` rows from `first`, and j drawn from W[i, :]."""
    offsets, neighbours, _, _, sizes, copies, _, _ = graph
    (shares, ends, _), starts, slots, tail_masses = links
    site_of, first_rows = state.site_of, state.first_rows
    picks = np.empty(len(bonds), np.uint32)
    # Four steps: random bits; the row i and a slot; the slot's site; the row j. Each has a loop of its own, so that the
    # bits are made in vector registers, and the processor waits for many slots of a large table at once.
    for bond in range(len(bonds)):
        stream, bonds[bond] = splitmix64(stream)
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
        row = bonds[bond] >> HALF
        target = picks[bond]
        if target == _TAIL:
            stream, bits = splitmix64(stream)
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
            stream, bits = splitmix64(stream)
            chosen += whole(((bits >> HALF) * np.uint64(rows_seen(sizes, copies, site_of[row], target))) >> HALF)
            if target == site_of[row] and chosen >= first_copy(whole(row), first_rows[target], copies[target]):
                chosen += copies[target]
        bonds[bond] = (row << HALF) | np.uint64(chosen)
