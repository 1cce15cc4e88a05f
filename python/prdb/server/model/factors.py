"""Lines up the factors that were reached with their functions, and asks for a root for each value that they list."""

from itertools import chain, count
from typing import NamedTuple

import numpy as np

from prdb.errors import NotPermitted
from prdb.inference.kernels import Ints, Longs
from prdb.inference.model import Factors, Function
from prdb.server.model.components import Components
from prdb.server.model.functions import StoredFunction, function_ids, read_functions
from prdb.server.model.leaves import LeafWriter
from prdb.server.request import Slot

_BYTES_PER_CHOICE = 40  # of the arrays that lead to it


class Incidence(NamedTuple):
    """One element for each position of each factor, in that order."""

    fids: Longs
    slots: Ints
    variables: Ints

    def where(self, chosen: np.ndarray) -> "Incidence":
        return Incidence(*(column[chosen] for column in self))


class FoundFactors:
    def __init__(self, components: Components) -> None:
        self._components = components
        self._incidence = _incidence(components)
        self.fids, arities = np.unique(self._incidence.fids, return_counts=True)
        funcids, true_arities = function_ids(self.fids)
        stored = read_functions(np.unique(funcids).tolist(), components.held)
        visible = (arities == true_arities) & np.isin(funcids, np.fromiter(stored, np.int64, len(stored)))
        for slot in components.variables:
            if not components.is_readable(slot):
                unread = self._incidence.fids[self._incidence.slots == components.slots.index(slot)]
                visible[np.searchsorted(self.fids, unread)] = False
        shown = np.repeat(visible, arities)
        self._hidden = self._incidence.where(~shown)
        if len(self._hidden.fids):
            if not components.skip_hidden:
                raise self._refusal()
            self._incidence, self.fids, funcids = self._incidence.where(shown), self.fids[visible], funcids[visible]
        used, self._function = np.unique(funcids, return_inverse=True)
        self._stored: list[StoredFunction] = list(map(stored.__getitem__, used.tolist()))

    @property
    def functions(self) -> list[Function]:
        return [stored.function for stored in self._stored]

    def hides_factor_of(self, slot: Slot, keys: list[str]) -> bool:
        hidden = self._hidden.variables[self._hidden.slots == self._components.slots.index(slot)]
        return bool(np.isin(list(map(self._components.variables[slot].__getitem__, keys)), hidden).any())

    def feed(self, writer: LeafWriter) -> Factors:
        components, functions = self._components, self.functions
        listed = list(chain.from_iterable(stored.labels for stored in self._stored))
        numbers = dict(zip(dict.fromkeys(listed), count()))
        label_numbers = np.fromiter(map(numbers.__getitem__, listed), np.int32, len(listed))
        sizes = np.fromiter(chain.from_iterable(function.sizes for function in functions), np.int32)
        arities = np.array([len(function.sizes) for function in functions], np.int32)
        widths = np.array([len(stored.labels) for stored in self._stored], np.int32)

        start = np.concatenate([[0], np.cumsum(widths[self._function], dtype=np.int64)])
        components.held.add(_BYTES_PER_CHOICE * int(start[-1]))
        size_of_position = sizes[_copies(arities, self._function)]
        labels = label_numbers[_copies(widths, self._function)]
        slots = np.repeat(self._incidence.slots, size_of_position)
        variables = np.repeat(self._incidence.variables, size_of_position)
        choices = components.held.budget.zeros(len(labels), np.int32)
        for slot, keys in components.variables.items():
            number = components.slots.index(slot)
            chosen = np.flatnonzero(slots == number)
            if len(chosen) or components.whole_groups:
                choices[chosen] = writer.feed(number, list(keys), variables[chosen], labels[chosen], numbers)
        return Factors(self._function.astype(np.int32), start.astype(np.int32), choices)

    def _refusal(self) -> NotPermitted:
        slot = self._components.slots[self._hidden.slots[0]]
        return NotPermitted(
            f'permission denied for the model of table "{self._components.tables[slot.table].relation.sql_name}"',
            detail=f"Factor {self._hidden.fids[0]} ties the answer to something that this role may not read.",
            hint="Read the answer through a view with a marker, made by the table's owner.",
        )


def _incidence(components: Components) -> Incidence:
    if not components.edges:
        return Incidence(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32))
    found, components.edges = components.edges, []
    ends = np.concatenate([edges.ends for edges in found])
    slots = np.concatenate([np.full(len(e.variables), components.slots.index(e.slot), np.int32) for e in found])
    incidence = Incidence(ends["fid"].astype(np.int64), slots, np.concatenate([edges.variables for edges in found]))
    order = np.lexsort((ends["position"], incidence.fids))
    # A stored row whose own factor was dropped leads to its hidden variables, but they do not lead to it.
    is_first = np.concatenate([[True], ends[order[1:]] != ends[order[:-1]]])
    return incidence.where(order[is_first])


def _copies(lengths: Ints, chosen: np.ndarray) -> Longs:
    """Of runs with these lengths, laid end to end: the indexes of the elements of each chosen run in turn."""
    taken = lengths[chosen]
    shifts = np.cumsum(lengths, dtype=np.int64)[chosen] - np.cumsum(taken, dtype=np.int64)
    indexes: Longs = np.repeat(shifts, taken)
    indexes += np.arange(len(indexes))
    return indexes
