"""Has PostgreSQL run a marker-free query in every possible world, and adds up the weights.

A world is made in place, by deleting its absent rows under a savepoint, so views, partitions and collations are the
real ones. PostgreSQL also decides which answers are equal. All worlds go in one round trip.
"""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from psycopg import Connection, sql

from tests.oracle.model import Database, Row
from tests.oracle.worlds import World, possible_worlds


@dataclass(frozen=True)
class Answer:
    spellings: frozenset[tuple]  # rows that are equal in SQL, such as 'A' and 'a' in citext
    worlds: frozenset[int]  # positions in Truth.worlds
    probability: Fraction


@dataclass(frozen=True)
class Truth:
    columns: list[tuple[str, int]]  # name and type
    worlds: list[World]
    answers: list[Answer]

    @property
    def rows(self) -> list[Row]:
        return list(self.worlds[0].values)


def evaluate(connection: Connection, database: Database, query: str) -> Truth:
    """The answers of `query` on `database`, whose setup has been run. Changes nothing."""
    worlds = possible_worlds(database.factors(connection))
    with connection.transaction(force_rollback=True):
        connection.execute("SET LOCAL session_replication_role = replica")  # no triggers, no cascading deletes
        connection.execute("SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0")  # too slow to start
        columns = [(c.name, c.type_code) for c in connection.execute(f"({query}\n)").description or []]
        names = ", ".join(f"c{position}" for position in range(len(columns)))
        aliases = f"({names})" if columns else ""
        connection.execute(f"CREATE TEMP VIEW oracle_answer AS SELECT * FROM ({query}\n) q {aliases}")
        seen = _worlds_by_spelling(connection, worlds)
        classes = _equal_spellings(connection, list(seen), names) if columns else [(["()"], [()])]
    answers = []
    for texts, spellings in classes:
        positions = frozenset().union(*(seen[text] for text in texts))
        answers.append(Answer(frozenset(spellings), positions, sum(worlds[at].probability for at in positions)))
    return Truth(columns, worlds, answers)


def hashable(value):
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    return "NaN" if value != value else value


def _worlds_by_spelling(connection: Connection, worlds: list[World]) -> dict[str, set[int]]:
    steps = ["PREPARE oracle_query AS SELECT oracle_answer::text FROM oracle_answer", "SAVEPOINT stored"]
    for world in worlds:
        steps += [*_enter(world), "EXECUTE oracle_query", "ROLLBACK TO stored"]
    try:
        with connection.transaction():
            cursor = connection.execute(";".join(steps))
    finally:
        connection.execute("DEALLOCATE ALL")
    results = (result.fetchall() for result in cursor.results() if result.statusmessage.startswith("SELECT"))
    seen = defaultdict(set)
    for position, rows in zip(range(len(worlds)), results, strict=True):
        for (text,) in rows:
            seen[text].add(position)
    return seen


def _enter(world: World) -> list[str]:
    """The statements that turn the stored tables into this world."""
    absent = defaultdict(list)
    for row, exists in world.values.items():
        if not exists:
            absent[row.table].append(f"'{row.place}'")
    return [f"DELETE FROM {table} WHERE (tableoid, ctid)::text IN ({', '.join(at)})" for table, at in absent.items()]


def _equal_spellings(connection: Connection, texts: list[str], names: str) -> list[tuple[list[str], list[tuple]]]:
    ranked = connection.execute(f"""
        SELECT dense_rank() OVER (ORDER BY {names}), spelling, {names}
        FROM unnest({sql.quote(texts)}::text[]) spelling, unnest(ARRAY[spelling::oracle_answer])""")
    classes = defaultdict(lambda: ([], []))
    for rank, text, *values in ranked:
        classes[rank][0].append(text)
        classes[rank][1].append(hashable(values))
    return list(classes.values())
