"""Queries that have no safe plan, on data where exact inference is tractable."""

from collections.abc import Iterator

from benchmarks.checks import none_of, two_or_more
from benchmarks.comparison import Comparison
from benchmarks.datasets.graphs import knowledge_graph, protein_network
from benchmarks.datasets.tpch import tpch
from benchmarks.harness import Bench
from benchmarks.query import Query
from benchmarks.report import Table, progress
from benchmarks.servers import value

LIMIT = 6
MOST_EDGES = 12  # at the node in question; its lineage's width is then no greater

IN_1995 = "o_orderdate BETWEEN '1995-01-01' AND '1995-12-31'"
URGENT = "o_orderpriority = '1-URGENT'"
SUPPLY_CHAIN = """part JOIN partsupp ON ps_partkey = p_partkey JOIN supplier ON s_suppkey = ps_suppkey
    JOIN nation ON n_nationkey = s_nationkey"""
SUPPLY_CHAIN_ROWS = (
    "p_partkey::int8, -s_suppkey, (ps_partkey::int8 << 32) + ps_suppkey",
    "part.p, supplier.p, partsupp.p",
)

TWO_ORDERS = Query(
    "self-join, customers with two orders in a year",
    "a.o_custkey",
    f"""orders a JOIN orders b ON a.o_custkey = b.o_custkey AND a.o_orderkey < b.o_orderkey
    WHERE a.{IN_1995} AND b.{IN_1995}""",
    two_or_more("o_custkey", f"orders WHERE {IN_1995}"),
)

TPCH = [
    TWO_ORDERS,
    Query(
        "self-join, customers who reorder within 90 days",
        "a.o_custkey",
        f"""orders a JOIN orders b ON a.o_custkey = b.o_custkey WHERE a.{IN_1995} AND b.{IN_1995}
        AND b.o_orderdate > a.o_orderdate AND b.o_orderdate <= a.o_orderdate + 90""",
        witness=("a.o_orderkey, b.o_orderkey", "a.p, b.p"),
    ),
    Query(
        "self-join, Q21, orders with two late suppliers",
        "a.l_orderkey",
        """lineitem a JOIN lineitem b ON a.l_orderkey = b.l_orderkey AND a.l_suppkey < b.l_suppkey
        WHERE a.l_receiptdate > a.l_commitdate + 60 AND b.l_receiptdate > b.l_commitdate + 60""",
        witness=("a.l_orderkey::int8 * 8 + a.l_linenumber, b.l_orderkey::int8 * 8 + b.l_linenumber", "a.p, b.p"),
    ),
    Query(
        "self-join, an order in a year and never an urgent one",
        "o_custkey",
        f"(SELECT o_custkey FROM orders WHERE {IN_1995} EXCEPT SELECT o_custkey FROM orders WHERE {URGENT}) AS rest",
        f"""SELECT o_custkey, {none_of(f"p * ({URGENT})::int")}
            * (1 - {none_of(f"p * ({IN_1995} AND NOT {URGENT})::int")}) FROM orders GROUP BY 1""",
        repeats=False,
    ),
    Query(
        "part-partsupp-supplier, Q2's parts by nation",
        "n_name",
        f"{SUPPLY_CHAIN} WHERE p_size = 15 AND p_type LIKE '%BRASS'",
        witness=SUPPLY_CHAIN_ROWS,
    ),
    Query(
        "part-partsupp-supplier, small parts by nation and brand",
        "n_name, p_brand",
        f"{SUPPLY_CHAIN} WHERE p_size <= 10",
        witness=SUPPLY_CHAIN_ROWS,
    ),
]


def paths(graph: str, most_edges: int | None = None) -> Query:
    """Does a path of two edges lead from the node to another one?"""
    return Query(
        f"paths, {graph}" + (f", degree ≤ {most_edges}" if most_edges else ""),
        "a.src",
        ("node JOIN edge a ON a.src = node.id" if most_edges else "edge a")
        + " JOIN edge b ON b.src = a.dst WHERE b.dst <> a.src"
        + (f" AND degree <= {most_edges}" if most_edges else ""),
        witness=("a.id, b.id", "a.p, b.p"),
    )


def triangles(graph: str, once: str = "") -> Query:
    """Does the node have edges to both ends of an edge?"""
    return Query(
        f"triangles, {graph}, degree ≤ {MOST_EDGES}",
        "a.src",
        f"""node JOIN edge a ON a.src = node.id JOIN edge b ON b.src = a.src
        JOIN edge c ON c.src = a.dst AND c.dst = b.dst WHERE degree <= {MOST_EDGES} {once}""",
        witness=("a.id, b.id, c.id", "a.p, b.p, c.p"),
    )


def run(bench: Bench) -> Iterator[Table]:
    for scale in bench.scales:
        comparison = Comparison(bench, f"Lineage queries, TPC-H at scale {scale:g}", LIMIT)
        comparison.run(tpch(scale), TPCH, scale)
        yield from comparison.tables()
    if not bench.data:
        progress("skipping the graphs: name their folder with --data or PRDB_DATA")
        return

    # Directed paths are tractable at any degree; ppi5k's are cut down only for their number.
    graphs = [
        (knowledge_graph(bench.data, name), [paths(name, most_edges), triangles(name)])
        for name, most_edges in (("nl27k", None), ("cn15k", None), ("ppi5k", MOST_EDGES))
    ] + [
        (protein_network(bench.data, name), [paths(name, MOST_EDGES), triangles(name, "AND a.dst < b.dst")])
        for name in ("krogan2006_core", "krogan2006_extended")
    ]
    comparison = Comparison(bench, "Lineage queries on graphs, per node", LIMIT)
    shares = []
    for dataset, queries in graphs:
        if any(bench.wants(query.name) for query in queries):
            comparison.run(dataset, queries)
            share = value(bench.db, "SELECT avg((degree <= %s)::int) FROM node", MOST_EDGES)
            shares.append(f"{dataset.schema} {share:.0%}")
    comparison.ours.notes.append(f"Nodes of degree ≤ {MOST_EDGES}, of those with an edge: {', '.join(shares)}.")
    yield from comparison.tables()
