import psycopg
import pytest
from psycopg import errors

from tests.ways.shop import CITIES, INDEPENDENT, ITEM_CHANCES, ITEMS, PAIRS, answers, create_view, value

THROUGH_QUERY = "SELECT * FROM prdb.query(%s) AS t(answer text, p float8)"


@pytest.mark.parametrize(("query", "expected"), [(CITIES, INDEPENDENT), (ITEMS, ITEM_CHANCES), (PAIRS, INDEPENDENT)])
def test_the_four_ways_agree_in_a_read_only_transaction(shop, connect, query, expected):
    plain = connect(hook=False)
    create_view(plain, "v", query)
    shop.execute("BEGIN READ ONLY")
    plain.execute("BEGIN READ ONLY")
    assert answers(shop, query) == expected
    assert answers(plain, value(plain, "SELECT rewrite(%s)", [query])) == expected
    assert answers(plain, "TABLE v") == expected
    assert answers(plain, THROUGH_QUERY, [query]) == expected


@pytest.mark.parametrize("loaded", [True, False])
def test_a_bare_marker_without_the_hook_names_the_other_ways(shop, connect, loaded):
    connection = connect(hook=loaded)
    connection.execute("SET prdb.hook = off")
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(CITIES)
    for way in ["rewrite", "create_view", "prdb.query"]:
        assert way in str(caught.value)


def test_query_binds_text_values(shop):
    call = "SELECT * FROM prdb.query(%s, %s, %s) AS t(city text, p float8)"
    query = CITIES + " WHERE id >= $1::int AND city <> $2"
    assert answers(shop, call, [query, "2", "it's"]) == {"Oslo": 0.2, "Rome": 0.9}
    assert answers(shop, call, [query, "2", None]) == {}


def test_query_refuses_too_many_values(shop):
    with pytest.raises(errors.TooManyArguments, match="limit is 16"):
        shop.execute("SELECT * FROM prdb.query(%s, VARIADIC %s::text[]) AS t(c text, p float8)", [CITIES, ["x"] * 17])


@pytest.mark.parametrize(
    "text",
    [
        "DELETE FROM sale RETURNING item, p",
        "WITH gone AS (DELETE FROM sale RETURNING item, p) SELECT item, p FROM gone",
        CITIES + "; DELETE FROM sale",
        "DROP TABLE sale",
        "",
        None,
    ],
)
@pytest.mark.parametrize(
    "call",
    [THROUGH_QUERY, "SELECT * FROM prdb.query(%s, 'x') AS t(c text, p float8)", "SELECT create_view('v', %s)"],
)
def test_only_one_select_is_taken(shop, call, text):
    with pytest.raises(psycopg.Error) as caught:
        shop.execute(call, [text])
    assert "Traceback" not in str(caught.value)
    assert value(shop, "SELECT count(*) FROM sale") == 3
    assert value(shop, "SELECT to_regclass('v')") is None


def test_create_view_reads_its_name_as_sql_does(shop):
    shop.execute('CREATE SCHEMA "My Reports"')
    create_view(shop, '"My Reports"."a ""b""; c"', CITIES + "; -- cities")
    create_view(shop, "Folded", CITIES)
    assert answers(shop, 'TABLE "My Reports"."a ""b""; c"') == INDEPENDENT
    assert answers(shop, "TABLE folded") == INDEPENDENT
    with pytest.raises(errors.InvalidParameterValue):
        create_view(shop, "v AS SELECT 1; --", CITIES)


def test_create_view_replaces_only_when_asked(shop):
    create_view(shop, "v", CITIES)
    oslo = CITIES + " WHERE city = 'Oslo'"
    with pytest.raises(errors.DuplicateTable):
        create_view(shop, "v", oslo)
    shop.execute("SELECT create_view('v', %s, replace => true)", [oslo])
    assert answers(shop, "TABLE v") == {"Oslo": 0.6}


def test_a_typed_view_needs_no_hook(shop, connect):
    plain = connect(hook=False)
    plain.execute(f"CREATE VIEW v AS {CITIES}")
    assert answers(plain, "TABLE v") == INDEPENDENT
    with pytest.raises(errors.FeatureNotSupported):
        plain.execute(f"CREATE VIEW refused AS {CITIES} WHERE random() < 0.5")
