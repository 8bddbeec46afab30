"""Exact draws of a labelling, by coupling from the past (Propp and Wilson).

The coupling runs on the bonds of the random-cluster model, since coupled labels take exponentially long to meet
once beta is past the transition. Bonds are offered at rate beta n and live for an Exp(1) time. An offer is taken
if its ends are already connected, and otherwise with probability 1 / classes. More bonds only make that likelier,
so a run that starts with every offer and one that starts with none enclose all others.
"""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.labels.agreement import Labelling
from knnbayes.samplers.labels.bonds import Links, draw_bonds, seed_bits
from knnbayes.samplers.labels.cluster import join_agreeing, label_clusters
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole

LONGEST_PAST = 1024.0
"""In bond lifetimes."""
_MOST_OFFERS = 20_000_000
_BIRTH, _DEATH, _COIN = range(3)


@kernel
def perfect_draw(graph: Graph, links: Links, state: Labelling, beta: float, rng: np.random.Generator) -> bool:
    """Put an exact draw into `state`, or return False if the two runs have not met within the limits."""
    rows = len(state.labels)
    bonds = np.empty(0, np.uint64)
    lives = np.empty((0, 3))
    past = 0.0
    earlier = 16.0
    while earlier <= LONGEST_PAST and beta * rows * earlier <= _MOST_OFFERS:
        # Keep every offer drawn so far, and add those that die in the newly opened stretch of the past.
        lasting = rng.poisson(beta * rows) if past == 0 else 0
        count = lasting + rng.poisson(beta * rows * (earlier - past))
        drawn = np.empty(count, np.uint64)
        new_lives = np.empty((count, 3))
        draw_bonds(graph, links, state, whole(0), rows, seed_bits(rng), drawn)
        for bond in range(count):
            death = 0.0 if bond < lasting else -earlier + (earlier - past) * rng.random()
            new_lives[bond, _BIRTH] = death + np.log1p(-rng.random())
            new_lives[bond, _DEATH] = death
            new_lives[bond, _COIN] = rng.random() * state.class_count
        bonds = np.concatenate((bonds, drawn))
        lives = np.concatenate((lives, new_lives))
        past = earlier
        earlier *= 2

        order = np.argsort(lives[:, _BIRTH])
        ends = bonds.view(np.uint32).reshape(-1, 2)  # Which end comes first makes no difference.
        upper = _surviving_bonds(ends, lives, order, rows, past, True)
        lower = _surviving_bonds(ends, lives, order, rows, past, False)
        if (upper == lower).all():
            standing = bonds[upper]
            state.labels[:] = 0
            join_agreeing(standing, len(standing), state.labels, state.parents)
            label_clusters(state, None, seed_bits(rng))
            return True
    return False


@kernel
def _surviving_bonds(bonds: Ints, lives: Floats, order: Ints, rows: int, past: float, start_full: bool) -> Flags:
    """Which bonds stand at time 0, in a run from time `-past`. Each row keeps a linked list of its bonds' ends."""
    heads = np.full(rows, -1)
    links = np.empty(2 * len(bonds), np.int64)
    marks = np.full(rows, -1)
    queue = np.empty(rows, np.int64)
    standing = np.zeros(len(bonds), np.bool_)
    for bond in order:
        if lives[bond, _BIRTH] < -past:
            taken = start_full
        else:
            taken = lives[bond, _COIN] < 1 or _connected(bond, bonds, lives, heads, links, marks, queue)
        if taken:
            standing[bond] = lives[bond, _DEATH] == 0
            for side in range(2):
                links[2 * bond + side] = heads[bonds[bond, side]]
                heads[bonds[bond, side]] = 2 * bond + side
    return standing


@inlined
def _connected(bond: int, bonds: Ints, lives: Floats, heads: Ints, links: Ints, marks: Ints, queue: Ints) -> bool:
    """Whether other bonds join the ends of this one at its birth: a breadth-first search from both ends at once.

    Dead bonds are unlinked on the way.
    """
    for side in range(2):
        queue[side] = bonds[bond, side]
        marks[bonds[bond, side]] = 2 * bond + side
    front, back = 0, 2
    waiting_first = 1
    while 0 < waiting_first < back - front:
        row = queue[front]
        front += 1
        from_first = marks[row] == 2 * bond
        waiting_first -= from_first
        previous = -1
        end = heads[row]
        while end >= 0:
            if lives[end // 2, _DEATH] < lives[bond, _BIRTH]:
                if previous < 0:
                    heads[row] = links[end]
                else:
                    links[previous] = links[end]
            else:
                previous = end
                other = bonds[end // 2, 1 - end % 2]
                if marks[other] // 2 != bond:
                    marks[other] = marks[row]
                    queue[back] = other
                    back += 1
                    waiting_first += from_first
                elif marks[other] != marks[row]:
                    return True
            end = links[end]
    return False
