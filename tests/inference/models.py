"""Models for tests, and their answers by listing every world."""

from fractions import Fraction
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from prdb.inference.model import Factors, Function, Model, Questions
from tests.inference.formulas import Row, all_of, any_of, circuit_of, holds, negation, rows_of

SLOT_NAMES = ["by_ctid", "rows", "groups"]


class Factor(NamedTuple):
    """`positions` has a list of formulas for each axis, and `table` a weight for some tuples of their indexes."""

    positions: list
    table: dict


def existence(row):
    return [negation(row), row]


def cell(name, size):
    return [Row(f"v{value}", 1 / size, name) for value in range(size)]


def dense(positions, weights):
    return Factor(positions, dict(zip(product(*(range(len(p)) for p in positions)), weights, strict=True)))


def build(factors=(), constraints=(), questions=(), given=None, within=None):
    """`given` is a formula or None for each question."""
    given = given or [None] * len(questions)
    choices = [choice for factor in factors for position in factor.positions for choice in position]
    formulas = [*questions, *(True if condition is None else condition for condition in given), *constraints, *choices]
    roots = np.arange(len(formulas), dtype=np.int32)
    asked, conditions, constrained, chosen = np.split(roots, np.cumsum([len(questions), len(given), len(constraints)]))
    conditions = np.where([condition is None for condition in given], -1, conditions).astype(np.int32)

    numbers = {}
    function = [
        numbers.setdefault((tuple(map(len, factor.positions)), tuple(factor.table.items())), len(numbers))
        for factor in factors
    ]
    functions = [
        Function(
            sizes,
            np.array([values for values, _ in items], np.int32).reshape(len(items), len(sizes)),
            np.array([weight for _, weight in items], np.float64),
        )
        for sizes, items in numbers
    ]
    start = np.cumsum([0, *(sum(map(len, factor.positions)) for factor in factors)], dtype=np.int32)
    circuit = circuit_of(*formulas, within=within)
    model = Model(circuit, functions, Factors(np.array(function, np.int32), start, chosen), constrained)
    return model, Questions(asked, conditions)


def weighted_worlds(factors, constraints, others=()):
    """Each world of positive weight, as a set of rows, with that weight as an exact fraction."""
    choices = [choice for factor in factors for position in factor.positions for choice in position]
    groups = {}
    for row in rows_of(any_of(*choices, *constraints, *others)):
        groups.setdefault(row.group or row, []).append(row)
    variables = []
    for rows in groups.values():
        rest = 1 - sum(Fraction(row.p) for row in rows)
        rest = 0 if rows[0].group and rest <= len(rows) * 2.3e-16 else rest
        variables.append([(row, p) for row, p in [*((row, Fraction(row.p)) for row in rows), (None, rest)] if p])
    worlds = []
    for choice in product(*variables):
        world = frozenset(row for row, _ in choice if row)
        if not all(holds(constraint, world) for constraint in constraints):
            continue
        weights = [
            factor.table.get(
                tuple(next((i for i, c in enumerate(p) if holds(c, world)), None) for p in factor.positions), 0
            )
            for factor in factors
        ]
        if all(weights):
            worlds.append((world, prod(map(Fraction, weights)) * prod(p for _, p in choice)))
    return worlds


def weight_of(formula, worlds):
    return sum(weight for world, weight in worlds if holds(formula, world))


def random_formula(random, rows, depth=2):
    if depth == 0 or random.random() < 0.25:
        formula = random.choice(rows)
    else:
        operands = [random_formula(random, rows, depth - 1) for _ in range(random.choice([2, 2, 3, 7]))]
        formula = random.choice([all_of, any_of, any_of])(*operands)
    return negation(formula) if random.random() < 0.3 else formula


def random_model(random, extreme=False):
    """Rows, factors and constraints. The factors mention every row of each group, if only with a weight of 1."""
    chances = [0.5, 0.5, 0.25, 0.9, 0.3, 1.0, 0.0] + ([1e-200, 1 - 1e-15] if extreme else [])
    weights = [1.0, 1.0, 0.5, 2.0, 0.1, 7.0, 0.0] + ([1e-300, 1e300, 1e-150] if extreme else [])
    lone = [Row(f"r{index}", random.choice(chances)) for index in range(random.randint(2, 5))]
    cells = [cell(f"c{index}", random.randint(1, 3)) for index in range(random.randint(0, 2))]
    group = [Row(f"x{index}", p, "g") for index, p in enumerate([0.2, 0.3, 0.1][: random.randint(0, 3)])]
    rows = [*lone, *group, *(value for values in cells for value in values)]
    positions = [*map(existence, lone + group), *cells, *([*values[1:], False] for values in cells)]
    factors = []
    for _ in range(random.randint(0, 6)):
        chosen = [random.choice(positions) for _ in range(random.choice([1, 2, 2, 3]))]
        factors.append(dense(chosen, [random.choice(weights) for _ in range(prod(map(len, chosen)))]))
    constraints = [random_formula(random, rows) for _ in range(random.choice([0, 0, 1, 2]))]
    return rows, factors, constraints
