"""How a connection comes to run prdb's Python."""

import psycopg
import pytest

from prdb.cli import scripts


@pytest.fixture
def coin(db):
    db.execute("CREATE TABLE coin AS SELECT 0.25::float8 AS p; SELECT uncertain_rows('coin', prob => 'p')")


def check(connection, python):
    connection.execute(f"DO $$ {python} $$ LANGUAGE plpython3u")


@pytest.mark.parametrize(("method", "unwanted"), [("safe", {"numpy", "numba"}), ("ground", {"numba"})])
def test_a_small_first_query_loads_no_heavy_library(coin, connect, method, unwanted):
    connection = connect()
    assert connection.execute(f"SELECT prob(method => '{method}') FROM coin").fetchone() == (0.25,)
    check(connection, f"import sys; loaded = {unwanted!r} & set(sys.modules); assert not loaded, loaded")


def test_numpy_starts_no_threads(coin, db):
    db.execute("SELECT prob() FROM coin")
    check(db, "import numpy, os; numpy.ones((300, 300)) @ numpy.ones((300, 300))")
    check(db, "import os; assert len(os.listdir('/proc/self/task')) == 1")


def test_a_connection_does_not_mix_two_versions(coin, db, tmp_path):
    db.execute("SELECT prob() FROM coin")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="another version of prdb"):
        db.execute(scripts.with_library("DO $$\nfrom prdb import errors\n$$ LANGUAGE plpython3u", tmp_path))
    assert db.execute("SELECT prob(), 1 FROM coin").fetchone() == (0.25, 1)


def test_the_librarys_path_stays_text(db, server, folder):
    odd = folder / "it's $$ @extschema@ \\ é"
    odd.symlink_to(server.library)
    body = "DO $$\n    from prdb import errors\n    plpy.error(errors.__file__)\n$$ LANGUAGE plpython3u"
    with pytest.raises(psycopg.Error) as error:
        db.execute(scripts.with_library(body, odd))
    assert error.value.diag.message_primary.endswith(str(odd / "prdb" / "errors.py"))


def test_every_python_function_finds_the_library(db):
    query = """
        SELECT proname, prosrc FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE pronamespace = 'prdb'::regnamespace AND lanname = 'plpython3u'"""
    functions = db.execute(query).fetchall()
    assert functions
    assert [name for name, body in functions if "runtime.activate" not in body] == []
