import pytest
from psycopg import errors

from tests.ways.shop import CERTAIN, CHANGES, CITIES, INDEPENDENT, PAIRS, answers, create_shop, create_view, value


@pytest.fixture
def user(db, connect, role):
    """Makes a role that is no superuser and may create tables, and returns its connection."""

    def user(hook=True):
        name = role()
        db.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
        return connect(user=name, hook=hook)

    return user


@pytest.fixture
def owner(user):
    connection = user()
    create_shop(connection)
    return connection


@pytest.fixture
def analyst(owner, user):
    connection = user()
    owner.execute(f"GRANT SELECT ON shop TO {connection.info.user}")
    return connection


@pytest.mark.parametrize("query", [CITIES, PAIRS])
def test_a_role_with_only_the_view_reads_it_through_changes(db, owner, analyst, user, query):
    reader = user(hook=False)
    create_view(analyst, "v", query)
    analyst.execute(f"GRANT SELECT ON v TO {reader.info.user}")
    db.execute(f"REVOKE CREATE ON SCHEMA public FROM {analyst.info.user}")
    assert answers(reader, "TABLE v") == INDEPENDENT
    for change, expected in CHANGES:
        owner.execute(change)
        assert answers(reader, "TABLE v") == expected
    assert value(db, "SELECT viewowner FROM pg_views WHERE viewname = 'v'") == analyst.info.user


def test_no_way_reads_a_table_without_the_right(owner, user):
    owner.execute(f"CREATE VIEW v AS {CITIES}")
    stranger = user()
    for statement in [
        CITIES,
        f"SELECT * FROM prdb.query('{CITIES}') AS t(city text, p float8)",
        f"SELECT create_view('mine', '{CITIES}'); TABLE mine",
        "SELECT * FROM prdb.current_answers('v') AS t(city text, p float8)",
        "SELECT prdb.bake_view('v', false)",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            stranger.execute(statement)


def test_a_view_whose_owner_lost_the_table_does_not_block_its_changes(owner, analyst):
    create_view(analyst, "v", CITIES)
    owner.execute(f"REVOKE SELECT ON shop FROM {analyst.info.user}; SELECT certain('shop')")
    with pytest.raises(errors.InsufficientPrivilege):
        analyst.execute("TABLE v")
    owner.execute(f"GRANT SELECT ON shop TO {analyst.info.user}")
    analyst.execute("SELECT refresh_views('shop')")
    assert answers(analyst, "TABLE v") == CERTAIN


def test_row_security_switched_on_hides_rows_from_the_view_s_owner(owner, analyst):
    create_view(analyst, "v", CITIES)
    owner.execute("CREATE POLICY later ON shop USING (id > 1); ALTER TABLE shop ENABLE ROW LEVEL SECURITY")
    assert answers(analyst, "TABLE v") == {"Oslo": 0.2, "Rome": 0.9}


def test_row_security_never_changes_an_exclusive_answer(owner, analyst):
    owner.execute(CHANGES[0][0])
    create_view(analyst, "v", CITIES)
    owner.execute("CREATE POLICY later ON shop USING (id > 1); ALTER TABLE shop ENABLE ROW LEVEL SECURITY")
    with pytest.raises(errors.InsufficientPrivilege):
        analyst.execute("TABLE v")


def test_a_view_is_baked_as_its_owner_and_leaves_the_changer_s_session_alone(db, analyst):
    # A domain's check runs when an array constant is parsed.
    analyst.execute("""
        CREATE FUNCTION note_user() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN
            RAISE NOTICE '%', current_user;
            PERFORM set_config('application_name', 'changed', false);
            RETURN true;
        END $$;
        CREATE DOMAIN noted AS int CHECK (note_user())""")
    create_view(analyst, "v", CITIES + " WHERE cardinality('{1}'::noted[]) = 1")
    users = set()
    db.add_notice_handler(lambda notice: users.add(notice.message_primary))
    db.execute("SELECT certain('shop')")
    assert users == {analyst.info.user}
    assert value(db, "SHOW application_name") != "changed"
    assert answers(analyst, "TABLE v") == CERTAIN


def test_a_materialized_view_of_an_ordinary_role(db, owner, analyst):
    analyst.execute(f"CREATE MATERIALIZED VIEW m AS {CITIES}")
    owner.execute("SELECT certain('shop')")
    db.execute("REFRESH MATERIALIZED VIEW m")
    assert answers(analyst, "TABLE m") == CERTAIN


def test_a_role_shut_out_of_prdb_can_still_change_its_tables(db, user):
    db.execute("REVOKE USAGE ON SCHEMA prdb FROM PUBLIC")
    outsider = user()
    outsider.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE VIEW v AS TABLE t; ALTER TABLE t ADD x int")
    outsider.execute("DROP TABLE t CASCADE")
    assert value(db, "SELECT to_regclass('v')") is None
