import pytest
from psycopg import errors

from tests.declarations.helpers import assert_checked, declared, is_overfull, refusal, traces, value

ATTACH = "ALTER TABLE t ATTACH PARTITION extra FOR VALUES FROM (200) TO (300)"


@pytest.fixture(autouse=True)
def partitioned(db):
    """Groups span partitions, and one partition has its own column order and partitions."""
    db.execute("""
        CREATE TABLE t (id int, k int, p float8) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
        CREATE TABLE high (p float8, k int, id int) PARTITION BY LIST (k);
        CREATE TABLE high_rest PARTITION OF high DEFAULT;
        ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200);
        INSERT INTO t VALUES (100, 1, 0.6), (2, 2, 0.5);
        SELECT uncertain_rows('t', 'p', '{k}')""")


def test_writes_are_checked_wherever_they_are_aimed(db):
    assert_checked(db)
    assert_checked(db, "low")
    for table in ["high", "high_rest"]:
        assert "totals 1.1" in refusal(db, f"INSERT INTO {table} (id, k, p) VALUES (150, 2, 0.6)")
        assert "totals 1.1" in refusal(db, f"UPDATE {table} SET k = 2")
        assert "prdb_probability" in refusal(db, f"UPDATE {table} SET p = NULL")
    with pytest.raises(errors.CheckViolation, match="total more"), db.cursor().copy("COPY low FROM STDIN") as copy:
        copy.write("3\t1\t0.5\n")
    db.execute("INSERT INTO low VALUES (3, 1, 0.4000001)")
    assert is_overfull(db)


def test_row_movement(db):
    db.execute("UPDATE t SET id = 150, p = 1 WHERE id = 2")
    assert "totals 1.6" in refusal(db, "UPDATE t SET id = 2, k = 1 WHERE id = 150")


@pytest.mark.parametrize("setting", ["track_counts = on", "track_counts = off", "session_replication_role = replica"])
def test_row_movement_by_merge(db, setting):
    merge = "MERGE INTO t USING (VALUES (2)) AS s(id) ON s.id = t.id WHEN MATCHED THEN UPDATE SET id = 150, k = {}"
    db.execute(f"SET {setting}")
    assert "totals 1.1" in refusal(db, merge.format(1))
    db.execute("""
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE t SET p = p WHERE false; RETURN NULL;
        END $$;
        CREATE TRIGGER nested AFTER DELETE ON low FOR EACH ROW EXECUTE FUNCTION touch()""")
    assert "totals 1.1" in refusal(db, merge.format(1))
    db.execute(merge.format(3))
    assert "update" not in traces(db)


def test_row_movement_by_update_locks_only_its_group(db):
    db.execute("DELETE FROM t WHERE id = 100; UPDATE t SET id = 150, k = 3 WHERE id = 2")
    assert value(db, "SELECT count(*) FROM prdb.group_lock") == 1


def test_partitions_created_later_are_checked(db):
    db.execute("CREATE TABLE high_two PARTITION OF high FOR VALUES IN (2)")
    db.execute("CREATE SCHEMA s CREATE TABLE more PARTITION OF public.t FOR VALUES FROM (200) TO (300)")
    for table, key in [("high_two", 150), ("s.more", 250)]:
        assert "totals 1.1" in refusal(db, f"INSERT INTO {table} (id, k, p) VALUES ({key}, 2, 0.6)")
        assert "prdb_probability" in refusal(db, f"INSERT INTO {table} (id, k, p) VALUES ({key}, 2, -1)")


@pytest.mark.parametrize("partitioning", ["", "PARTITION BY LIST (k); CREATE TABLE leaf PARTITION OF extra DEFAULT"])
def test_attaching_checks_the_rows(db, partitioning):
    db.execute(f"CREATE TABLE extra (LIKE t) {partitioning}; INSERT INTO extra VALUES (200, 1, -1)")
    assert "(200,1,-1)" in refusal(db, ATTACH)
    db.execute("UPDATE extra SET p = 0.5")
    assert "totals 1.1. Failing row contains (200,1,0.5)" in refusal(db, ATTACH)
    db.execute(f"UPDATE extra SET p = 0.4000001; {ATTACH}")
    assert is_overfull(db)
    refusal(db, "UPDATE extra SET p = 0.5")


def test_a_copy_of_a_partition_can_be_attached(db):
    db.execute(f"CREATE TABLE extra (LIKE low INCLUDING ALL); {ATTACH}")
    refusal(db, "INSERT INTO extra VALUES (200, 1, 0.5)")
    refusal(db, "INSERT INTO extra VALUES (200, 1, -1)")


def test_an_old_snapshot_cannot_miss_an_attached_partition(db, connect):
    db.execute("CREATE TABLE extra (LIKE t)")
    late = connect()
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute(f"INSERT INTO extra VALUES (200, 5, 0.9); {ATTACH}")
    refusal(late, "INSERT INTO t VALUES (5, 5, 0.9)", errors.SerializationFailure)


def test_attaching_waits_for_writers(db, connect):
    db.execute("CREATE TABLE extra (LIKE t); SET lock_timeout = '20ms'")
    connect().execute("BEGIN; INSERT INTO t VALUES (5, 5, 0.9)")
    refusal(db, ATTACH, errors.LockNotAvailable)


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_detached_partition_is_an_ordinary_table(db, how):
    db.execute(f"ALTER TABLE t DETACH PARTITION high {how}")
    db.execute("INSERT INTO high_rest VALUES (5, 1, 150); INSERT INTO t VALUES (3, 1, 1)")
    assert declared(db) == [("t", "p", ["k"])]
    db.execute("DROP TABLE t")
    assert traces(db) == set()


def test_dropping_a_partition(db):
    db.execute("DROP TABLE high; INSERT INTO t VALUES (3, 1, 0.6)")
    assert value(db, "SELECT members::text FROM prdb.declaration") == "{t,low}"
    assert_checked(db)


def test_columns_are_renamed_and_retyped_throughout(db):
    db.execute("ALTER TABLE t RENAME p TO q; ALTER TABLE t ALTER q TYPE numeric")
    assert_checked(db, "low")
    assert "not a probability" in refusal(db, "ALTER TABLE t ALTER q TYPE numeric USING q * 3")
    refusal(db, "ALTER TABLE t DROP q", errors.DependentObjectsStillExist)
    db.execute("SELECT certain('t')")
    assert traces(db) == set()


def test_a_partition_has_no_declaration_of_its_own(db):
    assert '"low"' in refusal(db, "SELECT uncertain_rows('low', 'p')", errors.WrongObjectType)
    assert '"high"' in refusal(db, "SELECT certain('high')", errors.WrongObjectType)
    db.execute("CREATE TABLE extra (LIKE t); SELECT uncertain_rows('extra', 'p')")
    assert '"extra"' in refusal(db, ATTACH, errors.WrongObjectType)
    db.execute("SELECT certain('t')")
    assert '"extra"' in refusal(db, ATTACH, errors.WrongObjectType)


def test_inheritance_is_refused(db):
    db.execute("""
        CREATE TABLE parent (p float8); CREATE TABLE child () INHERITS (parent);
        CREATE TABLE alone (p float8); SELECT uncertain_rows('alone'); CREATE TABLE other (p float8)""")
    for statement in [
        "SELECT uncertain_rows('parent', 'p')",
        "SELECT uncertain_rows('child', 'p')",
        "CREATE TABLE heir () INHERITS (alone)",
        "ALTER TABLE other INHERIT alone",
        "ALTER TABLE alone INHERIT other",
    ]:
        assert "inheritance" in refusal(db, statement, errors.FeatureNotSupported)


def test_foreign_tables_are_refused(db):
    db.execute("""
        CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE FOREIGN TABLE extra (id int, k int, p float8) SERVER nowhere""")
    for statement in [
        "SELECT uncertain_rows('extra', 'p')",
        ATTACH,
        "CREATE FOREIGN TABLE shard PARTITION OF t FOR VALUES FROM (200) TO (300) SERVER nowhere",
        f"SELECT certain('t'); {ATTACH}; SELECT uncertain_rows('t', 'p')",
    ]:
        assert "foreign table" in refusal(db, statement, errors.FeatureNotSupported)
