"""The tables that the suites read. A dataset is a schema, loaded once into each server and kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from psycopg import sql

from benchmarks.report import progress
from benchmarks.servers import Connection


@dataclass(frozen=True)
class Uncertain:
    """A table whose rows exist with the probability in its column p."""

    table: str
    exclusive_by: str | None = None


@dataclass(frozen=True)
class Dataset:
    schema: str
    load: Callable[[Connection], None]  # makes and fills plain tables, the same on every server
    uncertain: Sequence[Uncertain]
    views: str = ""  # made last, because ProvSQL traces only views that are younger than their tables' declarations


def load_once(connection: Connection, dataset: Dataset, finish: Callable[[], None] = lambda: None) -> None:
    """Puts the dataset on the search path, loading it first unless an earlier run did so to the end."""
    schema = sql.Identifier(dataset.schema)
    connection.execute(sql.SQL("SET search_path = {}, public, prdb, provsql").format(schema))
    loaded = "SELECT FROM pg_namespace WHERE nspname = %s AND obj_description(oid, 'pg_namespace') = 'loaded'"
    if connection.execute(loaded, [dataset.schema]).rowcount:
        return
    progress(f"loading {dataset.schema}")
    connection.execute(sql.SQL("DROP SCHEMA IF EXISTS {0} CASCADE; CREATE SCHEMA {0}").format(schema))
    dataset.load(connection)
    finish()
    connection.execute(dataset.views)
    for (table,) in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [dataset.schema]):
        connection.execute(sql.SQL("VACUUM (FREEZE, ANALYZE) {}").format(sql.Identifier(table)))
    connection.execute(sql.SQL("COMMENT ON SCHEMA {} IS 'loaded'").format(schema))


def copy_in(
    connection: Connection, table: str, blocks: Iterable[bytes], delimiter: str = "\t", columns: Sequence[str] = ()
) -> None:
    listed = sql.SQL("({})").format(sql.SQL(", ").join(map(sql.Identifier, columns))) if columns else sql.SQL("")
    statement = sql.SQL("COPY {} {} FROM STDIN (DELIMITER {})").format(sql.Identifier(table), listed, delimiter)
    with connection.cursor().copy(statement) as copy:
        for block in blocks:
            copy.write(block)
