import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.declarations.helpers import answers, assert_checked, declared, is_overfull, make_exclusive, refusal, value

STATE = """
    SELECT d::text FROM prdb.declaration d JOIN pg_class ON oid = tbl WHERE relpersistence <> 't'
    UNION ALL SELECT concat(pg_get_triggerdef(t.oid), tgenabled, proowner::regrole, proacl)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal AND pronamespace <> pg_my_temp_schema()
    UNION ALL SELECT concat(conrelid::regclass, pg_get_constraintdef(oid)) FROM pg_constraint
    WHERE starts_with(conname, 'prdb_') AND connamespace <> pg_my_temp_schema()
    ORDER BY 1"""


QUESTIONS = [
    "SELECT k, prob() FROM t GROUP BY k ORDER BY k",
    'SELECT prob() FROM "In dependent"',
    "SELECT k, prob() FROM parts",
    "SELECT * FROM chances ORDER BY k",
]


@pytest.fixture
def source(db, connect, role):
    db.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
    owner = connect(role())
    make_exclusive(owner)
    owner.execute("""
        INSERT INTO t VALUES (3, 2, 0.9000001);
        CREATE TABLE "In dependent" (gone int, "P" real); ALTER TABLE "In dependent" DROP gone;
        INSERT INTO "In dependent" VALUES (0.5), (0.25); SELECT uncertain_rows('"In dependent"', 'P');
        CREATE TABLE bare (); SELECT uncertain_rows('bare');
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE parts (id int, k mood, p numeric) PARTITION BY HASH (id); CREATE INDEX ON parts (k);
        CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        SELECT uncertain_rows('parts', 'p', '{k}');
        CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parts SELECT i, 'sad', 0.1 FROM generate_series(1, 9) i; ALTER TYPE mood RENAME TO feeling;
        SELECT create_view('chances', 'SELECT k, prob() FROM t')""")
    owner.execute("BEGIN; CREATE TEMP TABLE live (p float8); SELECT uncertain_rows('live', 'p', '{}')")
    owner.execute("INSERT INTO live VALUES (0.5), (0.5000001)")
    owner.execute("CREATE TEMP TABLE stale (p float8) ON COMMIT DROP; SELECT uncertain_rows('stale', 'p'); COMMIT")
    return owner


@pytest.fixture
def run(bindir):
    def run(program, *arguments):
        result = subprocess.run([bindir / program, *arguments], capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr

    return run


@pytest.mark.parametrize(
    ("archive", "restores"),
    [
        ("plain", [["psql", "-X", "-v", "ON_ERROR_STOP=1", "--single-transaction", "-f"]]),
        ("custom", [["pg_restore"], ["pg_restore", "--clean", "--if-exists", "--single-transaction"]]),
        ("directory", [["pg_restore", "-j", "4"]]),
    ],
)
def test_a_restore_equals_its_source(source, conninfo, new_database, run, tmp_path, archive, restores):
    target = new_database(extension=False)
    run("pg_dump", "-F", archive, "-f", tmp_path / "dump", conninfo)
    for program, *options in restores:
        run(program, "-d", target, *options, tmp_path / "dump")

    with psycopg.connect(target, autocommit=True, user=source.info.user) as restored:
        assert restored.execute(STATE).fetchall() == source.execute(STATE).fetchall()
        assert value(restored, "SELECT count(*) FROM prdb.declaration") == 4
        assert is_overfull(restored)
        for question in QUESTIONS:
            assert answers(restored, question) == answers(source, question)
        assert answers(restored, QUESTIONS[1]) == [(pytest.approx(0.625),)]
        assert_checked(restored)
        refusal(restored, "INSERT INTO parts VALUES (10, 'sad', 0.2)")
        refusal(restored, 'INSERT INTO "In dependent" VALUES (2)')
        newest = value(restored, "SELECT max(version) FROM prdb.declaration")
        restored.execute("SELECT uncertain_rows('bare')")
        assert value(restored, "SELECT max(version) FROM prdb.declaration") > newest


def test_a_restore_of_the_schema_alone_can_be_declared_again(source, conninfo, new_database, run, tmp_path):
    target = new_database(extension=False)
    run("pg_dump", "--schema-only", "-F", "custom", "-f", tmp_path / "dump", conninfo)
    run("pg_restore", "-d", target, tmp_path / "dump")
    with psycopg.connect(target, autocommit=True, user=source.info.user) as restored:
        assert declared(restored) == []
        restored.execute("INSERT INTO t VALUES (1, 1, 0.6); SELECT uncertain_rows('t', 'p', '{k}')")
        assert_checked(restored)


def test_an_owner_dumps_and_another_role_takes_over(source, conninfo, new_database, run, tmp_path):
    target = new_database(extension=False)
    as_owner = make_conninfo(conninfo, user=source.info.user)
    run("pg_dump", "--enable-row-security", "-F", "custom", "-f", tmp_path / "dump", as_owner)
    run("pg_restore", "--no-owner", "--no-acl", "-d", target, tmp_path / "dump")
    with psycopg.connect(target, autocommit=True) as restored:
        assert_checked(restored)
