import pytest
from psycopg import errors

from tests.declarations.helpers import assert_checked, is_overfull, make_exclusive, refusal, value

DECLARE = "SELECT uncertain_rows('t', 'p', '{k}')"


def test_a_group_over_one_is_refused_with_its_row(db):
    db.execute("CREATE TABLE t (name text, k int, p float8); INSERT INTO t VALUES ('a', 7, 0.6), ('b', 7, 0.9)")
    assert "Group (k)=(7) totals 1.5. Failing row contains (b,7,0.9)." in refusal(db, DECLARE)
    db.execute(f"DELETE FROM t WHERE name = 'a'; {DECLARE}")
    message = refusal(db, "INSERT INTO t VALUES ('c', 8, 1), ('d', 7, 0.6)")
    assert "Group (k)=(7) totals 1.5. Failing row contains (d,7,0.6)." in message
    assert value(db, "SELECT count(*) FROM t") == 1


@pytest.mark.parametrize("declare_first", [True, False])
def test_a_small_excess_is_accepted_and_noted(db, declare_first):
    for type_name, rows, overfull in [
        ("float8", ["0.3333334"] * 3, True),
        ("real", ["1 / 3.0"] * 3, True),
        ("numeric", ["0.5", "0.500001"], True),
        ("float8", ["0.1"] * 10, False),
    ]:
        steps = [DECLARE, f"INSERT INTO t SELECT 1, unnest(ARRAY[{', '.join(rows)}])"]
        db.execute(f"CREATE TABLE t (k int, p {type_name})")
        db.execute("; ".join(steps if declare_first else reversed(steps)))
        assert is_overfull(db) == overfull
        refusal(db, "INSERT INTO t VALUES (1, 0.0000011)")
        db.execute(f"TRUNCATE t; {DECLARE}")
        assert not is_overfull(db)
        db.execute("DROP TABLE t")


def test_a_refused_write_does_not_mark_the_table(db):
    make_exclusive(db)
    assert_checked(db)
    assert not is_overfull(db)


KEYS = [  # a type, two values of one group, and a value of another
    ("int", "NULL", "NULL", "0"),
    ("numeric", "1.0", "1.00", "1.01"),
    ("float8", "0", "'-0'", "1"),
    ("float8", "'NaN'", "'NaN'", "NULL"),
    ("interval", "'1 day'", "'24 hours'", "'1 hour'"),
    ("text", "'a'", "'a'", "'A'"),
    ("varchar(5)", "'a'", "'a'", "'a '"),
    ("text COLLATE caseless", "'a'", "'A'", "'b'"),
    ("citext", "'a'", "'A'", "'b'"),
    ("email", "'a'", "'A'", "'b'"),
    ("code", "'ab'", "'ab '", "'ac'"),
    ("mood", "'sad'", "'sad'", "'glad'"),
    ("known_mood", "'sad'", "'sad'", "'glad'"),
    ("pair", "ROW(NULL, NULL)", "ROW(NULL, NULL)", "NULL"),
    ("pair", "ROW(1, NULL)", "ROW(1.0, NULL)", "ROW(1, 2)"),
    ("numeric[]", "'{1,NULL}'", "'{1.0,NULL}'", "'{1}'"),
    ("int4range", "'[1,2]'", "'[1,3)'", "'[1,2)'"),
    ("jsonb", "'[1.0]'", "'[1]'", "'1'"),
    ("money", "1", "1.00", "2"),  # sorts but does not hash
    ("bit(2)[]", "'{10}'", "'{10}'", "'{11}'"),
    ("xid", "'1'", "'1'", "'2'"),  # hashes but does not sort
]


def test_groups_are_those_of_group_by(db, connect):
    db.execute("""
        CREATE EXTENSION citext; CREATE DOMAIN email AS citext; CREATE DOMAIN code AS char(3);
        CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN known_mood AS mood NOT NULL;
        CREATE TYPE pair AS (a numeric, b int)""")
    rival = connect()
    rival.execute("SET lock_timeout = '10ms'")
    for type_name, first, equal, other in KEYS:
        db.execute(f"CREATE TABLE t (k {type_name}, p float8); {DECLARE}")
        with db.transaction():
            db.execute(f"INSERT INTO t VALUES ({first}, 0.6)")
            refusal(rival, f"INSERT INTO t VALUES ({equal}, 0.6)", errors.LockNotAvailable)
        db.execute(f"INSERT INTO t VALUES ({other}, 0.7)")
        assert "totals 1.2" in refusal(db, f"INSERT INTO t VALUES ({equal}, 0.6)"), type_name
        db.execute(f"UPDATE t SET k = {equal} WHERE p = 0.6")
        assert "totals 1.3" in refusal(db, f"UPDATE t SET k = {equal}"), type_name
        db.execute("DROP TABLE t")


def test_a_key_of_several_columns_with_nulls(db):
    db.execute("CREATE TABLE t (a int, b text, p float8); SELECT uncertain_rows('t', 'p', '{a,b}')")
    keys = ["1, 'x'", "1, NULL", "NULL, 'x'", "NULL, NULL", "2, 'x'"]
    for key in keys:
        db.execute(f"INSERT INTO t VALUES ({key}, 0.6)")
    for key in keys:
        assert "totals 1.1" in refusal(db, f"INSERT INTO t VALUES ({key}, 0.5)")


def test_an_empty_key_makes_the_table_one_group(db):
    db.execute("CREATE TABLE t (p float8); SELECT uncertain_rows('t', 'p', '{}'); INSERT INTO t VALUES (0.5), (0.5)")
    assert "The table totals 1.1" in refusal(db, "INSERT INTO t VALUES (0.1)")


def test_totals_are_judged_when_the_statement_ends(db):
    make_exclusive(db)
    db.execute("INSERT INTO t VALUES (3, 1, 0.4)")
    upsert = "INSERT INTO t VALUES (4, 1, {}), (1, 1, {}) ON CONFLICT (id) DO UPDATE SET p = excluded.p"
    merge = """MERGE INTO t USING (VALUES (4, {}), (1, {})) AS s(id, p) ON s.id = t.id
               WHEN MATCHED AND s.p = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET p = s.p
               WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, s.p)"""
    for statement in [
        "UPDATE t SET p = 1 - p WHERE k = 1",
        "UPDATE t SET k = 3 - k",
        "WITH gone AS (DELETE FROM t WHERE id = 1) INSERT INTO t VALUES (4, 1, 0.6)",
        upsert.format(0.5, 0.1),
        merge.format(0.5, 0.1),
        merge.format(0.6, 0),
    ]:
        with db.transaction(force_rollback=True):
            db.execute(statement)
    for statement in [
        "UPDATE t SET p = 0.6 WHERE id = 3",
        "UPDATE t SET k = 1",
        upsert.format(0.5, 0.2),
        "INSERT INTO t VALUES (1, 1, 0.7) ON CONFLICT (id) DO UPDATE SET p = excluded.p",
        merge.format(0.5, 0.2),
        merge.format(0.7, 0),
    ]:
        assert "total more than 1" in refusal(db, statement)


def test_indirect_writes_are_checked(db):
    make_exclusive(db)
    db.execute("""
        CREATE VIEW v AS SELECT * FROM t; UPDATE t SET p = 0.6;
        CREATE TABLE keys (k int PRIMARY KEY); INSERT INTO keys VALUES (1), (2), (7);
        ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES keys ON DELETE SET NULL""")
    assert_checked(db, "v")
    assert "totals 1.2" in refusal(db, "DELETE FROM keys")


@pytest.mark.parametrize("stored_rows", [0, 60_000], ids=["whole table summed", "touched groups summed"])
def test_bulk_writes(db, stored_rows):
    db.execute(f"CREATE TABLE t AS SELECT -i AS k, 1::float8 AS p FROM generate_series(1, {stored_rows}) i; {DECLARE}")
    rows = "".join(f"{i // 2}\t0.5\n" for i in range(4200))
    with pytest.raises(errors.CheckViolation, match=r"\(k\)=\(77\)"), db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write(rows + "77\t0.1\n")
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write(rows)
    refusal(db, "UPDATE t SET p = 0.51 WHERE k >= 0")
    assert value(db, "SELECT count(*) FROM t") == stored_rows + 4200


def test_a_single_write_reads_only_its_group(db):
    make_exclusive(db)
    db.execute("INSERT INTO t SELECT i, i, 0.1 FROM generate_series(10, 5000) i; ANALYZE t")
    rows_read = (
        "SELECT pg_stat_get_xact_tuples_returned('t'::regclass) + pg_stat_get_xact_tuples_returned('t_k_idx'::regclass)"
    )
    with db.transaction():
        before = value(db, rows_read)
        db.execute("INSERT INTO t VALUES (3, 1, 0.1), (4, NULL, 0.1); UPDATE t SET p = 0.2 WHERE id = 3")
        assert value(db, rows_read) - before < 20
