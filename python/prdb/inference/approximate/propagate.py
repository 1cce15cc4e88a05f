"""Follows the zeros of a network from choices of states."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prdb.inference.budget import Budget
from prdb.inference.graphical.network import Incidence, Network, size_of, variables_of
from prdb.inference.graphical.simplify import find_supports
from prdb.inference.kernels import Bytes, Ints, Meter, entry, inline, run, spend


class _Agenda(NamedTuple):
    stack: Ints
    is_idle: Bytes  # for each factor: whether it has a zero and is not on the stack
    is_supported: Bytes


class Propagator:
    """Arc consistency that passes over a factor with no cell left, so that every variable keeps a state."""

    def __init__(self, network: Network, touching: Incidence, has_zero: Bytes, budget: Budget) -> None:
        self._network, self._touching, self._has_zero, self._budget = network, touching, has_zero, budget

    def narrow(self, is_alive: NDArray[np.bool_], variable: int) -> None:
        """Remove the states that those already removed from `variable` rule out."""
        self._run(is_alive, np.array([variable], np.int32), np.zeros(0, np.int32))

    def complete(self, is_alive: NDArray[np.bool_], order: Ints, value: Ints) -> None:
        """Choose for these variables in turn, keeping the `value` of each if earlier choices allow it."""
        self._run(is_alive.copy(), order, value)

    def _run(self, is_alive: NDArray[np.bool_], order: Ints, value: Ints) -> None:
        network, flags = self._network, is_alive.view(np.uint8)
        agenda = _Agenda(np.zeros(len(self._has_zero), np.int32), self._has_zero.copy(), np.zeros_like(flags))
        run(_choose_and_propagate, self._budget, size_of(network), network, self._touching, agenda, flags, order, value)


@inline
def _wake(meter: Meter, touching: Incidence, agenda: _Agenda, variable: int, height: int) -> int:
    for factor in touching.factors[touching.start[variable] : touching.start[variable + 1]]:
        if agenda.is_idle[factor]:
            agenda.stack[height], agenda.is_idle[factor] = factor, 0
            height += 1
        spend(meter, 1)
    return height


@inline
def _remove_unsupported(is_alive: Bytes, is_supported: Bytes, first: int, end: int) -> bool:
    kept = lost = 0
    for state in range(first, end):
        kept += is_supported[state]
        lost += is_alive[state] - is_supported[state]
    for state in range(first, end if kept else first):
        is_alive[state] = is_supported[state]
    return kept > 0 and lost > 0


@entry
def _choose_and_propagate(
    meter: Meter, network: Network, touching: Incidence, agenda: _Agenda, is_alive: Bytes, order: Ints, value: Ints
) -> None:
    """With no `value`, nothing is chosen."""
    start = network.state_start
    for variable in order:
        if len(value):
            states = is_alive[start[variable] : start[variable + 1]]
            while not states[value[variable]]:
                value[variable] = (value[variable] + 1) % len(states)
            for state in range(len(states)):
                states[state] = int(state == value[variable])
        height = _wake(meter, touching, agenda, variable, 0)
        while height:
            height -= 1
            factor = agenda.stack[height]
            find_supports(meter, network, factor, is_alive, agenda.is_supported)
            for other in variables_of(network, factor):
                if _remove_unsupported(is_alive, agenda.is_supported, start[other], start[other + 1]):
                    height = _wake(meter, touching, agenda, other, height)
            agenda.is_idle[factor] = 1
