"""Factors, and their products and sums.

A factor is a table over *vertices*. Each cell has two weights: MISS, with no term true so far, and HIT, with some
term true. The answer and its complement are thus both sums of products, and neither is found by subtraction.

A vertex is a variable, with a state for each value, or an AND gate, with three: it HOLDS; it fails, but the factor
knows of no false input (PENDING); or it fails and the factor has one (WITNESSED). A gate of any width then needs only
a small factor for each input, in no particular order. Multiplying ORs the witnesses, and summing drops PENDING.
"""

from typing import NamedTuple

from prdb.inference.chance import times
from prdb.inference.kernels import Ints, Meter, Reals, inline, kernel, spend
from prdb.inference.workspace import TOP, Workspace, reserve_reals, take

HOLDS, PENDING, WITNESSED = range(3)
GATE = -3  # in place of a variable's number of states
MISS, HIT = range(2)

# A factor is the offset of these fields in the workspace. Its first vertex varies fastest in its table.
NEXT, TABLE, CELLS, ARITY, SCOPE = range(5)
NONE = -1
SIZE_CLASSES = 32
_INNER_LOOP_LENGTH = 256

# The states of a gate in the two factors and in their product.
_GATE_LEFT = (HOLDS, PENDING, WITNESSED, WITNESSED, PENDING)
_GATE_RIGHT = (HOLDS, WITNESSED, PENDING, WITNESSED, PENDING)


class Factors(NamedTuple):
    states: Ints  # for each vertex
    free_blocks: Ints  # for each size class, a list of freed blocks of reals


@inline
def _size_class(count: int) -> int:
    size_class = 2
    while 1 << size_class < count:
        size_class += 1
    return size_class


@inline
def _allocate(work: Workspace, factors: Factors, count: int) -> int:
    size_class = _size_class(count)
    block: int = factors.free_blocks[size_class]
    if block == NONE:
        return reserve_reals(work, 1 << size_class)
    factors.free_blocks[size_class] = work.ints[2 * block]
    return block


@inline
def _free(work: Workspace, factors: Factors, block: int, count: int) -> None:
    size_class = _size_class(count)
    work.ints[2 * block] = factors.free_blocks[size_class]
    factors.free_blocks[size_class] = block


@inline
def scope_of(work: Workspace, factor: int) -> Ints:
    return work.ints[factor + SCOPE : factor + SCOPE + work.ints[factor + ARITY]]


@inline
def table_of(work: Workspace, factor: int) -> Reals:
    at = work.ints[factor + TABLE]
    return work.reals[at : at + 2 * work.ints[factor + CELLS]]


@inline
def new_factor(work: Workspace, factors: Factors, arity: int, cells: int) -> int:
    """All zeros. The caller fills in the scope."""
    factor = 2 * _allocate(work, factors, (SCOPE + arity + 1) >> 1)
    work.ints[factor + NEXT] = NONE
    work.ints[factor + TABLE] = _allocate(work, factors, 2 * cells)
    work.ints[factor + CELLS] = cells
    work.ints[factor + ARITY] = arity
    table = table_of(work, factor)
    for index in range(len(table)):
        table[index] = 0.0
    return factor


@inline
def free_factor(work: Workspace, factors: Factors, factor: int) -> None:
    _free(work, factors, work.ints[factor + TABLE], 2 * work.ints[factor + CELLS])
    _free(work, factors, factor >> 1, (SCOPE + work.ints[factor + ARITY] + 1) >> 1)


@inline
def _stride(factors: Factors, scope: Ints, vertex: int) -> int:
    """The distance in a table between consecutive states of a vertex; 0 if it is not in the scope."""
    stride = 2
    for other in scope:
        if other == vertex:
            return stride
        stride *= abs(factors.states[other])
    return 0


@inline
def _product_factor(work: Workspace, factors: Factors, left: Ints, right: Ints, summed: int) -> int:
    arity, cells = 0, 1
    for at in range(len(left) + len(right)):
        vertex = left[at] if at < len(left) else right[at - len(left)]
        if vertex != summed and (at < len(left) or not _stride(factors, left, vertex)):
            arity += 1
            cells *= abs(factors.states[vertex])
    product = new_factor(work, factors, arity, cells)
    scope = scope_of(work, product)
    arity = 0
    for at in range(len(left) + len(right)):
        vertex = left[at] if at < len(left) else right[at - len(left)]
        if vertex != summed and (at < len(left) or not _stride(factors, left, vertex)):
            scope[arity] = vertex
            arity += 1
    return product


@inline
def _extend(work: Workspace, offsets: Ints, states: int, left: int, right: int, product: int) -> Ints:
    """Add an axis, given by its strides, to the triples of offsets that lie on top of the workspace."""
    count = abs(states)
    if states == GATE:
        count = (5 if left and right else 3) - (0 if product else 1)
    added = take(work, (count - 1) * len(offsets))
    for step in range(1, count):
        left_state = right_state = step
        if states == GATE and left and right:
            left_state, right_state = _GATE_LEFT[step], _GATE_RIGHT[step]
        elif states == GATE and not product:
            left_state = right_state = WITNESSED
        copy = added[(step - 1) * len(offsets) :]
        for at in range(0, len(offsets), 3):
            copy[at] = offsets[at] + left * left_state
            copy[at + 1] = offsets[at + 1] + right * right_state
            copy[at + 2] = offsets[at + 2] + product * max(left_state, right_state)
    return work.ints[work.state[TOP] - count * len(offsets) : work.state[TOP]]


@inline
def _origin(work: Workspace) -> Ints:
    offsets = take(work, 3)
    offsets[0] = offsets[1] = offsets[2] = 0
    return offsets


@inline
def _accumulate(left: Reals, right: Reals, product: Reals, offsets: Ints) -> None:
    for step in range(len(offsets) // 3):
        a, b, c = max(offsets[3 * step], 0), max(offsets[3 * step + 1], 0), max(offsets[3 * step + 2], 0)
        left_miss, left_hit, right_miss, right_hit = left[a + MISS], left[a + HIT], right[b + MISS], right[b + HIT]
        product[c + MISS] += times(left_miss, right_miss)
        product[c + HIT] += times(left_hit, right_miss + right_hit) + times(left_miss, right_hit)


@kernel
def multiply(meter: Meter, work: Workspace, factors: Factors, left: int, right: int, summed: int) -> int:
    """The product of two factors, which are freed, with the vertex `summed` (or NONE) summed out."""
    if work.ints[left + CELLS] < work.ints[right + CELLS]:
        left, right = right, left
    left_scope, right_scope = scope_of(work, left), scope_of(work, right)
    product = _product_factor(work, factors, left_scope, right_scope, summed)
    scope = scope_of(work, product)

    # Every combination of states is one inner plus one outer triple of offsets into the three tables.
    top = work.state[TOP]
    outer = _origin(work)
    inner = offsets = _origin(work)
    is_inner = True
    for axis in range(len(scope) + (summed != NONE)):
        vertex = scope[axis] if axis < len(scope) else summed
        if is_inner and len(offsets) >= 3 * _INNER_LOOP_LENGTH:
            is_inner = False
            offsets = _origin(work)
        strides = _stride(factors, left_scope, vertex), _stride(factors, right_scope, vertex)
        offsets = _extend(work, offsets, factors.states[vertex], *strides, _stride(factors, scope, vertex))
        if is_inner:
            inner = offsets
        else:
            outer = offsets

    left_table, right_table, table = table_of(work, left), table_of(work, right), table_of(work, product)
    for at in range(0, len(outer), 3):
        _accumulate(left_table[outer[at] :], right_table[outer[at + 1] :], table[outer[at + 2] :], inner)
        spend(meter, 4 + (len(inner) >> 4))
    work.state[TOP] = top
    free_factor(work, factors, left)
    free_factor(work, factors, right)
    return product
