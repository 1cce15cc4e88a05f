import pytest
from psycopg import errors

from tests.declarations.helpers import notices, refusal, traces, value
from tests.factors.helpers import SAME, counts, label_rows, labels, make_rows, severs, tie

partitioned = pytest.mark.parametrize("partitioned", [False, True], ids=["plain", "partitioned"])


@partitioned
def test_factors_follow_keys(db, partitioned):
    make_rows(db, partitioned=partitioned)
    label_rows(db)
    db.execute("UPDATE t SET id = id + 20 WHERE id < 3; UPDATE t SET id = 4 WHERE id = 3; UPDATE t SET c = NULL")
    assert labels(db) == {21: 1, 22: 2, 4: 3, 11: 11}
    db.execute("WITH d AS (DELETE FROM t WHERE id = 4 RETURNING id) UPDATE t SET id = d.id FROM d WHERE t.id = 11")
    assert labels(db) == {21: 1, 22: 2, 4: 11}
    db.execute("""
        MERGE INTO t USING (VALUES (21), (22), (7)) s(id) ON t.id = s.id WHEN MATCHED AND t.id = 21 THEN DELETE
        WHEN MATCHED THEN UPDATE SET id = 1 WHEN NOT MATCHED THEN INSERT VALUES (7)""")
    assert labels(db) == {1: 2, 4: 11}
    db.execute("SET session_replication_role = replica; INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 2")
    assert (labels(db), counts(db)) == ({2: 2, 4: 11}, (2, 2, 2))


@partitioned
def test_keys_can_be_swapped(db, partitioned):
    make_rows(db, key="PRIMARY KEY DEFERRABLE INITIALLY DEFERRED", partitioned=partitioned)
    label_rows(db)
    db.execute("UPDATE t SET id = CASE id WHEN 1 THEN 11 WHEN 11 THEN 1 ELSE 5 - id END")
    assert labels(db) == {11: 1, 3: 2, 2: 3, 1: 11}
    refusal(db, "UPDATE t SET id = 2 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 2", errors.UniqueViolation)


def test_a_move_that_a_trigger_diverts_is_refused(db):
    make_rows(db, partitioned=True)
    label_rows(db)
    db.execute("""
        CREATE FUNCTION divert() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := 50; RETURN NEW; END';
        CREATE TRIGGER divert BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION divert()""")
    assert "could not follow" in severs(db, "UPDATE t SET id = 20 WHERE id = 1")


def test_a_new_spelling_of_a_key_is_followed(db):
    db.execute("""
        CREATE TABLE t (id numeric PRIMARY KEY); INSERT INTO t VALUES (1.0); SELECT uncertain_rows('t');
        SELECT add_factor(ARRAY[rv('t', 1)], 't 1'); UPDATE t SET id = 1.00""")
    assert value(db, "SELECT (rv).key FROM factor_rv") == "{1.00}"


@partitioned
def test_a_delete_is_refused_at_commit_if_a_tied_row_survives(db, partitioned):
    make_rows(db, partitioned=partitioned)
    fid = tie(db)
    message = severs(db, "DELETE FROM t WHERE id = 1")
    assert f"factor {fid} ties" in message
    assert 'on row (1) of table "t" and on row (2) of table "t"' in message
    severs(
        db,
        "DELETE FROM t WHERE id = 1; UPDATE t SET id = 20 WHERE id = 2;"
        "INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 2",
    )
    assert counts(db) == (2, 1, 1)
    for rest in (
        "UPDATE t SET id = 20 WHERE id = 2; DELETE FROM t WHERE id = 20",
        f"SELECT drop_factor({fid})",
        "TRUNCATE t",
    ):
        with db.transaction(force_rollback=True):
            db.execute(f"DELETE FROM t WHERE id = 1; {rest}; SET CONSTRAINTS ALL IMMEDIATE")
            assert counts(db) == (0, 0, 0)
    db.execute("SET CONSTRAINTS ALL IMMEDIATE; DELETE FROM t WHERE id < 3")
    assert counts(db) == (0, 0, 0)


def test_a_derived_factor_goes_with_the_row_that_it_defines(db):
    make_rows(db)
    db.execute("SELECT add_factors(ARRAY[rv('t', 1), rv('t', 3), rv('t', 2, 'prdb_gate_1')], '{3}', '{t t t 1}', true)")
    severs(db, "DELETE FROM t WHERE id = 1")
    with db.transaction(force_rollback=True):
        db.execute("DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 2; SET CONSTRAINTS ALL IMMEDIATE")
    db.execute("DELETE FROM t WHERE id = 2")
    assert counts(db) == (0, 0, 0)


@pytest.mark.parametrize("command", ["TRUNCATE", "DROP TABLE"])
def test_whole_tables_go_together(db, command):
    make_rows(db, partitioned=True)
    make_rows(db, "u")
    label_rows(db)
    tie(db, other="rv('u', 1)")
    assert 'table "u"' in severs(db, f"{command} t")
    db.execute(f"{command} t, u")
    assert counts(db) == (0, 0, 0)


@pytest.mark.parametrize("command", ["TRUNCATE", "DROP TABLE", "ALTER TABLE t DETACH PARTITION"])
def test_a_partition_takes_its_factors(db, command):
    make_rows(db, partitioned=True)
    label_rows(db)
    fid = tie(db, other="rv('t_high', 11)")
    severs(db, f"{command} t_high")
    db.execute(f"SELECT drop_factor({fid}); {command} t_high")
    db.execute("CREATE TABLE more PARTITION OF t DEFAULT; UPDATE t SET id = id + 200 WHERE id > 1")
    db.execute("DELETE FROM more WHERE id = 202")
    assert (labels(db), counts(db)) == ({1: 1, 203: 3}, (2, 2, 2))


def test_the_key_and_the_triggers_stay_while_there_are_factors(db):
    make_rows(db)
    label_rows(db)
    for change in ("DROP CONSTRAINT t_pkey", "DROP id CASCADE", "DROP id CASCADE, ADD id serial PRIMARY KEY"):
        assert "primary key" in refusal(db, f"ALTER TABLE t {change}", errors.DependentObjectsStillExist)
    refusal(db, "ALTER TRIGGER prdb_factors_follow_key ON t RENAME TO x", errors.DependentObjectsStillExist)
    with notices(db) as messages:
        db.execute("DROP TRIGGER prdb_factors_follow_key ON t; ALTER TABLE t DISABLE TRIGGER ALL")
    assert len(messages) == 2
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE; UPDATE t SET id = 4 - id")
    assert labels(db) == {3: 1, 2: 2, 1: 3, -7: 11}
    db.execute("DELETE FROM t; ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert traces(db) == {"declaration"}


def test_temporary_tables_leave_nothing(db):
    db.execute(f"""
        CREATE TEMP TABLE t (id int PRIMARY KEY) ON COMMIT DROP; INSERT INTO t VALUES (1), (2);
        SELECT uncertain_rows('t'); SELECT add_factor(ARRAY[rv('t', 1), rv('t', 2)], '{SAME}')""")
    make_rows(db, "u")
    assert counts(db) == (0, 0, 0)


def test_dropping_the_extension_frees_the_tables(db):
    make_rows(db)
    tie(db)
    db.execute("SELECT uncertain_column('t', 'c', '{a}')")
    db.execute("DROP EXTENSION prdb CASCADE")
    assert db.execute("UPDATE t SET id = -id, c = 'b'").rowcount == 4


def test_cascades_of_foreign_keys_are_followed(db):
    db.execute("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3), (11)")
    make_rows(db, key="PRIMARY KEY REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE")
    label_rows(db)
    db.execute("UPDATE parent SET id = -id; DELETE FROM parent WHERE id = -2")
    assert labels(db) == {-1: 1, -3: 3, -11: 11}
