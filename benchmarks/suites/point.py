"""Point queries on a warm connection. No key is asked for twice, so no cache of texts or answers can help."""

import random
from collections.abc import Callable, Iterator
from functools import partial

import psycopg
from psycopg.types.numeric import Int4

from benchmarks.checks import agreement, any_of, as_answers, difference, two_or_more
from benchmarks.comparison import route
from benchmarks.datasets.tpch import tpch
from benchmarks.harness import Bench
from benchmarks.provsql import Outcome, ProvSQL, Settings, attempt
from benchmarks.query import Query
from benchmarks.report import Table, duration, ratio_at_most
from benchmarks.servers import Connection
from benchmarks.timing import median_times

WARM_UP_KEYS = 20
TIMED_KEYS = 300
CHECKED_KEYS = 20
PEER_KEYS = 30
PEER_SLOW = 0.5  # seconds; past this, one key is enough

ONE_ROW = Query(
    "one row",
    "c_name",
    "customer WHERE c_custkey = {key}",
    "SELECT c_name, p FROM customer WHERE c_custkey = {key}",
    repeats=False,
)
ONE_JOIN = Query(
    "one customer's join",
    "o_orderpriority",
    "customer JOIN orders ON o_custkey = c_custkey WHERE c_custkey = {key}",
    f"""SELECT o_orderpriority, c.p * {any_of("o.p")} FROM customer c JOIN orders o ON o_custkey = c_custkey
    WHERE c_custkey = {{key}} GROUP BY 1, c.p""",
)
ONE_SELF_JOIN = Query(
    "one customer's self-join",
    "a.o_orderpriority",
    """orders a JOIN orders b ON a.o_custkey = b.o_custkey AND a.o_orderpriority = b.o_orderpriority
    WHERE a.o_orderkey < b.o_orderkey AND a.o_custkey = {key}""",
    two_or_more("o_orderpriority", "orders WHERE o_custkey = {key}"),
)

Sender = Callable[[Connection, Callable[[Query], str], Query], Callable[[int], psycopg.Cursor]]


def _as_literal(db: Connection, spell: Callable[[Query], str], query: Query) -> Callable[[int], psycopg.Cursor]:
    cursor, text = db.cursor(), spell(query)
    return lambda key: cursor.execute(text.replace("{key}", str(key)), prepare=False)


def _as_parameter(
    db: Connection, spell: Callable[[Query], str], query: Query, prepare: bool
) -> Callable[[int], psycopg.Cursor]:
    cursor, text = db.cursor(), spell(query.at("%s"))
    return lambda key: cursor.execute(text, [Int4(key)], prepare=prepare)


# How the key is sent, and the limit on the time over the plain query's.
FORMS: list[tuple[str, Sender, float]] = [
    ("prepared", partial(_as_parameter, prepare=True), 2),
    ("bound, not prepared", partial(_as_parameter, prepare=False), 6),
    ("literal", _as_literal, 6),
]


def customers_with_orders(db: Connection) -> list[int]:
    """Keys in a fixed random order, for which each of these queries has an answer."""
    keys = "SELECT DISTINCT o_custkey FROM orders GROUP BY o_custkey, o_orderpriority HAVING count(*) > 1 ORDER BY 1"
    found = [key for (key,) in db.execute(keys)]
    return random.Random(0).sample(found, len(found))


def run(bench: Bench) -> Iterator[Table]:
    scale = min(bench.scales)
    peer = bench.use(tpch(scale), scale)
    columns = ["Query", "Route", "Plain", "prdb", "prdb / plain", "Agrees with"]
    table = Table(f"Warm point queries, TPC-H at scale {scale:g}", columns + ["ProvSQL", "ProvSQL / prdb"] * bool(peer))
    keys = customers_with_orders(bench.db)
    for query in (ONE_ROW, ONE_JOIN, ONE_SELF_JOIN):
        for form, sender, limit in FORMS:
            if not bench.wants(name := f"{query.name}, {form}"):
                continue
            with bench.new_connection(tpch(scale)) as db:
                db.prepare_threshold = 0  # allows preparing; each call says whether to
                send = [sender(db, lambda query: query.plain, query), sender(db, Query.marked, query)]
                median_times(send, keys[-WARM_UP_KEYS:])
                plain, ours = median_times(send, keys[:TIMED_KEYS])
                found = (
                    difference(as_answers(send[1](key)), as_answers(bench.db.execute(query.at(key).formula or "")))
                    for key in keys[:CHECKED_KEYS]
                )
                checked = agreement({"formula": next(filter(None, found), None)})
            cells = [route(bench.db, query.at(keys[0])), duration(plain), duration(ours)]
            cells += [ratio_at_most(ours / plain, limit), checked]
            if peer:
                outcome = _peer_time(peer, name, query, sender, keys)
                cells += [outcome.time(), outcome.speedup(ours, has_target=False)]
            table.add(name, *cells)
    yield table


def _peer_time(peer: ProvSQL, name: str, query: Query, sender: Sender, keys: list[int]) -> Outcome:
    """Each form has its own best settings: some rewrites of ProvSQL's are fast with a literal and not a parameter."""

    def trial(settings: Settings, timeout: float) -> Outcome:
        with peer.new_connection(settings) as connection:
            connection.prepare_threshold = 0
            send = sender(connection, lambda query: query.provsql(settings["method"]), query)
            first = attempt(connection, partial(send, keys[-1]), timeout)
            if first.seconds > PEER_SLOW:
                return first
            median_times([send], keys[-WARM_UP_KEYS:])
            [seconds] = median_times([send], keys[:PEER_KEYS])
            return Outcome(seconds)

    return trial(peer.tune(name, f"{name}: {query.provsql('')}", trial), peer.timeout)
