import time

import pytest
from psycopg import errors, sql

from tests.declarations.helpers import (
    assert_checked,
    declared,
    is_overfull,
    make_exclusive,
    notices,
    refusal,
    traces,
    value,
    version,
)

CONSTRAINT = "prdb_probability_between_0_and_1"
TRIGGER = "prdb_check_inserted_groups"


def test_renames_are_followed(db):
    make_exclusive(db)
    before = version(db)
    db.execute("""
        ALTER TABLE t RENAME p TO spare; ALTER TABLE t RENAME k TO p; ALTER TABLE t RENAME spare TO k;
        ALTER TABLE t RENAME id TO "Id"; ALTER TABLE t RENAME TO u;
        CREATE SCHEMA a; ALTER TABLE u SET SCHEMA a; ALTER SCHEMA a RENAME TO b""")
    assert declared(db) == [("b.u", "k", ["p"])]
    assert version(db, "b.u") == before
    assert_checked(db, "b.u")


@pytest.mark.parametrize(
    ("table", "key", "prob"),
    [
        ('T"; DROP TABLE x; --', "k'; %s %1$I $$ $sql$ \\", "Pröb, {a}"),
        ("prdb_new_rows", "t", "total"),
        ("changed", "p", "k1"),
        ("select", "worst", "NULL"),
    ],
)
def test_names_stay_text(db, table, key, prob):
    name, key_name, prob_name = (sql.Identifier(part).as_string(db) for part in (table, key, prob))
    db.execute(
        f"CREATE TEMP TABLE {name} (id int, {key_name} int, {prob_name} float8); INSERT INTO {name} VALUES (1, 1, 0.6)"
    )
    db.execute("SELECT uncertain_rows(%s, %s, %s)", [name, prob, [key]])
    assert_checked(db, name)
    assert "totals 1.2" in refusal(db, f"INSERT INTO {name} VALUES (2, 2, 0.6); UPDATE {name} SET {key_name} = 1")
    refusal(db, f"ALTER TABLE {name} DROP {key_name}", errors.DependentObjectsStillExist)
    db.execute(f"ALTER TABLE {name} DROP CONSTRAINT {CONSTRAINT}")
    assert_checked(db, name)
    db.execute(f"DROP TABLE {name}")
    assert traces(db) == set()


def test_a_changed_type_is_checked_again(db):
    make_exclusive(db)
    for change in ["p TYPE real", "p TYPE numeric(4, 2)", "k TYPE text", "k TYPE varchar", "k TYPE int USING k::int"]:
        db.execute(f"ALTER TABLE t ALTER {change}")
        assert_checked(db)
    assert "(1,1,1.2)" in refusal(db, "ALTER TABLE t ALTER p TYPE float8 USING p::float8 * 2")
    assert "totals 1.2" in refusal(db, "ALTER TABLE t ALTER k TYPE int USING 1, ALTER p TYPE numeric USING 0.6")
    assert "cannot hold probabilities" in refusal(db, "ALTER TABLE t ALTER p TYPE text", errors.DatatypeMismatch)
    assert "cannot be grouped" in refusal(
        db, "DROP INDEX t_k_idx; ALTER TABLE t ALTER k TYPE json USING to_json(k)", errors.UndefinedFunction
    )
    db.execute("ALTER TABLE t ALTER k TYPE int USING 1, ALTER p TYPE numeric USING 0.5000001")
    assert is_overfull(db)


def test_a_changed_type_of_independent_rows(db):
    db.execute("CREATE TABLE t (p float8); INSERT INTO t VALUES (0.6); SELECT uncertain_rows('t', 'p')")
    refusal(db, "ALTER TABLE t ALTER p TYPE float8 USING p * 2")
    assert "cannot hold probabilities" in refusal(db, "ALTER TABLE t ALTER p TYPE text", errors.DatatypeMismatch)
    db.execute("ALTER TABLE t ALTER p TYPE numeric")
    refusal(db, "INSERT INTO t VALUES (1e-400)")


def test_groups_that_merge_without_a_rewrite_are_checked_again(db):
    db.execute("""
        CREATE EXTENSION citext;
        CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t (k text, p float8); INSERT INTO t VALUES ('a', 0.6), ('A', 0.6);
        SELECT uncertain_rows('t', 'p', '{k}')""")
    for type_name in ["citext", "text COLLATE caseless"]:
        assert "totals 1.2" in refusal(db, f"ALTER TABLE t ALTER k TYPE {type_name}")


def test_declared_columns_cannot_be_dropped(db):
    make_exclusive(db)
    db.execute("CREATE DOMAIN label AS int; ALTER TABLE t ALTER k TYPE label")
    for statement in ["ALTER TABLE t DROP p", "ALTER TABLE t DROP k, ADD k int", "DROP DOMAIN label CASCADE"]:
        assert "cannot drop column" in refusal(db, statement, errors.DependentObjectsStillExist)
    db.execute("ALTER TABLE t ADD extra float8 DEFAULT random(); ALTER TABLE t DROP extra")
    assert_checked(db)


def test_dropped_and_disabled_checks_stay_in_force(db):
    make_exclusive(db)
    for statement in [
        f"ALTER TABLE t DROP CONSTRAINT {CONSTRAINT}",
        f"DROP TRIGGER {TRIGGER} ON t",
        f"DROP FUNCTION {value(db, 'SELECT group_checker FROM prdb.declaration')} CASCADE",
        "ALTER TABLE t DISABLE TRIGGER ALL",
        f"ALTER TABLE t ENABLE REPLICA TRIGGER {TRIGGER}",
    ]:
        with notices(db) as messages:
            db.execute(statement)
        assert messages.count('the checks on uncertain table "t" stay in force') == 1
        assert_checked(db)


def test_checks_cannot_be_renamed_or_replaced(db):
    make_exclusive(db)
    db.execute("CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$")
    for statement in [
        f"ALTER TABLE t RENAME CONSTRAINT {CONSTRAINT} TO other",
        f"ALTER TRIGGER {TRIGGER} ON t RENAME TO other",
        f"CREATE OR REPLACE TRIGGER {TRIGGER} AFTER INSERT ON t EXECUTE FUNCTION nothing()",
    ]:
        assert "rename or replace" in refusal(db, statement, errors.DependentObjectsStillExist)
    db.execute("CREATE TRIGGER mine AFTER INSERT ON t EXECUTE FUNCTION nothing()")
    db.execute("ALTER TABLE t RENAME CONSTRAINT t_pkey TO key")


def test_the_replica_role_turns_nothing_off(db):
    make_exclusive(db)
    db.execute("ALTER TABLE t ENABLE TRIGGER ALL; SET session_replication_role = replica; ALTER TABLE t RENAME p TO q")
    assert declared(db) == [("t", "q", ["k"])]
    assert_checked(db)


def test_maintenance_keeps_the_declaration(db):
    make_exclusive(db, "UNLOGGED")
    before = version(db)
    for statement in [
        "ALTER TABLE t SET LOGGED",
        "VACUUM FULL t",
        "CLUSTER t USING t_pkey",
        "CREATE INDEX CONCURRENTLY ON t (p)",
        "COMMENT ON COLUMN t.p IS 'chance'",
        "TRUNCATE t; INSERT INTO t VALUES (1, 1, 0.6)",
    ]:
        db.execute(statement)
        assert_checked(db)
    assert version(db) == before


def test_a_copy_is_certain(db):
    make_exclusive(db)
    db.execute("CREATE TABLE copy (LIKE t INCLUDING ALL); INSERT INTO copy VALUES (1, 1, 0.9), (2, 1, 0.9)")
    assert declared(db) == [("t", "p", ["k"])]
    db.execute("SELECT certain('copy'); INSERT INTO copy VALUES (3, 1, 7)")


@pytest.mark.parametrize("drop", ["DROP TABLE t", "DROP SCHEMA s CASCADE", "DROP OWNED BY CURRENT_USER"])
def test_a_dropped_table_leaves_no_trace(db, connect, role, drop):
    name = role()
    db.execute(f"CREATE SCHEMA s AUTHORIZATION {name}")
    owner = connect(name)
    owner.execute("SET search_path = s")
    make_exclusive(owner)
    owner.execute(f"INSERT INTO t VALUES (3, 1, 0.4000001); {drop}")
    assert traces(db) == set()


def test_dropping_the_extension_leaves_plain_tables(db):
    make_exclusive(db)
    refusal(db, "DROP EXTENSION prdb", errors.DependentObjectsStillExist)
    db.execute("DROP EXTENSION prdb CASCADE; INSERT INTO t VALUES (3, 1, 7); CREATE EXTENSION prdb")
    assert traces(db) == set()
    assert value(db, "SELECT count(*) FROM t") == 3


def test_a_temporary_table_vanishes_with_its_session(db, connect):
    session = connect()
    make_exclusive(session, "TEMP")
    session.execute("SET default_transaction_read_only = on; SET default_transaction_isolation = serializable")
    assert_checked(session)
    assert declared(db) == []
    session.close()
    deadline = time.monotonic() + 10
    while "trigger" in traces(db) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert traces(db) == {"declaration"}
    db.execute("CREATE TABLE u (); SELECT uncertain_rows('u'); DROP TABLE u")
    assert traces(db) == set()


def test_a_stale_row_never_attaches_itself_to_a_new_table(db):
    # OIDs take billions of objects to come round, so plant the row just before our event trigger sees the table.
    db.execute("""
        CREATE FUNCTION plant() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO prdb.declaration (tbl, prob, version)
            SELECT objid, 'p', 1 FROM pg_event_trigger_ddl_commands() WHERE command_tag <> 'ALTER TABLE';
        END $$;
        CREATE EVENT TRIGGER a_plant ON ddl_command_end EXECUTE FUNCTION plant()""")
    for statement in [
        "CREATE TABLE t (p float8)",
        "CREATE TABLE u AS TABLE t",
        "SELECT 1 INTO w",
        "CREATE VIEW v AS TABLE t",
    ]:
        db.execute(statement)
        assert traces(db) == set()
