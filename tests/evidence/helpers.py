"""Small models whose answers can be worked out by hand."""

import pytest

# A chain: a's row has probability 0.5, and the colour is red with 0.9 if the row exists and with 0.2 if not.
CHAIN = """
    CREATE TABLE a (id int PRIMARY KEY, p float8);
    CREATE TABLE b (id text PRIMARY KEY, color text);
    INSERT INTO a VALUES (1, 0.5), (2, 0.2);
    INSERT INTO b VALUES ('x', NULL), ('y', 'red');
    SELECT uncertain_rows('a', prob => 'p'), uncertain_column('b', 'color');
    SELECT add_factor(ARRAY[rv('a', 1), rv('b', 'x'::text, 'color')], 't red 0.9; t blue 0.1; f red 0.2; f blue 0.8')"""
ROWS = "SELECT id, prob() FROM a"
COLORS = "SELECT color, prob() FROM b WHERE id = 'x'"
X_IS_RED = "SELECT color = 'red' FROM b WHERE id = 'x'"
PRIOR = {1: 0.5, 2: 0.2}
GIVEN_RED = {1: 9 / 11, 2: 0.2}


def answers(connection, query, *parameters):
    """Probabilities by answer, which compare equal to nearly the same numbers."""
    rows = connection.execute(query, parameters or None).fetchall()
    found = {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in rows}
    assert len(found) == len(rows)
    return pytest.approx(found, rel=1e-9)


def value(connection, query, *parameters):
    return connection.execute(query, parameters or None).fetchone()[0]


def observe(connection, name, query):
    connection.execute("SELECT prdb.observe(%s, %s)", [name, query])


def store(connection, name, query):
    connection.execute("SELECT prdb.store(%s, %s)", [name, query])


def exists(table, key):
    return f"EXISTS (SELECT FROM {table} WHERE id = {key})"


def refusal(connection, error, query, *parameters):
    """The error's message and detail."""
    with pytest.raises(error) as caught:
        connection.execute(query, parameters or None)
    assert "Traceback" not in str(caught.value)
    return f"{caught.value.diag.message_primary} {caught.value.diag.message_detail}"
