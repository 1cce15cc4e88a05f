"""Holds prdb's result for a marker query against the oracle's.

The queries have one marker, `prob()`, as the last item of the outermost select list.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import psycopg
from psycopg import Connection, Cursor, sql

from tests.oracle.evaluate import Answer, Truth, evaluate, hashable
from tests.oracle.formula import worlds_where_true
from tests.oracle.model import Database

TOLERANCE = Fraction(1, 10**9)
SMALLEST_CHECKED = Fraction(1, 10**305)  # float8 runs out of digits just below
MARKER = re.compile(r"(,\s*)?\bprob\(\)")
GROUND = "prob(method => 'ground')"
FLOAT8 = psycopg.postgres.types["float8"].oid


def truth_of(connection: Connection, database: Database, query: str) -> Truth:
    marker_free, markers = MARKER.subn("", query)
    assert markers == 1, f"the oracle takes exactly one prob(): {query}"
    return evaluate(connection, database, marker_free)


def with_marker(query: str, marker: str) -> str:
    return MARKER.sub(lambda found: (found[1] or "") + marker, query)


def typed(connection: Connection, query: str, columns: list[tuple[str, int]]) -> Cursor:
    return connection.execute(query)


def rewritten(connection: Connection, query: str, columns: list[tuple[str, int]]) -> Cursor:
    return connection.execute(connection.execute("SELECT prdb.rewrite(%s)", [query]).fetchone()[0])


def as_view(connection: Connection, query: str, columns: list[tuple[str, int]]) -> Cursor:
    with connection.transaction(force_rollback=True):
        connection.execute("SELECT prdb.create_view('checked_view', %s)", [query])
        return connection.execute("TABLE checked_view")


def as_function(connection: Connection, query: str, columns: list[tuple[str, int]]) -> Cursor:
    # Only prdb.query needs the exact types, modifiers included.
    described = connection.execute(f"SELECT * FROM ({MARKER.sub('', query)}) q LIMIT 0").pgresult
    definitions = [
        sql.Identifier(name).as_string()
        + " "
        + connection.execute("SELECT format_type(%s, %s)", [oid, described.fmod(at)]).fetchone()[0]
        for at, (name, oid) in enumerate(columns)
    ]
    listed = ", ".join([*definitions, "prob float8"])
    return connection.execute(f"SELECT * FROM prdb.query({sql.quote(query)}) AS t({listed})")


def check_probabilities(connection: Connection, query: str, truth: Truth, way=typed) -> None:
    with reproducible(f"-- {way.__name__}\n{query};"):
        cursor = way(connection, query, truth.columns)
        columns = [(column.name, column.type_code) for column in cursor.description]
        assert columns == [*truth.columns, ("prob", FLOAT8)], f"got columns {columns}, expected {truth.columns}, prob"
        for row, answer in _paired(cursor.fetchall(), truth):
            assert close(row[-1], answer.probability), f"got {row}, expected {float(answer.probability)!r}"


def check_lineage(connection: Connection, query: str, truth: Truth) -> None:
    """Each formula must hold in exactly the worlds with its answer. Rows without a key have no label to check."""
    query = with_marker(query, "lineage()")
    everywhere = frozenset(range(len(truth.worlds)))
    labels = {row.label: frozenset(at for at in everywhere if truth.worlds[at].values[row]) for row in truth.rows}
    with reproducible(f"{query};"):
        for row, answer in _paired(connection.execute(query).fetchall(), truth):
            if None not in labels:
                wrong = worlds_where_true(row[-1], labels, everywhere) ^ answer.worlds
                assert not wrong, f"{row} is wrong in the world {[k for k, at in labels.items() if min(wrong) in at]}"


def check_every_route(connection: Connection, query: str, truth: Truth) -> None:
    for variant in (query, with_marker(query, GROUND)):
        for way in (typed, rewritten):
            check_probabilities(connection, variant, truth, way)
    check_lineage(connection, query, truth)


def route(connection: Connection, query: str) -> str:
    return connection.execute("SELECT prdb.explain(%s)", [query]).fetchone()[0].removeprefix("route: ")


def close(got: float, expected: Fraction) -> bool:
    if 0 < expected < SMALLEST_CHECKED:
        return 0 <= got <= 2 * SMALLEST_CHECKED
    return got is not None and 0 <= got <= 1 and abs(Fraction(got) - expected) <= TOLERANCE * expected


@contextmanager
def reproducible(script: str) -> Iterator[None]:
    """Puts `script` before the SQL that a failure inside already shows."""
    try:
        yield
    except Exception as failure:
        failure.__notes__ = [script, *getattr(failure, "__notes__", [])]
        raise


def _paired(rows: list[tuple], truth: Truth) -> list[tuple[tuple, Answer]]:
    """Each returned row with the oracle's answer: every answer once, and nothing else."""
    left = list(truth.answers)
    pairs = []
    for row in rows:
        answer = next((answer for answer in left if hashable(row[:-1]) in answer.spellings), None)
        assert answer, f"{row} is no answer, or comes twice: got {rows}, expected {_listed(truth.answers)}"
        left.remove(answer)
        pairs.append((row, answer))
    missing = [answer for answer in left if not 0 < answer.probability < SMALLEST_CHECKED]
    assert not missing, f"missing {_listed(missing)}: got {rows}"
    return pairs


def _listed(answers: list[Answer]) -> list[tuple]:
    return [(*next(iter(answer.spellings)), float(answer.probability)) for answer in answers]
