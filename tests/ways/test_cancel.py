"""A query that is too hard can be stopped, and its connection goes on working."""

import threading

import pytest
from psycopg import errors

from tests.ways.shop import INDEPENDENT, PAIRS, answers, create_view

HARD = "SELECT prob() FROM r JOIN s USING (x) JOIN t USING (y)"
WAYS = [HARD, "TABLE hard", f"SELECT * FROM prdb.query('{HARD}') AS t(p float8)"]


@pytest.fixture
def dense(shop):
    shop.execute("""
        CREATE TABLE r AS SELECT x, 0.1::float8 AS p FROM generate_series(1, 60) AS x;
        CREATE TABLE t AS SELECT y, 0.1::float8 AS p FROM generate_series(1, 60) AS y;
        CREATE TABLE s AS SELECT x, y, 0.01 + x * y % 7 / 100.0 AS p FROM r, t WHERE hashint4(100 * x + y) > 0;
        SELECT uncertain_rows(name, prob => 'p') FROM unnest('{r, s, t}'::regclass[]) AS name""")
    create_view(shop, "hard", HARD)
    return shop


def test_statement_timeout(dense):
    for query in WAYS:
        with pytest.raises(errors.QueryCanceled) as caught:
            dense.execute(f"SET LOCAL statement_timeout = '700ms'; {query}")
        assert "Traceback" not in str(caught.value)
        assert answers(dense, PAIRS) == INDEPENDENT


def test_cancel(dense):
    timer = threading.Timer(1, dense.cancel)
    timer.start()
    with pytest.raises(errors.QueryCanceled):
        dense.execute(HARD)
    timer.join()
    assert answers(dense, PAIRS) == INDEPENDENT
