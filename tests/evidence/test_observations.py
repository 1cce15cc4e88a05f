import pytest
from psycopg import errors

from tests.evidence.helpers import COLORS, GIVEN_RED, PRIOR, ROWS, X_IS_RED, answers, exists, observe, refusal, value

ANY_ROW = "SELECT true FROM a UNION VALUES (false) ORDER BY 1"
LEFT_BEHIND = """
    SELECT (SELECT count(*) FROM prdb.observation) + (SELECT count(*) FROM prdb.declaration WHERE observed)
         + (SELECT count(*) FROM pg_class WHERE relname ~ '^observation_[0-9a-f]{32}$')
         + (SELECT count(*) FROM pg_proc WHERE proname ~ '^observation_[0-9a-f]{32}$')"""


def test_an_observation_conditions_everybody_until_it_is_forgotten(chain, connect):
    observe(chain, "it's red", X_IS_RED + "; -- seen")
    other = connect()
    other.execute("SET default_transaction_read_only = on")
    assert answers(other, ROWS) == GIVEN_RED
    assert answers(other, COLORS) == {"red": 1}
    name, query, tables = chain.execute("SELECT name, query, tables::text FROM observations").fetchone()
    assert (name, tables) == ("it's red", "{b}")
    assert chain.execute(query).fetchall() == [(None,)]
    chain.execute("SELECT forget('it''s red')")
    assert answers(other, ROWS) == PRIOR
    assert value(chain, LEFT_BEHIND) == 0


def test_it_holds_where_any_row_is_true_and_follows_writes(chain):
    observe(chain, "some", "SELECT nullif(id, 3) > 0 FROM a")
    assert answers(chain, ROWS) == {1: 0.5 / 0.6, 2: 0.2 / 0.6}
    chain.execute("INSERT INTO a VALUES (3, 0.5), (4, 0.5)")
    assert answers(chain, ROWS) == {1: 0.5 / 0.8, 2: 0.2 / 0.8, 3: 0.5, 4: 0.5 / 0.8}


def test_observations_lead_to_one_another_and_through_groups_without_a_key(db):
    db.execute("""
        CREATE TABLE g AS SELECT id, id / 2 AS k, 0.5::float8 AS p FROM generate_series(0, 5) AS id;
        SELECT uncertain_rows('g', prob => 'p', exclusive_by => '{k}')""")
    for first in [1, 3]:
        observe(db, f"link {first}", f"SELECT ({exists('g', first)}) = ({exists('g', first + 1)})")
    observe(db, "end", f"SELECT {exists('g', 4)}")
    assert answers(db, "SELECT id, prob() FROM g WHERE id < 2") == {0: 1}


def test_two_contradictory_observations_among_fifty_are_named(db):
    db.execute("""
        CREATE TABLE a AS SELECT id, 0.5::float8 AS p FROM generate_series(0, 60) AS id;
        ALTER TABLE a ADD PRIMARY KEY (id);
        SELECT uncertain_rows('a', prob => 'p');
        SELECT observe('or ' || id, format('SELECT true FROM a WHERE id IN (%s, %s)', id, id + 1))
        FROM a WHERE id < 48""")
    observe(db, "there", f"SELECT {exists('a', 20)}")
    observe(db, "gone", f"SELECT NOT ({exists('a', 20)})")
    message = refusal(db, errors.DataException, "SELECT prob() FROM a WHERE id = 0")
    assert message.startswith('observations "gone" and "there" contradict each other') and "a(20)" in message
    assert value(db, "SELECT prob() FROM a WHERE id = 60") == 0.5
    assert db.execute("SELECT factors, observations, rows FROM check_model()").fetchall() == [
        ([], ["gone", "there"], ["a(20)"])
    ]


def test_check_model_lists_each_contradiction(chain):
    assert chain.execute("SELECT * FROM check_model()").fetchall() == []
    observe(chain, "second", f"SELECT {exists('a', 2)}")
    observe(chain, "red", X_IS_RED)
    observe(chain, "ratio", "SELECT 1 / (id - 5) < 1 FROM a")
    chain.execute("DELETE FROM a WHERE id = 2; SELECT set_factor(1, 't blue 1; f red 1')")
    found = "SELECT factors, observations FROM check_model() ORDER BY observations"
    assert chain.execute(found).fetchall() == [([1], ["ratio", "red"]), ([], ["second"])]
    chain.execute("INSERT INTO a VALUES (5, 0.5)")
    assert chain.execute(found).fetchall() == [([], ["ratio"]), ([], ["second"])]
    assert 'observation "ratio" cannot be evaluated' in refusal(chain, errors.DivisionByZero, ROWS)


def test_an_unrelated_table_does_not_evaluate_it(chain):
    observe(chain, "ratio", "SELECT 1 / (id - 5) < 1 FROM a")
    chain.execute("""
        INSERT INTO a VALUES (5, 0.5);
        CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (1); SELECT uncertain_rows('c');
        SELECT add_factor(ARRAY[rv('c', 1)], 't 1; f 3')""")
    assert value(chain, "SELECT prob() FROM c") == 0.25


def test_a_slow_observation_can_be_cancelled(chain):
    observe(chain, "slow", "SELECT id < (SELECT count(*) FROM (SELECT generate_series(1, 1e12)) AS many) FROM a")
    refusal(chain, errors.QueryCanceled, f"SET LOCAL statement_timeout = '300ms'; {ROWS}")
    chain.execute("SELECT forget('slow')")
    observe(chain, "red", X_IS_RED)
    assert answers(chain, ROWS) == GIVEN_RED


def test_a_snapshot_that_holds_a_forgotten_observation_is_told_to_retry(chain, connect):
    observe(chain, "stays", ANY_ROW)
    observe(chain, "goes", ANY_ROW)
    other = connect()
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    chain.execute("SELECT forget('goes')")
    assert '"goes"' in refusal(other, errors.SerializationFailure, ROWS)


def test_observations_go_with_the_extension(chain):
    observe(chain, "red", X_IS_RED)
    chain.execute("DROP EXTENSION prdb CASCADE; DROP TABLE a, b")
    assert value(chain, "SELECT count(*) FROM pg_class WHERE relname ~ '^observation'") == 0


def test_bad_observations_are_refused_and_leave_nothing(chain):
    chain.execute("CREATE VIEW chances AS SELECT id, prob() FROM a; CREATE TEMP TABLE scratch (x bool)")
    for query, error, words in [
        ("SELECT FROM WHERE", errors.SyntaxError, "syntax"),
        ("SELECT true FROM nowhere", errors.UndefinedTable, "nowhere"),
        ("SELECT id FROM a", errors.InvalidParameterValue, "(integer)"),
        ("SELECT true, true", errors.InvalidParameterValue, "one Boolean column"),
        ("SELECT prob() > 0.5 FROM a", errors.GroupingError, "marker"),
        ("SELECT (SELECT prob() FROM a) > 0.5", errors.GroupingError, "marker"),
        ("SELECT prob > 0.5 FROM chances", errors.GroupingError, "chances"),
        ("SELECT random() < p FROM a", errors.FeatureNotSupported, "volatile"),
        ("SELECT x FROM scratch, a", errors.FeatureNotSupported, "temporary"),
        ("DELETE FROM a RETURNING true", errors.FeatureNotSupported, "SELECT"),
        (None, errors.NullValueNotAllowed, "null"),
    ]:
        assert words in refusal(chain, error, "SELECT observe('bad', %s)", query)
    assert value(chain, LEFT_BEHIND) == 0
    observe(chain, "once", ANY_ROW)
    assert "once" in refusal(chain, errors.DuplicateObject, "SELECT observe('once', 'SELECT true')")
    assert "never" in refusal(chain, errors.UndefinedObject, "SELECT forget('never')")


def test_it_follows_renames_and_guards_drops(chain):
    observe(chain, "red", f"{X_IS_RED} AND EXISTS (SELECT FROM a WHERE id = 2)")
    chain.execute("ALTER TABLE b RENAME color TO hue; ALTER TABLE b RENAME TO paint")
    assert answers(chain, ROWS) == {1: 9 / 11, 2: 1}
    assert "paint" in value(chain, "SELECT query FROM observations")
    refusal(chain, errors.DependentObjectsStillExist, "DROP TABLE paint")
    chain.execute("SELECT drop_factor(1); DROP TABLE paint CASCADE")
    assert answers(chain, ROWS) == PRIOR
    assert value(chain, LEFT_BEHIND) == 0


def test_it_follows_later_declarations_and_replaced_views(chain):
    chain.execute("""
        CREATE TABLE c (id int PRIMARY KEY, p float8); INSERT INTO c VALUES (1, 0.5), (2, 0.5);
        CREATE VIEW seen AS SELECT id FROM c; CREATE VIEW chances AS SELECT id, prob() FROM c""")
    observe(chain, "some", "SELECT true FROM seen")
    chain.execute("SELECT uncertain_rows('c', prob => 'p')")
    assert answers(chain, "TABLE chances") == {1: 2 / 3, 2: 2 / 3}
    chain.execute("CREATE OR REPLACE VIEW seen AS SELECT id FROM a")
    assert answers(chain, "TABLE chances") == {1: 0.5, 2: 0.5}
    assert answers(chain, ROWS) == {1: 0.5 / 0.6, 2: 0.2 / 0.6}


def test_it_keeps_the_settings_that_it_was_made_under(db, connect):
    db.execute("""
        CREATE TABLE a (id int PRIMARY KEY, at timestamptz, p float8);
        INSERT INTO a VALUES (1, '2020-01-01 23:00Z', 0.5), (2, '2020-01-02 23:00Z', 0.5);
        SELECT uncertain_rows('a', prob => 'p'); SET TimeZone = 'Asia/Tokyo'""")
    observe(db, "day", "SELECT at::date = '2020-01-02' FROM a")
    other = connect()
    other.execute("SET TimeZone = 'UTC'; SET search_path = ''")
    assert answers(other, "SELECT id, prdb.prob() FROM public.a") == {1: 1, 2: 0.5}


@pytest.mark.parametrize("kind", ["VIEW", "TEMP VIEW", "MATERIALIZED VIEW", "PREPARE"])
def test_plans_follow_a_first_factor_an_observation_and_a_rename(db, connect, kind):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, p float8, wet bool); INSERT INTO t VALUES (1, 0.5, NULL);
        CREATE TABLE u (id int PRIMARY KEY, p float8); INSERT INTO u VALUES (1, 0.5);
        SELECT uncertain_rows('t', prob => 'p'), uncertain_rows('u', prob => 'p'), uncertain_column('t', 'wet')""")
    query = "SELECT id, prob() FROM u WHERE EXISTS (SELECT FROM t WHERE wet)"
    db.execute(f"PREPARE v AS {query}" if kind == "PREPARE" else f"CREATE {kind} v AS {query}")
    changes = [
        ("SELECT", 1 / 8),
        ("SELECT add_factor(ARRAY[rv('t', 1, 'wet')], 't 3; f 1')", 3 / 16),
        ("SELECT observe('u', 'SELECT true FROM u')", 3 / 8),
        ("ALTER TABLE t RENAME wet TO damp", 3 / 8),
        ("SELECT forget('u')", 3 / 16),
    ]
    other = connect()
    for change, expected in changes[:3] if kind == "PREPARE" else changes:
        other.execute(change)
        if kind == "MATERIALIZED VIEW":
            db.execute("REFRESH MATERIALIZED VIEW v")
        assert answers(db, "EXECUTE v" if kind == "PREPARE" else "TABLE v") == {1: expected}
