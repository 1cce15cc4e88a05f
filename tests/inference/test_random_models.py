import os
from random import Random

import pytest

from prdb.inference import posterior, worlds
from prdb.inference.graphical import answer, encode_factors, junction_tree, subtrees
from prdb.inference.model import ImpossibleCondition, Inconsistent
from tests.inference.formulas import all_of, budget, holds
from tests.inference.models import SLOT_NAMES, build, random_formula, random_model, weight_of, weighted_worlds

CASES = int(os.environ.get("PRDB_INFERENCE_ROUNDS", "24"))


def refuse(*arguments):
    raise junction_tree.TooWide("on purpose")


@pytest.fixture(params=["default", "subtrees", "decoupled", "selectors", "cutsets"])
def route(request, monkeypatch):
    """Small models would never take the routes that are meant for large ones."""
    if request.param in ("subtrees", "decoupled"):
        share = answer._Solver._share_tree
        monkeypatch.setattr(
            answer._Solver, "_share_tree", lambda *arguments: (share if arguments[2] > 1e99 else refuse)(*arguments)
        )
        monkeypatch.setattr(subtrees, "_BATCH_VARIABLES", 20)
    if request.param == "decoupled":
        monkeypatch.setattr(answer._Solver, "_cut_subtrees", refuse)
    if request.param == "selectors":
        monkeypatch.setattr(encode_factors, "_ALWAYS_DENSE", 0)
        monkeypatch.setattr(encode_factors, "_SELECTOR_PENALTY", 0)
    if request.param == "cutsets":
        monkeypatch.setattr(junction_tree, "_MOST_ROOM", 0.0)
    return request.param


def cases(name):
    for number in range(CASES):
        random = Random(f"{name} {number}")
        rows, factors, constraints = random_model(random, extreme=number % 3 == 0)
        yield random, rows, factors, constraints, weighted_worlds(factors, constraints, rows)


def assert_minimal(error, factors, constraints, rows):
    members = [("factor", factors[i]) for i in error.factors] + [("rule", constraints[i]) for i in error.constraints]

    def has_world(chosen):
        return bool(weighted_worlds(*([m for kind, m in chosen if kind == k] for k in ("factor", "rule")), rows))

    assert not has_world(members)
    assert all(has_world(members[:index] + members[index + 1 :]) for index in range(len(members)))


def test_probabilities_match_the_listed_worlds(both_modes, route):
    for random, rows, factors, constraints, listed in cases(f"{both_modes} {route}"):
        questions = rows + [random_formula(random, rows) for _ in range(random.choice([0, 1, 10]))]
        conditions = [random_formula(random, rows, 1) for _ in range(random.choice([0, 0, 1, 20]))]
        conditions = [condition for condition in conditions if weight_of(condition, listed)]
        given = [random.choice([None, *conditions]) for _ in questions]
        model, asked = build(factors, constraints, questions, given)
        if not listed:
            with pytest.raises(Inconsistent) as caught:
                posterior.probabilities(model, asked, budget())
            assert_minimal(caught.value, factors, constraints, rows)
            assert posterior.contradictions(model, budget())
            continue
        given = [True if condition is None else condition for condition in given]
        expected = [
            float(weight_of(all_of(question, condition), listed) / weight_of(condition, listed))
            for question, condition in zip(questions, given, strict=True)
        ]
        found = posterior.probabilities(model, asked, budget()).tolist()
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-290)
        can_hold = [weight_of(question, listed) > 0 for question in questions]
        assert all(can or p == 0 for can, p in zip(can_hold, found, strict=True))
        assert posterior.possible(model, asked, budget()).tolist() == can_hold
        assert posterior.contradictions(model, budget()) == []


@pytest.mark.parametrize("route", ["default", "selectors", "cutsets"], indirect=True)
def test_worlds_are_right_and_do_not_depend_on_the_order_of_arrival(both_modes, route):
    for random, rows, factors, constraints, listed in cases(f"worlds {both_modes} {route}"):
        condition = random.choice([None, random_formula(random, rows, 1)])
        allowed = {world: weight for world, weight in listed if condition is None or holds(condition, world)}
        model, asked = build(factors, constraints, rows, [condition] * len(rows))
        if not allowed:
            with pytest.raises(ImpossibleCondition if listed else Inconsistent):
                worlds.most_likely(model, asked, budget(), SLOT_NAMES)
            continue
        found = []
        for _ in range(3):
            likeliest = worlds.most_likely(model, asked, budget(), SLOT_NAMES)
            drawn = worlds.sampled(model, asked, budget(), SLOT_NAMES, 7)
            found.append(
                [frozenset(row for row, x in zip(rows, world, strict=True) if x) for world in (likeliest, drawn)]
            )
            for shuffled in (rows, factors, constraints):
                random.shuffle(shuffled)
            model, asked = build(factors, constraints, rows, [condition] * len(rows))
        assert found[0] == found[1] == found[2]
        assert float(allowed[found[0][0]] / max(allowed.values())) == pytest.approx(1, rel=1e-9)
        assert found[0][1] in allowed
