"""Chooses the order of elimination, and finds its cost before any table is made.

Every heuristic is greedy. SMALLEST_TABLE takes next the vertex whose neighbours make the smallest table (minimum
degree). The SWEEP does so only next to what it has eliminated already, so it moves through a grid as one front.
LEAST_FILL takes the vertex that adds the fewest edges. Each greater number is a variant of that: odd ones weigh an edge
by the states of its ends, and all but the first two are perturbed, each in its own way.
"""

from math import log2
from typing import NamedTuple

from prdb.inference.hashing import first_place, mix, next_place
from prdb.inference.kernels import Ints, Meter, Reals, inline, kernel, spend
from prdb.inference.tables import GATE, NONE
from prdb.inference.workspace import TOP, Workspace, reserve, take, take_filled, take_reals

SMALLEST_TABLE, SWEEP, LEAST_FILL = range(3)

# Sizes are in half bits, so that a gate's three states count for more than a Boolean's two.
_HEAVIEST = 96
_TWO_NEIGHBOURS = 4
_QUEUES_PER_DOUBLING = 10

# An edge is the offset of its two ends, each followed by the next edge of that end.
_EDGE_LENGTH = 4


class Cliques(NamedTuple):
    """A graph in which `vertices[start[i]:start[i + 1]]` are all neighbours."""

    states: Ints
    start: Ints
    vertices: Ints


class Plan(NamedTuple):
    is_complete: bool
    cost: float  # table cells in all
    largest: float
    effort: int  # the steps that planning took
    order: Ints
    load: Ints  # for each vertex that is left, the size of its neighbourhood; else NONE


class _Graph(NamedTuple):
    size: Ints
    load: Ints
    first_edge: Ints
    # These are empty unless the heuristic counts fill.
    weight: Reals
    around: Reals  # the total weight of the neighbours
    fill: Reals  # over pairs of neighbours with no edge, the total of the products of their weights


class _Queues(NamedTuple):
    """Stacks of vertices, by score. An entry is not removed when a score changes, but skipped later."""

    heads: Ints
    current: Ints  # for each vertex, the queue of its valid entry
    lowest: Ints  # one element: no queue before it has an entry
    heuristic: int
    heaviest: int


@inline
def _half_bits(states: int) -> int:
    half_bits = 2
    while 1 << half_bits < states * states:
        half_bits += 1
    return 3 if states == GATE else half_bits


@inline
def _edge_place(work: Workspace, edges: Ints, one: int, other: int) -> int:
    low, high = min(one, other), max(one, other)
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
def _neighbours(work: Workspace, graph: _Graph, vertex: int, buffer: Ints) -> Ints:
    """Also unlinks the edges to eliminated vertices."""
    count, edge, link = 0, graph.first_edge[vertex], NONE
    while edge != NONE:
        own_end = edge if work.ints[edge] == vertex else edge + 2
        other, edge = work.ints[2 * edge + 2 - own_end], work.ints[own_end + 1]
        if graph.load[other] != NONE:
            buffer[count], link = other, own_end + 1
            count += 1
        elif link == NONE:
            graph.first_edge[vertex] = edge
        else:
            work.ints[link] = edge
    return buffer[:count]


@kernel
def _fill_queue(queues: _Queues, vertex: int, fill: float) -> int:
    if fill > 0 and queues.heuristic > LEAST_FILL + 1:
        noise = (mix(mix(queues.heuristic, vertex << 8), 0) >> 8 & 1023) / 1024
        fill *= 1 + noise * (1 + (queues.heuristic >> 1) % 4) / 4
    return min(int(_QUEUES_PER_DOUBLING * log2(1 + fill)), len(queues.heads) - 1)


@inline
def _enqueue(work: Workspace, graph: _Graph, queues: _Queues, vertex: int, is_deferred: bool) -> None:
    queue = graph.load[vertex]
    if queue > queues.heaviest:
        queues.current[vertex] = NONE
        return
    if len(graph.fill):
        queue = _fill_queue(queues, vertex, graph.fill[vertex])
    elif is_deferred and queues.heuristic == SWEEP and queue > _TWO_NEIGHBOURS:
        queue += queues.heaviest + 1
    at = reserve(work, 2)
    work.ints[at], work.ints[at + 1] = vertex, queues.heads[queue]
    queues.heads[queue], queues.current[vertex] = at, queue
    queues.lowest[0] = min(queues.lowest[0], queue)


@kernel
def _count_edge(
    work: Workspace, graph: _Graph, queues: _Queues, edges: Ints, one: int, other: int, buffer: Ints
) -> int:
    """Update the fill for an edge that is about to be added. Returns the steps taken."""
    if graph.load[one] > graph.load[other]:
        one, other = other, one
    shared = 0.0
    neighbours = _neighbours(work, graph, one, buffer)
    for neighbour in neighbours:
        if edges[_edge_place(work, edges, neighbour, other)] != NONE:
            shared += graph.weight[neighbour]
            graph.fill[neighbour] -= graph.weight[one] * graph.weight[other]
            if queues.current[neighbour] > 0:
                _enqueue(work, graph, queues, neighbour, False)
    graph.fill[one] += graph.weight[other] * (graph.around[one] - shared)
    graph.fill[other] += graph.weight[one] * (graph.around[other] - shared)
    graph.around[one] += graph.weight[other]
    graph.around[other] += graph.weight[one]
    return 1 + 2 * len(neighbours)


@inline
def _connect(
    work: Workspace, graph: _Graph, queues: _Queues, edges: Ints, clique: Ints, buffer: Ints
) -> tuple[int, int]:
    """Returns the numbers of new edges and of steps."""
    added, steps = 0, 4 + len(clique) * len(clique) // 2
    for first in range(len(clique)):
        for second in range(first):
            low, high = min(clique[first], clique[second]), max(clique[first], clique[second])
            place = _edge_place(work, edges, low, high)
            if edges[place] == NONE and low != high:
                if len(graph.fill):
                    steps += _count_edge(work, graph, queues, edges, low, high, buffer)
                edge = edges[place] = reserve(work, _EDGE_LENGTH)
                work.ints[edge], work.ints[edge + 1] = low, graph.first_edge[low]
                work.ints[edge + 2], work.ints[edge + 3] = high, graph.first_edge[high]
                graph.first_edge[low] = graph.first_edge[high] = edge
                graph.load[low] += graph.size[high]
                graph.load[high] += graph.size[low]
                added += 1
    return added, steps


@inline
def _new_graph(work: Workspace, states: Ints, load: Ints, heuristic: int) -> _Graph:
    count = len(states)
    filled = count if heuristic >= LEAST_FILL else 0
    reals = take_reals(work, 3 * filled)
    weight, around, fill = reals[:filled], reals[filled : 2 * filled], reals[2 * filled :]
    graph = _Graph(take(work, count), load, take_filled(work, count, NONE), weight, around, fill)
    for vertex in range(count):
        graph.size[vertex] = _half_bits(states[vertex])
    for vertex in range(filled):
        weight[vertex], around[vertex], fill[vertex] = float(abs(states[vertex]) if heuristic & 1 else 1), 0.0, 0.0
    return graph


@inline
def _next_vertex(work: Workspace, queues: _Queues) -> int:
    while queues.lowest[0] < len(queues.heads):
        queue = queues.lowest[0]
        at = queues.heads[queue]
        if at == NONE:
            queues.lowest[0] += 1
            continue
        vertex: int = work.ints[at]
        queues.heads[queue] = work.ints[at + 1]
        if queues.current[vertex] == queue:
            queues.current[vertex] = NONE
            return vertex
    return NONE


@kernel
def plan_order(
    meter: Meter, work: Workspace, cliques: Cliques, heuristic: int, largest_allowed: float, cost_allowed: float
) -> Plan:
    """Planning stops short of a table or a cost that is not allowed."""
    states, count = cliques.states, len(cliques.states)
    order, load = take(work, count), take_filled(work, count, 0)
    top = work.state[TOP]
    graph = _new_graph(work, states, load, heuristic)
    heaviest = min(_HEAVIEST, 3 * int(log2(1 + largest_allowed)) + _TWO_NEIGHBOURS)
    heads = take_filled(work, heaviest + 1 if heuristic == SMALLEST_TABLE else 2 * (heaviest + 1), NONE)
    queues = _Queues(heads, take_filled(work, count, NONE), take_filled(work, 1, 0), heuristic, heaviest)
    buffer, other_buffer = take(work, heaviest), take(work, len(graph.fill))
    edges = _with_room(meter, work, order[:0], len(cliques.vertices))

    # The given cliques are joined first, and then the neighbours of each vertex that goes.
    given, done, edge_count, effort, vertex = 0, 0, 0, 0, NONE
    cost = largest = 0.0
    while done < count:
        if given < len(cliques.start) - 1:
            clique = cliques.vertices[cliques.start[given] : cliques.start[given + 1]]
            given += 1
        else:
            for other in range(count if done == 0 else 0):
                _enqueue(work, graph, queues, other, True)
            vertex = _next_vertex(work, queues)
            if vertex == NONE:
                break
            clique = _neighbours(work, graph, vertex, buffer)
            cells = float(abs(states[vertex]))
            for other in clique:
                cells *= abs(states[other])
            if cells > largest_allowed or cost + cells > cost_allowed:
                break
            cost, largest, order[done] = cost + cells, max(largest, cells), vertex
            done += 1

        most_edges = edge_count + len(clique) * (len(clique) - 1) // 2
        if 3 * most_edges > 2 * len(edges):
            edges = _with_room(meter, work, edges, most_edges)
        added, steps = _connect(work, graph, queues, edges, clique, other_buffer)
        edge_count, effort = edge_count + added, effort + steps
        spend(meter, steps)
        if vertex != NONE:
            load[vertex] = NONE
            for other in clique:
                load[other] -= graph.size[vertex]
                if len(graph.fill):
                    graph.around[other] -= graph.weight[vertex]
                    strangers = graph.around[other] - (graph.around[vertex] - graph.weight[other])
                    graph.fill[other] -= graph.weight[vertex] * strangers
                _enqueue(work, graph, queues, other, len(clique) <= 2)
    work.state[TOP] = top
    return Plan(done == count, cost, largest, effort, order, load)
