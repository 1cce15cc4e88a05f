"""Each line of expressions.txt must keep its value, type and column name through parsing and printing."""

from pathlib import Path

import pytest

from tests.oracle import compare
from tests.oracle.evaluate import Oracle
from tests.oracle.marker_text import with_marker
from tests.oracle.model import Database, UncertainRows

EXPRESSIONS = (Path(__file__).parent / "expressions.txt").read_text(encoding="utf-8").splitlines()
DATABASE = Database(
    """
    CREATE TYPE pair AS (x int, y text);
    CREATE TYPE mood AS ENUM ('sad', 'fine');
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TABLE e (id int PRIMARY KEY, n int, t text, flag boolean, day date, list int[], doc jsonb, pair pair,
                    mood mood, positive positive, p float8);
    INSERT INTO e VALUES (1, 1, 'ab', true, '2024-01-01', '{1,2}', '{"k": [1, 2]}', '(1,u)', 'sad', 1, 0.5),
                         (2, 2, 'B%', false, '2024-03-31', '{3}', '{"m": 4}', '(2,)', 'fine', 2, 0.3);
    INSERT INTO e (id, p) VALUES (3, 0.2);
    """,
    (UncertainRows("e"),),
)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(loaded, expression):
    connection = loaded(DATABASE)
    query = f"SELECT id, {expression}, prob() FROM e WHERE ({expression}) IS NOT NULL OR id = 3"
    truth = compare.truth_of(Oracle(connection, DATABASE), query)
    compare.check_probabilities(connection, query, truth, compare.typed)
    compare.check_probabilities(connection, with_marker(query, compare.GROUND), truth, compare.rewritten)
