from contextlib import contextmanager

import pytest
from psycopg import errors


def value(connection, query, parameters=None):
    return connection.execute(query, parameters).fetchone()[0]


def answers(connection, query):
    """Of a marker query, with or without the parser hook."""
    return connection.execute(value(connection, "SELECT prdb.rewrite(%s)", [query])).fetchall()


def refusal(connection, statement, error=errors.CheckViolation):
    """The message and detail of the error that the statement must raise."""
    with pytest.raises(error) as raised:
        connection.execute(statement)
    return f"{raised.value.diag.message_primary}\n{raised.value.diag.message_detail}"


def declared(connection):
    return connection.execute("SELECT tbl::text, prob, exclusive_by FROM prdb.uncertain ORDER BY 1").fetchall()


def version(connection, table="t"):
    return value(connection, "SELECT version FROM prdb.declaration WHERE tbl = %s::regclass", [table])


def is_overfull(connection, table="t"):
    return value(connection, "SELECT EXISTS (SELECT FROM prdb.overfull WHERE tbl = %s::regclass)", [table])


def traces(connection):
    """Everything that declarations have left in the database."""
    query = """
        SELECT 'declaration' FROM prdb.declaration UNION SELECT 'overfull' FROM prdb.overfull
        UNION SELECT 'lock' FROM prdb.group_lock UNION SELECT 'update' FROM prdb.running_update
        UNION SELECT 'function' FROM pg_proc WHERE starts_with(proname, 'check_groups_')
        UNION SELECT 'trigger' FROM pg_trigger WHERE starts_with(tgname, 'prdb_')
        UNION SELECT 'constraint' FROM pg_constraint WHERE starts_with(conname, 'prdb_probability')"""
    return {trace for (trace,) in connection.execute(query)}


def make_exclusive(connection, kind=""):
    """Table t, whose group 1 has room for 0.4 more."""
    connection.execute(f"""
        CREATE {kind} TABLE t (id int PRIMARY KEY, k int, p float8);
        CREATE INDEX ON t (k);
        INSERT INTO t VALUES (1, 1, 0.6), (2, 2, 0.1);
        SELECT prdb.uncertain_rows('t', prob => 'p', exclusive_by => '{{k}}')""")


def assert_checked(connection, table="t"):
    """Both checks hold on a table like that of make_exclusive."""
    assert "prdb_probability" in refusal(connection, f"INSERT INTO {table} VALUES (9, 7, -0.5)")
    assert "total more than 1" in refusal(connection, f"INSERT INTO {table} VALUES (9, 1, 0.5)")
    with connection.transaction(force_rollback=True):
        connection.execute(f"INSERT INTO {table} VALUES (9, 1, 0.4)")


@contextmanager
def notices(connection):
    messages = []

    def collect(notice):
        messages.append(notice.message_primary)

    connection.add_notice_handler(collect)
    yield messages
    connection.remove_notice_handler(collect)
