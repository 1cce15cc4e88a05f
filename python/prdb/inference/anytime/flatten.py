"""Multiplies a tree out into a DNF, where that is cheap: no AND may have two gates as inputs."""

import numpy as np

from prdb.inference.anytime.dnf import Dnf
from prdb.inference.anytime.unfold import AND, UNKNOWN, Unfolded
from prdb.inference.budget import Budget
from prdb.inference.chance import ALWAYS
from prdb.inference.kernels import Ints, Meter, entry, inline, run, spend

_GROWTH = 8
_NONE = -1


def flattened(tree: Unfolded, budget: Budget) -> Dnf | None:
    """Its variables are the tree's events, and then the own chances of the ANDs that are in several clauses."""
    if not tree.parent[1:].any():  # The root's own chance becomes a clause with no members.
        return Dnf(tree.events.chance, tree.own, tree.start, tree.event)
    inputs = np.bincount(tree.parent[1:], minlength=len(tree.kind)) * (tree.kind == AND)
    if (tree.kind == UNKNOWN).any() or (inputs > 1).any():
        return None
    chance = np.append(tree.events.chance, tree.own[inputs > 0])
    variable = np.full(len(inputs), _NONE, np.int32)
    variable[inputs > 0] = np.arange(len(tree.events.chance), len(chance))
    size = len(tree.kind) + len(tree.event)
    own, start = budget.zeros(size, np.float64), budget.zeros(size + 1, np.int32)
    dnf = Dnf(chance, own, start, budget.zeros(_GROWTH * size, np.int32))
    count = run(_flatten, budget, size, tree, variable, dnf, budget.zeros(len(chance), np.int32))
    return Dnf(chance, own[:count], start[: count + 1], dnf.members[: start[count]]) if count else None


@inline
def _add_members(meter: Meter, dnf: Dnf, clause: int, members: Ints, seen: Ints) -> None:
    for member in members:
        if seen[member] != clause + 1 and dnf.start[clause + 1] < len(dnf.members):
            seen[member], dnf.members[dnf.start[clause + 1]] = clause + 1, member
            dnf.start[clause + 1] += 1
    spend(meter, 1 + len(members))


@entry
def _flatten(meter: Meter, tree: Unfolded, variable: Ints, dnf: Dnf, seen: Ints) -> int:
    """Returns the number of clauses, or 0 if they do not fit."""
    clause = 0
    for gate in range(len(tree.kind)):
        if variable[gate] != _NONE:
            continue
        # An AND is one clause. An OR has one for each occurrence, and a last one for its own chance.
        is_and, end = tree.kind[gate] == AND, tree.start[gate + 1]
        for at in range(end if is_and else tree.start[gate], end + 1):
            dnf.own_chance[clause], dnf.start[clause + 1] = ALWAYS if at < end else tree.own[gate], dnf.start[clause]
            _add_members(meter, dnf, clause, tree.event[tree.start[gate] if is_and else at : min(at + 1, end)], seen)
            above = tree.parent[gate]
            while above >= 0:
                if variable[above] != _NONE:
                    _add_members(meter, dnf, clause, tree.event[tree.start[above] : tree.start[above + 1]], seen)
                    _add_members(meter, dnf, clause, variable[above : above + 1], seen)
                above = tree.parent[above]
            clause += 1
            if dnf.start[clause] == len(dnf.members):
                return 0
    return clause
