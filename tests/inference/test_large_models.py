import subprocess
import sys
from itertools import pairwise
from math import exp, sqrt
from random import Random

import numpy as np
import pytest

from prdb.errors import LimitExceeded
from prdb.inference import posterior, worlds
from prdb.inference.graphical.junction_tree import TooWide
from prdb.inference.model import ImpossibleCondition, Inconsistent
from tests.inference.formulas import Row, all_of, any_of, budget, negation
from tests.inference.models import SLOT_NAMES, Factor, build, cell, dense, existence, weight_of, weighted_worlds

pytestmark = pytest.mark.usefixtures("compiled")

ALIKE = [3.0, 1.0, 1.0, 2.0]


def rows(count, p=0.5, name="r"):
    return [Row(f"{name}{index}", p) for index in range(count)]


def tie(a, b, weights=ALIKE):
    return dense([existence(a), existence(b)], weights)


def grid(side):
    cells = rows(side * side)
    across = [(cells[at], cells[at + 1]) for at in range(len(cells)) if (at + 1) % side]
    return cells, [tie(a, b) for a, b in [*across, *zip(cells, cells[side:], strict=False)]]


def solve(*arguments, within=None, **keywords):
    return posterior.probabilities(*build(*arguments, **keywords), within or budget()).tolist()


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


def chain_weight(p, allowed):
    """Of a chain tied by ALIKE, in which row i may have the states flagged in `allowed[i]`, rescaled."""
    forward = np.array([1 - p, p]) * allowed[0]
    for flags in allowed[1:]:
        forward = forward @ np.reshape(ALIKE, (2, 2)) * [1 - p, p] * flags / (3 - 2 * p)
    return forward.sum()


def test_thousands_of_observed_children_do_not_underflow():
    root, children = Row("root", 0.5), rows(2001, 1.0)
    factors = [tie(root, child, [0.5] * 4) for child in children[1:]] + [tie(root, children[0], [0.9, 0.1, 0.1, 0.9])]
    assert solve(factors, [], [root]) == close([0.9])


def test_evidence_that_cancels_out_does_not_underflow_on_the_way():
    root = Row("root", 0.25)
    factors = [dense([existence(root)], weights) for weights in [(1e-10, 1.0)] * 1000 + [(1.0, 1e-10)] * 1000]
    assert solve(factors, [], [root]) == close([0.25])


def test_heavy_weights_do_not_overflow_and_both_tails_are_precise():
    chain = rows(1000)
    factors = [tie(a, b, [1e300, 0, 0, 1e300]) for a, b in pairwise(chain)]
    factors += [dense([existence(row)], [exp(10), exp(10.5)]) for row in chain]
    assert solve(factors, [], [chain[0], negation(chain[-1])]) == close([1, exp(-500)])


def test_a_sparse_function_of_high_arity_stays_sparse():
    options = rows(60)
    table = {tuple(int(at == chosen) for at in range(60)): chosen + 2.0 for chosen in range(-1, 60)}
    found = solve([Factor([*map(existence, options)], table)], [], options, within=budget(memory_bytes=1 << 24))
    assert found == close([(chosen + 2) / sum(table.values()) for chosen in range(60)])


def test_an_observed_effect_of_sixty_causes():
    causes, links = rows(60, 0.1), rows(60, 0.2, "link")
    effect = any_of(*map(all_of, causes, links))
    expected = 0.1 * (1 - 0.8 * 0.98**59) / (1 - 0.98**60)
    assert solve([], [effect], causes) == close([expected] * 60)
    assert solve([], [], causes, [effect] * 60) == close([expected] * 60)


def test_a_wide_or_follows_the_chain_whatever_the_order_of_its_rows():
    chain = rows(3000, 0.001)
    shuffled = Random(1).sample(chain, len(chain))
    none = chain_weight(0.001, [(1, 0)] * 3000) / chain_weight(0.001, [(1, 1)] * 3000)
    found = solve([tie(a, b) for a, b in pairwise(chain)], [], [any_of(*shuffled), negation(any_of(*shuffled))])
    assert found == close([1 - none, none])


def test_joins_of_distant_rows_of_a_chain():
    chain, random = rows(200), Random(2)
    pairs = [random.sample(range(200), 2) for _ in range(500)]
    found = solve([tie(a, b) for a, b in pairwise(chain)], [], [all_of(chain[a], chain[b]) for a, b in pairs])
    weights = [chain_weight(0.5, [(at not in pair, 1) for at in range(200)]) for pair in pairs[::20]]
    assert found[::20] == close((np.array(weights) / chain_weight(0.5, [(1, 1)] * 200)).tolist())


@pytest.mark.parametrize("seed", range(5))
def test_subtrees_of_a_branching_model_give_what_each_question_gets_alone(seed):
    random, nodes = Random(seed), rows(90, 0.4)
    edges = [(nodes[random.randrange(at)], nodes[at]) for at in range(1, 90) if at % 40]
    edges += [random.sample(nodes[:30], 2) for _ in range(5)]
    factors = [tie(a, b, [random.uniform(0.1, 5) for _ in range(4)]) for a, b in edges]
    triples = [random.sample(nodes, 3) for _ in range(300)]
    questions = [any_of(all_of(a, b), negation(c)) for a, b, c in triples]
    assert solve(factors, [], questions)[::15] == close([solve(factors, [], [one])[0] for one in questions[::15]])


def test_filters_on_cells_with_large_domains():
    size, shared = 2000, Row("shared", 0.5)
    cells = [cell(name, size) for name in "ab"]
    factors = [dense([existence(shared), values], [1.0] * size + [0.0, 2.0] * (size // 2)) for values in cells]
    even = [any_of(*values[::2]) for values in cells]
    assert solve(factors, [], [all_of(*even), any_of(*even)], within=budget(memory_bytes=1 << 25)) == close(
        [1 / 8, 3 / 8]
    )


def test_a_lineage_too_wide_for_tables_that_touches_a_small_component():
    left, right, tied = rows(60, 0.01, "left"), rows(60, 0.02, "right"), rows(6)
    factors = [tie(a, b) for a, b in pairwise(tied)]
    product = any_of(*(all_of(a, b) for a in left for b in right))
    listed = weighted_worlds(factors, [])
    all_tied = float(weight_of(all_of(*tied), listed) / weight_of(True, listed))
    expected = 1 - (1 - all_tied) * (1 - (1 - 0.99**60) * (1 - 0.98**60))
    assert solve(factors, [], [any_of(product, all_of(*tied))]) == close([expected])


def test_questions_that_fit_in_no_one_tree_get_a_tree_each():
    causes = rows(42)
    pairs = [(a, b) for at, a in enumerate(causes) for b in causes[:at]]
    effects = rows(len(pairs), name="effect")
    table = [0.9, 0.1] * 3 + [0.5, 0.5]
    factors = [dense([*map(existence, (*pair, effect))], table) for pair, effect in zip(pairs, effects, strict=True)]
    assert solve(factors, [], effects) == close([0.2] * len(effects))


@pytest.mark.parametrize("memory_bytes", [1 << 30, 3 << 19])
@pytest.mark.parametrize("spread", [1, 100])
def test_large_cliques_match_the_whole_joint_table(memory_bytes, spread):
    random = np.random.default_rng(spread)
    sizes = [2, 3, 4, 5, 2, 3, 7, 2, 3, 4, 3]
    cells, factors, logs = [cell(f"c{at}", size) for at, size in enumerate(sizes)], [], np.zeros(sizes)
    for _ in range(30):
        scope = sorted(random.choice(len(sizes), 3, replace=False))
        shape = [size if at in scope else 1 for at, size in enumerate(sizes)]
        table = np.where(random.random(shape) < 0.05, -np.inf, random.uniform(-spread, spread, shape))
        factors.append(dense([cells[at] for at in scope], np.exp(table).ravel().tolist()))
        logs += table
    joint = np.exp(logs - logs.max())
    expected = [joint.take(value, at).sum() / joint.sum() for at, size in enumerate(sizes) for value in range(size)]
    model, questions = build(factors, [], [value for values in cells for value in values])
    found = posterior.probabilities(model, questions, budget(memory_bytes=memory_bytes))
    assert found.tolist() == pytest.approx(expected, rel=1e-9, abs=1e-290)
    best = np.unravel_index(logs.argmax(), sizes)
    likeliest = worlds.most_likely(model, questions, budget(memory_bytes=memory_bytes), SLOT_NAMES)
    assert likeliest.tolist() == [value == best[at] for at, size in enumerate(sizes) for value in range(size)]


def test_conditioning_gives_the_same_answers_in_less_memory():
    cells = rows(20)
    factors = [tie(a, b, [1.1, 1, 0.9, 1.2]) for at, a in enumerate(cells) for b in cells[:at]]
    assert solve(factors, [], cells, within=budget(memory_bytes=1 << 21)) == close(solve(factors, [], cells))


def test_a_wide_grid_is_refused_but_its_answers_are_known_to_be_possible():
    cells, factors = grid(40)
    model, questions = build(factors, [], cells)
    with pytest.raises(TooWide) as caught:
        posterior.probabilities(model, questions, budget())
    assert "prob_bounds" in caught.value.hint
    assert posterior.possible(model, questions, budget()).all()
    assert posterior.contradictions(model, budget()) == []


def test_long_work_is_cancelled_and_budgeted():
    cells, factors = grid(19)
    calls = iter(range(50))

    def check_interrupts():
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solve(factors, [], cells, within=budget(check_interrupts=check_interrupts))
    with pytest.raises(LimitExceeded):
        solve(factors, [], cells, within=budget(seconds=0.05))


def test_two_contradictory_observations_among_fifty_are_named():
    chain, elsewhere = rows(51), Row("elsewhere", 0.3)
    observations = [any_of(a, b) for a, b in pairwise(chain)]
    observations[37] = all_of(negation(chain[12]), negation(chain[13]), chain[37], chain[38])
    with pytest.raises(Inconsistent) as caught:
        solve([], observations, [chain[0]])
    assert (caught.value.factors, caught.value.constraints) == ([], [12, 37])
    assert solve([], observations, [elsewhere]) == close([0.3])


def test_each_contradictory_component_is_listed():
    a, b, c, d, e = rows(5)
    differ = [0, 1, 1, 0]
    factors = [tie(a, b, differ), tie(a, b), tie(b, c, differ), tie(c, a, differ), dense([existence(d)], [1, 0])]
    model, _ = build(factors, [e, d, False])
    found = sorted((error.factors, error.constraints) for error in posterior.contradictions(model, budget()))
    assert found == [([], [2]), ([0, 2, 3], []), ([4], [1])]


def test_a_condition_may_be_too_unlikely_for_a_float_but_not_impossible():
    rare, (a, b) = rows(100, 1e-10, "rare"), rows(2)
    assert solve([], [], [a], [all_of(*rare, any_of(a, b))]) == close([2 / 3])
    with pytest.raises(ImpossibleCondition) as caught:
        solve([tie(a, b, [1, 1, 1, 0])], [], [a, a], [b, all_of(a, b)])
    assert caught.value.question == 1


def test_draws_follow_the_distribution():
    def parts(copy):
        (a, b, lone), values = rows(3, 0.3, f"{copy} "), cell(f"cell {copy}", 3)
        group = [Row("x", 0.2, f"group {copy}"), Row("y", 0.7, f"group {copy}")]
        factors = [tie(a, b), dense([existence(b), values], [1, 2, 3, 9, 0, 1])]
        return factors, [a, b, lone, *values, *group, all_of(a, values[2]), all_of(lone, group[1], negation(b))]

    copies = [parts(copy) for copy in range(3000)]
    factors, formulas = ([item for copy in copies for item in copy[part]] for part in range(2))
    model, questions = build(factors, [], formulas)
    draws = np.array([worlds.sampled(model, questions, budget(), SLOT_NAMES, seed) for seed in range(10)])
    shares = draws.reshape(30_000, -1).mean(axis=0)
    assert shares.tolist() == pytest.approx(solve(copies[0][0], [], copies[0][1]), abs=4.5 * sqrt(0.25 / 30_000))
    assert (draws[0] != draws[1]).any()


def test_a_world_does_not_depend_on_what_else_is_touched():
    cells, factors = grid(7)
    factors = [Factor(factor.positions, dict(zip(factor.table, [1, 2, 2, 1], strict=True))) for factor in factors]
    others = rows(300, name="other")
    more = Random(3).sample(factors + [tie(a, b) for a, b in pairwise(others)], len(factors) + 299)
    constraints = [any_of(*cells[::5])]
    for choose in (worlds.most_likely, lambda *arguments: worlds.sampled(*arguments, 5)):
        alone = choose(*build(factors, constraints, cells), budget(), SLOT_NAMES)
        among = choose(*build(more, constraints, [*others, *reversed(cells)]), budget(), SLOT_NAMES)
        assert among[:299:-1].tolist() == alone.tolist()


def test_a_tiny_model_does_not_load_numba():
    script = """
import sys
from prdb.inference import posterior, worlds
from tests.inference.formulas import Row, all_of, budget
from tests.inference.models import SLOT_NAMES, build, cell, dense, existence
row, values = Row("s", 0.5), cell("b", 2)
model, questions = build([dense([existence(row), values], [0.2, 0.8, 0.9, 0.1])], [], [row, all_of(row, values[0])])
likeliest = worlds.most_likely(model, questions, budget(), SLOT_NAMES)
print(posterior.probabilities(model, questions, budget()).round(9), likeliest)
print("numba" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["[0.5  0.45] [ True  True]", "False"]
