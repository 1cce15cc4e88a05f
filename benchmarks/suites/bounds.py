"""Hard lineages: certain bounds against the plain join, our own Karp-Luby and ProvSQL."""

import math
from collections.abc import Iterator

from benchmarks.approximation import (
    ERROR,
    WORK_BUDGET,
    Timed,
    against,
    bounded,
    measure,
    outside,
    peer_estimates,
    sampled,
    setting,
)
from benchmarks.checks import agreement, as_answers
from benchmarks.datasets import Dataset
from benchmarks.datasets.bipartite import LOOSE_BOUNDS, Bipartite, sparse
from benchmarks.datasets.graphs import knowledge_graph, protein_network
from benchmarks.datasets.tpch import tpch
from benchmarks.harness import Bench
from benchmarks.query import Query
from benchmarks.report import NOTHING, Table, duration, progress, ratio_at_most, times
from benchmarks.suites import bounds_methods
from benchmarks.suites.lineage import SUPPLY_CHAIN

FINE_ERROR, PLAIN_LIMIT, PLAIN_LIMIT_FROM = 0.001, 8, 10_000
PEER_SPEEDUP, PEER_SPEEDUP_FROM = 100, 1_000

FOR_THE_PEER = [sparse(100), sparse(1_000), sparse(10_000), Bipartite(1_000, 50)]
BIPARTITE = [
    *(sparse(10**digits) for digits in range(2, 7)),
    sparse(100_000, 0.01),
    sparse(100_000, 0.99),
    Bipartite(100, 12),
    Bipartite(1_000, 50),
    *(Bipartite(10_000, 200, aim) for aim in (0.01, 0.5, 0.99)),
    Bipartite(100_000, 600),
    Bipartite(1_000_000, 2_000),
    Bipartite(2_000, 60, 0.83, likely_pairs=True),
]

SALES = """customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey
    JOIN supplier ON s_suppkey = l_suppkey"""
TPCH = [
    Query("Q2, small parts by nation", "n_name", f"{SUPPLY_CHAIN} WHERE p_size <= 10"),
    Query("Q5, local sales by nation", "s_nationkey", f"{SALES} WHERE c_nationkey = s_nationkey"),
    Query(
        "Q7, trade in a year by pair of nations",
        "s_nationkey, c_nationkey",
        f"{SALES} WHERE l_shipdate BETWEEN '1995-01-01' AND '1995-12-31'",
    ),
    Query(
        "Q9, green parts by nation and brand",
        "s_nationkey, p_brand",
        """part JOIN lineitem ON l_partkey = p_partkey JOIN supplier ON s_suppkey = l_suppkey
        JOIN partsupp ON ps_partkey = p_partkey AND ps_suppkey = s_suppkey WHERE p_name LIKE '%green%'""",
    ),
]

PATHS = "edge a JOIN edge b ON b.src = a.dst WHERE b.dst <> a.src"
TRIANGLES = "edge a JOIN edge b ON b.src = a.src JOIN edge c ON c.src = a.dst AND c.dst = b.dst WHERE true"
EVERY_NTH_NODE = 50  # of ppi5k, whose joins have tens of millions of rows


def run(bench: Bench) -> Iterator[Table]:
    with setting(bench.db, "prdb.work_budget", WORK_BUDGET):
        bench.load(sparse(100_000).dataset)
        for method in (None, "karp_luby"):  # Loads the kernels.
            bench.db.execute(sampled(sparse(100_000).query, method, 0.5))
        yield _bipartite(bench)
        yield _many_answers(bench)
        yield from bounds_methods.run(bench)


def _bipartite(bench: Bench) -> Table:
    columns = [
        "Lineage",
        "Answer",
        "Plain",
        "Certain 0.1%",
        "/ plain",
        "Certain 1%",
        "Our Karp-Luby",
        "With confidence",
    ]
    table, db = Table("Bounds on r(x), s(x, y), t(y)", [*columns, "ProvSQL", "Agrees with"]), bench.db
    for case in (case for case in BIPARTITE if bench.wants(case.name)):
        query, peer = case.query, bench.use(case.dataset, 0 if case in FOR_THE_PEER else math.inf)
        plain = measure(db, query.plain).seconds
        coarse, fine = (measure(db, bounded(query, f"rel_error => {error}")) for error in (ERROR, FINE_ERROR))
        karp_luby, cheapest = (measure(db, sampled(query, method)) for method in ("karp_luby", None))
        [(lower, upper)], [(least, most)] = fine.bounds.values(), db.execute(LOOSE_BOUNDS)
        differences = {"inequalities": None if least <= upper and lower <= most else f"not in [{least}, {most}]"}
        differences |= _check(fine, karp_luby)
        theirs = NOTHING
        if peer:
            outcome, estimates = peer_estimates(peer, query)
            theirs = against(outcome, _time(coarse), PEER_SPEEDUP if case.rows >= PEER_SPEEDUP_FROM else None)
            differences |= {"ProvSQL": outside(fine.bounds, estimates)} if estimates else {}
        ratio, has_limit = _time(fine, FINE_ERROR) / plain, case.is_sparse and case.rows >= PLAIN_LIMIT_FROM
        table.add(
            case.name,
            f"{(lower + upper) / 2:.3f}",
            duration(plain),
            _reached(fine, FINE_ERROR),
            ratio_at_most(ratio, PLAIN_LIMIT) if has_limit else times(ratio) if ratio < math.inf else NOTHING,
            _reached(coarse),
            against(karp_luby.outcome, _time(coarse), None if case.is_sparse else 1),
            cheapest.outcome.time(),
            theirs,
            agreement(differences),
        )
    table.notes.append(
        f"Samplers aim at 1% with a confidence of 95%, and their ratios are to the certain 1%. Ours get a work budget "
        f'of {WORK_BUDGET:g} s. "With confidence" leaves the method to prdb. ProvSQL\'s time is the better of its '
        "methods `relative` and `karp-luby`."
    )
    return table


def _many_answers(bench: Bench) -> Table:
    columns = ["Query", "Answers", "Plain", "Certain 1%", "/ plain", "Our Karp-Luby", "ProvSQL", "Agrees with"]
    table, db = Table("Bounds on TPC-H and on graphs", columns), bench.db
    for dataset, query, has_peer in _queries(bench):
        if not bench.wants(query.name):
            continue
        peer = bench.use(dataset, min(bench.scales) if has_peer else math.inf)
        plain, ours = measure(db, query.plain).seconds, measure(db, bounded(query, f"rel_error => {ERROR}"))
        karp_luby = measure(db, sampled(query, "karp_luby"))
        differences, theirs = _check(ours, karp_luby), NOTHING
        if peer:
            outcome, estimates = peer_estimates(peer, query)
            theirs = against(outcome, _time(ours), None)
            differences |= {"ProvSQL": outside(ours.bounds, estimates)} if estimates else {}
        figures = duration(plain), _reached(ours), times(ours.seconds / plain)
        sampling = against(karp_luby.outcome, _time(ours), None)
        table.add(query.name, f"{len(ours.rows):,}", *figures, sampling, theirs, agreement(differences))
    table.notes.append(
        f"TPC-H is at scale {min(bench.scales):g}. The graph queries ask about nodes of any degree; in ppi5k, about "
        f"every {EVERY_NTH_NODE}th."
    )
    return table


def _queries(bench: Bench) -> Iterator[tuple[Dataset, Query, bool]]:
    """Also whether ProvSQL takes part, as each of its timeouts is a large share of the suite's time."""
    for query in TPCH:
        yield tpch(min(bench.scales)), query, query is TPCH[0]
    if not bench.data:
        progress("skipping the graphs: name their folder with --data or PRDB_DATA")
        return
    for name in ("nl27k", "cn15k", "ppi5k"):
        dataset = knowledge_graph(bench.data, name)
        some = f" AND a.src % {EVERY_NTH_NODE} = 0" if name == "ppi5k" else ""
        yield dataset, Query(f"paths, {name}", "a.src", PATHS + some), False
        yield dataset, Query(f"triangles, {name}", "a.src", TRIANGLES + some), name == "nl27k"
    for name in ("krogan2006_core", "krogan2006_extended"):
        dataset = protein_network(bench.data, name)
        yield dataset, Query(f"paths, {name}", "a.src", PATHS), False
        yield dataset, Query(f"triangles, {name}", "a.src", f"{TRIANGLES} AND a.dst < b.dst"), False


def _check(certain: Timed, karp_luby: Timed) -> dict[str, str | None]:
    return {"our Karp-Luby": outside(certain.bounds, as_answers(karp_luby.rows))} if karp_luby.rows else {}


def _time(found: Timed, error: float = ERROR) -> float:
    return found.seconds if max(found.errors, default=math.inf) <= error else math.inf


def _reached(found: Timed, error: float = ERROR) -> str:
    wide = [reached for reached in found.errors if reached > error]
    if not wide:
        return found.outcome.time()
    which = f"{len(wide):,} answers at up to" if len(found.rows) > 1 else "only"
    return f"{which} {max(wide):.2%} in {duration(found.seconds)}"
