"""The same query through each of the four ways to run it."""

from collections.abc import Callable, Iterator
from functools import partial

import psycopg

from benchmarks.checks import agreement, as_answers, difference
from benchmarks.datasets.tpch import tpch
from benchmarks.harness import Bench
from benchmarks.query import Query
from benchmarks.report import Table, duration, ratio_at_most
from benchmarks.servers import Connection, value
from benchmarks.suites.lineage import TWO_ORDERS
from benchmarks.suites.point import ONE_JOIN, ONE_SELF_JOIN, customers_with_orders
from benchmarks.suites.safe import CUSTOMERS_WITH_ORDERS
from benchmarks.timing import best_times


def run(bench: Bench) -> Iterator[Table]:
    scale = min(bench.scales)
    bench.load(tpch(scale))
    db = bench.db
    key = customers_with_orders(db)[0]
    columns = ["Query", "Way", "Plain", "prdb", "prdb / plain", "Agrees with"]
    table = Table(f"The four ways, TPC-H at scale {scale:g}", columns)
    for name, query, answer_type, limit in [
        ("small, safe", ONE_JOIN.at(key), "text", 6),
        ("small, lineage", ONE_SELF_JOIN.at(key), "text", 6),
        ("large, safe", CUSTOMERS_WITH_ORDERS, "int", 3),
        ("large, lineage", TWO_ORDERS, "int", 6),
    ]:
        if not bench.wants(name):
            continue
        db.execute("DROP VIEW IF EXISTS answers")
        db.execute("SELECT prdb.create_view('answers', %s)", [query.marked()])
        ways = _ways(db, query, answer_type)
        expected = as_answers(db.execute(query.formula or ""))
        found = [difference(as_answers(ask()), expected) for ask in ways.values()]
        plain, *seconds = best_times(partial(db.execute, query.plain), *ways.values())
        for way, ours, wrong in zip(ways, seconds, found, strict=True):
            figures = duration(plain), duration(ours), ratio_at_most(ours / plain, limit)
            table.add(name, way, *figures, agreement({"formula": wrong}))
        db.execute("DROP VIEW answers")
    yield table


def _ways(db: Connection, query: Query, answer_type: str) -> dict[str, Callable[[], psycopg.Cursor]]:
    text = query.marked()
    return {
        "typed": lambda: db.execute(text),
        "`rewrite`, then run": lambda: db.execute(value(db, "SELECT prdb.rewrite(%s)", text)),
        "view": lambda: db.execute("SELECT * FROM answers"),
        "`query`": lambda: db.execute(f"SELECT * FROM prdb.query(%s) AS t(answer {answer_type}, p float8)", [text]),
    }
