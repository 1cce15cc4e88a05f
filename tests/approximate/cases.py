"""Models with known answers."""

from fractions import Fraction
from math import exp
from random import Random
from typing import NamedTuple

from prdb.inference.model import Model, Questions
from tests.inference.formulas import Row, all_of
from tests.inference.models import (
    build,
    cell,
    dense,
    existence,
    random_formula,
    random_model,
    weight_of,
    weighted_worlds,
)


class Case(NamedTuple):
    model: Model
    questions: Questions
    truth: list[Fraction]


def solved(factors, constraints, questions, given=None):
    """None if the model or the condition has no world."""
    condition = True if given is None else given
    worlds = weighted_worlds(factors, constraints, [*questions, condition])
    if not (total := weight_of(condition, worlds)):
        return None
    truth = [weight_of(all_of(question, condition), worlds) / total for question in questions]
    return Case(*build(factors, constraints, questions, [given] * len(questions)), truth)


def mixed_case(seed, extreme):
    """Few factors, among constraints, groups and a condition."""
    random = Random(seed)
    while True:
        rows, factors, constraints = random_model(random, extreme)
        questions = [random_formula(random, rows, depth) for depth in (0, 0, 1, 2)]
        if case := solved(factors, constraints, questions, random.choice([None, random_formula(random, rows)])):
            return case


def loopy_case(seed, extreme):
    """Many factors over few variables."""
    random = Random(seed)
    weights = [1.0, 0.5, 2.0, 1.3, 0.8, 5.0] * 2 + [0.0] * (seed % 3) + ([1e-300, 1e-60, 1e40] if extreme else [])
    while True:
        rows = [Row(f"r{index}", random.choice([0.5, 0.2, 0.9])) for index in range(5)]
        values = cell("c", 3)
        positions, factors = [*map(existence, rows), values], []
        for _ in range(random.randint(6, 12)):
            chosen = random.sample(positions, random.choice([2, 2, 2, 3]))
            cells = 2 ** len(chosen) * (3 if values in chosen else 2) // 2
            factors.append(dense(chosen, random.choices(weights, k=cells)))
        questions = [rows[0], rows[1], values[1], *(random_formula(random, rows + values, depth) for depth in (0, 2))]
        if case := solved(factors, [], questions):
            return case


def pair(one, other, table):
    return dense([existence(one), existence(other)], table)


def grid(side, coupling, field=0.2, seed=0, table=None):
    """An Ising model's rows and factors."""
    random = Random(seed)
    rows = [Row(f"r{index}", 0.5 + random.uniform(-field, field)) for index in range(side * side)]
    edges = [(at, at + 1) for at in range(len(rows)) if (at + 1) % side]
    edges += [(at, at + side) for at in range(len(rows) - side)]
    table = table or [exp(coupling), exp(-coupling), exp(-coupling), exp(coupling)]
    return rows, [pair(rows[one], rows[other], table) for one, other in edges]
