"""The bounds of one formula before any expansion: worked examples, and the conditions under which they hold."""

import random
from math import sqrt

import numpy as np
import pytest

from prdb.inference.anytime.dissociate import dissociated
from prdb.inference.anytime.formulas import Formulas
from prdb.inference.anytime.relax import relaxed_chances
from prdb.inference.anytime.strategy import CONDITIONAL, DAMPED, MODEL_BASED, PROJECTED, SYMMETRIC, strategy_for
from prdb.inference.anytime.tree import Tree
from prdb.inference.chance import no, yes
from tests.anytime.lineages import chain
from tests.inference.formulas import Row, all_of, any_of, brute_force, budget, circuit_of, negation

pytestmark = pytest.mark.usefixtures("compiled")

X1, X2, Y1, Y2, Y3 = (Row(name, 0.5) for name in ("x1", "x2", "y1", "y2", "y3"))
HARD = any_of(all_of(X1, Y1), all_of(X1, Y2), all_of(X2, Y2))


def first_bounds(formula, method=SYMMETRIC, steps=10):
    circuit = circuit_of(formula)
    formulas = Formulas(circuit, budget())
    root = formulas.of_root(0)
    tree, _ = formulas.unfolded(root, peels=False)
    sides = []
    for negated in (root.negated, 1 - root.negated):
        chances = relaxed_chances(tree, negated, len(circuit.leaves.chance), budget())
        sides.append(dissociated(tree, negated, chances, method, steps, np.zeros(len(chances)), budget()))
    return yes(sides[0]), no(sides[1])


def truth(formula):
    return float(brute_force([formula])[0])


def steps_to_close(formula, method):
    tree, steps = Tree(0, Formulas(circuit_of(formula), budget()), strategy_for(method)), 0
    while not tree.is_closed:
        tree.step(1e9)
        steps += 1
    assert tree.bounds.probabilities() == pytest.approx((truth(formula),) * 2, rel=1e-10)
    return steps


def test_the_slides_hard_formula():
    q = 1 - sqrt(0.5)
    assert truth(HARD) == 0.5
    assert first_bounds(HARD) == pytest.approx((1 - (1 - q / 2) ** 2 * (1 - q * q), 1 - 0.75**3))
    # The best models are x1 y1 OR x2 y2 below, and x1 y1 OR y2 OR x2 above.
    lower, upper = first_bounds(HARD, MODEL_BASED, steps=40)
    assert lower == pytest.approx(7 / 16)
    assert upper == pytest.approx(1 - 0.75 * 0.5 * 0.5)
    assert first_bounds(HARD, PROJECTED)[0] == pytest.approx(7 / 16)
    assert first_bounds(HARD, CONDITIONAL)[0] == pytest.approx(7 / 16, rel=1e-3)


@pytest.mark.parametrize("method", ["mb", "sd", "pgd", "cgd"])
def test_the_slides_formulas_decompose(method):
    easy = any_of(all_of(X1, Y1), all_of(X1, Y2), all_of(X2, Y3))
    assert steps_to_close(easy, method) < 12
    assert steps_to_close(HARD, method) < 12


def test_gradient_steps_beat_the_centre_and_random_corners():
    formula = chain(300, 60, 0.25)
    corners, centre, projected, conditional = (
        first_bounds(formula, method) for method in (MODEL_BASED, SYMMETRIC, PROJECTED, CONDITIONAL)
    )
    assert min(projected[0], conditional[0]) > 3 * max(corners[0], centre[0])
    assert projected[1] == conditional[1] == centre[1] < corners[1]


def test_a_self_join_does_not_square_a_row():
    """Copies of x that keep p, in the same AND, would give an upper bound under the truth."""
    x, a, b = Row("x", 0.1), Row("a", 0.01), Row("b", 0.01)
    formula = all_of(any_of(x, a), any_of(x, b))
    lower, upper = first_bounds(formula)
    assert lower == pytest.approx(0.109**2)
    assert lower < truth(formula) < upper < 0.11


def test_a_variable_that_meets_itself_at_both_kinds_of_gate():
    x, (a, b, c) = Row("x", 0.1), (Row(name, 0.01) for name in "abc")
    formula = any_of(all_of(any_of(x, a), any_of(x, b)), all_of(x, c))
    lower, upper = first_bounds(formula)
    assert lower < truth(formula) < upper


@pytest.mark.parametrize(
    "values",
    [[X1, negation(X1)], [Row(f"v{index}", 0.3, "g") for index in range(3)]],
    ids=["both signs", "exclusive group"],
)
def test_exclusive_events_are_not_oblivious_copies(values):
    """As independent copies they give less than the truth under an OR, and more under an AND."""
    likely = [Row(index, 0.9) for index in range(len(values))]
    formula = any_of(*map(all_of, values, likely))
    lower, upper = first_bounds(formula)
    assert lower == pytest.approx(1 - np.prod([1 - 0.9 * truth(value) for value in values]))
    assert lower < truth(formula) <= upper < 1
    opposite = all_of(*map(any_of, values, map(negation, likely)))
    lower, upper = first_bounds(opposite)
    assert lower <= truth(opposite) <= upper


def test_damped_shares_hold_and_are_tight_where_terms_are_unlikely():
    rng = random.Random(0)
    for greatest in (0.01, 0.3, 0.95) * 5:
        shared = [Row(index, rng.random()) for index in range(4)]
        formula = any_of(
            *(
                all_of(Row(f"own{term}", rng.uniform(0, greatest)), negation(all_of(*rng.sample(shared, 2))))
                for term in range(5)
            )
        )
        lower, expected = first_bounds(formula, DAMPED)[0], truth(formula)
        assert (0.98 if greatest == 0.01 else 0) * expected < lower <= expected
