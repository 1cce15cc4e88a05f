"""A role gets the owner's number or a permission error."""

from psycopg.errors import InsufficientPrivilege, InvalidParameterValue, InvalidTextRepresentation

from tests.evidence.helpers import GIVEN_RED, PRIOR, ROWS, X_IS_RED, answers, exists, observe, refusal, value

TWIN_SCHEMAS = "SELECT array_agg(nspname::text) FROM pg_namespace WHERE nspname LIKE 'prdb\\_views%'"


def test_a_hidden_factor_is_a_permission_error_for_its_component_alone(owner, reader):
    name = reader.info.user
    owner.execute(f"UPDATE b SET color = 'red'; GRANT SELECT ON a TO {name}")
    for grant in ["SELECT", f"GRANT SELECT (id) ON b TO {name}"]:
        owner.execute(grant)
        refusal(reader, InsufficientPrivilege, ROWS)
        assert answers(reader, f"{ROWS} WHERE id = 2") == {2: 0.2}
    owner.execute(f"GRANT SELECT (color) ON b TO {name}")
    assert answers(reader, ROWS) == GIVEN_RED
    owner.execute("ALTER TABLE b ENABLE ROW LEVEL SECURITY; CREATE POLICY only_y ON b USING (id = 'y')")
    refusal(reader, InsufficientPrivilege, ROWS)


def test_an_observation_counts_whoever_asks(db, owner, reader):
    db.execute(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, {reader.info.user}")
    owner.execute(f"""
        CREATE TABLE report (id int); INSERT INTO report VALUES (2);
        GRANT SELECT ON a, b TO {reader.info.user}""")
    observe(owner, "reported", f"SELECT current_user = '{owner.info.user}' FROM a JOIN report USING (id)")
    assert answers(reader, ROWS) == {1: 0.5, 2: 1}
    definition, evaluator = reader.execute("SELECT definition::text, evaluator FROM prdb.observation").fetchone()
    refusal(reader, InsufficientPrivilege, f"TABLE {definition}")
    refusal(reader, InvalidParameterValue, f"SELECT {evaluator}()")
    owner.execute("ALTER TABLE a ENABLE ROW LEVEL SECURITY; CREATE POLICY second ON a USING (id = 2)")
    refusal(reader, InsufficientPrivilege, ROWS)


def test_an_observation_gives_away_nothing_of_a_private_table(owner, reader):
    owner.execute(f"CREATE TABLE note AS SELECT '1' AS id; GRANT SELECT ON a, b TO {reader.info.user}")
    observe(owner, "noted", "SELECT true FROM a JOIN note ON a.id = note.id::int")
    owner.execute("UPDATE note SET id = 'private'")
    assert "private" in refusal(owner, InvalidTextRepresentation, ROWS)
    assert "private" not in refusal(reader, InvalidTextRepresentation, ROWS)
    assert value(reader, "SELECT count(*) FROM check_model()") == 0


def test_an_observation_never_has_the_rights_of_whoever_asks(db, owner):
    db.execute(f"CREATE TABLE secret AS SELECT 2 AS id; GRANT SELECT ON secret TO {owner.info.user}")
    observe(owner, "secret", "SELECT true FROM a JOIN secret USING (id)")
    db.execute(f"REVOKE ALL ON secret FROM {owner.info.user}")
    assert 'observation "secret"' in refusal(db, InsufficientPrivilege, ROWS)
    refusal(owner, InsufficientPrivilege, "SELECT observe('again', 'SELECT true FROM a, secret')")
    evaluator = value(owner, "SELECT evaluator FROM prdb.observation")
    owner.execute(f"ALTER FUNCTION {evaluator} SECURITY INVOKER")
    assert "SECURITY DEFINER" in refusal(db, InsufficientPrivilege, ROWS)


def test_only_the_owner_observes_forgets_and_stores(db, owner, reader):
    name = reader.info.user
    db.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
    owner.execute(f"CREATE TABLE c AS SELECT 1 AS id, 0.5 AS p; GRANT ALL ON a, b, c TO {name}")
    assert '"a"' in refusal(reader, InsufficientPrivilege, "SELECT observe('mine', %s)", f"SELECT {exists('a', 1)}")
    assert '"a"' in refusal(reader, InsufficientPrivilege, "SELECT store('mine', 'SELECT id FROM a')")
    observe(owner, "red", X_IS_RED)
    refusal(reader, InsufficientPrivilege, "SELECT forget('red')")
    observe(reader, "early", f"SELECT {exists('c', 1)}")
    owner.execute("SELECT uncertain_rows('c', prob => 'p')")
    assert value(owner, "SELECT prob() FROM c") == 0.5


def test_check_model_shows_a_role_only_what_it_may_read(owner, reader):
    owner.execute(f"""
        UPDATE b SET color = 'green'; GRANT SELECT ON a TO {reader.info.user};
        SELECT add_factor(ARRAY[rv('a', 2)], 't 1'), add_factor(ARRAY[rv('a', 2)], 'f 1')""")
    observe(owner, "red", X_IS_RED)
    found = "SELECT factors, observations FROM check_model() ORDER BY factors"
    assert owner.execute(found).fetchall() == [([], ["red"]), ([1], []), ([2, 3], [])]
    assert reader.execute(found).fetchall() == [([2, 3], [])]


def test_a_role_with_only_a_view_gets_the_owners_number(db, owner, reader):
    name = reader.info.user
    db.execute("ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO PUBLIC")
    owner.execute(f"""
        CREATE VIEW rows AS {ROWS};
        CREATE VIEW colors AS SELECT color || ' prdb.solve(' AS color, prob() FROM b WHERE id = 'x';
        CREATE VIEW invoked WITH (security_invoker) AS {ROWS};
        CREATE MATERIALIZED VIEW kept AS {ROWS};
        GRANT SELECT ON rows, colors, invoked, kept TO {name}""")
    assert answers(reader, "TABLE rows") == PRIOR
    assert answers(reader, "TABLE colors") == {"red prdb.solve(": 0.55, "blue prdb.solve(": 0.45}
    observe(owner, "red", X_IS_RED)
    owner.execute("REFRESH MATERIALIZED VIEW kept")
    for view in ["rows", "kept"]:
        assert answers(reader, f"TABLE {view}") == GIVEN_RED

    owner.execute(f"GRANT SELECT ON a TO {name}")
    reader.execute(f"CREATE TEMP VIEW own AS {ROWS}")
    (schema,) = value(db, TWIN_SCHEMAS)
    for query in ["TABLE invoked", "TABLE own", f"SELECT {schema}.cell_values('b', '{{x}}', 'color')"]:
        refusal(reader, InsufficientPrivilege, query)


def test_a_view_that_changes_hands_reads_with_its_new_owners_rights(db, owner, reader):
    name = reader.info.user
    owner.execute(f"CREATE VIEW rows AS {ROWS}; GRANT SELECT ON a TO {name}")
    db.execute(f"ALTER VIEW rows OWNER TO {name}")
    refusal(reader, InsufficientPrivilege, "TABLE rows")
    reader.execute("DROP VIEW rows")
    assert value(db, TWIN_SCHEMAS) is None
