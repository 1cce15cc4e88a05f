import pytest
from psycopg import errors

from tests.declarations.helpers import declared, make_exclusive, notices, refusal, traces, value, version

BAD_PROBABILITIES = ["-0.3", "1.2", "'NaN'", "NULL", "'Infinity'"]
DECLARATIONS = ["SELECT uncertain_rows('t', 'p')", "SELECT uncertain_rows('t', 'p', '{k}')"]


def test_declaring_again_changes_the_declaration(db):
    db.execute("CREATE TABLE t (k int, p float8, q real)")
    versions = set()
    for arguments, row in [
        ("", ("rows", None, None)),
        (", prob => 'p'", ("independent rows", "p", None)),
        (", prob => 'p', exclusive_by => '{k}'", ("exclusive rows", "p", ["k"])),
        (", prob => 'q'", ("independent rows", "q", None)),
    ]:
        db.execute(f"SELECT uncertain_rows('t'{arguments})")
        assert db.execute("SELECT kind, prob, exclusive_by FROM prdb.uncertain").fetchall() == [row]
        versions.add(version(db))
    assert len(versions) == 4
    db.execute("INSERT INTO t VALUES (1, 7, 0.9), (1, 7, 0.9)")
    refusal(db, "INSERT INTO t VALUES (1, 0.5, 7)")


def test_certain_leaves_no_trace(db):
    make_exclusive(db)
    db.execute("INSERT INTO t VALUES (3, 1, 0.4000001)")
    assert traces(db) == {"declaration", "overfull", "lock", "function", "trigger", "constraint"}
    db.execute("SELECT certain('t'); SELECT certain('t'); INSERT INTO t VALUES (4, 1, 9)")
    assert traces(db) == set()


@pytest.mark.parametrize("declare", DECLARATIONS)
def test_bad_probabilities_are_refused_with_their_row(db, declare):
    for type_name in ["float8", "real", "numeric"]:
        db.execute(
            f"DROP TABLE IF EXISTS t; CREATE TABLE t (k text, p {type_name}); INSERT INTO t VALUES ('good', 0.5)"
        )
        for bad in BAD_PROBABILITIES:
            db.execute(f"INSERT INTO t VALUES ('culprit', {bad})")
            message = refusal(db, declare)
            assert "culprit" in message
            assert "not a probability" in message
            assert traces(db) == set()
            db.execute("DELETE FROM t WHERE k = 'culprit'")
        db.execute(declare)
        for bad in BAD_PROBABILITIES:
            assert "culprit" in refusal(db, f"INSERT INTO t VALUES ('fine', 0.1), ('culprit', {bad})")
            assert "good" in refusal(db, f"UPDATE t SET p = {bad}")
        with pytest.raises(errors.CheckViolation, match="culprit"), db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("fine\t0.1\nculprit\t1.5\n")
        assert value(db, "SELECT count(*) FROM t") == 1


@pytest.mark.parametrize("declare", DECLARATIONS)
def test_every_numeric_type_holds_probabilities(db, declare):
    db.execute(
        "CREATE DOMAIN score AS numeric(5, 2) NOT NULL; CREATE DOMAIN nested AS score; CREATE DOMAIN flag AS int"
    )
    for type_name in ["float8", "real", "numeric", "smallint", "int", "bigint", "score", "nested", "flag"]:
        db.execute(f"CREATE TABLE t (k int, p {type_name}); {declare}; INSERT INTO t VALUES (1, 0), (1, 1)")
        refusal(db, "INSERT INTO t VALUES (2, 2)")
        db.execute("DROP TABLE t")


def test_numeric_is_judged_exactly_and_must_fit_a_float(db):
    db.execute("CREATE TABLE t (p numeric); SELECT uncertain_rows('t', 'p'); INSERT INTO t VALUES (5e-324)")
    assert value(db, "SELECT p::float8 FROM t") > 0
    refusal(db, "INSERT INTO t VALUES (1.000000000000000000001)")
    refusal(db, "INSERT INTO t VALUES (1e-400)")


def test_a_generated_probability_is_checked(db):
    db.execute("CREATE TABLE t (k int, percent int, p float8 GENERATED ALWAYS AS (percent / 100.0) STORED)")
    db.execute("SELECT uncertain_rows('t', 'p', '{k}'); INSERT INTO t VALUES (1, 60), (1, 40)")
    refusal(db, "UPDATE t SET percent = 60")


def test_bad_arguments_change_nothing(db):
    db.execute("""
        CREATE TABLE t (k int, p float8, note text, doc json); SELECT uncertain_rows('t', 'p');
        CREATE VIEW v AS SELECT * FROM t; CREATE MATERIALIZED VIEW m AS SELECT * FROM t; CREATE SEQUENCE s;
        CREATE TYPE shape AS (p float8); CREATE TABLE typed OF shape""")
    before = version(db)
    for arguments, error, words in [
        ("NULL", errors.NullValueNotAllowed, "null"),
        ("4000000000::oid", errors.UndefinedTable, "does not exist"),
        ("'v', 'p'", errors.WrongObjectType, '"v"'),
        ("'m', 'p'", errors.WrongObjectType, '"m"'),
        ("'s'", errors.WrongObjectType, '"s"'),
        ("'pg_class'", errors.WrongObjectType, "catalogue"),
        ("'prdb.overfull'", errors.WrongObjectType, "catalogue"),
        ("'typed', 'p'", errors.FeatureNotSupported, "typed table"),
        ("'t', 'P'", errors.UndefinedColumn, '"P"'),
        ("'t', 'ctid'", errors.UndefinedColumn, '"ctid"'),
        ("'t', 'note'", errors.DatatypeMismatch, "text"),
        ("'t', exclusive_by => '{k}'", errors.InvalidParameterValue, "probability column"),
        ("'t', 'p', '{nope}'", errors.UndefinedColumn, '"nope"'),
        ("'t', 'p', '{k,k}'", errors.InvalidParameterValue, "different"),
        ("'t', 'p', '{k,NULL}'", errors.InvalidParameterValue, "different"),
        ("'t', 'p', '{{k},{note}}'", errors.InvalidParameterValue, "list"),
        ("'t', 'p', '{doc}'", errors.UndefinedFunction, '"doc"'),
    ]:
        assert words in refusal(db, f"SELECT uncertain_rows({arguments})", error)
    assert version(db) == before
    refusal(db, "INSERT INTO t VALUES (1, 2)")


def test_names_may_be_given_as_text(db):
    db.execute("CREATE TABLE t (k int, p float8); SELECT uncertain_rows('t'::text, 'p'::text, ARRAY['k']::text[])")
    assert declared(db) == [("t", "p", ["k"])]


@pytest.mark.parametrize("declare", DECLARATIONS)
def test_declaring_is_one_scan_and_changes_no_row(db, declare):
    db.execute("CREATE TABLE t AS SELECT i / 2 AS k, 0.5::float8 AS p FROM generate_series(1, 1000) i")
    storage = "SELECT pg_relation_filenode('t'), array_agg((ctid, xmin, t.*)::text) FROM t"
    rows_read = "SELECT pg_stat_get_xact_tuples_returned('t'::regclass)"
    before = db.execute(storage).fetchone()
    with db.transaction():
        read_before = value(db, rows_read)
        db.execute(declare)
        assert value(db, rows_read) - read_before == 1000
    assert db.execute(storage).fetchone() == before


def test_each_change_invalidates_cached_plans(db, connect):
    db.execute("""
        CREATE TABLE t (p float8) PARTITION BY LIST (p); CREATE TABLE part PARTITION OF t DEFAULT;
        CREATE SEQUENCE plans;
        CREATE FUNCTION plan_number() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN RETURN nextval('plans'); END $$""")
    reader = connect()
    reader.execute("PREPARE on_root AS SELECT plan_number(), count(*) FROM ONLY t")
    reader.execute("PREPARE on_part AS SELECT plan_number(), count(*) FROM part")

    def plans():
        return {value(reader, "EXECUTE on_root"), value(reader, "EXECUTE on_part")}

    for change in ["uncertain_rows('t')", "certain('t')", "uncertain_rows('t', 'p')"]:
        before = plans()
        assert plans() == before
        db.execute(f"SELECT {change}")
        assert plans().isdisjoint(before)


def test_a_missing_index_gets_a_notice(db):
    with notices(db) as messages:
        make_exclusive(db)
        db.execute("SELECT certain('t')")
        assert messages == []
        db.execute("DROP INDEX t_k_idx; SELECT uncertain_rows('t', 'p', '{k}')")
    assert messages == ['table "t" has no index on its groups, so each write will scan it']
