import subprocess

import psycopg
import pytest

from tests.declarations.helpers import answers, refusal
from tests.factors.helpers import counts, label_rows, labels, make_rows, severs, tie

STATE = """
    SELECT d::text FROM prdb.declaration d WHERE tbl::text <> 'tmp' AND tbl::text !~ 'pg_temp'
    UNION ALL SELECT c::text FROM prdb.column_declaration c
    UNION ALL SELECT concat(v, f, func.*) FROM prdb.factor_rv v JOIN prdb.factor f USING (fid)
        JOIN prdb.func USING (funcid) WHERE part::text <> 'tmp'
    UNION ALL SELECT concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
        WHERE tgname ~ 'prdb_' AND tgrelid::regclass::text <> 'tmp'
    ORDER BY 1"""
QUESTION = "SELECT id, c, prob() FROM t ORDER BY 1, 2"


@pytest.mark.parametrize(
    ("archive", "restores"),
    [
        ("plain", [["psql", "-X", "-v", "ON_ERROR_STOP=1", "-f"]]),
        ("custom", [["pg_restore"], ["pg_restore", "-c", "--if-exists"], ["pg_restore", "-c", "--if-exists", "-1"]]),
        ("directory", [["pg_restore", "-j", "4"]]),
    ],
)
def test_a_restore_equals_its_source(db, conninfo, new_database, bindir, tmp_path, archive, restores):
    def run(program, *arguments):
        result = subprocess.run([bindir / program, *arguments], capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr

    make_rows(db, partitioned=archive != "custom")  # pg_restore --clean cannot drop the keys of partitions
    make_rows(db, "u", key="PRIMARY KEY DEFERRABLE")
    label_rows(db)
    tie(db, other="rv('u', 1)")
    db.execute("""
        SELECT uncertain_column('u', 'c', '{a,b}'); CREATE TEMP TABLE tmp (id int PRIMARY KEY);
        INSERT INTO tmp VALUES (1); SELECT uncertain_rows('tmp'); SELECT add_factor(ARRAY[rv('tmp', 1)], 't 7')""")
    target = new_database(extension=False)
    run("pg_dump", "-F", archive, "-f", tmp_path / "dump", conninfo)
    for program, *options in restores:
        run(program, "-d", target, *options, tmp_path / "dump")

    with psycopg.connect(target, autocommit=True) as restored:
        assert restored.execute(STATE).fetchall() == db.execute(STATE).fetchall()
        assert counts(restored) == (6, 5, 5)
        assert answers(restored, QUESTION) == answers(db, QUESTION)
        assert tie(restored, "rv('u', 2)", "rv('u', 3)") == 7
        severs(restored, "DELETE FROM u WHERE id = 1")
        refusal(restored, "UPDATE u SET c = 'c'")
        restored.execute("UPDATE t SET id = 20 WHERE id = 1; DELETE FROM t WHERE id = 2")
        assert labels(restored) == {20: 1, 3: 3, 11: 11}
