"""Every method of bounds, thresholds and rankings on random queries. fuzz.py says how to run more."""

import zlib

from hypothesis import assume
from hypothesis import strategies as st

from tests.oracle import compare
from tests.oracle.compare_bounds import METHODS, arguments_for, check_goal, check_thresholds, check_top
from tests.oracle.fuzz import check_examples, is_uncertain, truths_of
from tests.oracle.marker_text import condition_of
from tests.oracle.random_graphs import patterns
from tests.oracle.random_models import models
from tests.oracle.random_queries import any_queries
from tests.oracle.random_recursions import recursive_queries

GOALS = [{"abs_error": 0.3}, {"rel_error": 0.5}, {"rel_error": 0.05}, {"abs_error": 0.01}, {"rel_error": 1e-6}]


def check_methods(connection, oracle, example, tally):
    assume(not oracle.contradictory)
    truths = truths_of(oracle, example, tally).items()
    fit = [(query, truth) for query, truth in truths if is_uncertain(truth) and all(a.given for a in truth.answers)]
    for query, truth in fit[:2]:
        check_query(connection, query, truth, zlib.crc32((query + example.database.setup).encode()), tally)


def check_query(connection, query, truth, start, tally):
    for turn, method in enumerate([None, *METHODS], start):
        tally[method] += check_goal(connection, query, truth, method, **GOALS[turn % len(GOALS)])
    hurried = METHODS[start % len(METHODS)]
    compare.check_bounds(connection, query, truth, arguments_for(hurried, timeout="1 microsecond"))
    if truth.columns and not condition_of(query):
        check_thresholds(connection, query, truth, 2)
        check_top(connection, query, truth, limit=1 + start % 3, offset=start % 2)


def test_patterns_in_graphs(connection):
    tally = check_examples(connection, patterns(), 10, check_methods)
    assert all(tally[method] for method in METHODS if method != "mini_bucket"), f"only exact values came: {tally}"


def test_other_queries(connection):
    check_examples(connection, st.one_of(any_queries(), models(conditional=25), recursive_queries()), 5, check_methods)
