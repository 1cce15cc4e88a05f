import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from psycopg import errors

from tests.declarations.helpers import is_overfull, make_exclusive, refusal, value

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]


def begin(connection, level):
    connection.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 'take the snapshot'")


def wait_until_blocked(observer, pid):
    deadline = time.monotonic() + 10
    while not value(observer, "SELECT pg_blocking_pids(%s) <> '{}'", [pid]):
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("level", LEVELS)
def test_two_inserts_cannot_overfill_a_group(db, connect, level):
    make_exclusive(db)
    first, second = connect(), connect()
    expected = errors.CheckViolation if level == "READ COMMITTED" else errors.SerializationFailure
    for group in [1, 5]:  # one whose lock exists already, and a new one
        begin(first, "READ COMMITTED")
        begin(second, level)
        first.execute(f"INSERT INTO t VALUES ({group}0, {group}, {0.3 if group == 1 else 0.9})")
        with ThreadPoolExecutor() as pool:
            pid = second.info.backend_pid
            late = pool.submit(refusal, second, f"INSERT INTO t VALUES ({group}1, {group}, 0.3)", expected)
            wait_until_blocked(db, pid)
            first.execute("COMMIT")
            late.result()
        second.execute("ROLLBACK")
    assert value(db, "SELECT count(*) FROM t") == 4


def test_a_bulk_write_excludes_a_single_one(db, connect):
    make_exclusive(db)
    writer = connect()
    begin(writer, "REPEATABLE READ")
    db.execute("INSERT INTO t SELECT i, i, 0.9 FROM generate_series(10, 5000) i")
    refusal(writer, "INSERT INTO t VALUES (3, 77, 0.9)", errors.SerializationFailure)


def test_unrelated_writes_do_not_wait(db, connect):
    make_exclusive(db)
    other = connect()
    other.execute("SET lock_timeout = '2s'")
    with db.transaction():
        db.execute("INSERT INTO t VALUES (3, 1, 0.4000001)")
        other.execute("INSERT INTO t VALUES (4, 2, 0.9000001)")
        other.execute("UPDATE t SET id = 100 WHERE id = 1")
    assert is_overfull(db)


@pytest.mark.parametrize("level", LEVELS[1:])
def test_an_old_snapshot_cannot_slip_past_a_declaration(db, connect, level):
    db.execute("CREATE TABLE t (k int, other int, p float8); INSERT INTO t VALUES (1, 1, 0.9)")
    late = connect()
    for change, statement in [
        ("SELECT uncertain_rows('t', 'p', '{other}')", "INSERT INTO t VALUES (2, 1, 0.9)"),
        ("SELECT uncertain_rows('t', 'p', '{k}')", "INSERT INTO t VALUES (1, 2, 0.9)"),
        ("SELECT certain('t'); SELECT uncertain_rows('t', 'p')", "ALTER TABLE t RENAME p TO q"),
    ]:
        begin(late, level)
        db.execute(change)
        refusal(late, statement, errors.SerializationFailure)
        late.execute("ROLLBACK")


def test_declaring_in_an_old_snapshot_misses_no_row(db, connect):
    db.execute("CREATE TABLE t (k int, p float8); INSERT INTO t VALUES (1, 0.9)")
    late = connect()
    for row, arguments, error in [
        ("1, 0.9", "'p', '{k}'", errors.SerializationFailure),
        ("2, 7", "'p'", errors.CheckViolation),
    ]:
        begin(late, "REPEATABLE READ")
        db.execute(f"INSERT INTO t VALUES ({row})")
        refusal(late, f"SELECT uncertain_rows('t', {arguments})", error)
        late.execute("ROLLBACK")


def test_declaring_works_in_a_fresh_fixed_snapshot(db):
    db.execute("SET default_transaction_isolation = serializable")
    for _ in range(5):
        with suppress(errors.SerializationFailure):  # autovacuum may commit meanwhile
            make_exclusive(db)
            break
    refusal(db, "INSERT INTO t VALUES (3, 1, 0.5)")


def test_racing_writers_at_mixed_levels(db, connect):
    db.execute("CREATE TABLE t (k int, p float8); SELECT uncertain_rows('t', 'p', '{k}')")

    def write(connection, level, seed):
        generator = random.Random(seed)
        connection.execute(f"SET default_transaction_isolation = '{level}'")
        for step in range(60):
            with suppress(errors.CheckViolation, errors.SerializationFailure), connection.transaction():
                connection.execute("INSERT INTO t VALUES (%s, %s)", [step // 2, generator.uniform(0.2, 0.7)])
                time.sleep(0.001)

    with ThreadPoolExecutor(6) as pool:
        for writer in [pool.submit(write, connect(), level, seed) for seed, level in enumerate(LEVELS * 2)]:
            writer.result()
    totals = [total for (total,) in db.execute("SELECT sum(p) FROM t GROUP BY k")]
    assert len(totals) == 30
    assert max(totals) <= 1 + 1e-6


def test_an_old_snapshot_cannot_attach_a_declared_table(db, connect):
    db.execute("CREATE TABLE parent (p float8) PARTITION BY LIST (p); CREATE TABLE t (p float8)")
    late = connect()
    begin(late, "REPEATABLE READ")
    db.execute("SELECT uncertain_rows('t', 'p')")
    refusal(late, "ALTER TABLE parent ATTACH PARTITION t DEFAULT", errors.SerializationFailure)
