"""A DNF with some clauses taken out and some variables made true, and a trail that undoes both.

The *ratio* of a variable is P(no clause holds | it is true) / P(no clause holds | it is false). By Harris's inequality
it is at least the product, over the variable's clauses, of the probability that the rest of the clause fails. That
*floor* is kept up to date, and rounded down.
"""

from typing import NamedTuple

import numpy as np

from prdb.inference.anytime.decay_graph import Graph, members_of, uses_of
from prdb.inference.budget import Budget
from prdb.inference.chance import ALWAYS, no, yes
from prdb.inference.kernels import Ints, Longs, Reals, inline, kernel

TRAIL_TOP, CLAUSE_COUNT = range(2)
_UP, _DOWN = 1 + 1e-15, 1 - 1e-15
_TINY = 1e-290  # Products are not trusted below this, where they would soon lose digits.
_LEAST_TRAIL, _GREATEST_SPARE_TRAIL = 1 << 12, 1 << 20


class Context(NamedTuple):
    # Each variable's chance and floor side by side, then each clause's probability, rounded up, or 0 if it is out.
    values: Reals
    first_clause: int
    trail_place: Ints
    trail_value: Reals
    state: Longs  # clauses from `CLAUSE_COUNT` on are out


def new_context(graph: Graph, budget: Budget) -> Context:
    variables, largest = len(graph.volume), int(graph.volume.max(initial=0))
    trail = _LEAST_TRAIL + 2 * largest + min(64 * largest, _GREATEST_SPARE_TRAIL)
    values = budget.zeros(2 * variables + len(graph.is_linear), np.float64)
    return Context(
        values, 2 * variables, budget.zeros(trail, np.int32), budget.zeros(trail, np.float64), np.zeros(2, np.int64)
    )


@inline
def chance_of(context: Context, variable: int) -> float:
    chance: float = context.values[2 * variable]
    return chance


@inline
def floor_of(context: Context, variable: int) -> float:
    floor: float = context.values[2 * variable + 1]
    return floor


@inline
def weight_of(context: Context, clause: int) -> float:
    weight: float = context.values[context.first_clause + clause]
    return weight


@inline
def has_room(graph: Graph, context: Context, variable: int) -> bool:
    """Whether the trail can hold the taking out and putting back of all the variable's clauses."""
    return bool(context.state[TRAIL_TOP] + 2 * graph.volume[variable] + 1 <= len(context.trail_place))


@inline
def _assign(context: Context, place: int, value: float) -> None:
    top = context.state[TRAIL_TOP]
    context.trail_place[top], context.trail_value[top] = place, context.values[place]
    context.state[TRAIL_TOP] = top + 1
    context.values[place] = value


@inline
def undo(context: Context, top: int) -> None:
    for index in range(context.state[TRAIL_TOP] - 1, top - 1, -1):
        context.values[context.trail_place[index]] = context.trail_value[index]
    context.state[TRAIL_TOP] = top


@inline
def _rest_fails(weight: float, chance: float) -> float:
    """A clause's factor in the floor of a member. It is never 0, but a floor that it enters at its least becomes 0."""
    return max(1.0 - weight / yes(chance), _TINY * 1e-10)


@inline
def put_in(graph: Graph, context: Context, clause: int) -> None:
    members, weight = members_of(graph.dnf, clause), yes(graph.dnf.own_chance[clause])
    for member in members:
        weight *= yes(chance_of(context, member)) * _UP
    weight = max(weight, _TINY) * _UP
    _assign(context, context.first_clause + clause, weight)
    for member in members:
        floor = floor_of(context, member) * _rest_fails(weight, chance_of(context, member)) * _DOWN
        _assign(context, 2 * member + 1, floor if floor > _TINY else 0.0)


@inline
def take_out(graph: Graph, context: Context, clause: int) -> None:
    weight = weight_of(context, clause)
    _assign(context, context.first_clause + clause, 0.0)
    for member in members_of(graph.dnf, clause):
        floor = floor_of(context, member) / _rest_fails(weight, chance_of(context, member)) * _DOWN
        _assign(context, 2 * member + 1, floor)


@kernel
def suspend(graph: Graph, context: Context, variable: int, taken: Ints) -> int:
    """Takes out the variable's clauses, lists and counts them, and makes it true."""
    count = 0
    for clause in uses_of(graph, variable):
        if clause >= context.state[CLAUSE_COUNT]:
            break
        if weight_of(context, clause) > 0:
            take_out(graph, context, clause)
            taken[count] = clause
            count += 1
    _assign(context, 2 * variable, ALWAYS)
    return count


@kernel
def scan(graph: Graph, context: Context, variable: int) -> tuple[float, float, float]:
    """The floor afresh, a ceiling from the neighbours' floors, and the greatest share of it that one clause doubts.

    The floors are those from before the variable is made true, which only a linear clause can use.
    """
    floor, ceiling, doubt, own_chance = 1.0, 1.0, 0.0, chance_of(context, variable)
    for clause in uses_of(graph, variable):
        if clause >= context.state[CLAUSE_COUNT]:
            break
        weight = weight_of(context, clause)
        if weight == 0:
            continue
        at_least, is_linear = yes(graph.dnf.own_chance[clause]) * _DOWN, graph.is_linear[clause]
        for member in members_of(graph.dnf, clause):
            chance = chance_of(context, member)
            if member != variable and no(chance) > 0:
                odds = yes(chance) * floor_of(context, member) * is_linear
                at_least *= odds / (odds + max(no(chance) * _rest_fails(weight, chance), _TINY)) * _DOWN
        fails = _rest_fails(weight, own_chance)
        floor, ceiling = floor * fails * _DOWN, ceiling * (1.0 - at_least) * _UP
        doubt = max(doubt, 1.0 - fails / (1.0 - at_least))
    return floor if floor > _TINY else 0.0, min(max(ceiling, _TINY), 1.0), doubt
