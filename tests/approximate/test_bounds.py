from fractions import Fraction

import numpy as np
import pytest

from prdb.errors import Contradiction
from prdb.inference import posterior
from prdb.inference.approximate import mini_bucket
from prdb.inference.approximate.conditions import network_of
from prdb.inference.approximate.goal import Goal
from prdb.inference.approximate.marginal_bounds import MarginalBounds
from prdb.inference.graphical.junction_tree import TooWide
from prdb.inference.model import ImpossibleCondition, Inconsistent
from tests.approximate.cases import grid, loopy_case, mixed_case, pair
from tests.inference.formulas import Row, all_of, any_of, budget, negation
from tests.inference.models import build

ROUNDING = Fraction(1, 10**12)


@pytest.fixture
def without_exact(monkeypatch):
    def refuse(*_):
        raise TooWide("")

    monkeypatch.setattr(posterior, "probabilities", refuse)


def contains(lower, upper, truth):
    """As the search will widen them."""
    return lower * (1 - ROUNDING) - 1e-307 <= truth <= upper * (1 + ROUNDING) + 1e-307


def marginal_bounds(model, questions):
    network, events = network_of(model, questions, np.arange(len(questions.roots)), budget())
    return MarginalBounds(network, events, budget()), np.flatnonzero(events > 1)


@pytest.mark.parametrize("extreme", [False, True])
@pytest.mark.parametrize("make", [mixed_case, loopy_case])
def test_every_step_contains_the_truth(both_modes, make, extreme):
    for seed in range(20 if both_modes == "compiled" else 1):
        model, questions, truth = make(seed, extreme)
        bounds, asked = marginal_bounds(model, questions)
        for allowance in (0, 2, 7, 40, 500):
            for question, lower, upper in zip(asked, *bounds.by_walks(asked, allowance), strict=True):
                assert contains(lower, upper, truth[question]), (seed, question, allowance)
        for question in asked:
            for cells in (2, 8, 16, 1 << 20):
                for lower, upper in bounds.by_mini_buckets(question, cells):
                    assert contains(lower, upper, truth[question]), (seed, question, cells)
            assert upper - lower <= 1e-8 * upper + 1e-300


@pytest.mark.parametrize("exact", [True, False])
def test_narrow_models_close(compiled, request, exact):
    if not exact:
        request.getfixturevalue("without_exact")
    for seed in range(5):
        for model, questions, truth in (mixed_case(seed, False), loopy_case(seed, False)):
            lower, upper = mini_bucket.bounds(model, questions, budget(), Goal())
            assert all(low <= value <= high for low, value, high in zip(lower, truth, upper, strict=True))
            assert (Goal().is_met(lower, upper) | (upper <= 1e-307)).all()


def test_larger_cliques_and_tuning_tighten(compiled):
    rows, factors = grid(7, 0.5)
    model, questions = build(factors, [], [rows[24]])
    bounds, _ = marginal_bounds(model, questions)
    gaps = [np.diff(list(bounds.by_mini_buckets(0, cells))[-1])[0] for cells in (8, 64, 4096)]
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[1] < 0.5


def test_lower_bounds_survive_zeros(compiled):
    rows, factors = grid(6, 0, table=[1, 1, 1, 0])
    model, questions = build(factors, [], [rows[14]])
    lower, upper = list(marginal_bounds(model, questions)[0].by_mini_buckets(0, 16))[-1]
    assert 0 < lower <= posterior.probabilities(model, questions, budget())[0] <= upper < 1


def test_walks_close_on_a_weak_grid(compiled):
    rows, factors = grid(10, 0.1)
    model, questions = build(factors, [], [*rows, all_of(rows[44], rows[45])], [rows[0]] * 101)
    truth = posterior.probabilities(model, questions, budget())
    bounds, asked = marginal_bounds(model, questions)
    lower, upper = bounds.by_walks(asked, 2000)
    assert (lower <= truth[asked]).all() and (truth[asked] <= upper).all()
    assert (upper - lower).max() < 1e-3


def test_all_marginals_of_a_wide_grid(compiled):
    rows, factors = grid(40, 0.1, field=0)
    goal = Goal(abs_error=1e-3)
    lower, upper = mini_bucket.bounds(*build(factors, [], rows), budget(), goal)
    assert goal.is_met(lower, upper).all()
    assert (lower <= 0.5).all() and (upper >= 0.5).all()


def test_a_wide_disjunction_over_a_grid(compiled, without_exact):
    rows, factors = grid(14, 0.05)
    question = any_of(*(all_of(rows[at], rows[at + 1]) for at in range(0, len(rows), 2)))
    lower, _ = mini_bucket.bounds(*build(factors, [], [question]), budget(), Goal(rel_error=1e-6))
    assert lower[0] > 1 - 2e-6


@pytest.mark.parametrize(
    ("goal", "within"),
    [
        (Goal(seconds=0), {}),
        (Goal(seconds=0.2), {}),
        (Goal(), {"seconds": 0.2}),
        (Goal(seconds=0.5), {"memory_bytes": 1 << 20}),
    ],
)
def test_running_out_returns_what_was_reached(compiled, goal, within):
    rows, factors = grid(30, 1.0, field=0)
    lower, upper = mini_bucket.bounds(*build(factors, [], rows), budget(**within), goal)
    assert (lower <= 0.5).all() and (upper >= 0.5).all()


def test_a_narrow_component_closes_beside_a_wide_one(compiled):
    rows, factors = grid(45, 1.0)
    one, other = Row("one", 0.5), Row("other", 0.5)
    model, questions = build([*factors, pair(one, other, [0, 1, 1, 1])], [], [rows[820], one])
    search = mini_bucket._Search(model, questions, budget(), Goal())

    def stop_once_closed():
        if not search.is_open[1]:
            raise KeyboardInterrupt

    search.budget.check_interrupts = stop_once_closed
    with pytest.raises(KeyboardInterrupt):
        search.run()
    assert Goal().is_met(search.lower, search.upper).tolist() == [False, True]
    assert search.lower[1] <= 2 / 3 <= search.upper[1]


def test_contradictions_are_errors(compiled):
    a, b, c = (Row(name, 0.5) for name in "abc")
    with pytest.raises(Inconsistent):
        odd_cycle = [pair(*ends, [0, 1, 1, 0]) for ends in ((a, b), (b, c), (c, a))]
        mini_bucket.bounds(*build(odd_cycle, [], [a]), budget(), Goal())
    with pytest.raises(ImpossibleCondition) as error:
        mini_bucket.bounds(*build([], [a], [b, b], [None, negation(a)]), budget(), Goal())
    assert error.value.question == 1


def test_a_wide_contradiction_is_an_error(compiled):
    rows, factors = grid(40, 0, table=[1, 0, 0, 1])
    with pytest.raises(Contradiction):
        mini_bucket.bounds(*build([*factors, pair(rows[0], rows[1], [0, 1, 1, 0])], [], rows[:2]), budget(), Goal())


def test_a_cancellation_passes_through(compiled):
    def cancel():
        raise KeyboardInterrupt

    rows, factors = grid(30, 1.0)
    with pytest.raises(KeyboardInterrupt):
        mini_bucket.bounds(*build(factors, [], rows), budget(check_interrupts=cancel), Goal())


def test_either_error_meets_a_goal():
    lower, upper = np.array([0.0, 0.001, 0.5, 0.5]), np.array([0.0, 0.002, 0.55, 0.9])
    assert Goal(rel_error=0.1, abs_error=0.001).is_met(lower, upper).tolist() == [True, True, True, False]
    assert Goal(abs_error=0.001).is_met(lower, upper).tolist() == [True, True, False, False]
    assert Goal().is_met(lower, upper).tolist() == [True, False, False, False]
