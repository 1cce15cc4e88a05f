"""Turns a root of a circuit into narrow factors that define a row's existence.

Each factor gives weight 1 to exactly one value of its last variable, whatever the others are. So it changes no
probability of the variables that were there before.
"""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from prdb.inference.chance import yes
from prdb.inference.circuit import Circuit, children_of
from prdb.server.model.components import GATES
from prdb.server.model.names import text_of
from prdb.server.request import Slot

# A factor's inputs have at most so many combinations, unless a single cell has more values.
_MOST_COMBINATIONS = 8
_LITERALS_BETWEEN_CHECKS = 10_000


class Variable(NamedTuple):
    table: int
    key: str
    column: str | None


class Definition(NamedTuple):
    variables: list[Variable]
    function: str


# For each value of a variable, whether a condition holds.
Truths = tuple[tuple[str, bool], ...]
_IS_TRUE: Truths = (("false", False), ("true", True))


class _Test(NamedTuple):
    variable: Variable
    truths: Truths


class Definer:
    def __init__(self, circuit: Circuit, slots: list[Slot], has_probabilities: Callable[[int], bool]) -> None:
        self._circuit, self._slots, self._has_probabilities = circuit, slots, has_probabilities
        self._literal_count = 0
        # These are about the row that is being defined. Rows share no hidden variable, so each can go by itself.
        self._row = Variable(0, "", None)
        self._tests: dict[int, _Test | bool] = {}
        self._definitions: list[Definition] = []

    def define(self, root: int, table: int, key: str) -> list[Definition]:
        """No factor at all if the row exists in every world. The root must hold in some."""
        self._row, self._tests, self._definitions = Variable(table, key, None), {}, []
        roots, gates = self._circuit.roots, self._circuit.gates
        terms = roots.terms[roots.start[root] : roots.start[root + 1]].tolist()
        if len(terms) == 1 and terms[0] >> 1 >= gates.first:
            tests, negated = self._conjunction(children_of(gates, terms[0] >> 1).tolist()), bool(terms[0] & 1)
        else:
            tests, negated = self._conjunction(term ^ 1 for term in terms), True
        if not tests:
            return []
        self._add(tests, self._row, negated)
        return self._definitions

    def _conjunction(self, literals: Iterable[int]) -> list[_Test] | None:
        """Few enough tests for one factor, which all hold if and only if the literals do. None if they never do."""
        merged: dict[Variable, Truths] = {}
        for test in map(self._test, literals):
            if test is False:
                return None
            if test is not True:
                earlier = merged.get(test.variable, test.truths)
                merged[test.variable] = tuple((v, a and b) for (v, a), (_, b) in zip(earlier, test.truths, strict=True))
        tests: list[_Test] = []
        for variable, truths in merged.items():
            is_full = prod(len(test.truths) for test in tests) * len(truths) > _MOST_COMBINATIONS
            if is_full and (len(tests) > 1 or (tests and len(tests[0].truths) > 2)):
                tests = [self._hidden(tests)]
            tests.append(_Test(variable, truths))
        return tests

    def _test(self, literal: int) -> _Test | bool:
        self._literal_count += 1
        if self._literal_count % _LITERALS_BETWEEN_CHECKS == 0:
            self._circuit.budget.check_interrupts()
        node = literal >> 1
        if node not in self._tests:
            self._tests[node] = self._gate(node) if node >= self._circuit.gates.first else self._leaf(node)
        test = self._tests[node]
        if not literal & 1:
            return test
        return not test if isinstance(test, bool) else _Test(test.variable, tuple((v, not t) for v, t in test.truths))

    def _gate(self, node: int) -> _Test | bool:
        tests = self._conjunction(children_of(self._circuit.gates, node).tolist())
        if not tests:
            return tests is not None
        return tests[0] if len(tests) == 1 else self._hidden(tests)

    def _leaf(self, leaf: int) -> _Test | bool:
        """A known cell is simply true. So is a row that no factor governs, which a factor would make uncertain."""
        if leaf == 0:
            return True
        circuit, row = self._circuit, self._circuit.row(leaf)
        table, column = self._slots[row.slot]
        if yes(circuit.leaves.chance[leaf]) == 1 and (column is not None or not self._has_probabilities(table)):
            return True
        if column is None or row.group is None:
            return _Test(Variable(table, text_of(row.key), None), _IS_TRUE)
        truths, value = [], circuit.leaves.next_value[circuit.leaves.variable[leaf]]
        while value:
            if yes(circuit.leaves.chance[value]) > 0:
                truths.append((text_of(circuit.row(value).key), bool(value == leaf)))
            value = circuit.leaves.next_value[value]
        return _Test(Variable(table, text_of(row.group), column), tuple(sorted(truths)))

    def _hidden(self, tests: list[_Test]) -> _Test:
        variable = self._row._replace(column=f"{GATES}_{len(self._definitions) + 1}")
        self._add(tests, variable, negated=False)
        return _Test(variable, _IS_TRUE)

    def _add(self, tests: list[_Test], defined: Variable, negated: bool) -> None:
        function = _and_function(tuple(test.truths for test in tests), negated)
        self._definitions.append(Definition([*(test.variable for test in tests), defined], function))


@lru_cache(maxsize=256)
def _and_function(inputs: tuple[Truths, ...], negated: bool) -> str:
    return json.dumps(
        [
            [*(value for value, _ in values), all(holds for _, holds in values) != negated, 1]
            for values in product(*inputs)
        ]
    )
