import json

from psycopg import errors

from tests.declarations.helpers import answers, refusal, traces, value, version
from tests.factors.helpers import SAME, counts, label_rows, labels, make_rows, tie


def test_keys_of_any_type(db):
    db.execute("CREATE TYPE mood AS ENUM ('sad'); SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo'")
    for columns, stored, spellings, key in [
        ("a bigint", "7", ["7", "'07'", "7::int2"], "{7}"),
        ("a numeric", "1.50", ["1.5", "'1.500'"], "{1.50}"),
        ("a varchar(9)", "'NULL'", ["'NULL'", "'NULL' COLLATE \"POSIX\""], '{"NULL"}'),
        ("a mood", "'sad'", ["'sad'", "'sad'::mood"], "{sad}"),
        ("a int[]", "'{1,2}'", ["ARRAY[1, 2]", "'{1,2}'"], '{"{1,2}"}'),
        (
            "a timestamptz",
            "'2/1/2020 9:00'",
            ["'2/1/2020 9:00'", "'2020-01-02Z'::timestamptz"],
            '{"2020-01-02 00:00:00+00"}',
        ),
        ("a bool, b text", "true, ''", ["(true, '')", """'(t,"")'"""], '{true,""}'),
        ("a date, b text", r"""'2/1/2020', '"a,\'""", [r"""ROW(date '2/1/2020', '"a,\')"""], r'{2020-01-02,"\"a,\\"}'),
    ]:
        db.execute(f"""
            CREATE TABLE t ({columns}, PRIMARY KEY ({"a, b" if "," in columns else "a"}));
            INSERT INTO t VALUES ({stored}); SELECT uncertain_rows('t')""")
        for spelling in spellings:
            assert value(db, f"SELECT (rv('t', {spelling})).key") == key
            db.execute(f"SELECT add_factor(ARRAY[unchecked_rv('t', {spelling})], 't 1')")
        assert db.execute("SELECT DISTINCT (rv).key FROM factor_rv").fetchall() == [(key,)]
        db.execute("DELETE FROM t")
        assert counts(db) == (0, 0, 0)
        db.execute("DROP TABLE t")


def test_equal_functions_are_stored_once_and_unused_ones_go(db):
    make_rows(db)
    forms = [
        "'f 0.2; t 0.8'",
        "'TRUE 8e-1;false .20'",
        "'[[true, 0.8], [false, 0.2]]'",
        """'[["f", 0.2], ["t", 0.8]]'::jsonb""",
    ]
    fids = [value(db, f"SELECT add_factor(ARRAY[rv('t', 1)], {form})") for form in forms]
    assert db.execute("SELECT func FROM func").fetchall() == [([["false", 0.2], ["true", 0.8]],)]
    db.execute(f"SELECT set_factor({fids[0]}, 'f 0; t 1'), set_factor({fids[1]}, '[[true, 1]]'::jsonb)")
    assert counts(db) == (4, 4, 2)
    db.execute(f"SELECT drop_factor({fids[2]}), set_factor({fids[3]}, 't 1')")
    assert counts(db) == (3, 3, 1)
    assert "does not exist" in refusal(db, f"SELECT drop_factor({fids[2]})", errors.UndefinedObject)
    assert "arity of 1" in refusal(db, f"SELECT set_factor({fids[0]}, '{SAME}')", errors.InvalidParameterValue)
    db.execute("SELECT drop_factor(fid) FROM factor; SELECT uncertain_rows('t')")
    assert (counts(db), "trigger" in traces(db)) == ((0, 0, 0), False)


def test_bad_factors_are_named_and_store_nothing(db):
    make_rows(db)
    db.execute("""
        CREATE TABLE plain (id int PRIMARY KEY, c int); CREATE TABLE keyless (id int);
        CREATE TABLE two (a int, b int, c int, PRIMARY KEY (a, b)); CREATE TEMP TABLE tmp (id int PRIMARY KEY);
        INSERT INTO two VALUES (1, 2); INSERT INTO tmp VALUES (1);
        SELECT uncertain_rows('keyless'), uncertain_column('two', 'c'), uncertain_rows('tmp')""")
    before = version(db)
    for variables, function, fault in [
        ("rv('t', 1)", "'t'", "arity of 1"),
        ("rv('t', 1)", "'t -1'", "negative"),
        ("rv('t', 1)", "'t 1; true 2'", "lists (true) twice"),
        ("rv('t', 1)", "'t 0; f 0'", "0 everywhere"),
        ("rv('t', 1)", "'maybe 1'", 'existence of a row of table "t"'),
        ("rv('t', 1)", "NULL::text", "must not be null"),
        ("rv('two', (1, 2), 'c')", "'x 1'", 'column "c" of table "two" cannot take'),
        ("rv('t', 1), unchecked_rv('t', '01')", f"'{SAME}'", 'names row (1) of table "t" twice'),
        ("rv('t', 9)", "'t 1'", 'no row with the key "9"'),
        ("rv('t', 1), unchecked_rv('t', 9)", f"'{SAME}'", 'no row with the key "9"'),
        ("rv('t', NULL)", "'t 1'", "no row with the key NULL"),
        ("rv('two', 1, 'c')", "'1 1'", "primary key is (a, b)"),
        ("rv('two', (1, 2, 3), 'c')", "'1 1'", "primary key is (a, b)"),
        ("rv('two', (1, 2))", "'t 1'", 'rows of table "two" are not declared'),
        ("unchecked_rv('plain', 1, 'c')", "'1 1'", 'column "c" of table "plain" is not declared'),
        ("rv('t', 1, 'nope')", "'1 1'", "does not exist"),
        ("rv('keyless', 1)", "'t 1'", "no primary key"),
        ("rv('t', 1), rv('tmp', 1)", f"'{SAME}'", "temporary"),
        ("NULL", "'t 1'", "must not be null"),
        ("", "'1'", "at least one variable"),
    ]:
        message = refusal(db, f"SELECT add_factor(ARRAY[{variables}]::rv[], {function})", errors.Error)
        assert fault in message
        assert "Traceback" not in message
    assert (counts(db), version(db)) == ((0, 0, 0), before)


def test_the_first_factor_of_a_table_that_is_being_read(db):
    make_rows(db, partitioned=True)
    make_rows(db, "u")
    db.execute("SELECT create_view('v', 'SELECT id, prob() FROM u')")
    db.execute("PREPARE chance AS SELECT prob() FROM u WHERE id = 1")
    assert value(db, "EXECUTE chance") == 1
    before = version(db)
    db.execute("SELECT add_factor(ARRAY[rv('t', id), rv('u', id)], 'f f 3; t t 1') FROM t JOIN u USING (id)")
    first = version(db)
    label_rows(db)
    assert before < first == version(db)
    assert {round(chance, 9) for _, chance in db.execute("TABLE v")} == {0.25}
    assert round(value(db, "EXECUTE chance"), 9) == 0.25
    assert value(db, "SELECT bool_and(tgenabled = 'A') FROM pg_trigger WHERE tgname ~ 'prdb_factors'")


def test_rows_that_the_statement_has_just_inserted(db):
    make_rows(db)
    db.execute("INSERT INTO t VALUES (4), (5) RETURNING add_factor(ARRAY[rv('t', id, 'c')], id || ' 1')")
    db.execute(
        "WITH new AS (INSERT INTO t VALUES (6) RETURNING id) SELECT add_factor(ARRAY[rv('t', id, 'c')], '6 1') FROM new"
    )
    assert labels(db) == {4: 4, 5: 5, 6: 6}


def test_many_at_once(db):
    make_rows(db)
    db.execute("INSERT INTO t SELECT generate_series(101, 1100)")
    query = f"""
        SELECT ARRAY[unchecked_rv('t', id, 'c')], jsonb_build_array(ARRAY[id, 1])::text FROM t UNION ALL
        SELECT ARRAY[unchecked_rv('t', id), unchecked_rv('t', id - 1)], '{SAME}' FROM t WHERE id > 101"""
    assert value(db, "SELECT add_factors(%s)", [query]) == 1004 + 999
    assert counts(db) == (1004 + 2 * 999, 1004 + 999, 1004 + 1)
    assert all(key == label for key, label in labels(db).items())
    assert value(db, "SELECT add_factors('SELECT NULL, NULL WHERE false')") == 0

    arrays = "SELECT add_factors(ARRAY[rv('t', 3), rv('t', 2, 'c'), rv('t', 1)], '%s', '{t x 1, f 1}')"
    assert "do not match" in refusal(db, arrays % "{2,2}", errors.InvalidParameterValue)
    first, second = value(db, arrays % "{2,1}")
    stored = db.execute("SELECT fid, pos, rv::text FROM factor_rv WHERE fid >= %s ORDER BY 1, 2", [first]).fetchall()
    assert stored == [(first, 1, "(t,{3},)"), (first, 2, "(t,{2},c)"), (second, 1, "(t,{1},)")]


def test_names_are_not_positions(db):
    make_rows(db)
    function = json.dumps([["2", 1], ["1", 2], ["0 x", 5]])
    db.execute("SELECT add_factor(ARRAY[rv('t', 1, 'c')], %s)", [function])
    chances = {c: round(p, 9) for c, p in answers(db, "SELECT c, prob() FROM t WHERE id = 1")}
    assert chances == {"2": 0.125, "1": 0.25, "0 x": 0.625}


def test_a_rollback_leaves_nothing(db):
    make_rows(db)
    with db.transaction(force_rollback=True):
        tie(db)
    assert (counts(db), traces(db)) == ((0, 0, 0), {"declaration"})
