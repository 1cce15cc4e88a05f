import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from tests.declarations.helpers import refusal, value
from tests.factors.helpers import SAME, counts, label_rows, labels, make_rows, tie

TIE = f"SELECT add_factor(ARRAY[rv('t', 1), rv('t', 2)], '{SAME}')"
OLD_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"


@pytest.fixture
def other(db, connect):
    make_rows(db)
    label_rows(db)
    connection = connect()
    connection.execute("SET lock_timeout = '20s'")
    return connection


def race(holder, first, waiter, second):
    """Runs the second statement until it waits for the first, which then commits."""
    holder.execute(f"BEGIN; {first}")
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(waiter.execute, second)
        while not (outcome.done() or value(holder, f"SELECT pg_blocking_pids({waiter.info.backend_pid}) <> '{{}}'")):
            time.sleep(0.005)
        holder.execute("COMMIT")
        outcome.result()


def test_a_delete_waits_for_a_new_factor_and_sees_it(db, other):
    with pytest.raises(errors.ForeignKeyViolation, match="survives"):
        race(db, TIE, other, "DELETE FROM t WHERE id = 1")


def test_a_new_factor_waits_for_a_delete_and_sees_it(db, other):
    with pytest.raises(errors.ForeignKeyViolation, match="no row"):
        race(db, "DELETE FROM t WHERE id = 1", other, TIE)
    assert counts(db) == (3, 3, 3)


def test_a_change_of_key_waits_for_a_new_factor_and_moves_it(db, other):
    race(db, TIE, other, "UPDATE t SET id = 5 WHERE id = 1")
    assert labels(db)[5] == 1


def test_an_old_snapshot_cannot_miss_a_factor(db, other):
    for write in ("DELETE FROM t", "UPDATE t SET id = -id", "TRUNCATE t", "DROP TABLE t", "SELECT certain('t')"):
        other.execute(OLD_SNAPSHOT)
        tie(db)
        refusal(other, write, errors.SerializationFailure)
        other.execute("ROLLBACK")
    other.execute(OLD_SNAPSHOT)
    db.execute("INSERT INTO t VALUES (4)")
    other.execute("UPDATE t SET c = 'a' WHERE id = 1; DELETE FROM t WHERE id = 3; COMMIT")
    db.execute("SELECT drop_factor(max(fid)) FROM factor")  # collects the function that the old snapshot had to leave
    assert value(db, "SELECT count(*) FROM func") == 4


def test_a_function_is_kept_for_a_factor_that_is_not_committed(db, other):
    fid = tie(db)
    other.execute(f"BEGIN; {TIE}")
    db.execute(f"SELECT drop_factor({fid})")
    other.execute("COMMIT")
    assert counts(db) == (6, 5, 5)


def test_adders_do_not_wait_for_each_other(db, other):
    tie(db)
    db.execute(f"BEGIN; {TIE}")
    other.execute(TIE)
    db.execute("COMMIT")
    assert counts(db) == (10, 7, 5)


def test_two_first_factors_take_turns(db, connect):
    make_rows(db)
    other = connect()
    other.execute("BEGIN; SELECT rv('t', 1); SET LOCAL lock_timeout = '20s'")
    db.execute("SET lock_timeout = '20s'")
    race(db, TIE, other, TIE)
    other.execute("COMMIT")
    assert counts(db) == (4, 2, 1)
