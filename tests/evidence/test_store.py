import pytest
from psycopg import errors

from tests.evidence.helpers import COLORS, PRIOR, ROWS, answers, exists, observe, refusal, store, value

MORE = """
    CREATE TABLE g (id int PRIMARY KEY, k int, p float8);
    INSERT INTO g VALUES (1, 1, 0.5), (2, 1, 0.3), (3, 2, 0.6), (4, 3, 0.1), (5, 4, 1), (6, 5, 0);
    CREATE TABLE f (id int PRIMARY KEY, size int); INSERT INTO f VALUES (1, NULL), (2, NULL), (3, 7);
    SELECT uncertain_rows('g', prob => 'p', exclusive_by => '{k}'), uncertain_rows('f');
    SELECT uncertain_column('f', 'size', domain => '{1,2,3,4,5,6,7,8,9}');
    SELECT add_factor(ARRAY[rv('f', 1), rv('g', 2)], 't t 4; t f 1; f t 1; f f 2')"""
QUERIES = [
    "SELECT id AS x FROM a",
    "SELECT color AS x FROM b",
    "SELECT 1 AS x FROM a, g",
    "SELECT id AS x FROM g EXCEPT SELECT id FROM a",
    "SELECT id AS x FROM f",
    "SELECT size % 3 AS x FROM f WHERE size > 2",
    "SELECT g.k AS x FROM g LEFT JOIN a USING (id), b WHERE color = 'blue' OR a.id IS NULL",
    """SELECT a.id AS x FROM a, f f1, f f2
       WHERE f1.id < f2.id AND f1.size = f2.size AND NOT EXISTS (SELECT FROM g WHERE k = a.id)""",
]
EVERYTHING = [ROWS, "SELECT id, color, prob() FROM b", "SELECT id, prob() FROM g", "SELECT id, size, prob() FROM f"]
FACTOR_COUNT = "SELECT count(*) FROM prdb.factor"


def test_stored_rows_exist_exactly_where_the_query_returns_them(chain):
    chain.execute(MORE)
    before = [answers(chain, query).expected for query in EVERYTHING]
    for query in QUERIES:
        expected = answers(chain, f"SELECT x, prob() FROM ({query}) AS q").expected
        store(chain, "kept", query)
        assert value(chain, "SELECT count(*) FROM kept") == len(expected)
        assert answers(chain, "SELECT x, prob() FROM kept") == expected
        assert answers(chain, f"SELECT x, prob() FROM kept JOIN ({query}) AS q USING (x)") == expected
        assert [answers(chain, query) for query in EVERYTHING] == before
        assert value(chain, "SELECT max(arity) FROM prdb.factor") <= 4
        chain.execute("DROP TABLE kept")
        assert value(chain, FACTOR_COUNT) == 2


def test_evidence_flows_both_ways(chain):
    store(chain, "red", "SELECT id FROM b WHERE color = 'red'")
    store(chain, "again", "SELECT * FROM red")
    observe(chain, "first", f"SELECT {exists('a', 1)}")
    assert answers(chain, "SELECT id, prob() FROM again") == {"x": 0.9, "y": 1}
    observe(chain, "not red", "SELECT NOT EXISTS (SELECT FROM again WHERE id = 'x')")
    assert answers(chain, COLORS) == {"blue": 1}


def test_stored_rows_can_be_deleted_but_their_sources_cannot(chain):
    chain.execute(MORE)
    store(chain, "kept", "SELECT a.id FROM a, g, b WHERE color = 'blue' AND g.id <> a.id")
    expected = answers(chain, "SELECT id, prob() FROM kept WHERE id = 2").expected
    with pytest.raises(errors.IntegrityError):
        chain.execute("DELETE FROM a WHERE id = 2")
    chain.execute("DELETE FROM kept WHERE id = 1; UPDATE kept SET prdb_id = DEFAULT; INSERT INTO kept VALUES (9)")
    assert answers(chain, "SELECT id, prob() FROM kept") == expected | {9: 1}
    chain.execute("TRUNCATE kept")
    assert value(chain, FACTOR_COUNT) == 2
    assert answers(chain, ROWS) == PRIOR


def test_a_row_whose_own_factor_is_dropped_simply_exists(chain):
    chain.execute(MORE)
    store(chain, "kept", "SELECT FROM a, g")
    chain.execute("SELECT drop_factor(max(fid)) FROM prdb.factor")
    assert answers(chain, "SELECT id, prob() FROM a, kept") == PRIOR


def test_a_temporary_table_of_the_same_name_is_left_alone(chain):
    chain.execute("CREATE TEMP TABLE kept (id int, other bigint)")
    store(chain, "kept", "SELECT id FROM a")
    assert answers(chain, "SELECT id, prob() FROM public.kept") == PRIOR
    assert value(chain, "SELECT count(*) FROM kept") == 0


def test_columns_keep_their_names_and_types(chain):
    store(chain, '"Odd name"', """SELECT id::numeric(4, 1) AS "a b", 'x'::varchar(3) COLLATE "POSIX" AS c FROM a""")
    assert value(chain, """SELECT prdb.column_list('"Odd name"'::regclass, '%s %s')""") == (
        '"a b" numeric(4,1), c character varying(3) COLLATE "POSIX", prdb_id bigint'
    )
    store(chain, "whether", "SELECT FROM a")
    store(chain, "nothing", "SELECT id FROM a EXCEPT SELECT id FROM a")
    assert value(chain, "SELECT prob() FROM whether") == pytest.approx(0.6)
    assert value(chain, "SELECT count(*) FROM nothing") == 0


def test_what_cannot_be_stored_is_refused(chain):
    chain.execute("CREATE TABLE keyless AS SELECT 0.5 AS p; SELECT uncertain_rows('keyless', prob => 'p')")
    for name, query, error, words in [
        ("kept", "SELECT p FROM keyless", errors.FeatureNotSupported, '"keyless" needs a primary key'),
        ("kept", ROWS, errors.GroupingError, "marker"),
        ("kept", "SELECT id, id FROM a", errors.DuplicateColumn, '"id"'),
        ("kept", "SELECT 1 / (id - 2) FROM a", errors.DivisionByZero, "zero"),
        ("b", "SELECT id FROM a", errors.DuplicateTable, '"b"'),
        ("x; DROP TABLE a", "SELECT id FROM a", errors.InvalidParameterValue, "identifier"),
    ]:
        assert words in refusal(chain, error, "SELECT store(%s, %s)", name, query)
    assert value(chain, "SELECT to_regclass('kept')") is None
