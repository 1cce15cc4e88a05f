"""Declaring a table of a million rows, and COPY into a declared one."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from benchmarks import provsql
from benchmarks.datasets import Uncertain, copy_in
from benchmarks.harness import Bench, declare
from benchmarks.report import NOTHING, WRONG, Table, duration, ratio_at_most, times, verdict
from benchmarks.servers import Connection, configure, connect, own_database, value
from benchmarks.timing import best_times

ROWS = 1_000_000
COPY_LIMIT = 2
SCRATCH_DATABASE = "prdb_benchmarks_scratch"

SCAN = "SELECT count(*) FROM plain WHERE p BETWEEN 0 AND 1"
ACTIVITY = """
    SELECT seq_tup_read + (SELECT coalesce(sum(pg_stat_get_xact_tuples_returned(indexrelid)), 0)::int8
                           FROM pg_index WHERE indrelid = relid),
           n_tup_ins + n_tup_upd + n_tup_del, pg_relation_filenode(relid)
    FROM pg_stat_xact_user_tables WHERE relid = 'declared'::regclass"""


@dataclass(frozen=True)
class Case:
    name: str
    key: str  # the same on the plain table and the declared one
    exclusive_by: str | None = None

    @property
    def uncertain(self) -> Uncertain:
        return Uncertain("declared", self.exclusive_by)

    def create(self, connection: Connection) -> None:
        connection.execute("DROP SCHEMA IF EXISTS writes CASCADE; CREATE SCHEMA writes")
        connection.execute("SET search_path = writes, public, provsql")
        for table in ("plain", "declared"):
            connection.execute(f"""CREATE TABLE {table} (item int, variant int, label text, p float8 {self.key})
                                   WITH (autovacuum_enabled = false)""")


CASES = [
    Case("independent, no index", ""),
    Case("independent, primary key", ", PRIMARY KEY (item, variant)"),
    Case("exclusive in fours, no index", "", exclusive_by="item"),
    Case("exclusive in fours, primary key", ", PRIMARY KEY (item, variant)", exclusive_by="item"),
]


def run(bench: Bench) -> Iterator[Table]:
    peer_columns = ["ProvSQL", "ProvSQL / prdb"] if bench.peer else []
    columns = ["Table", "Plain scan", "prdb", "prdb / plain", "Scans", "Rewritten", *peer_columns]
    declaring = Table(f"Declaring {ROWS:,} rows", columns)
    copying = Table(f"COPY of {ROWS:,} rows", ["Table", "Plain", "Declared", "Declared / plain", "Rows", *peer_columns])
    lines = [b"%d\t%d\trow %d\t%.6f\n" % (i // 4, i % 4, i, (1 + i % 997) / 4000) for i in range(ROWS)]
    blocks = [b"".join(lines[start : start + 10_000]) for start in range(0, ROWS, 10_000)]
    for case in CASES:
        if not bench.wants(case.name):
            continue
        case.create(bench.db)
        declare_time, declare_cells = _declaring(bench.db, case, blocks)
        copy_time, copy_cells = _copying(bench.db, blocks)
        bench.db.execute("DROP SCHEMA writes CASCADE")
        # Only the cases with a key, as each can cost two timeouts.
        if bench.peer and case.key:
            its_declare, its_copy = _peer_times(bench.peer, case, blocks)
            declare_cells += [its_declare.time(), its_declare.speedup(declare_time, has_target=False)]
            copy_cells += [its_copy.time(), its_copy.speedup(copy_time, has_target=False)] if its_copy else [NOTHING]
        declaring.add(case.name, *declare_cells)
        copying.add(case.name, *copy_cells)
    yield declaring
    yield copying


def _declaring(db: Connection, case: Case, blocks: list[bytes]) -> tuple[float, list[str]]:
    for table in ("plain", "declared"):
        copy_in(db, table, blocks)
        db.execute(f"VACUUM ANALYZE {table}")
    with db.transaction():
        db.execute("SET LOCAL max_parallel_workers_per_gather = 0")  # a worker's reads would not be counted
        [(read_before, written_before, file_before)] = db.execute(ACTIVITY).fetchall()
        declare(db, case.uncertain)
        [(read, written, file)] = db.execute(ACTIVITY).fetchall()
    scans = (read - read_before) / ROWS
    rewritten = written != written_before or file != file_before

    [scan] = best_times(partial(db.execute, SCAN))
    undeclare = partial(db.execute, "SELECT prdb.certain('declared')")
    [ours] = best_times(partial(declare, db, case.uncertain), before=undeclare)
    return ours, [
        duration(scan),
        duration(ours),
        times(ours / scan),
        f"{scans:.2f} ({verdict('one', math.isclose(scans, 1, abs_tol=0.01))})",
        f"{'yes' if rewritten else 'no'} ({verdict('no rewrite', not rewritten)})",
    ]


def _copying(db: Connection, blocks: list[bytes]) -> tuple[float, list[str]]:
    plain, ours = best_times(
        partial(copy_in, db, "plain", blocks),
        partial(copy_in, db, "declared", blocks),
        before=partial(db.execute, "TRUNCATE plain, declared"),
    )
    rows = value(db, "SELECT count(*) FROM declared")
    stored = f"{rows:,}" if rows == ROWS else f"{WRONG}: {rows:,}"
    return ours, [duration(plain), duration(ours), ratio_at_most(ours / plain, COPY_LIMIT), stored]


def _peer_times(
    peer: provsql.ProvSQL, case: Case, blocks: list[bytes]
) -> tuple[provsql.Outcome, provsql.Outcome | None]:
    with _scratch_database(peer) as connection:
        case.create(connection)
        copy_in(connection, "declared", blocks)
        declaring = provsql.attempt(connection, partial(provsql.declare, connection, case.uncertain), peer.timeout)
        if case.exclusive_by:  # repair_key groups the rows that are there, and not later ones
            return declaring, None

        case.create(connection)
        provsql.declare(connection, case.uncertain)

        def load() -> None:
            copy_in(connection, "declared", blocks, columns=("item", "variant", "label", "p"))
            provsql.set_probabilities(connection, "declared")

        return declaring, provsql.attempt(connection, load, peer.timeout)


@contextmanager
def _scratch_database(peer: provsql.ProvSQL) -> Iterator[Connection]:
    """ProvSQL's store only grows, and goes only with its database."""
    try:
        with connect(own_database(peer.uri, "provsql", SCRATCH_DATABASE)) as connection:
            configure(connection, {"client_min_messages": "error"})
            yield connection
    finally:
        peer.connection.execute(f"DROP DATABASE IF EXISTS {SCRATCH_DATABASE} (FORCE)")
