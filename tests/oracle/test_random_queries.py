"""Random databases and queries against the oracle.

PRDB_FUZZ_SCALE multiplies the number of examples, and PRDB_FUZZ_SEED picks other ones:

    PRDB_FUZZ_SCALE=20 PRDB_FUZZ_SEED=7 pytest tests/oracle
"""

import os
import zlib
from collections import Counter

import psycopg
import pytest
from hypothesis import HealthCheck, assume, given, seed, settings

from tests.oracle import compare
from tests.oracle.random_queries import any_queries
from tests.oracle.random_safe_queries import mostly_safe_queries

SCALE = float(os.environ.get("PRDB_FUZZ_SCALE", "1"))
SEED = int(os.environ.get("PRDB_FUZZ_SEED", "0"))
EMPTY_SCHEMA = """
DROP SCHEMA IF EXISTS example CASCADE; CREATE SCHEMA example;
RESET ALL; SET search_path = example, prdb; SET statement_timeout = '60s'; SET jit = off;
"""


@pytest.fixture(scope="module")
def connection(new_database):
    with psycopg.connect(new_database(), autocommit=True, prepare_threshold=None) as connection:
        yield connection


def one_in(n, query):
    return zlib.crc32(query.encode()) % n == 0


def truth_if_runnable(connection, database, query):
    try:
        with compare.reproducible(f"-- in the oracle\n{query};"):
            return compare.truth_of(connection, database, query)
    except psycopg.errors.FeatureNotSupported as error:
        # PostgreSQL cannot run a full join whose equality it has folded away.
        assume("FULL JOIN is only supported" not in str(error))
        raise


def check_example(connection, database, query, tally):
    connection.execute(EMPTY_SCHEMA + database.script())
    truth = truth_if_runnable(connection, database, query)
    uncertain = any(0 < answer.probability < 1 for answer in truth.answers)
    assume(uncertain or tally["failures"] or one_in(2, query))
    compare.check_every_route(connection, query, truth)
    if one_in(7, query):
        for way in (compare.as_view, compare.as_function):
            compare.check_probabilities(connection, query, truth, way)
    tally.update({"examples": 1, "uncertain": uncertain, compare.route(connection, query): 1})


def check_examples(connection, strategy, examples):
    """Until the first failure, dull examples are passed over. After it none is, so that shrinking has a free hand."""
    tally, tried = Counter(), set()

    @seed(SEED)
    @settings(
        max_examples=round(examples * SCALE),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def agrees_with_the_oracle(example):
        database, query = example
        assume(query not in tried or tally["failures"])  # hypothesis repeats a query with small changes of data
        tried.add(query)
        try:
            with compare.reproducible(f"-- To reproduce, in psql:{EMPTY_SCHEMA}{database.script()}"):
                check_example(connection, database, query, tally)
        except (AssertionError, ValueError, psycopg.Error):
            tally["failures"] += 1
            raise

    agrees_with_the_oracle()
    assert tally["uncertain"] > 0.55 * tally["examples"], f"too few examples have an uncertain answer: {tally}"
    return tally


def test_any_query(connection):
    tally = check_examples(connection, any_queries(), 150)
    assert tally["lineage"] > 0.25 * tally["examples"], tally


def test_mostly_safe_queries(connection):
    tally = check_examples(connection, mostly_safe_queries(), 150)
    assert tally["safe"] > 0.5 * tally["examples"], tally
