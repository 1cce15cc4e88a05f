from psycopg import errors

from tests.declarations.helpers import assert_checked, make_exclusive, notices, refusal, traces, value, version
from tests.factors.helpers import counts, label_rows, labels, make_rows, severs, tie

UNCERTAIN = "SELECT kind, col, domain FROM uncertain ORDER BY 1, 2"
# A type, two values, the first in another spelling, and a third value.
TYPES = [
    ("int", "2", "1", "02", "3"),
    ("numeric", "1.0", "2", "1.00", "3"),
    ("numeric(3,1)", "1.0", "2.5", "1", "3"),
    ("float8", "0.1", "NaN", "1e-1", "3"),
    ("char(3)", "a", "b c", "a  ", "c"),
    ("date", "2020-01-02", "infinity", "Jan 2 2020", "2021-01-01"),
    ("interval", "1 day", "00:00:01", "24 hours", "2 days"),
    ("mood", "sad", "glad", "sad", "mad"),
    ("positive", "1", "2", "+1", "3"),
    ("int[]", "{1,2}", "{}", "{ 1, 2}", "{3}"),
    ("pair", "(1,a)", "(2,)", '(1,"a")', "(3,c)"),
    ("jsonb", '{"a": 1}', "[]", '{"a":1.0}', "3"),
    ("xid", "5", "6", "05", "7"),
]


def test_any_type_with_equality(db):
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'glad', 'mad'); CREATE TYPE pair AS (n int, s text);
        CREATE DOMAIN positive AS int CHECK (VALUE > 0)""")
    for sql_type, one, two, respelled, outside in TYPES:
        db.execute(f"CREATE TABLE t (id int PRIMARY KEY, c {sql_type}); INSERT INTO t VALUES (1), (2)")
        db.execute("SELECT uncertain_column('t', 'c', domain => %s::text[])", [[one, two]])
        assert db.execute(UNCERTAIN).fetchall() == [("column", "c", [one, two])]
        db.execute(f"INSERT INTO t VALUES (3, '{respelled}')")
        assert "prdb_domain_of_c" in refusal(db, f"INSERT INTO t VALUES (4, '{outside}')")
        add = "SELECT add_factor(ARRAY[rv('t', 1, 'c')], $$%s$$)"
        db.execute(add % f"'{respelled}' 1")
        assert value(db, "SELECT cell_values('t', '{1}', 'c')") == [one]
        assert "twice" in refusal(db, add % f"'{one}' 1; '{respelled}' 2", errors.InvalidParameterValue)
        assert "not in the domain" in refusal(db, add % f"'{outside}' 1", errors.InvalidParameterValue)
        db.execute("DROP TABLE t")
    assert counts(db) == (0, 0, 0)


def test_cell_values_are_distinct_by_equality(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, c numeric); INSERT INTO t VALUES (1), (2);
        SELECT uncertain_column('t', 'c');
        SELECT add_factor(ARRAY[rv('t', 1, 'c')], f) FROM unnest('{3 1; 1.00 1, 1.0 1; 2 1; 4 0}'::text[]) f""")
    assert value(db, "SELECT cell_values('t', '{1}', 'c')") == ["1.0", "2", "3"]
    assert value(db, "SELECT cell_values('t', '{2}', 'c')") is None


def test_bad_declarations_change_nothing(db):
    make_exclusive(db)
    db.execute("ALTER TABLE t ADD c varchar(3) DEFAULT 'a', ADD j json")
    before = version(db)
    for arguments, fault in [
        ("'id'", "primary key"),
        ("'p'", "probabilities"),
        ("'k'", "exclusive groups"),
        ("'j'", "no equality"),
        ("'nope'", "does not exist"),
        ("NULL", "must not be null"),
        ("'c', '{}'", "one or more"),
        ("'c', '{a,NULL}'", "none of them null"),
        ("'c', '{a,a}'", '"a" twice'),
        ("'c', '{a,long}'", "too long"),
        ("'c', '{b}'", "Failing row contains (1,"),
        ("'c', ARRAY(SELECT generate_series(0, 10000))", "more than 10000"),
    ]:
        assert fault in refusal(db, f"SELECT uncertain_column('t', {arguments})", errors.Error)
    assert version(db) == before
    db.execute("SELECT uncertain_column('t', 'c')")
    assert "exclusive groups" in refusal(db, "SELECT uncertain_rows('t', 'p', '{c}')", errors.InvalidParameterValue)
    assert "primary key" in refusal(db, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, c)", errors.Error)
    assert_checked(db)


def test_rows_and_columns_combine_in_either_order(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, k int, p float8, c int); CREATE INDEX ON t (k);
        INSERT INTO t VALUES (1, 1, 0.6); SELECT uncertain_column('t', 'c', ARRAY[2, 1]);
        SELECT add_factor(ARRAY[rv('t', 1, 'c')], '1 1; 2 3'); SELECT uncertain_rows('t', 'p', '{k}')""")
    assert_checked(db)
    db.execute("SELECT uncertain_rows('t', 'p'); SELECT uncertain_column('t', 'c', '{1,2,3}')")
    assert db.execute(UNCERTAIN).fetchall() == [("column", "c", ["1", "2", "3"]), ("independent rows", None, None)]
    assert counts(db) == (1, 1, 1)
    assert '"2" is not in the domain' in refusal(db, "SELECT uncertain_column('t', 'c', '{1}')", errors.DataError)
    db.execute("SELECT certain('t'); INSERT INTO t VALUES (2, 1, 7, 7)")
    assert (traces(db), counts(db), db.execute(UNCERTAIN).fetchall()) == (set(), (0, 0, 0), [])


def test_certain_never_changes_another_table_silently(db):
    make_rows(db)
    make_rows(db, "u")
    tie(db, other="rv('u', 1)")
    assert 'cannot make table "t" certain, because factor 1' in severs(db, "SELECT certain('t')")
    db.execute("SELECT certain('t'), certain('u')")
    assert (traces(db), counts(db)) == (set(), (0, 0, 0))


def test_an_observed_table_keeps_its_declaration(db):
    db.execute(
        "CREATE TABLE t (c bool); SELECT set_observed('t', true); SELECT certain('t'), uncertain_column('t', 'c')"
    )
    assert "observation" in refusal(db, "SELECT certain('t')", errors.DependentObjectsStillExist)


def test_domains_hold_on_every_partition(db):
    make_rows(db, key="", partitioned=True)
    db.execute(
        "SELECT uncertain_column('t', 'c', '{a}'); CREATE TABLE more (LIKE t); INSERT INTO more VALUES (100, 'b')"
    )
    attach = "ALTER TABLE t ATTACH PARTITION more DEFAULT"
    assert "not in its domain" in refusal(db, attach)
    db.execute(f"UPDATE more SET c = 'a'; {attach}")
    for table in ("t", "t_low", "t_high", "more"):
        refusal(db, f"UPDATE {table} SET c = 'b'")
    with notices(db) as messages:
        db.execute("ALTER TABLE more DROP CONSTRAINT prdb_domain_of_c")
    assert "stay in force" in messages[0]
    assert "cannot rename" in refusal(db, "ALTER TABLE more RENAME CONSTRAINT prdb_domain_of_c TO x", errors.Error)
    db.execute("ALTER TABLE t DETACH PARTITION more; UPDATE more SET c = 'b'")


def test_renames_are_followed(db):
    make_rows(db)
    label_rows(db)
    db.execute("""
        SELECT uncertain_column('t', 'c', '{1,2,3,11}'); ALTER TABLE t RENAME TO "T 2";
        ALTER TABLE "T 2" RENAME id TO "K%s"; ALTER TABLE "T 2" RENAME c TO "C;"; ALTER TABLE "T 2" ADD c text;
        SELECT uncertain_column('"T 2"', 'c', '{x}'); UPDATE "T 2" SET "K%s" = 5 WHERE "K%s" = 1""")
    assert value(db, """SELECT fid FROM factor_rv WHERE rv = rv('"T 2"', 5, 'C;')""") == 1
    refusal(db, """UPDATE "T 2" SET "C;" = 'x'""")
    refusal(db, """UPDATE "T 2" SET c = '1'""")


def test_a_new_type_must_keep_the_listed_values(db):
    make_rows(db)
    label_rows(db)
    db.execute("ALTER TABLE t ALTER c TYPE int USING c::int; SELECT uncertain_column('t', 'c', '{1,2,3,11}')")
    db.execute("ALTER TABLE t ALTER c TYPE bigint")
    assert labels(db) == {1: 1, 2: 2, 3: 3, 11: 11}
    refusal(db, "UPDATE t SET c = 4")
    assert "spells otherwise" in refusal(
        db, "ALTER TABLE t ALTER c TYPE numeric(4,1)", errors.DependentObjectsStillExist
    )
    assert "prdb_factors_follow_key" in refusal(db, "ALTER TABLE t ALTER id TYPE text", errors.FeatureNotSupported)


def test_enum_labels_stay(db):
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, c mood); INSERT INTO t VALUES (1);
        SELECT uncertain_column('t', 'c'); ALTER TYPE mood RENAME VALUE 'sad' TO 'low';
        SELECT add_factor(ARRAY[rv('t', 1, 'c')], 'low 1'); ALTER TYPE mood ADD VALUE 'glad'""")
    rename = "ALTER TYPE mood RENAME VALUE 'glad' TO 'high'"
    assert 'the label "glad"' in refusal(db, rename, errors.DependentObjectsStillExist)


def test_a_dropped_column_takes_its_factors(db):
    make_rows(db)
    label_rows(db)
    fid = value(db, "SELECT add_factor(ARRAY[rv('t', 1), rv('t', 1, 'c')], 't 1 1')")
    assert 'cannot drop column "c"' in severs(db, "ALTER TABLE t DROP c")
    db.execute(f"SELECT drop_factor({fid}); ALTER TABLE t DROP c, ADD c text")
    assert (db.execute(UNCERTAIN).fetchall(), counts(db)) == ([("rows", None, None)], (0, 0, 0))
    assert traces(db) == {"declaration"}
