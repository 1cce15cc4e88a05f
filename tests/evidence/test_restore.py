import subprocess

import psycopg
import pytest

from tests.evidence.helpers import GIVEN_RED, PRIOR, ROWS, X_IS_RED, answers, observe, store


@pytest.mark.parametrize("options", [["--single-transaction"], ["--jobs=3"]], ids=["single", "parallel"])
def test_observations_stored_tables_and_views_come_back(
    owner, reader, conninfo, new_database, bindir, tmp_path, options
):
    store(owner, "kept", "SELECT 1 AS id FROM a, b WHERE color = 'red' AND (a.id = 1) = (b.id = 'x')")
    observe(owner, "red", X_IS_RED)
    owner.execute(f"CREATE VIEW rows AS {ROWS}; GRANT SELECT ON rows TO {reader.info.user}")
    target, dump = new_database(extension=False), tmp_path / "dump"
    for program, *arguments in [
        ["pg_dump", "--format=custom", "--file", dump, conninfo],
        ["pg_restore", *options, "--dbname", target, dump],
    ]:
        done = subprocess.run([bindir / program, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")

    with (
        psycopg.connect(target, autocommit=True, user=owner.info.user) as new_owner,
        psycopg.connect(target, autocommit=True, user=reader.info.user) as new_reader,
    ):
        assert answers(new_reader, "TABLE rows") == GIVEN_RED
        assert answers(new_owner, "SELECT id, prob() FROM kept") == {1: 1 - 2 / 11 * 0.8}
        new_owner.execute("SELECT forget('red'); DROP TABLE kept")
        assert answers(new_reader, "TABLE rows") == PRIOR
