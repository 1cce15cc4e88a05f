"""Sampling on two cores, inside PostgreSQL."""

import threading

import pytest
from psycopg import errors

JOIN = "FROM r JOIN s USING (x) JOIN t USING (y)"
QUICK = f"SELECT prob(rel_error => 0.02, confidence => 0.99, method => 'karp_luby') {JOIN}"
SLOW = QUICK.replace("0.02", "0.00001")


@pytest.fixture
def dense(db):
    db.execute("""
        CREATE TABLE r AS SELECT x, 0.1::float8 AS p FROM generate_series(1, 40) AS x;
        CREATE TABLE t AS SELECT y, 0.1::float8 AS p FROM generate_series(1, 40) AS y;
        CREATE TABLE s AS SELECT x, y, 0.01 + x * y % 7 / 100.0 AS p FROM r, t WHERE hashint4(100 * x + y) > 0;
        SELECT uncertain_rows(name, prob => 'p') FROM unnest('{r, s, t}'::regclass[]) AS name;
        SET prdb.cores = 2""")
    return db


def test_one_result_on_one_core_and_two_also_after_a_cancel(dense):
    first = dense.execute(QUICK).fetchone()
    with pytest.raises(errors.QueryCanceled):
        dense.execute(f"SET LOCAL statement_timeout = '200ms'; {SLOW}")
    assert dense.execute(QUICK).fetchone() == first
    dense.execute("SET prdb.cores = 1")
    assert dense.execute(QUICK).fetchone() == first


def test_ending_a_backend_that_has_a_helper_does_not_crash_the_server(dense, connect):
    other = connect()
    dense.execute(QUICK)
    timer = threading.Timer(0.2, other.execute, ["SELECT pg_terminate_backend(%s, 5000)", [dense.info.backend_pid]])
    timer.start()
    with pytest.raises(errors.AdminShutdown):
        dense.execute(SLOW)
    timer.join()
    assert other.execute("SELECT pg_sleep(0.2), 1").fetchone()[1] == 1
