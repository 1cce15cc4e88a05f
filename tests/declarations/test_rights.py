import pytest
from psycopg import errors

from tests.declarations.helpers import assert_checked, declared, is_overfull, make_exclusive, refusal, value


@pytest.fixture
def owner(db, connect, role):
    db.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
    connection = connect(role("Own'er"), hook=False)
    make_exclusive(connection)
    return connection


@pytest.fixture
def writer(connect, role):
    return connect(role("writer"))


def test_only_the_owner_declares(owner, writer):
    owner.execute("GRANT ALL ON t TO PUBLIC")
    for call in [
        "uncertain_rows('t', 'p')",
        "certain('t')",
        "record_rows('t', 'p', NULL, NULL)",
        "record_members('t')",
        "record_rename('t', 'p', 'k')",
        "record_rewrite('t')",
        "record_overfull('t')",
        "forget_table('t')",
        "lock_groups('t', '{1}')",
    ]:
        assert 'must be owner of table "t"' in refusal(writer, f"SELECT prdb.{call}", errors.InsufficientPrivilege)
    assert declared(writer) == [("t", "p", ["k"])]


def test_the_catalogue_is_read_only(owner):
    for statement in [
        "DELETE FROM prdb.declaration",
        "DELETE FROM prdb.overfull",
        "DELETE FROM prdb.group_lock",
        "SELECT prdb.delete_declaration('t')",
        "SELECT nextval('prdb.declaration_version')",
        "CREATE TABLE proof AS SELECT 't'::prdb.owned_table",
    ]:
        refusal(owner, statement, errors.InsufficientPrivilege)


def test_a_member_of_the_owning_role_declares(db, owner, writer):
    db.execute(f'GRANT "{owner.info.user}" TO {writer.info.user}')
    writer.execute("SELECT uncertain_rows('t', 'p', '{k}')")
    assert_checked(owner)


def test_a_writer_who_cannot_read_is_checked_and_learns_no_row(owner, writer):
    owner.execute("GRANT INSERT, UPDATE ON t TO PUBLIC")
    assert_checked(writer)
    assert refusal(writer, "INSERT INTO t VALUES (9, 1, 0.5)").endswith("Group (k)=(1) has no room for the new rows.")
    assert "not shown" in refusal(writer, "UPDATE t SET k = 1, p = 0.9")
    writer.execute("INSERT INTO t VALUES (9, 1, 0.4000001)")
    assert is_overfull(owner)


def test_rows_hidden_by_row_security_count(owner, writer):
    owner.execute(
        "GRANT ALL ON t TO PUBLIC; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (id > 5)"
    )
    assert value(writer, "SELECT count(*) FROM t") == 0
    assert_checked(writer)
    assert "1.1" not in refusal(writer, "INSERT INTO t VALUES (9, 1, 0.5)")


def test_forced_row_security(owner):
    force = "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    assert "forced row security" in refusal(owner, force, errors.FeatureNotSupported)
    owner.execute("SELECT certain('t'); INSERT INTO t VALUES (3, 1, 7)")
    owner.execute(force)
    refusal(owner, "SELECT uncertain_rows('t', 'p', '{k}')", errors.FeatureNotSupported)
    refusal(owner, "SELECT uncertain_rows('t', 'p')")  # although the owner cannot see the bad row


def test_the_owners_code_never_runs_with_greater_rights(db, owner, writer):
    # The planner evaluates the call in the index's predicate whenever a query on t is planned.
    owner.execute("""
        CREATE FUNCTION witness() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            IF current_user = 'postgres' THEN RAISE 'ran as a superuser'; END IF;
            RETURN 0;
        END $$;
        CREATE INDEX ON t (id) WHERE k > witness();
        CREATE DOMAIN watched AS int CHECK (VALUE >= witness()); ALTER TABLE t ALTER k TYPE watched;
        GRANT INSERT ON t TO PUBLIC; SELECT uncertain_rows('t', 'p', '{k}')""")
    assert_checked(owner)
    assert_checked(writer)
    refusal(db, "SELECT * FROM t", errors.RaiseException)


def test_a_partition_of_a_lesser_role_stops_writes(db, writer):
    db.execute(f"""
        CREATE TABLE t (k int, p float8) PARTITION BY LIST (k); CREATE TABLE part PARTITION OF t DEFAULT;
        SELECT uncertain_rows('t', 'p', '{{k}}'); ALTER TABLE part OWNER TO {writer.info.user}""")
    assert "must belong to the owner" in refusal(
        writer, "INSERT INTO part VALUES (1, 1)", errors.ObjectNotInPrerequisiteState
    )
    db.execute(f"ALTER TABLE t OWNER TO {writer.info.user}")
    writer.execute("INSERT INTO part VALUES (1, 1)")


def test_a_hostile_search_path_changes_nothing(owner):
    owner.execute("""
        CREATE FUNCTION trap(int, int) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'trapped'; END $$;
        CREATE OPERATOR = (FUNCTION = trap, LEFTARG = int, RIGHTARG = int);
        CREATE FUNCTION format(text, text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RAISE 'trapped'; END $$;
        CREATE TEMP TABLE pg_class (); CREATE TEMP TABLE declaration (); CREATE TEMP TABLE prdb_new_rows ();
        CREATE DOMAIN pg_temp.text AS int; CREATE DOMAIN pg_temp.float8 AS int;
        SET search_path = pg_temp, public, pg_catalog;
        SELECT prdb.uncertain_rows('t', 'p', '{k}'); ALTER TABLE t RENAME k TO key""")
    assert_checked(owner)


@pytest.mark.parametrize("handover", ["ALTER TABLE t OWNER TO {new}", 'REASSIGN OWNED BY "{old}" TO {new}'])
def test_the_checks_follow_a_new_owner(db, owner, writer, handover):
    old = owner.info.user
    db.execute(handover.format(old=old, new=writer.info.user))
    db.execute(f'DROP ROLE "{old}"')
    assert_checked(writer)


def test_ddl_of_others_is_left_alone(owner, writer):
    owner.execute("GRANT TRIGGER, REFERENCES ON t TO PUBLIC")
    writer.execute("""
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        CREATE TABLE mine (id int REFERENCES t, p float8); ALTER TABLE mine RENAME p TO q; ALTER TABLE mine DROP q;
        CREATE TRIGGER theirs BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
        DROP TABLE mine; COMMIT""")
    assert declared(writer) == [("t", "p", ["k"])]


def test_a_role_without_access_to_prdb(db, owner, writer):
    owner.execute("GRANT INSERT ON t TO PUBLIC")
    db.execute(f'REVOKE USAGE ON SCHEMA prdb FROM PUBLIC; GRANT USAGE ON SCHEMA prdb TO "{owner.info.user}"')
    writer.execute("CREATE TABLE mine (a int, b int); ALTER TABLE mine DROP a, ALTER b TYPE text; DROP TABLE mine")
    assert_checked(writer)
    db.execute(f"ALTER TABLE t OWNER TO {writer.info.user}")
    refusal(writer, "ALTER TABLE t RENAME p TO q", errors.InsufficientPrivilege)
    writer.execute("DROP TABLE t")
    assert declared(db) == []
