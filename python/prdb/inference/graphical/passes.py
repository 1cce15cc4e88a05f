"""The passes over one component's tree: up, to find its total weight, and down, to find probabilities (Hugin).

With plain weights, every table is read divided by its greatest. Before a clique is multiplied out, its inputs' least
positive weights show whether a product could underflow. If so the pass gives up, and is made again with logarithms.
On the way down every cell is a probability, which needs no such care.
"""

from math import inf, log, nan
from typing import NamedTuple

from prdb.inference.graphical.cliques import LOG_SUM, SUPPORT, Outputs, Tables, message_of, visit
from prdb.inference.graphical.network import state_count, weights_of
from prdb.inference.kernels import Bytes, Ints, Longs, Meter, Reals, inline, kernel, spend
from prdb.inference.tables import NONE
from prdb.inference.workspace import Workspace

_LEAST_PRODUCT = 1e-290
_MAGNITUDE = (1 << 63) - 1


class Scratch(NamedTuple):
    cell_bits: Longs  # the same memory as the messages
    weight_bits: Longs  # and as the network's weights
    floor: Reals  # for each table, its least positive weight over its greatest, less a margin for its scale
    axis_of: Ints  # for each variable


@kernel
def _gauge(
    meter: Meter, tables: Tables, scratch: Scratch, table: int, bits: Longs, pair: Reals, pair_bits: Longs
) -> float:
    """Set a table's scale and floor, and return its greatest weight. Floats are compared as integers, many at once."""
    greatest, least = 0, _MAGNITUDE
    for cell in range(len(bits)):
        greatest, least = max(greatest, bits[cell]), min(least, (bits[cell] - 1) & _MAGNITUDE)
    spend(meter, 1 + (len(bits) >> 4))
    pair_bits[0], pair_bits[1] = greatest & _MAGNITUDE, min(least, greatest - 1) + 1
    high: float = pair[0]
    tables.scale[table] = 1 / high if high > _LEAST_PRODUCT else 1.0
    scratch.floor[table] = pair[1] / high * min(high, 1 / high) if high > 0 else 1.0
    return high


@inline
def _can_underflow(meter: Meter, tables: Tables, scratch: Scratch, step: int) -> bool:
    network, tree = tables.network, tables.tree
    floor, variable = 1.0, tree.order[step]
    for state in range(network.state_start[variable], network.state_start[variable + 1]):
        floor = min(floor, network.prior[state] or 1.0)
    table = tree.first_input[step]
    while table != NONE:
        if table < len(network.table_start):
            start = network.table_start[table]
            bits = scratch.weight_bits[start : start + len(weights_of(network, table))]
            _gauge(meter, tables, scratch, table, bits, tables.cells[-2:], scratch.cell_bits[-2:])
        floor *= scratch.floor[table]
        table = tree.next_input[table]
    return floor < _LEAST_PRODUCT


@inline
def _fill(table: Reals, weight: float) -> None:
    for cell in range(len(table)):
        table[cell] = weight


@kernel
def pass_up(meter: Meter, work: Workspace, tables: Tables, scratch: Scratch, first: int, end: int) -> float:
    """The logarithm of the total weight, up to a constant of the component. NaN if plain weights will not do."""
    tree, nothing = tables.tree, tables.cells[:0]
    origin, log_total = tree.message_start[first], 0.0
    for step in range(first, end):
        message = message_of(tables, origin, step)
        if tables.algebra < LOG_SUM and _can_underflow(meter, tables, scratch, step):
            return nan
        _fill(message, 0.0 if tables.algebra < LOG_SUM else -inf)
        visit(meter, work, tables, origin, step, scratch.axis_of, Outputs(nothing, nothing, nothing))
        if tables.algebra < LOG_SUM:
            for cell in range(len(message) if tables.algebra == SUPPORT else 0):
                message[cell] = 1.0 if message[cell] > 0 else 0.0
            bits = scratch.cell_bits[tree.message_start[step] - origin : tree.message_start[step + 1] - origin]
            table = len(tables.network.table_start) + step
            greatest = _gauge(meter, tables, scratch, table, bits, tables.cells[-2:], scratch.cell_bits[-2:])
            log_greatest = log(greatest) if greatest > 0 else -inf
        else:
            log_greatest = -inf
            for cell in range(len(message)):
                log_greatest = max(log_greatest, message[cell])
            for cell in range(len(message) if log_greatest > -inf else 0):
                message[cell] -= log_greatest
            tables.scale[len(tables.network.table_start) + step] = log_greatest
        if log_greatest == -inf:
            return -inf
        log_total += log_greatest
    return log_total


@inline
def _divide(tables: Tables, step: int, probabilities: Reals, message: Reals) -> None:
    """Replace a step's message by what turns the products of its inputs into probabilities."""
    if tables.algebra == SUPPORT:
        for cell in range(len(message)):
            message[cell] = 1.0 if probabilities[cell] > 0 else 0.0
    elif tables.algebra < LOG_SUM:
        for cell in range(len(message)):
            message[cell] = probabilities[cell] / max(message[cell], 5e-324)
    else:
        shift = tables.scale[len(tables.network.table_start) + step]
        for cell in range(len(message)):
            message[cell] = log(probabilities[cell]) - message[cell] - shift if probabilities[cell] > 0 else -inf


class Results(NamedTuple):
    is_needed: Bytes  # for each step: whether its variable or one below it is asked about
    marginals: Reals  # for each state
    clique_start: Longs  # for each step and one more; all 0 unless the cliques are kept
    cliques: Reals


@kernel
def pass_down(
    meter: Meter, work: Workspace, tables: Tables, scratch: Scratch, first: int, end: int, results: Results
) -> None:
    network, tree = tables.network, tables.tree
    origin, factor_count = tree.message_start[first], len(network.table_start)
    spare = tables.cells[tree.message_start[end] - origin :]
    spare[0] = 1.0
    _divide(tables, end - 1, spare, message_of(tables, origin, end - 1))
    for step in range(end - 1, first - 1, -1):
        if not results.is_needed[step]:
            continue
        length, is_passed_on, table = 0, False, tree.first_input[step]
        while table >= factor_count:  # Messages were filed last, so they are listed first.
            length += len(message_of(tables, origin, table - factor_count))
            is_passed_on = is_passed_on or results.is_needed[table - factor_count] > 0
            table = tree.next_input[table]
        copies, variable = spare[: length if is_passed_on else 0], tree.order[step]
        marginal = results.marginals[network.state_start[variable] :][: state_count(network, variable)]
        _fill(copies, 0.0)
        _fill(marginal, 0.0)
        clique = results.cliques[results.clique_start[step] : results.clique_start[step + 1]]
        visit(meter, work, tables, origin, step, scratch.axis_of, Outputs(marginal, copies, clique))
        table = tree.first_input[step]
        while len(copies):
            message = message_of(tables, origin, table - factor_count)
            _divide(tables, table - factor_count, copies, message)
            copies, table = copies[len(message) :], tree.next_input[table]


@kernel
def next_case(tables: Tables, first: int, end: int) -> bool:
    """Move the cutset on to its next assignment. False, and back at the first, if there is none."""
    for variable in tables.tree.order[first:end]:
        if tables.tree.extent[variable] == 1:
            tables.value[variable] += 1
            if tables.value[variable] < state_count(tables.network, variable):
                return True
            tables.value[variable] = 0
    return False
