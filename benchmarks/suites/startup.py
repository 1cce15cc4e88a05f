"""A small query on a new connection, as tools that connect for each chart send it."""

from collections.abc import Iterator
from functools import partial

from psycopg import sql

from benchmarks.checks import agreement, as_answers, check
from benchmarks.comparison import route
from benchmarks.datasets.tpch import tpch
from benchmarks.harness import Bench
from benchmarks.provsql import Outcome, ProvSQL
from benchmarks.query import Query
from benchmarks.report import Table, duration, ratio_at_most
from benchmarks.servers import Connection, value
from benchmarks.suites.point import ONE_JOIN, ONE_SELF_JOIN, customers_with_orders
from benchmarks.timing import best_times

LIMIT = 3
ROUNDS = 7

# Like prdb, the baseline keeps OpenBLAS from starting threads.
IMPORT_NUMPY = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, {folder!r})
import numpy"""

FIND_NUMPY = """
CREATE OR REPLACE FUNCTION pg_temp.numpy_folder() RETURNS text LANGUAGE plpython3u AS $$
import numpy
return numpy.__file__.rsplit("/", 2)[0]
$$"""


def run(bench: Bench) -> Iterator[Table]:
    scale = min(bench.scales)
    peer = bench.use(tpch(scale), scale)
    columns = ["Query", "Route", "Plain", "Import of numpy", "prdb", "prdb / import", "Agrees with"]
    table = Table("Connect, ask once, disconnect", columns + ["ProvSQL", "ProvSQL / prdb"] * bool(peer))
    key = customers_with_orders(bench.db)[0]

    def once(statement: str) -> None:
        with bench.new_connection(tpch(scale)) as connection:
            connection.execute(statement)

    for query in (ONE_JOIN.at(key), ONE_SELF_JOIN.at(key)):
        if not bench.wants(query.name):
            continue
        with bench.new_connection(tpch(scale)) as db:
            checked = agreement(check(db, query, as_answers(db.execute(query.marked()))))
            statements = query.plain, _numpy_import(db), query.marked()
        plain, numpy, ours = best_times(*(partial(once, statement) for statement in statements), least_rounds=ROUNDS)
        cells = [route(bench.db, query), *map(duration, (plain, numpy, ours)), ratio_at_most(ours / numpy, LIMIT)]
        cells.append(checked)
        if peer:
            outcome = _peer_time(peer, query)
            cells += [outcome.time(), outcome.speedup(ours, has_target=False)]
        table.add(query.name, *cells)
    yield table


def _numpy_import(db: Connection) -> str:
    """A statement that imports prdb's own copy of numpy, which a connection can find once it has used prdb."""
    db.execute(FIND_NUMPY)
    code = IMPORT_NUMPY.format(folder=value(db, "SELECT pg_temp.numpy_folder()"))
    return sql.SQL("DO LANGUAGE plpython3u {}").format(code).as_string(db)


def _peer_time(peer: ProvSQL, query: Query) -> Outcome:
    settings = peer.best_settings(query)

    def once() -> None:
        with peer.new_connection(settings) as connection:
            connection.execute(query.provsql(settings["method"]))

    [seconds] = best_times(once, least_rounds=ROUNDS)
    return Outcome(seconds)
