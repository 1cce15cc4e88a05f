"""The formulas at the leaves of decomposition trees, and the memory in which they are taken apart."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from prdb.inference.anytime.split import find_cases, find_parts, find_product, find_terms, store_formula
from prdb.inference.anytime.unfold import TreeFull, Unfolded, new_unfolded, trimmed, unfold
from prdb.inference.budget import Budget
from prdb.inference.circuit import FALSE, Circuit, Gates, Roots, children_of
from prdb.inference.gate_store import GateStore, StoreFull, has_room, index_gates
from prdb.inference.kernels import Ints, run
from prdb.inference.workspace import GREATEST_WORDS, TOP, WorkspaceFull, new_workspace

_Result = TypeVar("_Result")

_LEAST_SIZE = 64
_LEAST_WIDE, _MOST_WIDE_TERMS = 16, 3
_WORDS_PER_TERM = 16
_LITERALS_PER_TERM = 3


class Formula(NamedTuple):
    """The OR of `terms`, or its negation. They are literals of the circuit until a step needs new gates."""

    terms: Ints
    negated: int
    is_stored: bool


class Formulas:
    def __init__(self, circuit: Circuit, budget: Budget) -> None:
        self.circuit, self.budget = circuit, budget
        gates = Gates(circuit.gates.first, np.zeros(_LEAST_SIZE, np.int32), np.zeros(_LEAST_SIZE, np.int32))
        self._store = GateStore(gates, np.zeros(2 * _LEAST_SIZE, np.int32), np.zeros(1, np.int64))
        self._work = new_workspace(budget, 0, _LEAST_SIZE)
        self._event_of = np.zeros(0, np.int32)
        self._weights = budget.zeros(len(circuit.leaves.variable) + 2, np.float64)

    def of_root(self, root: int) -> Formula:
        start, terms = self.circuit.roots
        return self._normal(Formula(terms[start[root] : start[root + 1]], 0, False))

    def of_literal(self, literal: int, negated: int = 0) -> Formula:
        return self._normal(Formula(np.array([literal], np.int32), negated, True))

    def root_alone(self, root: int) -> Circuit:
        start, terms = self.circuit.roots
        return self.as_circuit(Formula(terms[start[root] : start[root + 1]], 0, False))

    def as_circuit(self, formula: Formula) -> Circuit:
        """With one root: the OR of the terms."""
        gates = self._gates(formula)
        if formula.is_stored:
            count = self._store.used[0]
            gates = Gates(gates.first, gates.start[: count + 1], gates.children[: gates.start[count]])
        return replace(
            self.circuit, gates=gates, roots=Roots(np.array([0, len(formula.terms)], np.int32), formula.terms)
        )

    def unfolded(self, formula: Formula, peels: bool) -> tuple[Unfolded, int]:
        """The OR of the terms, and its size."""
        room = len(formula.terms) + _LEAST_SIZE

        def attempt() -> tuple[Unfolded, int]:
            tree, sizes = new_unfolded(self.budget, room, _LITERALS_PER_TERM * room, room), np.zeros(3, np.int64)
            source = (self.circuit.leaves, self._gates(formula), formula.terms)
            size = run(
                unfold, self.budget, _LITERALS_PER_TERM * room, self._work, *source, peels, tree, sizes, self._event_of
            )
            return trimmed(tree, sizes), size

        while True:
            try:
                return self._with_room(formula, attempt)
            except TreeFull:
                room *= 3

    def parts(self, formula: Formula, most: int) -> list[Formula]:
        """Independent formulas whose OR is that of the terms. Beyond `most`, parts are bundled."""
        source = (self.circuit.leaves, self._gates(formula), formula.terms)
        ends = self._top(
            self._with_room(formula, lambda: run(find_parts, self.budget, self._size(formula), self._work, *source))
        )
        if len(ends) == 1:
            return [formula]
        if len(ends) > most:
            after = np.searchsorted(ends, np.linspace(0, ends[-1], most // 2 + 1)[1:])
            ends = np.unique(ends[np.append(after, np.maximum(after - 1, 0))])
        return [self._normal(Formula(terms, 0, formula.is_stored)) for terms in np.split(formula.terms, ends[:-1])]

    def stored(self, formula: Formula) -> Formula:
        """In the store, and without the leaves of probability 0 or 1."""
        source, size = (self.circuit.leaves, self.circuit.gates), self._size(formula)
        literal = self._with_room(
            formula, lambda: run(store_formula, self.budget, size, self._work, *source, self._store, formula.terms)
        )
        return self.of_literal(literal, formula.negated)

    def product(self, formula: Formula) -> Formula | None:
        """A stored formula with a common factor taken out, if it has one."""
        literal = self._with_room(
            formula, lambda: run(find_product, self.budget, self._size(formula), self._work, self._store, formula.terms)
        )
        return None if literal == FALSE else self.of_literal(literal, formula.negated)

    def with_and_without(self, formula: Formula) -> tuple[Formula, Formula] | None:
        """If one of a few terms is the negation of an OR of ANDs: that OR with the other terms, and these alone."""
        gates, terms = self._gates(formula), formula.terms
        is_and = (terms & 1 == 0) & (terms >> 1 >= gates.first)
        ands = np.flatnonzero(is_and)
        numbers = (terms[ands] >> 1) - gates.first
        wide = ands[gates.start[numbers + 1] - gates.start[numbers] >= _LEAST_WIDE]
        for term in wide.tolist() if len(wide) <= _MOST_WIDE_TERMS else ():
            children = children_of(gates, int(terms[term]) >> 1)
            inner = children[children >> 1 >= gates.first]
            if len(inner) > 1 and (inner & 1).all():
                others = np.delete(terms, term)
                joined = np.unique(np.append(others, children ^ 1))
                return self._normal(Formula(joined, 0, formula.is_stored)), self._normal(
                    Formula(others, 0, formula.is_stored)
                )
        return None

    def cases(self, formula: Formula, pivot: int) -> list[tuple[float, int]]:
        """Shannon's expansion of the OR of a stored formula's terms: probabilities, and literals in the store."""
        leaves, size = self.circuit.leaves, self._size(formula)
        count = self._with_room(
            formula,
            lambda: run(
                find_cases, self.budget, size, self._work, leaves, self._store, formula.terms, pivot, self._weights
            ),
        )
        cases = zip(self._weights[:count].tolist(), self._top(count).tolist(), strict=True)
        return [(weight, literal) for weight, literal in cases if weight > 0]

    def _normal(self, formula: Formula) -> Formula:
        """With terms of its own, and more than one unless it is a single leaf."""
        terms, negated = formula.terms, 0
        if len(terms) == 1 and terms[0] >> 1 >= self.circuit.gates.first:
            gates = self._gates(formula)
            count, negated = self._with_room(
                formula, lambda: run(find_terms, self.budget, 0, self._work, gates, formula.terms)
            )
            terms = self._top(count)
        own = self.budget.zeros(len(terms), np.int32)
        own[:] = terms
        return Formula(own, formula.negated ^ negated, formula.is_stored)

    def _gates(self, formula: Formula) -> Gates:
        return self._store.gates if formula.is_stored else self.circuit.gates

    def _size(self, formula: Formula) -> int:
        return _LITERALS_PER_TERM * len(formula.terms)

    def _top(self, count: int) -> Ints:
        top = self._work.state[TOP]
        return self._work.ints[top - count : top]

    def _with_room(self, formula: Formula, attempt: Callable[[], _Result]) -> _Result:
        words = max(len(self._work.ints), _WORDS_PER_TERM * len(formula.terms))
        granted = len(self._work.ints)
        while True:
            nodes = max(self.circuit.node_count, self.circuit.gates.first + len(self._store.gates.start))
            if words > granted or nodes > len(self._event_of):
                self._work, self._event_of = new_workspace(self.budget, 0, 1), np.zeros(0, np.int32)
                self.budget.require(4 * (words + 2 * nodes))
                self._work = new_workspace(self.budget, nodes, words + 1)
                self._event_of, granted = self.budget.zeros(nodes, np.int32), words
            self._work.state[TOP] = 0
            try:
                return attempt()
            except WorkspaceFull:
                words *= 4
                if words > GREATEST_WORDS:
                    raise self.budget.memory_error() from None
            except StoreFull:
                self._grow_store(len(formula.terms))

    def _grow_store(self, terms: int) -> None:
        budget, (first, start, children), table = self.budget, self._store.gates, self._store.table
        if has_room(self._store, 0):
            children = budget.grown(children, len(children) + _LITERALS_PER_TERM * terms + 1)
        else:
            start = budget.grown(start, len(start) + terms + 1)
            table = budget.zeros(1 << (len(start) * 5 // 4 + 1).bit_length(), np.int32)
        store = GateStore(Gates(first, start, children), table, self._store.used)
        if table is not self._store.table:
            run(index_gates, budget, int(start[store.used[0]]), store)
        self._store = store
