"""Cached plans never answer from a model that has changed."""

import contextlib

import pytest
from psycopg import errors

from tests.ways.shop import (
    ADD_TWIN,
    CHANGES,
    CITIES,
    DROP_KEY,
    EXCLUSIVE,
    IDS,
    IDS_WITH_TWIN,
    INDEPENDENT,
    PAIRS,
    answers,
    create_view,
)


def sql_prepare(connection, query):
    connection.execute(f"PREPARE cached AS {query}")
    return lambda: answers(connection, "EXECUTE cached")


def protocol_prepare(connection, query):
    # Through libpq, because psycopg forgets its own prepared statements at each ROLLBACK or ALTER.
    connection.pgconn.prepare(b"cached", query.encode())
    return lambda: answers(connection, "EXECUTE cached")


def plpgsql(connection, query):
    connection.execute(f"""
        CREATE TABLE shape AS {query} LIMIT 0;
        CREATE FUNCTION cached() RETURNS SETOF shape LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY {query}; END $$""")
    return lambda: answers(connection, "SELECT * FROM cached()")


def view(connection, query):
    create_view(connection, "v", query)
    return lambda: answers(connection, "TABLE v")


def prepared_on_view(connection, query):
    create_view(connection, "v", query)
    return sql_prepare(connection, "TABLE v")


def temporary_view(connection, query):
    connection.execute(f"CREATE TEMP VIEW v AS {query}")
    return lambda: answers(connection, "TABLE v")


def prepared_insert(connection, query):
    connection.execute(f"CREATE TABLE result AS {query} LIMIT 0")
    return sql_prepare(connection, f"INSERT INTO result {query} RETURNING *")


@pytest.fixture(
    params=[sql_prepare, protocol_prepare, plpgsql, view, prepared_on_view, temporary_view, prepared_insert]
)
def cache(request, shop, connect):
    """Stores a query in a session other than `shop`, and returns that session and a way to run the query there."""

    def cache(query):
        reader = connect()
        reader.prepare_threshold = None
        return reader, request.param(reader, query)

    return cache


@pytest.mark.parametrize("query", [CITIES, PAIRS])
def test_follows_declarations(shop, cache, query):
    _, run = cache(query)
    assert run() == INDEPENDENT
    for change, expected in CHANGES:
        shop.execute(change)
        assert run() == expected


def test_follows_a_dropped_key(shop, cache):
    _, run = cache(IDS)
    assert run() == {1: 0.5, 2: 0.2, 3: 0.9}
    shop.execute(DROP_KEY)
    shop.execute(ADD_TWIN)
    assert run() == IDS_WITH_TWIN


def test_follows_a_view_that_it_sees_through(shop, cache):
    shop.execute("CREATE VIEW inner_shops AS TABLE shop; CREATE VIEW shops AS TABLE inner_shops")
    _, run = cache("SELECT city, prob() FROM shops")
    assert run() == INDEPENDENT
    shop.execute("CREATE OR REPLACE VIEW inner_shops AS SELECT * FROM shop WHERE id > 1")
    assert run() == {"Oslo": 0.2, "Rome": 0.9}


def test_follows_a_change_that_is_rolled_back(cache):
    reader, run = cache(CITIES)
    with reader.transaction(force_rollback=True):
        reader.execute(CHANGES[0][0])
        assert run() == EXCLUSIVE
    assert run() == INDEPENDENT


def test_an_old_snapshot_gets_its_own_answer_or_a_serialization_failure(shop, cache):
    reader, run = cache(CITIES)
    assert run() == INDEPENDENT
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    # The old snapshot's Oslo totals 0.7, so reading it as exclusive would give neither right answer.
    shop.execute("UPDATE shop SET p = 0.1 WHERE id = 1")
    shop.execute(CHANGES[0][0])
    with contextlib.suppress(errors.SerializationFailure):
        assert run() == INDEPENDENT
    reader.execute("COMMIT")
    assert run() == {"Oslo": 0.3, "Rome": 0.9}


def test_column_types_stay_the_same_on_every_route(shop, cache):
    shop.execute('ALTER TABLE shop ALTER city TYPE varchar(9) COLLATE "POSIX"')
    _, run = cache(PAIRS)
    for change, expected in CHANGES:
        shop.execute(change)
        assert run() == expected
