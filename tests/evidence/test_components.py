"""A query gets all of the model that it is connected to, and no more."""

import pytest
from psycopg import errors

from tests.evidence.helpers import COLORS, GIVEN_RED, PRIOR, ROWS, answers, exists, observe, refusal, value

SAME = "t t 1; f f 1"


def test_stored_values_are_evidence(chain):
    assert answers(chain, ROWS) == PRIOR
    assert answers(chain, COLORS) == {"red": 0.55, "blue": 0.45}
    chain.execute("UPDATE b SET color = 'red'")
    with chain.transaction():
        chain.execute("SET TRANSACTION READ ONLY")
        assert answers(chain, ROWS) == GIVEN_RED


def test_a_contradiction_is_named_and_stays_in_its_component(chain):
    chain.execute("UPDATE b SET color = 'green' WHERE id = 'x'")
    for query in [ROWS, COLORS]:
        assert "Factor 1 is on a(1) and b(x).color." in refusal(chain, errors.DataException, query)
    assert answers(chain, f"{ROWS} WHERE id = 2") == {2: 0.2}
    assert chain.execute("SELECT factors, observations, rows FROM check_model('b')").fetchall() == [
        ([1], [], ["a(1)", "b(x).color"])
    ]


@pytest.mark.parametrize("index", ["SELECT", "CREATE INDEX ON g (k)"])
def test_a_path_leads_through_many_exclusive_groups(db, index):
    """Each group has two rows, and its second is tied to the next group's first. One group's key is NULL."""
    db.execute(f"""
        CREATE TABLE g AS SELECT id, nullif(id / 2, 3) AS k, 0.5::float8 AS p FROM generate_series(0, 59) AS id;
        ALTER TABLE g ADD PRIMARY KEY (id); {index};
        SELECT uncertain_rows('g', prob => 'p', exclusive_by => '{{k}}');
        SELECT add_factor(ARRAY[rv('g', id), rv('g', id + 1)], '{SAME}') FROM g WHERE id % 2 = 1 AND id < 59;
        SELECT add_factor(ARRAY[rv('g', 59)], 't 3; f 1')""")
    assert answers(db, "SELECT id, prob() FROM g WHERE id = 0") == {0: 0.75}


def test_overfull_groups_and_their_spellings_are_as_in_the_query(db):
    db.execute("""
        CREATE TABLE g (id int PRIMARY KEY, k numeric, p float8);
        INSERT INTO g VALUES (1, 1.0, 0.3333334), (2, 1.00, 0.3333334), (3, 1, 0.3333334);
        SELECT uncertain_rows('g', prob => 'p', exclusive_by => '{k}');
        SELECT add_factor(ARRAY[rv('g', 2)], 't 2; f 1')""")
    assert answers(db, "SELECT id, prob() FROM g WHERE id = 1") == {1: 0.25}


def test_rows_are_found_by_keys_of_any_type_under_any_settings(db):
    db.execute("""
        CREATE EXTENSION citext;
        CREATE TYPE side AS ENUM ('left', 'right');
        CREATE DOMAIN hand AS side;
        CREATE TABLE odd (a citext, b timestamptz, c interval, d hand, e char(4), f int[], n int,
                          PRIMARY KEY (a, b, c, d, e, f)) PARTITION BY LIST (d);
        CREATE TABLE odd_left PARTITION OF odd FOR VALUES IN ('left');
        INSERT INTO odd VALUES ('Ü "x", {NULL}\\', '2020-03-04 05:06+01', '-1 day 2 hours', 'left', 'ab', '{1,2}', 1),
                               ('NULL', 'infinity', '0', 'left', '', '{}', 2);
        SELECT uncertain_rows('odd');
        SELECT add_factor(array_agg(rv('odd', ROW(a, b, c, d, e, f)) ORDER BY n), 't t 1; t f 2; f t 5') FROM odd;
        SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo'; SET IntervalStyle = sql_standard""")
    assert answers(db, "SELECT n, prob() FROM odd_left WHERE n = 1") == {1: 3 / 8}
    assert (value(db, "SHOW IntervalStyle"), value(db, "SHOW search_path")) == ("sql_standard", '"$user", public, prdb')


def test_equal_values_are_one_value_however_they_are_spelled(db):
    db.execute("""
        CREATE TABLE m (id int PRIMARY KEY, x numeric);
        INSERT INTO m VALUES (1, NULL), (2, 5.000);
        SELECT uncertain_column('m', 'x');
        SELECT add_factor(ARRAY[rv('m', 1, 'x')], '1.0 1; 2 1');
        SELECT add_factor(ARRAY[rv('m', 1, 'x'), rv('m', 2, 'x')], '1.00 5 1; 2.0 5 3; 2.0 6 9')""")
    assert answers(db, "SELECT x, prob() FROM m WHERE id = 1") == {1: 0.25, 2: 0.75}


def test_a_world_is_the_same_whichever_of_its_values_a_query_names(db):
    db.execute("""
        CREATE TABLE g (k int, v int, p float8);
        INSERT INTO g VALUES (1, 1, 0.3), (1, 2, 0.25), (1, 3, 0.25);
        SELECT uncertain_rows('g', prob => 'p', exclusive_by => '{k}')""")
    assert db.execute("SELECT v, most_likely() FROM g WHERE v = 1").fetchall() == [(1, True)]
    for seed in range(4):
        whole = dict(db.execute(f"SELECT v, sampled({seed}) FROM g").fetchall())
        assert whole == {v: value(db, f"SELECT sampled({seed}) FROM g WHERE v = {v}") for v in whole}


def test_a_function_that_is_replaced_is_not_answered_from_the_cache(chain):
    assert answers(chain, ROWS) == PRIOR
    chain.execute("SELECT set_factor(1, 't red 3; f blue 1')")
    assert answers(chain, ROWS) == {1: 0.75, 2: 0.2}


def test_only_the_touched_component_counts_against_the_memory_limit(db):
    db.execute(f"""
        CREATE TABLE c AS SELECT id, 0.5::float8 AS p FROM generate_series(0, 9000) AS id;
        ALTER TABLE c ADD PRIMARY KEY (id);
        SELECT uncertain_rows('c', prob => 'p');
        SELECT add_factors($$SELECT ARRAY[unchecked_rv('c', id), unchecked_rv('c', id + 1)], '{SAME}'::text
                             FROM c WHERE id <> 1 AND id < 9000$$);
        SELECT add_factor(ARRAY[rv('c', 1)], 't 3; f 1'), add_factor(ARRAY[rv('c', 9000)], 't 4; f 1')""")
    assert value(db, "SELECT prob() FROM c WHERE id = 2") == pytest.approx(0.8)
    db.execute("SET prdb.max_memory = '1MB'")
    assert value(db, "SELECT prob() FROM c WHERE id = 0") == pytest.approx(0.75)
    assert "memory" in refusal(db, errors.ProgramLimitExceeded, "SELECT prob() FROM c WHERE id = 2")


def test_a_snapshot_keeps_its_model(chain, connect):
    observe(chain, "first", f"SELECT {exists('a', 2)}")
    other = connect()
    with chain.transaction():
        chain.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert answers(chain, ROWS) == {1: 0.5, 2: 1}
        other.execute("SELECT add_factor(ARRAY[rv('a', 1)], 't 3; f 1')")
        other.execute("UPDATE b SET color = 'red'")
        assert answers(chain, ROWS) == {1: 0.5, 2: 1}
    assert answers(chain, ROWS) == {1: 27 / 29, 2: 1}
