"""TPC-H queries that have a safe plan: joins, negation and exclusive groups."""

from collections.abc import Iterator

from benchmarks.checks import any_of, none_of
from benchmarks.comparison import Comparison
from benchmarks.datasets.tpch import tpch
from benchmarks.harness import Bench
from benchmarks.query import Query
from benchmarks.report import Table

ANY, NONE = any_of("p"), none_of("p")

Q3_ORDERS = "c_mktsegment = 'BUILDING' AND o_orderdate < '1995-03-15'"
Q3_LINES = "l_shipdate > '1995-03-15'"
Q4_ORDERS = "o_orderdate >= '1993-07-01' AND o_orderdate < '1993-10-01'"
LATE = "l_commitdate < l_receiptdate"
Q6_LINES = """l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01' AND l_discount BETWEEN 0.05 AND 0.07
    AND l_quantity < 24"""
Q10_ORDERS = "o_orderdate >= '1993-10-01' AND o_orderdate < '1994-01-01'"
Q16_PARTS = "p_brand <> 'Brand#45' AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)"
URGENT = "o_orderpriority = '1-URGENT'"


def lines_by_order(condition: str, chance: str = ANY) -> str:
    return f"(SELECT l_orderkey, {chance} AS p FROM lineitem WHERE {condition} GROUP BY l_orderkey) AS l"


def orders_by_customer(condition: str, chance: str = ANY) -> str:
    return f"(SELECT o_custkey, {chance} AS p FROM orders WHERE {condition} GROUP BY o_custkey) AS o"


NO_URGENT_ORDER = f"""
    SELECT c_custkey, c.p * coalesce(o.p, 1)
    FROM customer c LEFT JOIN {orders_by_customer(URGENT, NONE)} ON o_custkey = c_custkey"""

CUSTOMERS_WITH_ORDERS = Query(
    "customers with an order",
    "c_custkey",
    "customer JOIN orders ON o_custkey = c_custkey",
    f"SELECT c_custkey, c.p * o.p FROM customer c JOIN {orders_by_customer('true')} ON o_custkey = c_custkey",
)

QUERIES = [
    Query(
        "Q4, priorities of late orders",
        "o_orderpriority",
        f"orders JOIN lineitem ON l_orderkey = o_orderkey WHERE {Q4_ORDERS} AND {LATE}",
        f"""SELECT o_orderpriority, {any_of("o.p * l.p")}
        FROM orders o JOIN {lines_by_order(LATE)} ON l_orderkey = o_orderkey WHERE {Q4_ORDERS} GROUP BY 1""",
    ),
    Query(
        "Q3, unshipped orders",
        "o_orderkey, o_orderdate, o_shippriority",
        f"""customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey
        WHERE {Q3_ORDERS} AND {Q3_LINES}""",
        f"""SELECT o_orderkey, o_orderdate, o_shippriority, c.p * o.p * l.p
        FROM customer c JOIN orders o ON o_custkey = c_custkey
        JOIN {lines_by_order(Q3_LINES)} ON l_orderkey = o_orderkey WHERE {Q3_ORDERS}""",
    ),
    CUSTOMERS_WITH_ORDERS,
    Query(
        "Q10, customers with returns",
        "c_custkey, c_name, n_name",
        f"""customer JOIN nation ON n_nationkey = c_nationkey JOIN orders ON o_custkey = c_custkey
        JOIN lineitem ON l_orderkey = o_orderkey WHERE {Q10_ORDERS} AND l_returnflag = 'R'""",
        f"""SELECT c_custkey, c_name, n_name, c.p * {any_of("o.p * l.p")}
        FROM customer c JOIN nation ON n_nationkey = c_nationkey JOIN orders o ON o_custkey = c_custkey
        JOIN {lines_by_order("l_returnflag = 'R'")} ON l_orderkey = o_orderkey
        WHERE {Q10_ORDERS} GROUP BY 1, 2, 3, c.p""",
    ),
    Query(
        "Q6, days with a discounted line",
        "l_shipdate",
        f"lineitem WHERE {Q6_LINES}",
        f"SELECT l_shipdate, {ANY} FROM lineitem WHERE {Q6_LINES} GROUP BY 1",
    ),
    Query(
        "Q16, kinds of part on offer",
        "p_brand, p_type, p_size",
        f"part JOIN partsupp ON ps_partkey = p_partkey WHERE {Q16_PARTS}",
        f"""SELECT p_brand, p_type, p_size, {any_of("part.p * s.p")}
        FROM part JOIN (SELECT ps_partkey, {ANY} AS p FROM partsupp GROUP BY 1) AS s ON ps_partkey = p_partkey
        WHERE {Q16_PARTS} GROUP BY 1, 2, 3""",
    ),
    Query(
        "Q18, any large order (Boolean)",
        "",
        """customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey
        WHERE o_totalprice > 440000 AND l_quantity = 50 AND l_shipmode = 'AIR'""",
        f"""SELECT coalesce({ANY}, 0) FROM (
            SELECT c.p * {any_of("o.p * l.p")} AS p FROM customer c JOIN orders o ON o_custkey = c_custkey
            JOIN {lines_by_order("l_quantity = 50 AND l_shipmode = 'AIR'")} ON l_orderkey = o_orderkey
            WHERE o_totalprice > 440000 GROUP BY c_custkey, c.p) AS each_customer""",
    ),
    Query(
        "EXISTS, orders with a late line",
        "o_orderkey",
        f"orders WHERE {Q4_ORDERS} AND EXISTS (SELECT * FROM lineitem WHERE l_orderkey = o_orderkey AND {LATE})",
        f"""SELECT o_orderkey, o.p * l.p FROM orders o JOIN {lines_by_order(LATE)} ON l_orderkey = o_orderkey
        WHERE {Q4_ORDERS}""",
        repeats=False,
    ),
    Query(
        "UNION, customers in debt or in a hurry",
        "custkey",
        f"""(SELECT c_custkey AS custkey FROM customer WHERE c_acctbal < 0
        UNION SELECT o_custkey FROM orders WHERE {URGENT}) AS either""",
        f"""SELECT custkey, {ANY} FROM (SELECT c_custkey AS custkey, p FROM customer WHERE c_acctbal < 0
        UNION ALL SELECT o_custkey, p FROM orders WHERE {URGENT}) AS either GROUP BY 1""",
        repeats=False,
    ),
    Query(
        "EXCEPT, customers with no urgent order",
        "c_custkey",
        f"(SELECT c_custkey FROM customer EXCEPT SELECT o_custkey FROM orders WHERE {URGENT}) AS rest",
        NO_URGENT_ORDER,
        repeats=False,
    ),
    Query(
        "NOT EXISTS, the same",
        "c_custkey",
        f"customer WHERE NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey AND {URGENT})",
        NO_URGENT_ORDER,
        repeats=False,
    ),
    Query(
        "LEFT JOIN, orders with no late line",
        "o_orderkey",
        f"orders LEFT JOIN lineitem ON l_orderkey = o_orderkey AND {LATE} WHERE {Q4_ORDERS} AND l_orderkey IS NULL",
        f"""SELECT o_orderkey, o.p * coalesce(l.p, 1)
        FROM orders o LEFT JOIN {lines_by_order(LATE, NONE)} ON l_orderkey = o_orderkey WHERE {Q4_ORDERS}""",
        repeats=False,
    ),
    Query(
        "NOT IN, parts with no cheap offer",
        "p_partkey",
        "part WHERE p_size <= 10 AND p_partkey NOT IN (SELECT ps_partkey FROM partsupp WHERE ps_supplycost < 50)",
        f"""SELECT p_partkey, part.p * coalesce(s.p, 1) FROM part LEFT JOIN (
            SELECT ps_partkey, {NONE} AS p FROM partsupp WHERE ps_supplycost < 50 GROUP BY 1
        ) AS s ON ps_partkey = p_partkey WHERE p_size <= 10""",
        repeats=False,
    ),
    Query(
        "exclusive groups, kinds of part bought cheaply",
        "p_brand, p_size",
        "part JOIN sourcing ON partkey = p_partkey WHERE cost < 500",
        f"""SELECT p_brand, p_size, {any_of("part.p * s.p")}
        FROM part JOIN (SELECT partkey, sum(p) AS p FROM sourcing WHERE cost < 500 GROUP BY 1) AS s
        ON partkey = p_partkey GROUP BY 1, 2""",
    ),
]


def run(bench: Bench) -> Iterator[Table]:
    for scale in bench.scales:
        comparison = Comparison(bench, f"Safe queries and negation, TPC-H at scale {scale:g}", limit=3, mean_limit=2)
        comparison.run(tpch(scale), QUERIES, scale)
        yield from comparison.tables()
