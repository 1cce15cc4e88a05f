"""A threshold or a ranking that hides the probability is answered where the probability itself is too hard."""

import psycopg
import pytest


@pytest.fixture
def hard(db):
    db.execute("""
        SELECT setseed(0);
        CREATE TABLE r AS SELECT x, 0.2 * random() AS p FROM generate_series(1, 60) x;
        CREATE TABLE t AS SELECT y, 0.2 * random() AS p FROM generate_series(1, 60) y;
        CREATE TABLE s AS SELECT z, x, y, 0.1 * z * random() AS p
        FROM generate_series(1, 3) z, generate_series(1, 60) x, generate_series(1, 60) y WHERE random() < 0.4;
        SELECT uncertain_rows(name, prob => 'p') FROM unnest('{r,s,t}'::regclass[]) name;
        CREATE VIEW h AS SELECT z FROM r JOIN s USING (x) JOIN t USING (y)""")
    bounds = db.execute("SELECT z, (prob_bounds(rel_error => 0.02)).* FROM h ORDER BY z").fetchall()
    assert bounds[0][2] < bounds[1][1] < bounds[1][2] < bounds[2][1]
    return bounds


def test_only_the_side_of_a_threshold_is_needed(db, hard):
    between = (hard[0][2] + hard[1][1]) / 2
    assert db.execute("SELECT z FROM h WHERE prob() > %s ORDER BY z", [between]).fetchall() == [(2,), (3,)]
    assert db.execute("SELECT z FROM h WHERE prob() < %s", [between]).fetchall() == [(1,)]
    both = "SELECT z FROM h WHERE prob() > 0.001 AND %s <= prob() AND %s > prob()"
    assert db.execute(both, [between, (hard[1][2] + hard[2][1]) / 2]).fetchall() == [(2,)]


def test_only_the_order_is_needed(db, hard):
    assert db.execute("SELECT z FROM h ORDER BY prob() DESC LIMIT 2").fetchall() == [(3,), (2,)]
    assert db.execute("SELECT z FROM h ORDER BY prob() DESC LIMIT 5 OFFSET 1").fetchall() == [(2,), (1,)]


@pytest.mark.parametrize(
    "query",
    ["SELECT z, prob() AS p FROM h ORDER BY p DESC LIMIT 1", "SELECT z FROM h WHERE prob() > 0.01 ORDER BY prob()"],
)
def test_a_value_that_is_used_must_be_exact(db, hard, query):
    db.execute("SET prdb.work_budget = '0.2s'")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.execute(query)
