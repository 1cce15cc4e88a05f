"""Temporary memory for kernels: a stack of arrays, and a mark for each node."""

from collections.abc import Callable
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from prdb.inference.budget import Budget
from prdb.inference.circuit import Gates, children_of
from prdb.inference.gate_store import sort
from prdb.inference.kernels import Ints, Longs, Meter, Reals, inline, kernel, run, spend

TOP, NEXT_MARK = range(2)
_GREATEST_MARK = (1 << 31) - 1
GREATEST_WORDS = (1 << 31) - 2
_FIRST_WORDS, _FIRST_WORDS_PER_ELEMENT, _GROWTH = 1 << 16, 16, 8

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Workspace(NamedTuple):
    """`ints` and `reals` are the same memory. A kernel frees what it took by putting `state[TOP]` back."""

    ints: Ints
    reals: Reals
    marks: Ints
    state: Longs


class WorkspaceFull(Exception):
    pass


def new_workspace(budget: Budget, node_count: int, words: int) -> Workspace:
    """With as many of `words` as the budget allows."""
    marks = budget.zeros(node_count, np.int32)
    reals = budget.zeros(max(min(4 * min(words, GREATEST_WORDS), budget.bytes_left) // 8, 1), np.float64)
    return Workspace(reals.view(np.int32), reals, marks, np.array([0, 1], np.int64))


@inline
def reserve(work: Workspace, words: int) -> int:
    at: int = work.state[TOP]
    if at + words > len(work.ints):
        raise WorkspaceFull
    work.state[TOP] = at + words
    return at


@inline
def reserve_reals(work: Workspace, count: int) -> int:
    return (reserve(work, 2 * count + 1) + 1) >> 1


@inline
def take(work: Workspace, count: int) -> Ints:
    at = reserve(work, count)
    return work.ints[at : at + count]


@inline
def take_filled(work: Workspace, count: int, value: int) -> Ints:
    array = take(work, count)
    for index in range(count):
        array[index] = value
    return array


@inline
def take_reals(work: Workspace, count: int) -> Reals:
    at = reserve_reals(work, count)
    return work.reals[at : at + count]


@inline
def push(work: Workspace, value: int) -> None:
    work.ints[reserve(work, 1)] = value


@inline
def pushed_since(work: Workspace, top: int) -> Ints:
    return work.ints[top : work.state[TOP]]


@inline
def fresh_marks(work: Workspace, count: int) -> int:
    """The first of `count` marks that are greater than any in use, so that nothing needs clearing."""
    if work.state[NEXT_MARK] + count > _GREATEST_MARK:
        for node in range(len(work.marks)):
            work.marks[node] = 0
        work.state[NEXT_MARK] = 1
    first: int = work.state[NEXT_MARK]
    work.state[NEXT_MARK] = first + count
    return first


@inline
def return_marks(work: Workspace, first_unused: int) -> None:
    """Give back the end of the last `fresh_marks`."""
    work.state[NEXT_MARK] = first_unused


@kernel
def gates_below(meter: Meter, work: Workspace, gates: Gates, literals: Ints) -> Ints:
    """The gates that the literals depend on, their own included, children first."""
    seen = fresh_marks(work, 1)
    top = visited = work.state[TOP]
    while True:
        for literal in literals:
            node = literal >> 1
            if node >= gates.first and work.marks[node] != seen:
                work.marks[node] = seen
                push(work, node)
        spend(meter, len(literals))
        if visited == work.state[TOP]:
            break
        literals = children_of(gates, work.ints[visited])
        visited += 1
    found = pushed_since(work, top)
    if len(found) > 1 and found[0] > found[1]:  # A single gate's children were found in order, but after it.
        newest = found[0]
        for index in range(1, len(found)):
            found[index - 1] = found[index]
        found[len(found) - 1] = newest
    sort(meter, found)
    return found


def run_in_workspace(
    function: Callable[Concatenate[Meter, Workspace, _Arguments], _Result],
    budget: Budget,
    size: int,
    *arguments: _Arguments.args,
    **keywords: _Arguments.kwargs,
) -> _Result:
    """Like `run`, for an entry that needs no marks and can start again when its workspace proves too small."""
    words = _FIRST_WORDS + _FIRST_WORDS_PER_ELEMENT * size
    while True:
        work = new_workspace(budget, 0, words)
        try:
            return run(function, budget, size, work, *arguments, **keywords)
        except WorkspaceFull:
            if len(work.ints) < words - 1 or words > GREATEST_WORDS:
                raise budget.memory_error() from None
        del work
        words *= _GROWTH
