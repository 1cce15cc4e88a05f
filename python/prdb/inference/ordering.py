"""Chooses the order of elimination, and finds its cost before any table is made.

Both heuristics take next the vertex whose neighbours make the smallest table (minimum degree). The *sweep* chooses
only next to what it has eliminated already, so it moves through a grid as one front.
"""

from typing import NamedTuple

from prdb.inference.hashing import first_place, mix, next_place
from prdb.inference.kernels import Ints, Meter, inline, kernel, spend
from prdb.inference.tables import GATE, NEXT, NONE, scope_of
from prdb.inference.workspace import TOP, Workspace, reserve, take, take_filled

# Sizes are in half bits, so that a gate's three states count for more than a Boolean's two.
_HEAVIEST = 56
_TWO_NEIGHBOURS = 4

# An edge is the offset of its two ends, each followed by the next edge of that end.
_EDGE_LENGTH = 4


class Plan(NamedTuple):
    is_complete: bool
    cost: float  # table cells in all
    largest: float
    order: Ints
    load: Ints  # for each vertex that is left, the size of its neighbourhood; else NONE


class _Graph(NamedTuple):
    size: Ints
    load: Ints
    first_edge: Ints


@inline
def _half_bits(states: int) -> int:
    half_bits = 2
    while 1 << half_bits < states * states:
        half_bits += 1
    return 3 if states == GATE else half_bits


@inline
def _edge_place(work: Workspace, edges: Ints, low: int, high: int) -> int:
    place = first_place(edges, mix(mix(1, low), high))
    while edges[place] != NONE and (work.ints[edges[place]] != low or work.ints[edges[place] + 2] != high):
        place = next_place(edges, place)
    return place


@kernel
def _with_room(meter: Meter, work: Workspace, edges: Ints, count: int) -> Ints:
    """A hash table for `count` edges, with those of the old one."""
    length = max(len(edges), 16)
    while length < 2 * count:
        length *= 2
    larger = take_filled(work, length, NONE)
    for edge in edges:
        if edge != NONE:
            larger[_edge_place(work, larger, work.ints[edge], work.ints[edge + 2])] = edge
            spend(meter, 1)
    return larger


@inline
def _connect(work: Workspace, graph: _Graph, edges: Ints, clique: Ints) -> int:
    """Returns the number of new edges."""
    added = 0
    for first in range(len(clique)):
        for second in range(first):
            low, high = min(clique[first], clique[second]), max(clique[first], clique[second])
            place = _edge_place(work, edges, low, high)
            if edges[place] == NONE:
                edge = edges[place] = reserve(work, _EDGE_LENGTH)
                work.ints[edge], work.ints[edge + 1] = low, graph.first_edge[low]
                work.ints[edge + 2], work.ints[edge + 3] = high, graph.first_edge[high]
                graph.first_edge[low] = graph.first_edge[high] = edge
                graph.load[low] += graph.size[high]
                graph.load[high] += graph.size[low]
                added += 1
    return added


@inline
def _neighbours(work: Workspace, graph: _Graph, vertex: int, buffer: Ints) -> Ints:
    count = 0
    edge = graph.first_edge[vertex]
    while edge != NONE:
        own_end = 0 if work.ints[edge] == vertex else 2
        other = work.ints[edge + 2 - own_end]
        if graph.load[other] != NONE:
            buffer[count] = other
            count += 1
        edge = work.ints[edge + own_end + 1]
    return buffer[:count]


@inline
def _enqueue(work: Workspace, queues: Ints, vertex: int, load: int, is_deferred: bool) -> int:
    """Returns the queue's number. Entries are not removed when a load changes, but skipped later."""
    if load > _HEAVIEST:
        return len(queues)
    queue = load + _HEAVIEST + 1 if is_deferred and load > _TWO_NEIGHBOURS else load
    at = reserve(work, 2)
    work.ints[at], work.ints[at + 1] = vertex, queues[queue]
    queues[queue] = at
    return queue


@kernel
def plan_order(
    meter: Meter, work: Workspace, states: Ints, factors: int, sweep: bool, largest_allowed: float, cost_allowed: float
) -> Plan:
    """`factors` is the head of their list. Planning stops short of a table or a cost that is not allowed."""
    count = len(states)
    order, load = take(work, count), take_filled(work, count, 0)
    top = work.state[TOP]
    graph = _Graph(take(work, count), load, take_filled(work, count, NONE))
    for vertex in range(count):
        graph.size[vertex] = _half_bits(states[vertex])
    pair_count = 0
    factor = factors
    while factor != NONE:
        pair_count += len(scope_of(work, factor)) * (len(scope_of(work, factor)) - 1) // 2
        factor = work.ints[factor + NEXT]
    edges = _with_room(meter, work, order[:0], pair_count)
    edge_count = 0
    factor = factors
    while factor != NONE:
        edge_count += _connect(work, graph, edges, scope_of(work, factor))
        factor = work.ints[factor + NEXT]
        spend(meter, 4)

    queues, buffer = take_filled(work, 2 * (_HEAVIEST + 1), NONE), take(work, _HEAVIEST)
    for vertex in range(count):
        _enqueue(work, queues, vertex, load[vertex], sweep)
    done = queue = 0
    cost = largest = 0.0
    while done < count and queue < len(queues):
        if queues[queue] == NONE:
            queue += 1
            continue
        vertex, queues[queue] = work.ints[queues[queue]], work.ints[queues[queue] + 1]
        if load[vertex] != queue % (_HEAVIEST + 1):
            continue
        clique = _neighbours(work, graph, vertex, buffer)
        cells = float(abs(states[vertex]))
        for other in clique:
            cells *= abs(states[other])
        if cells > largest_allowed or cost + cells > cost_allowed:
            break
        cost, largest = cost + cells, max(largest, cells)
        order[done], load[vertex] = vertex, NONE
        done += 1

        most_edges = edge_count + len(clique) * (len(clique) - 1) // 2
        if 3 * most_edges > 2 * len(edges):
            edges = _with_room(meter, work, edges, most_edges)
        edge_count += _connect(work, graph, edges, clique)
        for other in clique:
            load[other] -= graph.size[vertex]
            queue = min(queue, _enqueue(work, queues, other, load[other], sweep and len(clique) <= 2))
        spend(meter, 4 + len(clique) * len(clique))
    work.state[TOP] = top
    return Plan(done == count, cost, largest, order, load)
