"""Certain bounds on a marginal from its neighbourhood, by correlation decay.

This is Weitz's (2006) tree of self-avoiding walks, for any arity and any number of states. Z(x = s) / Z(x = t) is a
product with a term for each factor of x, in which the earlier factors see s and the later ones t. A term is a quotient
of two weighted sums over the factor's other variables, and the weights of two cells that differ in one variable have a
ratio of the same kind, so it recurses. Where a walk's allowance ends, the weights are taken at their extremes.

A ratio is kept as two *ceilings*: Z(s) <= above * Z(t) and Z(t) <= below * Z(s). Unlike quotients, these stay true when
either side is 0. Infinity claims nothing.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from prdb.inference.approximate.structure import Barren, list_ancestors, spread, table_ranges, table_sizes
from prdb.inference.budget import Budget
from prdb.inference.graphical.network import Incidence, Network, size_of, state_count, stride_of, variables_of
from prdb.inference.kernels import Bytes, Ints, Longs, Meter, Reals, entry, inline, kernel, run, spend
from prdb.inference.tables import NONE

_MOST_CELLS, _MOST_FREE = 64, 6  # A factor with more cells left ends the walk.
_DEEPEST = 1024
_TINY, _HUGE = 1e-100, 1e100  # Within these, no product overflows or underflows.
_ROUNDING = 4.5e-16
_LEAST_STRENGTH = 1e-6
_OPAQUE = -1.0
_SIZE_PER_STEP = 4

# The integers of a frame, then the free variables of its open factor; and its reals.
_VARIABLE, _EDGE, _SKIPPED, _LIMIT, _FACTOR_LIMIT, _CELL, _CELLS, _SOURCE, _SHIFT, _FREE_COUNT, _FREE = range(11)
_FRAME_LENGTH = _FREE + _MOST_FREE
_ABOVE, _BELOW, _STRENGTH_LEFT, _REALS_LENGTH = range(4)


class Graph(NamedTuple):
    network: Network
    touching: Incidence
    strength: Reals  # for each factor, the share of a doubt that it can pass on; _OPAQUE if its weights are extreme
    is_active: Bytes  # for each factor
    # A variable on the walk has the state `before` in the factors below its `pivot`, and `after` in the others.
    before: Ints  # NONE for a free variable
    after: Ints
    pivot: Ints


class Stack(NamedTuple):
    frames: Longs
    reals: Reals
    # For each frame, _MOST_CELLS cells of its open factor: their places, and ceilings against its first cell.
    offsets: Ints
    above: Reals
    below: Reals


class Walker:
    def __init__(self, network: Network, touching: Incidence, barren: Barren, budget: Budget) -> None:
        least, greatest, has_zero = table_ranges(network, budget)
        ratio = np.where(has_zero, 0.0, least / greatest)
        strength = np.maximum((1 - ratio) / (1 + ratio), _LEAST_STRENGTH)
        strength[(least < _TINY) | (greatest > _HUGE)] = _OPAQUE
        count = len(barren.definer)
        states = (np.full(count, NONE, np.int32) for _ in range(3))
        self._graph = Graph(network, touching, strength, barren.is_core.copy(), *states)
        depth = min(count, _DEEPEST) + 1
        self._stack = Stack(
            budget.zeros(depth * _FRAME_LENGTH, np.int64),
            budget.zeros(depth * _REALS_LENGTH, np.float64),
            budget.zeros(depth * _MOST_CELLS + int(table_sizes(network).max(initial=0)), np.int32),
            budget.zeros(depth * _MOST_CELLS, np.float64),
            budget.zeros(depth * _MOST_CELLS, np.float64),
        )
        self._barren, self._budget = barren, budget
        self._scratch = np.zeros(count, np.uint8), np.zeros(count, np.int32)

    def odds_against(self, variables: Ints, states: Ints, allowance: int) -> tuple[Reals, Reals]:
        """Bounds on P(another state) / P(this state), from about `allowance` steps each."""
        lower, upper = np.zeros(len(states)), np.zeros(len(states))
        size = size_of(self._graph.network) + _SIZE_PER_STEP * allowance * len(states)
        is_listed, listed = self._scratch
        task = variables, states, allowance, lower, upper
        try:
            run(_bound_odds, self._budget, size, self._graph, self._stack, self._barren, is_listed, listed, *task)
        except BaseException:
            self._graph.before.fill(NONE)
            self._graph.is_active[:] = self._barren.is_core
            is_listed.fill(0)
            raise
        return lower, upper


@inline
def _times(ceiling: float, other: float) -> float:
    product = ceiling * other * (1 + _ROUNDING)
    return inf if product > _HUGE else max(product, _TINY)


@inline
def _quotient(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else inf if top > 0 else 0.0


@kernel
def _ceiling(weights: Reals, offsets: Ints, top: int, bottom: int, above: Reals, below: Reals) -> float:
    """The most that a weighted sum of the cells at `offsets + top` can be, against that at `offsets + bottom`.

    Cells beyond `above` may have any weight. At the maximum, cells with a quotient over some threshold have their
    greatest weight and the others their least, so each cell is tried as that threshold.
    """
    best = 0.0
    for cell in range(len(offsets)):
        pivot_top, pivot_bottom = weights[offsets[cell] + top], weights[offsets[cell] + bottom]
        if cell >= len(above) or above[cell] == inf:
            best = max(best, _quotient(pivot_top, pivot_bottom))
        top_sum = bottom_sum = 0.0
        for other in range(len(above)):
            one, another = weights[offsets[other] + top], weights[offsets[other] + bottom]
            is_raised = one * pivot_bottom >= pivot_top * another and above[other] < inf
            weight = above[other] if is_raised else 1 / below[other]
            top_sum += weight * one
            bottom_sum += weight * another
        best = max(best, _quotient(top_sum, bottom_sum))
    return max(best * (1 + (len(above) + 4) * _ROUNDING), _TINY)


@inline
def _frame(stack: Stack, depth: int) -> Longs:
    return stack.frames[depth * _FRAME_LENGTH : (depth + 1) * _FRAME_LENGTH]


@inline
def _reals(stack: Stack, depth: int) -> Reals:
    return stack.reals[depth * _REALS_LENGTH : (depth + 1) * _REALS_LENGTH]


@kernel
def _enter(graph: Graph, stack: Stack, depth: int, variable: int, state: int, other: int, skipped: int) -> None:
    """Start on the ratio of `state` to `other`, without the factor that led here."""
    network, frame, reals = graph.network, _frame(stack, depth), _reals(stack, depth)
    graph.before[variable], graph.after[variable] = state, other
    frame[_VARIABLE], frame[_EDGE], frame[_SKIPPED] = variable, graph.touching.start[variable], skipped
    frame[_CELL] = frame[_CELLS] = 0
    prior = network.prior[network.state_start[variable] :]
    reals[_ABOVE], reals[_BELOW] = _times(prior[state] / prior[other], 1.0), _times(prior[other] / prior[state], 1.0)
    total = 0.0
    for factor in graph.touching.factors[graph.touching.start[variable] : graph.touching.start[variable + 1]]:
        if graph.is_active[factor] and factor != skipped and graph.strength[factor] > 0:
            for neighbour in variables_of(network, factor):
                if graph.before[neighbour] == NONE:
                    total += graph.strength[factor]
                    break
    reals[_STRENGTH_LEFT] = total


@kernel
def _close_factor(graph: Graph, stack: Stack, depth: int, known: int) -> None:
    """Multiply in the open factor's term. The weights of its cells are bounded, unless `known` is 0."""
    frame, reals, at = _frame(stack, depth), _reals(stack, depth), depth * _MOST_CELLS
    weights, offsets = graph.network.weights, stack.offsets[at : at + frame[_CELLS]]
    above, below = stack.above[at : at + known], stack.below[at : at + known]
    reals[_ABOVE] = _times(reals[_ABOVE], _ceiling(weights, offsets, frame[_SHIFT], 0, above, below))
    reals[_BELOW] = _times(reals[_BELOW], _ceiling(weights, offsets, 0, frame[_SHIFT], above, below))
    frame[_CELL] = frame[_CELLS] = 0
    frame[_EDGE] += 1


@inline
def _open_factor(graph: Graph, stack: Stack, depth: int, factor: int, steps: int) -> int:
    """List its cells, and close it at once unless its share of the allowance covers them. Returns their number."""
    network, frame, reals, at = graph.network, _frame(stack, depth), _reals(stack, depth), depth * _MOST_CELLS
    variable, scope, offsets = frame[_VARIABLE], variables_of(network, factor), stack.offsets[at:]
    graph.pivot[variable] = factor
    first = 0
    for other in scope:
        state = graph.before[other]
        if state != NONE and factor >= graph.pivot[other]:
            state = graph.after[other]
        first = first * state_count(network, other) + max(state, 0)
    offsets[0], cells, free = network.table_start[factor] + first, 1, 0
    for other in scope:
        if graph.before[other] == NONE:
            cells = spread(offsets, cells, state_count(network, other), stride_of(network, scope, other))
            frame[_FREE + min(free, _MOST_FREE - 1)] = other
            free += 1
    frame[_SHIFT] = (graph.before[variable] - graph.after[variable]) * stride_of(network, scope, variable)
    frame[_CELL], frame[_CELLS], frame[_FREE_COUNT] = 1, cells, free
    share, strength = 0, graph.strength[factor]
    if free:
        share = int((frame[_LIMIT] - steps) * strength / max(reals[_STRENGTH_LEFT], strength))
        reals[_STRENGTH_LEFT] -= strength
    if not free or share < cells - 1 or cells > _MOST_CELLS or (depth + 2) * _FRAME_LENGTH > len(stack.frames):
        _close_factor(graph, stack, depth, 0)
    else:
        frame[_FACTOR_LIMIT], stack.above[at], stack.below[at] = steps + share, 1.0, 1.0
    return cells


@inline
def _descend(graph: Graph, stack: Stack, depth: int, steps: int) -> None:
    """Start on the ratio of the next cell to its *source*, the cell that has state 0 in its last axis that has not."""
    frame = _frame(stack, depth)
    rest, stride, changed = frame[_CELL], 1, NONE
    for variable in frame[_FREE : _FREE + frame[_FREE_COUNT]]:
        states = state_count(graph.network, variable)
        graph.before[variable] = graph.after[variable] = rest % states
        if rest % states:
            changed, frame[_SOURCE] = variable, frame[_CELL] - rest % states * stride
        rest, stride = rest // states, stride * states
    _enter(graph, stack, depth + 1, changed, graph.before[changed], 0, graph.touching.factors[frame[_EDGE]])
    _frame(stack, depth + 1)[_LIMIT] = steps + (frame[_FACTOR_LIMIT] - steps) // (frame[_CELLS] - frame[_CELL])


@inline
def _ascend(graph: Graph, stack: Stack, depth: int) -> None:
    frame, found, at = _frame(stack, depth), _reals(stack, depth + 1), depth * _MOST_CELLS
    stack.above[at + frame[_CELL]] = _times(stack.above[at + frame[_SOURCE]], found[_ABOVE])
    stack.below[at + frame[_CELL]] = _times(stack.below[at + frame[_SOURCE]], found[_BELOW])
    for variable in frame[_FREE : _FREE + frame[_FREE_COUNT]]:
        graph.before[variable] = NONE
    frame[_CELL] += 1


@kernel
def _walk(meter: Meter, graph: Graph, stack: Stack, variable: int, state: int, other: int, allowance: int) -> None:
    """Leaves the ceilings in the first frame."""
    _enter(graph, stack, 0, variable, state, other, NONE)
    stack.frames[_LIMIT] = allowance
    depth = steps = 0
    while depth >= 0:
        frame, work = _frame(stack, depth), 4
        if frame[_CELL] < frame[_CELLS]:
            steps += 1
            _descend(graph, stack, depth, steps)
            depth += 1
        elif frame[_CELLS]:
            work += frame[_CELLS] * frame[_CELLS]
            _close_factor(graph, stack, depth, frame[_CELLS])
        elif frame[_EDGE] < graph.touching.start[frame[_VARIABLE] + 1]:
            factor = graph.touching.factors[frame[_EDGE]]
            if factor == frame[_SKIPPED] or not graph.is_active[factor]:
                frame[_EDGE] += 1
            elif graph.strength[factor] == _OPAQUE:
                _reals(stack, depth)[_ABOVE] = _reals(stack, depth)[_BELOW] = inf
                frame[_EDGE] = graph.touching.start[frame[_VARIABLE] + 1]
            else:
                work += _open_factor(graph, stack, depth, factor, steps)
        else:
            depth -= 1
            if depth >= 0:
                _ascend(graph, stack, depth)
        spend(meter, work)
    graph.before[variable] = NONE


@entry
def _bound_odds(
    meter: Meter,
    graph: Graph,
    stack: Stack,
    barren: Barren,
    is_listed: Bytes,
    listed: Ints,
    variables: Ints,
    states: Ints,
    allowance: int,
    lower: Reals,
    upper: Reals,
) -> None:
    for question in range(len(states)):
        variable = variables[question]
        ancestors = listed[: list_ancestors(meter, graph.network, barren, variable, is_listed, listed)]
        for ancestor in ancestors:
            if barren.definer[ancestor] != NONE:
                graph.is_active[barren.definer[ancestor]] = 1
        count, state = state_count(graph.network, variable), states[question] - graph.network.state_start[variable]
        for other in range(count):
            if other != state:
                _walk(meter, graph, stack, variable, other, state, allowance // (count - 1))
                lower[question] = (lower[question] + 1 / stack.reals[_BELOW]) * (1 - _ROUNDING)
                upper[question] = (upper[question] + stack.reals[_ABOVE]) * (1 + _ROUNDING)
        for ancestor in ancestors:
            is_listed[ancestor] = 0
            if barren.definer[ancestor] != NONE:
                graph.is_active[barren.definer[ancestor]] = 0
