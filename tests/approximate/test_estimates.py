from itertools import combinations, pairwise
from random import Random

import numpy as np
import pytest

from prdb.errors import LimitExceeded
from prdb.inference import posterior
from prdb.inference.approximate import belief, blocks, gibbs
from prdb.inference.model import ImpossibleCondition, Inconsistent
from tests.approximate.cases import grid, loopy_case, mixed_case, pair, solved
from tests.inference.formulas import Row, all_of, any_of, budget, negation
from tests.inference.models import build, cell, dense, existence

EQUAL, DIFFERENT = [1, 0, 0, 1], [0, 1, 1, 0]


def sample(model, questions, within=None, seed=1):
    return gibbs.estimates(model, questions, within or budget(), seed)


def propagate(model, questions, within=None):
    return belief.estimates(model, questions, within or budget())


@pytest.fixture
def small_blocks(monkeypatch):
    """So that small models need several blocks, as wide ones do."""
    monkeypatch.setattr(blocks, "_WHOLE_CELLS", 2)
    monkeypatch.setattr(gibbs, "_FIRST_CELLS", 4)
    monkeypatch.setattr(gibbs, "_LITTLE_WORK", 2e5)


def assert_sampled(model, questions, truth=None):
    truth = posterior.probabilities(model, questions, budget()) if truth is None else np.array(truth, float)
    found = sample(model, questions)
    assert found.converged, found.diagnosis
    assert found.values == pytest.approx(truth, abs=4 * gibbs.GREATEST_ERROR)


def test_belief_propagation_is_exact_on_trees(both_modes):
    for seed in range(15):
        random = Random(seed)
        positions = [cell(f"c{index}", random.randint(2, 3)) for index in range(6)]
        factors = []
        for index in range(1, len(positions)):
            chosen = [random.choice(positions[:index]), positions[index]]
            weights = random.choices([0.0, 1e-300, 1e200, 0.5, 1.0, 3.0, 1.0], k=len(chosen[0]) * len(chosen[1]))
            factors.append(dense(chosen, weights))
        if case := solved(factors, [], [value for values in positions for value in values]):
            found = propagate(case.model, case.questions)
            assert found.converged
            assert found.values == pytest.approx(np.array(case.truth, float), rel=1e-9, abs=1e-300)


def test_many_messages_do_not_underflow(compiled):
    root = Row("root", 0.5)
    factors = [pair(root, Row(f"r{index}", 0.5), [1e-9, 2e-9, 2e-9, 1e-9]) for index in range(2000)]
    factors.append(dense([existence(root)], [0.1, 0.9]))
    assert propagate(*build(factors, [], [root])).values == pytest.approx([0.9])


def test_belief_propagation_is_close_on_a_weak_grid(compiled):
    rows, factors = grid(8, 0.15)
    model, questions = build(factors, [], rows)
    found = propagate(model, questions)
    assert found.converged
    assert found.values == pytest.approx(posterior.probabilities(model, questions, budget()), abs=0.005)


def test_belief_propagation_says_when_it_has_not_converged(compiled):
    random = Random(0)
    rows = [Row(f"r{index}", random.uniform(0.4, 0.6)) for index in range(10)]
    factors = [pair(*ends, random.choice([[9, 1, 1, 9], [1, 9, 9, 1]])) for ends in combinations(rows, 2)]
    found = propagate(*build(factors, [], rows))
    assert not found.converged
    assert "a message changes by" in found.diagnosis
    assert ((found.values >= 0) & (found.values <= 1)).all()


def test_a_hard_rule_over_two_fair_variables(both_modes, small_blocks):
    a, b = Row("a", 0.5), Row("b", 0.5)
    for model in (build([], [any_of(a, b)], [a, b]), build([pair(a, b, [0, 1, 1, 1])], [], [a, b])):
        assert sample(*model).values == pytest.approx([2 / 3, 2 / 3], abs=0.03)
        assert propagate(*model).values == pytest.approx([2 / 3, 2 / 3])


@pytest.mark.parametrize("make", [mixed_case, loopy_case])
def test_gibbs_is_within_its_error_on_random_models(compiled, small_blocks, make):
    for seed in range(15):
        assert_sampled(*make(seed, False))


@pytest.mark.parametrize("table", [EQUAL, DIFFERENT])
def test_gibbs_flips_a_hard_chain_through_a_grid(compiled, small_blocks, table):
    rows, factors = grid(12, 0.05, field=0.05)
    chain = Random(0).sample(rows, 6)
    assert_sampled(*build(factors + [pair(*ends, table) for ends in pairwise(chain)], [], rows))


def test_gibbs_on_a_grid_of_hard_exclusions(compiled, small_blocks, monkeypatch):
    monkeypatch.setattr(blocks, "_CLUSTER_CELLS", 16)
    rows, factors = grid(7, 0, table=[1, 1, 1, 0])
    assert_sampled(*build(factors, [], [*rows[::7], all_of(rows[0], rows[2])]))


def test_each_condition_is_imposed(compiled):
    a, b = Row("a", 0.5), Row("b", 0.5)
    model = build([pair(a, b, [3, 1, 1, 3])], [], [a, a, a], [b, None, negation(b)])
    assert sample(*model).values == pytest.approx([0.75, 0.5, 0.25], abs=0.02)
    assert propagate(*model).values == pytest.approx([0.75, 0.5, 0.25])


def test_one_seed_gives_one_result_under_any_budget(compiled, small_blocks):
    rows, factors = grid(10, 0.1)
    model = build(factors, [], rows)
    first, again, other = sample(*model), sample(*model, budget(500.0)), sample(*model, seed=-2)
    assert first.converged
    assert first.values.tolist() == again.values.tolist() != other.values.tolist()


@pytest.mark.parametrize("table", [[20, 1, 1, 20], EQUAL])
def test_gibbs_says_when_its_chains_stay_apart(compiled, table):
    rows, factors = grid(24, 0, field=0.01, table=table)
    found = sample(*build(factors, [], rows), budget(0.0))
    assert not found.converged
    assert "different modes" in found.diagnosis or "from moving" in found.diagnosis


@pytest.mark.parametrize("method", [sample, propagate])
def test_contradictions_are_errors(compiled, method):
    a, b, c = (Row(name, 0.5) for name in "abc")
    with pytest.raises(Inconsistent):
        method(*build([pair(*ends, DIFFERENT) for ends in combinations((a, b, c), 2)], [], [a]))
    with pytest.raises(ImpossibleCondition) as error:
        method(*build([], [a], [b, b], [None, negation(a)]))
    assert error.value.question == 1


def test_gibbs_refuses_a_wide_contradiction(compiled):
    rows, factors = grid(40, 0, table=EQUAL)
    with pytest.raises(LimitExceeded, match="no possible world"):
        sample(*build([*factors, pair(rows[0], rows[-1], DIFFERENT)], [], rows[:1]), budget(0.1))
