"""Queries see what the declarations say."""

import pytest

from tests.declarations.helpers import answers


def chance(connection, source="t"):
    [(probability,)] = answers(connection, f"SELECT prob() FROM {source}")
    return pytest.approx(probability, rel=1e-9)


def test_answers_follow_the_declaration(db):
    db.execute("CREATE TABLE t (k int, p float8); INSERT INTO t VALUES (1, 0.5), (1, 0.2)")
    for change, expected in [
        ("uncertain_rows('t', 'p')", 0.6),
        ("uncertain_rows('t', 'p', '{k}')", 0.7),
        ("uncertain_rows('t')", 1),
        ("uncertain_rows('t', 'p', '{}')", 0.7),
        ("certain('t')", 1),
    ]:
        db.execute(f"SELECT {change}")
        assert chance(db) == expected


def test_a_new_row_is_exclusive_with_its_group(db):
    db.execute("CREATE TABLE t (id int, k int, p float8); INSERT INTO t VALUES (1, 1, 0.5)")
    db.execute("SELECT uncertain_rows('t', 'p', '{k}'); INSERT INTO t VALUES (2, 1, 0.2)")
    assert chance(db) == 0.7
    assert chance(db, "t a, t b WHERE a.id = 1 AND b.id = 2") == 0


@pytest.mark.parametrize(("type_name", "third"), [("float8", "0.3333334"), ("real", "1 / 3.0")])
def test_rounded_thirds_are_rescaled(db, type_name, third):
    db.execute(f"CREATE TABLE t (id int, k int, p {type_name}); SELECT uncertain_rows('t', 'p', '{{k}}')")
    db.execute(f"INSERT INTO t SELECT id, 1, {third} FROM generate_series(1, 3) id")
    assert chance(db) == 1
    assert chance(db, "t WHERE id = 1") == 1 / 3


def test_answers_follow_renames(db):
    db.execute("CREATE TABLE t (p float8, q float8); INSERT INTO t VALUES (0.5, 0.1); SELECT uncertain_rows('t', 'p')")
    assert chance(db) == 0.5
    db.execute("ALTER TABLE t RENAME p TO spare; ALTER TABLE t RENAME q TO p")
    assert chance(db) == 0.5


def test_a_partition_is_uncertain_while_it_is_attached(db):
    db.execute("""
        CREATE TABLE t (p float8) PARTITION BY LIST (p); SELECT uncertain_rows('t', 'p');
        CREATE TABLE part (p float8); INSERT INTO part VALUES (0.5);
        SELECT create_view('baked', 'SELECT prob() FROM part')""")
    for change, expected in [("ATTACH PARTITION part DEFAULT", 0.5), ("DETACH PARTITION part", 1)]:
        db.execute(f"ALTER TABLE t {change}")
        assert chance(db, "part") == expected
        assert db.execute("TABLE baked").fetchall() == [(expected,)]
