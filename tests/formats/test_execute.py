import re
import subprocess

import psycopg
import pytest
from psycopg import errors

from prdb.cli import sources

TALK = """
insert into S values ('s1', 'm', 1) uncertain('f 0.2; t 0.8');
insert into S values ('s2', 'n', 1) uncertain('f 0.2; t 0.8');
insert into T values ('t1', uncertain, 'p');
insert factor 'f 2 0.2; f 3 0.8; t 2 0.9; t 3 0.1' in S, T on 's1.e', 't1.B';
"""
TABLES = "CREATE TABLE s (tid text PRIMARY KEY, a text, b int); CREATE TABLE t (tid text PRIMARY KEY, b int, c text)"
COUNTS = """
SELECT (SELECT count(*) FROM s), (SELECT count(*) FROM t), (SELECT count(*) FROM prdb.declaration),
       (SELECT count(*) FROM prdb.factor), (SELECT count(*) FROM prdb.func)"""


def execute(db, text):
    return db.execute("SELECT prdb.execute(%s)", [text]).fetchone()[0]


def chances(db, query):
    return dict(db.execute(query).fetchall())


def test_the_talks_storage(db):
    db.execute(TABLES)
    first, second, third = execute(db, TALK)
    stored = "SELECT fid, (rv).tbl::text, (rv).key, (rv).col, pos FROM prdb.factor_rv ORDER BY fid, pos"
    assert db.execute(stored).fetchall() == [
        (first, "s", "{s1}", None, 1),
        (second, "s", "{s2}", None, 1),
        (third, "s", "{s1}", None, 1),
        (third, "t", "{t1}", "b", 2),
    ]
    assert db.execute(COUNTS).fetchone() == (2, 1, 2, 3, 2)


def test_the_talks_numbers(bindir, conninfo, db):
    example = sources.ROOT / "examples" / "correlated_rows" / "statements.sql"
    psql = [bindir / "psql", "--no-psqlrc", "--quiet", "--no-align", "--set=ON_ERROR_STOP=1", "-f", example, conninfo]
    rows = re.findall(r"(?m)^.*\|[\d.]+$", subprocess.check_output(psql, text=True))
    assert rows == ["m|p|0.24", "n|p|0.2", "p|0.32", "p|0.3", "2|0.76", "3|0.24", "s1|0.333", "s2|0.8"]
    assert db.execute("SELECT count(*) FROM prdb.factor").fetchone() == (0,)


def test_column_lists_several_rows_and_generated_keys(db):
    db.execute("CREATE TABLE ad (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, price numeric DEFAULT 5, hue text)")
    fids = execute(
        db,
        """-- two rows; one statement
        INSERT INTO public.ad (hue, price) /* ; */ VALUES
            (UNCERTAIN('red 1; ''dark blue'' 3'), -1.50e1) UNCERTAIN($f$[[true, 1], [false, 1]]$f$),
            ('red', default);;""",
    )
    assert len(fids) == 2
    assert db.execute("SELECT * FROM ad ORDER BY id").fetchall() == [(1, -15, None), (2, 5, "red")]
    assert chances(db, "SELECT hue, prob() FROM ad WHERE id = 1") == pytest.approx({"red": 0.125, "dark blue": 0.375})
    assert execute(db, " -- nothing") == []


def test_declarations_that_exist_are_kept(db):
    db.execute("CREATE TABLE r (id int PRIMARY KEY, v int, p float8)")
    db.execute("SELECT uncertain_rows('r', prob => 'p'), uncertain_column('r', 'v', domain => '{1,2}')")
    execute(db, "insert into r values (1, uncertain, 0.25) uncertain('f 1; t 3')")
    assert chances(db, "SELECT v, prob() FROM r") == pytest.approx({1: 0.25, 2: 0.25})


def test_keys_of_any_shape_and_a_column_named_e(db):
    db.execute("CREATE TABLE n (k numeric PRIMARY KEY, e int); CREATE TABLE c (a date, b text, PRIMARY KEY (a, b))")
    execute(
        db,
        """insert into n values (1.50, null); insert into c values ('2020-02-03', 'x.y, z');
        insert factor 'f 1 f 1; t 1 t 1; t 2 t 2' in n, n, c on '1.5.e', '1.5."e"', '(2020-02-03,"x.y, z").E';
        insert factor 't 1 1; t 2 3' in n on '1.50.e', '1.50."e"' """,
    )
    assert chances(db, "SELECT e, prob() FROM n, c") == pytest.approx({1: 1 / 7, 2: 6 / 7})


def test_text_stays_text(db):
    db.execute(
        'CREATE TABLE "a""; DROP %s" ("K" text PRIMARY KEY, "x.""y" text); SET standard_conforming_strings = off'
    )
    execute(
        db,
        r"""insert into "a""; DROP %s" values ('é''); -- {\', uncertain) uncertain;
        insert factor $$[[true, "'; \\", 1], [false, "$1", 3]]$$ in "a""; DROP %s"
            on 'é''); -- {\.e', 'é''); -- {\."x.""y"'""",
    )
    assert db.execute('SELECT *, prob() FROM "a""; DROP %s"').fetchall() == [("é'); -- {\\", "'; \\", 0.25)]


FAULTS = [
    ("drop table s", errors.SyntaxError, 'expected "insert", found "drop"'),
    ("insert into s values (now())", errors.SyntaxError, 'expected a constant or "uncertain", found "now"'),
    ("insert into s values ('s3) uncertain", errors.SyntaxError, "never closed"),
    ("insert into s values ('s3') insert", errors.SyntaxError, 'expected ";"'),
    ("insert factor 't 1' in s on", errors.SyntaxError, "the text ends"),
    ("insert factor 't 1' in s on 's1'", errors.SyntaxError, '"s1" is not a variable'),
    ("insert factor 't 1' in s, t on 's1.e'", errors.SyntaxError, "2 tables for 1 variables"),
    ("insert into s values ('s3', 'm', 1, uncertain)", errors.InvalidParameterValue, "4 values for 3 columns"),
    ("insert into nowhere values (1)", errors.UndefinedTable, "nowhere"),
    ("insert into s values ('s1')", errors.UniqueViolation, "s1"),
    ("insert factor 't 1' in s on 's1.z'", errors.UndefinedColumn, '"z"'),
    ("insert factor 't 1' in s on 's9.e'", psycopg.Error, "s9"),
    ("insert factor 't t 1' in s on 's1.e'", psycopg.DataError, "arity of 1"),
    ("insert into s values ('s3') uncertain('t -1')", psycopg.DataError, "-1"),
    ("insert into s values ('s3') uncertain('t NaN')", psycopg.DataError, "(?i)nan"),
    ("insert into t values ('t2', uncertain('x 1'))", psycopg.DataError, '"x"'),
]


def test_a_fault_names_its_line_and_stores_nothing(db):
    db.execute(TABLES)
    for statement, kind, message in FAULTS:
        with pytest.raises(kind, match=message) as caught:
            execute(db, TALK + statement)
        assert "line 6" in f"{caught.value.diag.message_primary} {caught.value.diag.message_detail}"
        assert "Traceback" not in str(caught.value)
        assert db.execute(COUNTS).fetchone() == (0, 0, 0, 0, 0)
    with pytest.raises(errors.InvalidParameterValue):
        execute(db, None)


def test_a_factor_needs_a_primary_key(db):
    db.execute("CREATE TABLE bag (x int)")
    with pytest.raises(psycopg.Error, match="primary key"):
        execute(db, "insert into bag values (1) uncertain('t 1')")


def test_the_callers_rights(db, connect, role):
    owner, guest = role("owner"), role("guest")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {owner}")
    as_owner, as_guest = connect(user=owner), connect(user=guest)
    as_owner.execute(TABLES)
    execute(as_owner, TALK)
    with pytest.raises(errors.InsufficientPrivilege):
        execute(as_guest, "insert into s values ('s3')")
    as_owner.execute(f"GRANT SELECT, INSERT ON s, t TO {guest}")
    with pytest.raises(errors.InsufficientPrivilege, match="owner"):
        execute(as_guest, "insert into s values ('s3') uncertain('t 1')")
    assert execute(as_guest, "insert into t values ('t2', uncertain)") == []
    assert db.execute(COUNTS).fetchone() == (2, 2, 2, 3, 2)
