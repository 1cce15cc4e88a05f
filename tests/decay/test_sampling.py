import os
from random import Random

import numpy as np
import pytest

from prdb.errors import InvalidArgument, LimitExceeded
from prdb.inference import posterior
from prdb.inference.anytime import sampling
from prdb.inference.anytime.focus import Focus
from prdb.inference.anytime.sampling_rule import count_for_unit_variance, mean_within
from prdb.inference.approximate.goal import Goal
from prdb.inference.model import NO_CONDITION, ImpossibleCondition, Questions, independent
from tests.decay.dnfs import bipartite, formula_of
from tests.inference.formulas import Row, all_of, any_of, brute_force, budget, circuit_of, negation
from tests.inference.models import build, dense, existence

ROUNDS = int(os.environ.get("PRDB_INFERENCE_ROUNDS", "100"))
A, B, C, D = Row("a", 0.2), Row("b", 0.3), Row("c", 0.1), Row("d", 0.6)
RED, GREEN, BLUE = (Row(name, p, "colour") for name, p in [("red", 0.5), ("green", 0.25), ("blue", 0.25)])
RARE = [Row(f"rare{number}", 1e-100) for number in range(3)]

pytestmark = pytest.mark.usefixtures("compiled")


def estimate(formula, goal, given=None, confidence=0.9999, seed=0, method="karp_luby", within=None):
    model = independent(circuit_of(formula, True if given is None else given))
    questions = Questions(np.array([0], np.int32), np.array([NO_CONDITION if given is None else 1], np.int32))
    return sampling.estimates(model, questions, within or budget(), goal, confidence, seed, method)[0]


def truth_of(formula, given=None):
    both, condition = brute_force([all_of(formula, given or True), given or True])
    return float(both / condition) if condition else None


def random_formula(random, rows, depth):
    if depth == 0:
        row = random.choice(rows)
        return negation(row) if random.random() < 0.3 else row
    depths = [depth - 1 if depth == 2 or random.random() < 0.3 else 0 for _ in range(random.randint(1, 4))]
    return (all_of if depth % 2 else any_of)(*(random_formula(random, rows, below) for below in depths))


@pytest.mark.parametrize("method", ["karp_luby", "sample", None])
def test_random_formulas_with_negation_groups_and_conditions(method):
    for seed in range(ROUNDS):
        random = Random(seed)
        rows = [Row(number, random.choice([0, 1, 0.1, 0.2, 0.2, 0.3, 0.5, 0.8])) for number in range(4)]
        rows += [RED, GREEN, BLUE, Row("s", 0.25, "size"), Row("m", 0.125, "size")]
        formula = any_of(*(random_formula(random, rows, random.choice([1, 1, 3])) for _ in range(random.randint(0, 4))))
        given = random_formula(random, rows, 2) if seed % 3 == 0 else None
        goal, truth = random.choice([Goal(0.05), Goal(None, 0.02), Goal(0.05, 0.005)]), truth_of(formula, given)
        if truth is None:
            with pytest.raises(ImpossibleCondition):
                estimate(formula, goal, given, seed=seed, method=method)
        else:
            found = estimate(formula, goal, given, seed=seed, method=method)
            assert abs(found - truth) <= max((goal.rel_error or 0) * truth, goal.abs_error or 0), seed


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        (any_of(all_of(A, B), all_of(B, C), all_of(negation(A), C, RED), all_of(GREEN, D)), None),
        (all_of(any_of(A, B), any_of(negation(B), C), any_of(D, RED)), None),
        (any_of(all_of(A, B), C), any_of(all_of(B, D), all_of(A, BLUE))),
        (all_of(A, C), any_of(A, B, D)),
    ],
    ids=["dnf", "nested", "rejection", "quotient"],
)
@pytest.mark.parametrize("goal", [Goal(0.2), Goal(None, 0.04)], ids=["relative", "absolute"])
def test_the_stated_share_of_seeds_is_within_the_error_and_they_are_not_biased(formula, given, goal):
    truth = truth_of(formula, given)
    found = np.array([estimate(formula, goal, given, confidence=0.8, seed=seed) for seed in range(ROUNDS)])
    assert np.mean(abs(found - truth) <= (goal.abs_error or goal.rel_error * truth)) >= 0.8
    assert abs(found.mean() - truth) < 4.5 * found.std() / ROUNDS**0.5


@pytest.mark.parametrize(("mean", "height"), [(0.5, 1), (0.02, 1), (0.3, 0.31)])
def test_the_rule_covers_and_its_length_follows_the_variance(mean, height):
    random, drawn = np.random.default_rng(1), []

    def source(wanted):
        drawn.append(int(wanted) + 1)
        return height * (random.random(drawn[-1]) < mean / height)

    found = np.array([mean_within(source, 0.1, 0, 0.05) for _ in range(100)])
    assert np.mean(abs(found - mean) <= 0.1 * mean) >= 0.95
    optimal = count_for_unit_variance(0.1, 0.05) * max(height / mean - 1, 0.1 / mean)
    assert optimal < sum(drawn) / 100 < 4 * optimal


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        (any_of(all_of(RARE[0], RARE[1], A), all_of(RARE[0], RARE[1], B), all_of(RARE[1], RARE[2])), None),
        (all_of(negation(Row("x", 1 - 2**-40, "g")), negation(Row("y", 2**-41, "g"))), None),
        (all_of(RARE[0], any_of(A, B)), None),
        (any_of(A, RARE[0]), any_of(RARE[0], all_of(RARE[1], B))),
        (all_of(RARE[0], A), any_of(A, B)),
    ],
)
def test_rare_answers_and_rare_conditions(formula, given):
    assert estimate(formula, Goal(0.03), given) == pytest.approx(truth_of(formula, given), rel=0.03, abs=0)


def test_impossible_answers_are_zero():
    assert estimate(all_of(negation(RED), negation(GREEN), negation(BLUE)), Goal(0.1)) == 0
    assert estimate(all_of(any_of(RED, GREEN), any_of(BLUE, all_of(A, BLUE))), Goal(0.1)) == 0


def test_a_seed_gives_one_result_on_any_number_of_cores(use_cores):
    formula, found = formula_of(bipartite(300, 25, 0.2, 0.4)), []
    for count in (1, 2, 3):
        use_cores(count)
        found.append([estimate(formula, Goal(0.05), seed=seed) for seed in (1, -1)])
    assert found[0] == found[1] == found[2]
    assert found[0][0] != found[0][1]


def test_the_cheaper_method_answers():
    sparse, dense = formula_of(bipartite(2000, 400, 0.15, 0.15)), formula_of(bipartite(1500, 40, 0.1, 0.5, least=0.4))
    assert len({estimate(sparse, Goal(0.01), seed=seed, method=None) for seed in (1, 2)}) == 1
    first, again, other = (estimate(dense, Goal(None, 0.015), None, 0.9, seed, None) for seed in (1, 1, 2))
    assert first == again != other
    assert first == pytest.approx(other, abs=0.03)


def test_a_hard_condition_leaves_sampling_its_turn():
    given = formula_of(bipartite(900, 60, 0.2, 0.3))
    raced, plain = (estimate(all_of(given, A), Goal(None, 0.02), given, method=method) for method in (None, "sample"))
    assert [raced, plain] == pytest.approx([A.p, A.p], abs=0.02)


def test_what_cannot_be_sampled_is_left_to_the_bounds():
    formula = all_of(any_of(RARE[0], RARE[1]), any_of(RARE[1], RARE[2]))
    assert estimate(formula, Goal(0.01), method=None) == pytest.approx(1e-100, rel=0.01, abs=0)
    with pytest.raises(LimitExceeded, match="too hard"):
        estimate(formula, Goal(0.01), within=budget(seconds=0.02))
    with pytest.raises(LimitExceeded, match="too hard"):
        estimate(formula, Goal(0.01, None, 0.02))


def test_dismissed_answers_are_not_sampled():
    model = independent(circuit_of(formula_of(bipartite(1500, 40, 0.1, 0.5, least=0.4)), Row("sure", 0.99)))
    questions = Questions(np.arange(2, dtype=np.int32), np.full(2, NO_CONDITION, np.int32))
    found = sampling.estimates(model, questions, budget(), Goal(1e-6), 0.99, 0, focus=Focus(top=1))
    assert found[0] < found[1] == pytest.approx(0.99)


def test_bad_arguments():
    with pytest.raises(InvalidArgument, match="confidence"):
        estimate(A, Goal(0.1), confidence=float("nan"))
    with pytest.raises(InvalidArgument, match='"mb"'):
        estimate(A, Goal(0.1), method="mb")


@pytest.mark.parametrize("method", ["karp_luby", None])
def test_answers_that_a_factor_ties_get_certain_bounds(method):
    factor = dense([existence(A), existence(B)], [1, 9, 9, 1])
    model, questions = build([factor], questions=[all_of(A, B), any_of(all_of(C, D), RED), C], given=[None, None, B])
    found = sampling.estimates(model, questions, budget(), Goal(0.02), 0.9999, 0, method)
    assert found == pytest.approx(posterior.probabilities(model, questions, budget()), rel=0.02)
