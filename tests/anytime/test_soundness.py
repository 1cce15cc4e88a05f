"""Every method, at every step, against the list of all worlds."""

import os
import random
from fractions import Fraction

import pytest

from prdb.inference import kernels
from prdb.inference.anytime import formulas as formulas_module
from prdb.inference.anytime import refine, tree, unfold
from prdb.inference.anytime.formulas import Formulas
from prdb.inference.anytime.strategy import strategy_for
from prdb.inference.approximate.goal import Goal
from prdb.inference.chance import is_likely
from prdb.inference.model import ImpossibleCondition, Inconsistent
from tests.anytime.lineages import METHODS, asking
from tests.inference import models
from tests.inference.formulas import Row, all_of, any_of, brute_force, budget, circuit_of, negation
from tests.inference.test_random_formulas import random_formula, random_rows

ROUNDS = int(os.environ.get("PRDB_BOUNDS_ROUNDS", "15"))
INPUT_ROUNDING = Fraction(1, 10**14)  # A group's floats need not total exactly 1.


def with_own_rows(rng, rows):
    """Gates with a row that nothing else uses, which damps the shared ones."""
    unused = [Row(100 + index, p) for index, p in enumerate([0.02, 0.3, 0.6, 0.97, 1e-300])]
    rng.shuffle(unused)

    def gate(kinds):
        inputs = [rng.choice([row, row, negation(row)]) for row in rng.choices(rows, k=rng.randint(1, 2))]
        inputs += [unused.pop()] if unused else []
        inputs += [gate(kinds[::-1])] if unused and rng.random() < 0.3 else []
        return kinds[0](*inputs)

    return any_of(*(gate((all_of, any_of)) for _ in range(rng.randint(2, 5))))


def random_formulas(seed):
    """Each with its probability and that of its negation."""
    rng = random.Random(seed)
    rows = random_rows(rng)
    formulas = [random_formula(rng, rows) for _ in range(3)]
    if rng.random() < 0.5:
        formulas = [with_own_rows(rng, rows[-5:]) for _ in range(3)]
    formulas.append(all_of(formulas[0], negation(formulas[1])))
    formulas += map(negation, formulas[:])
    expected = brute_force(formulas)
    return formulas, list(zip(expected, expected[4:] + expected[:4], strict=True))


def is_at_most(chance, yes, no):
    if is_likely(chance):
        return -Fraction(chance) >= no * (1 - INPUT_ROUNDING)
    return Fraction(chance) <= yes * (1 + INPUT_ROUNDING)


def check_each_step(seed):
    formulas, expected = random_formulas(seed)
    circuit = circuit_of(*formulas)
    for method in METHODS:
        shared = Formulas(circuit, budget())
        for root, (yes, no) in enumerate(expected):
            grown = tree.Tree(root, shared, strategy_for(method))
            while not grown.is_closed:
                before = grown.bounds
                grown.step(1000.0)
                lower, upper = grown.bounds
                assert is_at_most(lower, yes, no) and is_at_most(-upper, no, yes), (seed, method, root)
                assert grown.bounds.within(before) == grown.bounds, (seed, method, root)
            if method is not None:
                assert grown.bounds.gap <= 1e-10 * min(yes, no) + 1e-315, (seed, method, root)


def test_each_step_holds_in_both_tails_and_the_last_is_tight(both_modes):
    for seed in range(2 * ROUNDS if both_modes == "compiled" else ROUNDS // 3):
        check_each_step(f"{both_modes} {seed}")


def test_steps_that_only_large_formulas_reach(monkeypatch):
    """Bundles of children, differences, and unfolding that is cut short."""
    monkeypatch.setattr(kernels, "prefers_compiled", lambda size: False)
    monkeypatch.setattr(kernels, "INTERPRETED_SECONDS_PER_CALL", float("inf"))
    monkeypatch.setattr(tree, "_MOST_CHILDREN", 2)
    monkeypatch.setattr(tree, "_MOST_QUICK_TERMS", 0)
    monkeypatch.setattr(formulas_module, "_LEAST_WIDE", 2)
    monkeypatch.setattr(unfold, "_COPIES", 0)
    monkeypatch.setattr(unfold, "_SPARE_SIZE", 12)
    for seed in range(ROUNDS // 2):
        check_each_step(f"cut {seed}")


def assert_contained(lower, upper, expected, context):
    for least, most, p in zip(lower.tolist(), upper.tolist(), expected, strict=True):
        assert 0 <= least <= most <= 1, context
        assert least <= p * (1 + INPUT_ROUNDING) and p * (1 - INPUT_ROUNDING) <= most, context


@pytest.mark.parametrize("goal", [Goal(), Goal(0.2), Goal(None, 0.01), Goal(seconds=0.0)], ids=str)
def test_goals_are_met(compiled, goal):
    for seed in range(ROUNDS):
        formulas, expected = random_formulas(f"{goal} {seed}")
        method = METHODS[seed % len(METHODS)] if seed % 2 else None
        lower, upper = refine.bounds(*asking(*formulas), budget(), goal, method)
        assert_contained(lower, upper, [yes for yes, _ in expected], seed)
        if goal.seconds is None:
            assert (goal.is_met(lower, upper) | (upper < 1e-311)).all(), seed
            found = refine.probabilities(*asking(*formulas), budget(), goal, method)
            close = pytest.approx(
                [float(p) for p, _ in expected], rel=goal.rel_error or 1e-9, abs=goal.abs_error or 1e-311
            )
            assert found.tolist() == close, seed


@pytest.mark.parametrize("method", [None, "pgd", "decay"])
def test_under_factors_and_conditions(compiled, method):
    for seed in range(2 * ROUNDS):
        rng = random.Random(f"{method} {seed}")
        rows, factors, constraints = models.random_model(rng, extreme=seed % 3 == 0)
        factors, constraints = factors[: seed % 3], constraints[: seed % 2]
        asked = [models.random_formula(rng, rows) for _ in range(3)]
        given = [rng.choice([None, models.random_formula(rng, rows)]) for _ in asked]
        conditions = [True if condition is None else condition for condition in given]
        worlds = models.weighted_worlds(factors, constraints, rows)
        totals = [models.weight_of(condition, worlds) for condition in conditions]
        goal = rng.choice([Goal(), Goal(0.05), Goal(None, 0.01)])
        try:
            lower, upper = refine.bounds(*models.build(factors, constraints, asked, given), budget(), goal, method)
        except Inconsistent:
            assert not worlds, seed
        except ImpossibleCondition as error:
            assert totals[error.question] == 0, seed
        else:
            if worlds:
                assert all(totals), seed
                both = [models.weight_of(all_of(*pair), worlds) for pair in zip(asked, conditions, strict=True)]
                assert_contained(lower, upper + 1e-311, [a / b for a, b in zip(both, totals, strict=True)], seed)
                assert (goal.is_met(lower, upper) | (upper < 1e-300)).all(), seed
