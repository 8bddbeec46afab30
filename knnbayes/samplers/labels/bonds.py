"""Drawing a neighbour j of row i with probability W[i, j], in constant time."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph, rows_seen
from knnbayes.neighbours.weights import Weights, fill_weights
from knnbayes.samplers.labels.state import Labelling, first_copy
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel

LOW_BITS = np.uint64(0xFFFFFFFF)
HALF = np.uint64(32)
_THRESHOLD, _OWN, _ALIAS = range(3)
_TAIL, _TAIL_MASS = np.uint32(0xFFFFFFFF), 0.01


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
    """W at one reach, with Walker's alias table: a slot gives its own group below a threshold, and another above.

    A kernel's list ends in many light entries. They share one slot, and the few draws that land there walk the list.
    """

    weights: Weights
    starts: Ints
    slots: Ints
    tail_masses: Floats


@kernel
def links_at(graph: Graph, rule: int, reach: float) -> Links:
    groups, entries = len(graph.sizes), len(graph.neighbours)
    weights = Weights(np.empty(entries), np.empty(groups, np.int64), np.empty(groups))
    links = Links(weights, np.zeros(groups + 1, np.uint64), np.empty((entries, 3), np.uint32), np.empty(groups))
    fill_links(graph, rule, reach, links)
    return links


@kernel
def fill_links(graph: Graph, rule: int, reach: float, links: Links) -> None:
    fill_weights(graph, rule, reach, links.weights)
    offsets, neighbours, _, _, sizes, copies, _ = graph
    (shares, ends, _), starts, slots, tail_masses = links
    mass, one, single_rows = np.empty(len(sizes) + 1), np.uint64(1), sizes.sum() == len(sizes)
    for group in range(len(sizes)):
        entry, stop, start = np.uint64(offsets[group]), np.uint64(ends[group]), starts[group]
        length, left = np.uint64(0), 1.0
        while entry + length < stop and (left >= _TAIL_MASS or entry + length + one == stop):
            target = neighbours[entry + length]
            mass[length] = shares[entry + length] * (1 if single_rows else rows_seen(sizes, copies, group, target))
            slots[start + length, _OWN] = slots[start + length, _ALIAS] = target
            left -= mass[length]
            length += one
        if entry + length < stop:
            mass[length] = left
            slots[start + length, _OWN] = slots[start + length, _ALIAS] = _TAIL
            length += one
        starts[group + 1], tail_masses[group] = start + length, left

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
    """Fill `bonds` with pairs (i, j): i uniform among `rows` rows from `first`, and j drawn from W[i, :]."""
    offsets, neighbours, _, _, sizes, copies, _ = graph
    (shares, ends, _), starts, slots, tail_masses = links
    group_of, first_rows, coins = state.group_of, state.first_rows, np.empty(len(bonds), np.uint32)
    for bond in range(len(bonds)):
        counter, bits = next_bits(counter)
        scaled = (bits >> HALF) * np.uint64(rows)
        row = np.uint64(first) + (scaled >> HALF)
        group = np.uint64(group_of[row])
        start, length = starts[group], starts[group + np.uint64(1)] - starts[group]
        bonds[bond, 0], bonds[bond, 1] = row, start + (((scaled & LOW_BITS) * length) >> HALF)
        coins[bond] = bits & LOW_BITS
    # A loop this short lets the processor wait for many slots of a large table at once.
    for bond in range(len(bonds)):
        slot = bonds[bond, 1]
        bonds[bond, 1] = slots[slot, np.uint64(_OWN + (coins[bond] >= slots[slot, _THRESHOLD]))]
    for bond in range(len(bonds)):
        if bonds[bond, 1] == _TAIL:
            counter, bits = next_bits(counter)
            owner = int(group_of[bonds[bond, 0]])
            left = tail_masses[owner] * (bits >> HALF) / 2.0**32
            for entry in range(offsets[owner] + np.int64(starts[owner + 1] - starts[owner]) - 1, ends[owner]):
                bonds[bond, 1] = neighbours[entry]
                left -= shares[entry] * rows_seen(sizes, copies, owner, neighbours[entry])
                if left < 0:
                    break
    if len(group_of) == len(first_rows):
        return
    for bond in range(len(bonds)):
        counter, bits = next_bits(counter)
        source, target = int(bonds[bond, 0]), bonds[bond, 1]
        choices = np.uint64(rows_seen(sizes, copies, group_of[source], target))
        chosen = first_rows[target] + np.int64(((bits >> HALF) * choices) >> HALF)
        if target == group_of[source] and chosen >= first_copy(source, first_rows[target], copies[target]):
            chosen += copies[target]
        bonds[bond, 1] = chosen
