"""Random queries over uncertain rows, against the oracle. fuzz.py says how to run more."""

from tests.oracle import compare
from tests.oracle.fuzz import check_answers, check_examples, truths_of
from tests.oracle.random_queries import any_queries
from tests.oracle.random_safe_queries import mostly_safe_queries


def check_routes(connection, oracle, example, tally):
    for query, truth in truths_of(oracle, example, tally).items():
        check_answers(connection, oracle, query, truth)
        tally[compare.route(connection, query)] += 1


def test_any_query(connection):
    tally = check_examples(connection, any_queries(), 18, check_routes)
    assert tally["uncertain"] > 0.55 * tally["queries"], tally
    assert tally["lineage"] > 0.25 * tally["queries"], tally


def test_mostly_safe_queries(connection):
    tally = check_examples(connection, mostly_safe_queries(), 16, check_routes)
    assert tally["uncertain"] > 0.55 * tally["queries"], tally
    assert tally["safe"] > 0.5 * tally["queries"], tally
