"""The recursion of correlation decay (Weitz; Liu and Lu), on a stack of its own.

Given that no clause holds, a variable of probability p and ratio R is true with probability pR / (1 - p + pR). And R is
the product, over the variable's clauses in turn, of the probability that the clause's other members are not all true,
with the variable true and its later clauses out. By the chain rule that is a product of such marginals again.

A marginal is known in three grades: at once from the variable's floor, in one scan from its neighbours' floors, or by
recursion. The next grade is taken if the error that it could remove, for each step that it costs, passes a threshold.
Errors are those of the *hazard*, -log P(no clause holds), and only steer: any choice gives certain bounds.
"""

from math import inf, log, log1p
from typing import NamedTuple

import numpy as np

from prdb.inference.anytime.decay_context import (
    CLAUSE_COUNT,
    TRAIL_TOP,
    Context,
    chance_of,
    floor_of,
    has_room,
    put_in,
    scan,
    suspend,
    undo,
)
from prdb.inference.anytime.decay_graph import Graph, members_of
from prdb.inference.budget import Budget
from prdb.inference.chance import ALWAYS, NEVER, both, either, is_likely, no, yes
from prdb.inference.kernels import SEARCHING, Ints, Meter, Reals, entry, inline, kernel, spend

_DEPTH = 256
ROUNDING = 2e-15  # of the smaller tail, for each marginal that enters a product
UNDERFLOW = 1e-313
_RECURSION_COST = 3.0  # in scans
_PRECISE_COMPLEMENT = 1e-7  # 1 - R is not found by subtraction below this.


class Stack(NamedTuple):
    """A frame for each variable in hand. Pairs of bounds are chances."""

    taken: Ints  # the frames' suspended clauses
    variable: Ints
    at: Ints  # in `taken`: the clause in hand
    end: Ints
    member: Ints  # the place of that clause's next member
    members_left: Ints  # that are not yet true
    mark: Ints  # the trail's top before that clause
    weight: Reals  # the hazard's derivative by log R
    leverage: Reals  # and by the log of the clause's probability
    blocked_lower: Reals  # 1 - R, over the clauses so far
    blocked_upper: Reals
    clause_lower: Reals  # over the members so far
    clause_upper: Reals


class Hazards(NamedTuple):
    """For each variable, bounds of what the clauses that it owns add to the hazard."""

    lower: Reals
    upper: Reals


class Effort(NamedTuple):
    threshold: float
    typical_volume: float
    # A variable goes no deeper once it has had these steps, for each clause that it owns and for its part of the gap.
    steps_per_clause: float
    steps_per_gap: float


def new_stack(context: Context, budget: Budget) -> Stack:
    ints, reals = np.zeros((6, _DEPTH), np.int32), np.zeros((6, _DEPTH))
    return Stack(budget.zeros(len(context.trail_place), np.int32), *ints, *reals)


@inline
def rounded_up(chance: float, error: float) -> float:
    if is_likely(chance):
        return -max(-chance * (1 - error) - UNDERFLOW, 0.0)
    return chance * (1 + error) + UNDERFLOW


@inline
def _marginal(chance: float, ratio: float) -> float:
    for_it, against_it = yes(chance) * ratio, no(chance)
    return (for_it if for_it <= against_it else -against_it) / (for_it + against_it)


@inline
def _gap(lower: float, upper: float) -> float:
    return no(lower) - no(upper) if is_likely(lower) else yes(upper) - yes(lower)


@inline
def hazard_of(chance: float) -> float:
    if is_likely(chance):
        return -log(-chance) if chance < 0 else inf
    return -log1p(-chance)


@kernel
def _open_frame(graph: Graph, context: Context, stack: Stack, depth: int, variable: int, weight: float) -> None:
    begin = stack.end[depth - 1] if depth else 0
    stack.variable[depth], stack.weight[depth] = variable, weight
    stack.at[depth], stack.end[depth] = begin, begin + suspend(graph, context, variable, stack.taken[begin:])
    stack.blocked_lower[depth] = stack.blocked_upper[depth] = NEVER
    stack.members_left[depth] = -1


@kernel
def _find_clause(graph: Graph, context: Context, stack: Stack, depth: int, threshold: float) -> bool:
    """Settles the clause in hand, and those after it that a glance does well enough. False if none is left."""
    at, weight = stack.at[depth], stack.weight[depth]
    blocked_lower, blocked_upper = stack.blocked_lower[depth], stack.blocked_upper[depth]
    lower, upper, is_settled = stack.clause_lower[depth], stack.clause_upper[depth], stack.members_left[depth] == 0
    if is_settled:
        undo(context, stack.mark[depth])
    while at < stack.end[depth]:
        clause = stack.taken[at]
        if not is_settled:
            lower = upper = own = graph.dnf.own_chance[clause]
            count = cost = 0
            for member in members_of(graph.dnf, clause):
                chance = chance_of(context, member)
                if no(chance) > 0:
                    lower, upper = both(lower, _marginal(chance, floor_of(context, member))), both(upper, chance)
                    count, cost = count + 1, cost + graph.volume[member]
            if count > 1 and not graph.is_linear[clause]:
                lower = NEVER
            if count and no(lower) > 0 and weight * _gap(lower, upper) / no(lower) > threshold * cost:
                stack.member[depth], stack.members_left[depth] = graph.dnf.start[clause], count
                stack.mark[depth], stack.leverage[depth] = context.state[TRAIL_TOP], weight * yes(upper) / no(lower)
                stack.clause_lower[depth] = stack.clause_upper[depth] = own
                break
        blocked_lower, blocked_upper = either(blocked_lower, lower), either(blocked_upper, upper)
        put_in(graph, context, clause)
        at, is_settled = at + 1, False
    stack.at[depth], stack.blocked_lower[depth], stack.blocked_upper[depth] = at, blocked_lower, blocked_upper
    return bool(at < stack.end[depth])


@inline
def _join_member(stack: Stack, depth: int, lower: float, upper: float) -> None:
    stack.clause_lower[depth] = both(stack.clause_lower[depth], lower)
    stack.clause_upper[depth] = both(stack.clause_upper[depth], upper)
    stack.members_left[depth] -= 1


@kernel
def _take_member(
    graph: Graph, context: Context, stack: Stack, depth: int, threshold: float, typical_volume: float
) -> tuple[int, int]:
    """Bounds the next member's marginal, or opens a frame for it. Returns the new depth and the steps taken."""
    while no(chance_of(context, graph.dnf.members[stack.member[depth]])) == 0:
        stack.member[depth] += 1
    variable = graph.dnf.members[stack.member[depth]]
    stack.member[depth] += 1
    chance, volume = chance_of(context, variable), graph.volume[variable]
    lower, upper = _marginal(chance, floor_of(context, variable)), chance
    leverage, steps, fits = stack.leverage[depth] / yes(chance), 4, has_room(graph, context, variable)
    if leverage * _gap(lower, upper) > threshold * volume:
        floor, ceiling, doubt = scan(graph, context, variable)
        lower, upper, steps = _marginal(chance, floor), _marginal(chance, ceiling), steps + volume
        weight = leverage * yes(upper) * no(lower)
        is_worthwhile = leverage * _gap(lower, upper) > threshold * _RECURSION_COST * volume
        if is_worthwhile and weight * doubt > threshold * typical_volume and fits and depth + 1 < _DEPTH:
            _open_frame(graph, context, stack, depth + 1, variable, weight)
            return depth + 1, steps + 2 * volume
    _join_member(stack, depth, lower, upper)
    if stack.members_left[depth] and fits:  # The next member is taken with this one true.
        taken = stack.taken[stack.end[depth] :]
        for clause in taken[: suspend(graph, context, variable, taken)]:
            put_in(graph, context, clause)
        steps += 2 * volume
    elif stack.members_left[depth]:
        stack.clause_lower[depth], stack.members_left[depth] = NEVER, 0
    return depth, steps


@kernel
def _recurse(
    meter: Meter, graph: Graph, context: Context, stack: Stack, effort: Effort, allowance: float
) -> tuple[float, float, int]:
    """Bounds of 1 - R for the variable of the first frame, and the steps taken."""
    depth, steps, threshold = 0, 0, effort.threshold
    while True:
        if stack.members_left[depth] > 0 or _find_clause(graph, context, stack, depth, threshold):
            depth, more = _take_member(graph, context, stack, depth, threshold, effort.typical_volume)
            spend(meter, more)
            steps += more
            if steps > allowance:
                threshold = inf
            continue
        variable = stack.variable[depth]
        error = ROUNDING * (graph.volume[variable] + 1)
        lower, upper = -rounded_up(-stack.blocked_lower[depth], error), rounded_up(stack.blocked_upper[depth], error)
        if depth == 0:
            return lower, upper, steps
        depth -= 1  # The variable stays true, with its clauses back in, as the next member needs it.
        chance = graph.dnf.chance[variable]
        _join_member(stack, depth, _marginal(chance, no(upper)), _marginal(chance, no(lower)))


@inline
def _complement(ratio: float) -> float:
    return 1.0 - ratio if ratio > 0.5 else -ratio if ratio > 0 else ALWAYS


@entry
def tighten_hazards(
    meter: Meter,
    graph: Graph,
    context: Context,
    stack: Stack,
    effort: Effort,
    known: Hazards,
    found: Hazards,
    share: int,
    shares: int,
) -> tuple[int, int]:
    """One pass over a share of the variables, each taken with the later ones false.

    Returns the steps taken, and how many variables ran out of steps. Neither they nor the bounds depend on `shares`.
    """
    meter.counters[SEARCHING] = 1 if effort.threshold < inf else 0
    variables = len(graph.volume)
    for variable in range(variables):
        context.values[2 * variable], context.values[2 * variable + 1] = graph.dnf.chance[variable], 1.0
    stripe, steps, cut_short = 1 + variables // 256, 0, 0
    for variable in range(variables):
        begin, end = graph.owned_start[variable], graph.owned_start[variable + 1]
        for clause in range(begin, end):
            context.state[TRAIL_TOP] = 0
            put_in(graph, context, clause)
        context.state[TRAIL_TOP], context.state[CLAUSE_COUNT] = 0, end
        if begin == end or variable // stripe % shares != share:
            continue
        volume = graph.dnf.start[end] - graph.dnf.start[begin] + end - begin
        spend(meter, 2 * volume)
        steps += 2 * volume
        gap = known.upper[variable] - known.lower[variable]
        if gap < inf and gap <= effort.threshold * _RECURSION_COST * volume:
            continue
        chance = chance_of(context, variable)
        floor, ceiling, _ = scan(graph, context, variable)
        lower, upper = _complement(ceiling), _complement(floor)
        if effort.threshold < inf or floor > 1 - _PRECISE_COMPLEMENT or floor == 0:
            allowance = effort.steps_per_clause * (end - begin) + effort.steps_per_gap * min(gap, 1e3)
            _open_frame(graph, context, stack, 0, variable, yes(_marginal(chance, ceiling)))
            lower, upper, more = _recurse(meter, graph, context, stack, effort, allowance)
            undo(context, 0)
            spend(meter, 2 * volume)
            steps += 2 * volume + more
            cut_short += 1 if more > allowance else 0
        found.lower[variable] = max(known.lower[variable], hazard_of(both(chance, lower)))
        found.upper[variable] = min(known.upper[variable], hazard_of(both(chance, upper)))
    return steps, cut_short
