"""A role gets the owner's number or a permission error. Rows that row security hides are left out."""

import psycopg
import pytest
from pytest import approx

from tests.oracle import compare


@pytest.fixture
def reader(db, role):
    db.execute("""
        CREATE TABLE r (id int PRIMARY KEY, a int, secret text, p float8);
        INSERT INTO r VALUES (1, 1, 'hidden', 0.5), (2, 1, 'open', 0.2), (3, 2, 'open', 0.4);
        CREATE TABLE twins (a int, secret text, p float8);
        INSERT INTO twins VALUES (1, 'x', 0.5), (1, 'y', 0.5);
        CREATE TABLE x (id int PRIMARY KEY, g int, p float8);
        INSERT INTO x VALUES (1, 1, 0.5000004), (2, 1, 0.5000004);
        SELECT uncertain_rows('r', prob => 'p'), uncertain_rows('twins', prob => 'p'),
               uncertain_rows('x', prob => 'p', exclusive_by => '{g}')""")
    return role("reader")


@pytest.fixture(
    params=[(way, marker) for way in ("typed", "rewritten") for marker in ("prob()", compare.GROUND)], ids=str
)
def ask(request, connect, reader):
    """The reader's answers to a query, as a dictionary of probabilities."""
    way, marker = request.param
    connection = connect(user=reader)

    def ask(query):
        rows = getattr(compare, way)(connection, compare.with_marker(query, marker), [])
        return {row[:-1]: row[-1] for row in rows}

    return ask


def assert_right_or_refused(ask, query, expected):
    try:
        answers = ask(query)
    except (psycopg.errors.InsufficientPrivilege, psycopg.errors.FeatureNotSupported):
        return
    assert answers == approx(expected, rel=1e-9)


def test_no_grant(ask):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        ask("SELECT prob() FROM r")


def test_column_grants(db, reader, ask):
    db.execute(f"GRANT SELECT (id, a, p) ON r TO {reader}")
    assert ask("SELECT a, prob() FROM r") == approx({(1,): 0.6, (2,): 0.4})
    assert ask("SELECT prob() FROM r, r other WHERE r.a = other.a AND r.id <= other.id") == approx({(): 0.76})
    for query in ("SELECT secret, prob() FROM r", "SELECT prob() FROM r WHERE secret = 'open'"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            ask(query)


def test_the_probability_column_needs_a_grant_too(db, reader, ask):
    db.execute(f"GRANT SELECT (id, a) ON r TO {reader}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        ask("SELECT id, prob() FROM r")


def test_column_grants_without_a_key_never_merge_equal_rows(db, reader, ask):
    db.execute(f"GRANT SELECT (a, p) ON twins TO {reader}")
    assert_right_or_refused(ask, "SELECT prob() FROM twins JOIN twins other USING (a)", {(): 0.75})


def test_a_view_grant_is_not_a_table_grant(db, reader, ask):
    db.execute(f"CREATE VIEW v AS SELECT a FROM r; GRANT SELECT ON v TO {reader}")
    assert_right_or_refused(ask, "SELECT a, prob() FROM v", {(1,): 0.6, (2,): 0.4})


def test_a_table_grant_is_not_a_view_grant(db, reader, ask):
    db.execute(f"CREATE VIEW v AS SELECT a FROM r; GRANT SELECT ON r TO {reader}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        ask("SELECT a, prob() FROM v")


def test_row_security_leaves_hidden_rows_out(db, reader, ask):
    db.execute(f"""
        GRANT SELECT ON r TO {reader};
        ALTER TABLE r ENABLE ROW LEVEL SECURITY;
        CREATE POLICY only_open ON r USING (secret = 'open')""")
    assert ask("SELECT a, prob() FROM r") == approx({(1,): 0.2, (2,): 0.4})
    assert ask("SELECT prob() WHERE NOT EXISTS (SELECT FROM r JOIN r other USING (a))") == approx({(): 0.48})
    assert ask("SELECT prob() FROM r WHERE 1 / (id - 1) >= 0") == approx({(): 0.52})


def test_a_view_reads_with_its_owners_row_security(db, reader, ask):
    db.execute(f"""
        CREATE VIEW v AS SELECT a FROM r;
        GRANT SELECT ON r, v TO {reader};
        ALTER TABLE r ENABLE ROW LEVEL SECURITY;
        CREATE POLICY only_open ON r USING (secret = 'open')""")
    assert_right_or_refused(ask, "SELECT a, prob() FROM v", {(1,): 0.6, (2,): 0.4})


def test_row_security_does_not_change_how_a_group_is_rescaled(db, reader, ask):
    db.execute(f"""
        GRANT SELECT ON x TO {reader};
        ALTER TABLE x ENABLE ROW LEVEL SECURITY;
        CREATE POLICY only_first ON x USING (id = 1)""")
    assert_right_or_refused(ask, "SELECT id, prob() FROM x", {(1,): 0.5})
