"""Two small tables, some queries on them, and their answers as worked out from the definition."""

import pytest

TABLES = """
CREATE TABLE shop (id int PRIMARY KEY, city text NOT NULL, p float8);
CREATE TABLE sale (shop int NOT NULL, item text NOT NULL, p float8);
INSERT INTO shop VALUES (1, 'Oslo', 0.5), (2, 'Oslo', 0.2), (3, 'Rome', 0.9);
INSERT INTO sale VALUES (1, 'tea', 0.5), (2, 'tea', 0.5), (3, 'jam', 0.1);
"""

CITIES = "SELECT city, prob() FROM shop"
INDEPENDENT = {"Oslo": 0.6, "Rome": 0.9}
EXCLUSIVE = {"Oslo": 0.7, "Rome": 0.9}
CERTAIN = {"Oslo": 1.0, "Rome": 1.0}

ITEMS = "SELECT item, prob() FROM shop JOIN sale ON sale.shop = shop.id"
ITEM_CHANCES = {"tea": 1 - 0.75 * 0.9, "jam": 0.09}

# A self-join, which has no safe plan.
PAIRS = "SELECT a.city, prob() FROM shop a JOIN shop b ON a.city = b.city AND a.id <= b.id"

# Each declaration in turn, with what CITIES and PAIRS answer under it.
CHANGES = [
    ("SELECT uncertain_rows('shop', prob => 'p', exclusive_by => '{city}')", EXCLUSIVE),
    ("SELECT certain('shop')", CERTAIN),
    ("SELECT uncertain_rows('shop', prob => 'p')", INDEPENDENT),
]

# While id is a key, each answer is one row. Afterwards, shop 1 has two.
IDS = "SELECT id, prob() FROM shop"
DROP_KEY = "ALTER TABLE shop DROP CONSTRAINT shop_pkey"
ADD_TWIN = "INSERT INTO shop VALUES (1, 'Bern', 0.5)"
IDS_WITH_TWIN = {1: 0.75, 2: 0.2, 3: 0.9}


def create_shop(connection):
    connection.execute(TABLES)
    connection.execute("SELECT uncertain_rows('shop', prob => 'p')")
    connection.execute("SELECT uncertain_rows('sale', prob => 'p')")


def answers(connection, query, params=None, **options):
    """Rows of (answer, probability), as something to compare with a dict."""
    rows = connection.execute(query, params, **options).fetchall()
    assert len(dict(rows)) == len(rows), f"an answer came twice: {rows}"
    return pytest.approx(dict(rows), rel=1e-9)


def value(connection, query, params=None):
    return connection.execute(query, params).fetchone()[0]


def create_view(connection, name, query):
    connection.execute("SELECT create_view(%s, %s)", [name, query])
