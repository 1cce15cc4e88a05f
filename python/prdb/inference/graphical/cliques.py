"""Visits the cells of one clique: multiplies its inputs, and adds the products into other tables.

A clique is never stored. Its last few axes make a *block* that fits in the cache, and each input is read through a
list of offsets that is the same for every block. An input that is constant over a block costs one multiplication, and
if it is 0 the block is skipped.
"""

from math import exp, inf, log1p
from typing import NamedTuple

from prdb.inference.graphical.junction_tree import Tree, scope_of_input, separator_of
from prdb.inference.graphical.network import Network, state_count
from prdb.inference.kernels import Ints, Meter, Reals, inline, kernel, spend
from prdb.inference.tables import NONE
from prdb.inference.workspace import TOP, Workspace, reserve, take, take_filled, take_reals

# How weights are held and combined. SUPPORT is SUM with every positive message put back to 1.
SUM, SUPPORT, LOG_SUM, LOG_MAX = range(4)

_BLOCK_CELLS = 1024
_CONSTANT, _CONTIGUOUS = -1, -2
_NO_COPY = -(1 << 31)

# An input is a record of these fields, and then its stride along each axis outside the block.
_TABLE, _BASE, _COPY, _OFFSETS, _OWN_STRIDE, _STRIDES = range(6)


class Tables(NamedTuple):
    """`network` has logarithms for weights and priors if the algebra does."""

    network: Network
    tree: Tree
    algebra: int
    cells: Reals  # the messages of the component in hand, and room to spare
    scale: Reals  # for each table, one over its greatest weight; with logarithms, what was taken off a message
    value: Ints  # for each variable of the cutset, its state in the case in hand


class Outputs(NamedTuple):
    """Where the cells of a clique are added, on the way down. An empty array is not wanted."""

    marginal: Reals  # for each state of the step's variable
    copies: Reals  # for the messages among the inputs, one after the other, in their order
    clique: Reals  # the step's variable varies slowest


@inline
def log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if not low - high > -40.0 else high + log1p(exp(low - high))


@inline
def message_of(tables: Tables, origin: int, step: int) -> Reals:
    """`origin` is where the component's first message starts."""
    start = tables.tree.message_start
    return tables.cells[start[step] - origin : start[step + 1] - origin]


@inline
def _describe(tables: Tables, origin: int, table: int, axis_of: Ints, strides: Ints) -> int:
    """Find an input's stride along each axis. Returns its first cell, in the case in hand."""
    network, tree = tables.network, tables.tree
    scope, child = scope_of_input(network, tree, table), table - len(network.table_start)
    for axis in range(len(strides)):
        strides[axis] = 0
    base: int = network.table_start[table] if child < 0 else tree.message_start[child] - origin
    stride = 1
    for index in range(len(scope) - 1, -1, -1):
        variable = scope[index]
        if tree.extent[variable] > 1:
            strides[axis_of[variable]] += stride
            stride *= tree.extent[variable]
        elif child < 0:
            base += stride * tables.value[variable]
            stride *= state_count(network, variable)
    return base


@inline
def _list_offsets(work: Workspace, tree: Tree, axes: Ints, strides: Ints, block: int) -> int:
    """Returns the place in the workspace of an input's offsets within a block, if it needs any."""
    is_constant = is_contiguous = True
    count = 1
    for axis in range(len(axes) - 1, -1, -1):
        is_constant = is_constant and strides[axis] == 0
        is_contiguous = is_contiguous and (strides[axis] == count or tree.extent[axes[axis]] == 1)
        count *= tree.extent[axes[axis]]
    if is_constant or is_contiguous:
        return _CONSTANT if is_constant else _CONTIGUOUS
    at = reserve(work, block)
    offsets, count = work.ints[at:], 1
    offsets[0] = 0
    for axis in range(len(axes) - 1, -1, -1):
        stride, later = strides[axis], offsets[count:]
        for index in range(count * (tree.extent[axes[axis]] - 1)):
            later[index] = offsets[index] + stride
        count *= tree.extent[axes[axis]]
    return at


@inline
def _source(tables: Tables, record: Ints, state: int) -> Reals:
    cells = tables.network.weights if record[_TABLE] < len(tables.network.table_start) else tables.cells
    return cells[record[_BASE] + state * record[_OWN_STRIDE] :]


@inline
def _multiply(
    work: Workspace, tables: Tables, records: Ints, width: int, state: int, prior: float, block: Reals
) -> bool:
    """Fill a block with the product of the inputs. False if it is plainly all zeros."""
    constant = prior
    for at in range(0, len(records), width):
        weight = _source(tables, records[at:], state)[0] if records[at + _OFFSETS] == _CONSTANT else 1.0
        constant *= weight * tables.scale[records[at + _TABLE]]
    if constant == 0:
        return False
    for cell in range(len(block)):
        block[cell] = constant
    for at in range(0, len(records), width):
        source, offsets = _source(tables, records[at:], state), work.ints[max(records[at + _OFFSETS], 0) :]
        if records[at + _OFFSETS] == _CONTIGUOUS:
            for cell in range(len(block)):
                block[cell] *= source[cell]
        elif records[at + _OFFSETS] != _CONSTANT:
            for cell in range(len(block)):
                block[cell] *= source[max(offsets[cell], 0)]
    return True


@inline
def _add_logs(
    work: Workspace, tables: Tables, records: Ints, width: int, state: int, prior: float, block: Reals
) -> bool:
    constant, lost = prior, 0.0
    for at in range(0, len(records), width):
        if records[at + _OFFSETS] == _CONSTANT:
            addend = _source(tables, records[at:], state)[0] - lost  # Kahan's summation: there may be millions.
            if addend == -inf:
                return False
            lost = (constant + addend) - constant - addend
            constant += addend
    for cell in range(len(block)):
        block[cell] = constant
    for at in range(0, len(records), width):
        source, kind = _source(tables, records[at:], state), records[at + _OFFSETS]
        for cell in range(len(block) if kind != _CONSTANT else 0):
            block[cell] += source[cell if kind == _CONTIGUOUS else max(work.ints[kind + cell], 0)]
    return True


@inline
def _collect(algebra: int, block: Reals, message: Reals) -> None:
    if algebra < LOG_SUM:
        for cell in range(len(block)):
            message[cell] += block[cell]
    else:
        for cell in range(len(block)):
            weight = block[cell]
            message[cell] = max(message[cell], weight) if algebra == LOG_MAX else log_add(message[cell], weight)


@inline
def _total(block: Reals) -> float:
    """In four sums that do not wait for each other."""
    a = b = c = d = 0.0
    for quad in range(len(block) >> 2):
        a, b, c, d = a + block[4 * quad], b + block[4 * quad + 1], c + block[4 * quad + 2], d + block[4 * quad + 3]
    for cell in range(len(block) & -4, len(block)):
        a += block[cell]
    return a + b + c + d


@inline
def _distribute(
    work: Workspace, algebra: int, records: Ints, width: int, state: int, block: Reals, above: Reals, copies: Reals
) -> float:
    """Turn a block into probabilities, and add them to each child's copy. Returns their total."""
    if algebra < LOG_SUM:
        for cell in range(len(block)):
            block[cell] *= above[cell]
    else:
        for cell in range(len(block)):
            logarithm = block[cell] + above[cell]
            block[cell] = exp(logarithm) if logarithm > -745.0 else 0.0
    total = _total(block)
    for at in range(0, len(records) if total > 0 else 0, width):
        if records[at + _COPY] == _NO_COPY:
            continue
        copy = copies[records[at + _COPY] + records[at + _BASE] + state * records[at + _OWN_STRIDE] :]
        offsets = work.ints[max(records[at + _OFFSETS], 0) :]
        if records[at + _OFFSETS] == _CONSTANT:
            copy[0] += total
        elif records[at + _OFFSETS] == _CONTIGUOUS:
            for cell in range(len(block)):
                copy[cell] += block[cell]
        else:
            for cell in range(len(block)):
                copy[max(offsets[cell], 0)] += block[cell]
    return total


@inline
def _advance(tree: Tree, axes: Ints, digits: Ints, records: Ints, width: int) -> None:
    """Move every input on to the next block."""
    for axis in range(len(digits) - 1, -1, -1):
        move = 1 if digits[axis] + 1 < tree.extent[axes[axis]] else -digits[axis]
        digits[axis] += move
        for at in range(0, len(records), width):
            records[at + _BASE] += move * records[at + _STRIDES + axis]
        if move == 1:
            break


@kernel
def visit(meter: Meter, work: Workspace, tables: Tables, origin: int, step: int, axis_of: Ints, out: Outputs) -> None:
    """With no marginal wanted, go up: add to the step's message. Else go down, weighing each cell by the message."""
    network, tree, top = tables.network, tables.tree, work.state[TOP]
    variable, axes, message = tree.order[step], separator_of(tree, step), message_of(tables, origin, step)
    outer, length = len(axes), 1
    while outer and (length < 8 or length * tree.extent[axes[outer - 1]] <= _BLOCK_CELLS):
        outer -= 1
        length *= tree.extent[axes[outer]]
    for axis in range(len(axes)):
        axis_of[axes[axis]] = axis
    axis_of[variable] = len(axes)

    table, count, width = tree.first_input[step], 0, _STRIDES + outer
    while table != NONE:
        table, count = tree.next_input[table], count + 1
    records, strides = take(work, count * width), take(work, len(axes) + 1)
    table, copied = tree.first_input[step], 0
    for at in range(0, len(records), width):
        record, child = records[at:], table - len(network.table_start)
        record[_TABLE], record[_BASE] = table, _describe(tables, origin, table, axis_of, strides)
        record[_OFFSETS] = _list_offsets(work, tree, axes[outer:], strides[outer:], length)
        record[_OWN_STRIDE], record[_COPY] = strides[len(axes)], _NO_COPY
        if child >= 0 and len(out.copies):
            record[_COPY] = copied - record[_BASE]
            copied += len(message_of(tables, origin, child))
        for axis in range(outer):
            record[_STRIDES + axis] = strides[axis]
        table = tree.next_input[table]

    block, digits = take_reals(work, length), take_filled(work, outer, 0)
    first_state = tables.value[variable] if tree.extent[variable] == 1 else 0
    for start in range(0, len(message), length):
        for state in range(tree.extent[variable]):
            prior = network.prior[network.state_start[variable] + first_state + state]
            if not (
                _multiply(work, tables, records, width, state, prior, block)
                if tables.algebra < LOG_SUM
                else _add_logs(work, tables, records, width, state, prior, block)
            ):
                continue
            if not len(out.marginal):
                _collect(tables.algebra, block, message[start:])
                continue
            total = _distribute(work, tables.algebra, records, width, state, block, message[start:], out.copies)
            out.marginal[first_state + state] += total
            for cell in range(length if len(out.clique) else 0):
                out.clique[state * len(message) + start + cell] = block[cell]
        _advance(tree, axes, digits, records, width)
        spend(meter, (1 + count) * tree.extent[variable] * (1 + (length >> 3)))
    work.state[TOP] = top
