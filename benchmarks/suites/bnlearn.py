"""All marginals of the bnlearn networks under evidence, beside pyAgrum."""

import random
from collections.abc import Iterator
from functools import partial

import psycopg

from benchmarks import elimination, pyagrum_peer
from benchmarks.checks import Answers, agreement, as_answers, difference
from benchmarks.datasets.networks import marginals_query, sampled_evidence, stored_once
from benchmarks.harness import Bench
from benchmarks.report import NOTHING, Table, duration, failure, times, verdict
from benchmarks.servers import Connection, connect, peak_megabytes, value
from benchmarks.timing import best_times
from prdb.model.files import read_network
from prdb.model.network import Evidence, Network

SPEEDUP = 2
INFERENCE_TARGET_FROM, QUERY_TARGET_FROM = 0.02, 0.2  # pyAgrum's time, in seconds
HARD_NETWORKS = ("munin1", "link")
LIMIT_MB = 2048
SAMPLED_VARIABLES = 3

# For this connection only, adds up the time between a loaded model and its numbers.
CLOCK_INFERENCE = """
DO LANGUAGE plpython3u $$
from time import perf_counter
from prdb.server.computations import Solver

def clocked(*arguments, numbers=Solver.numbers):
    start = perf_counter()
    try:
        return numbers(*arguments)
    finally:
        GD["inference"] = GD.get("inference", 0) + perf_counter() - start

Solver.numbers = clocked
$$;
CREATE FUNCTION pg_temp.inference_seconds() RETURNS float8 LANGUAGE plpython3u AS $$ return GD.pop("inference") $$"""


def run(bench: Bench) -> Iterator[Table]:
    columns = ["Network", "Variables (known)", "pyAgrum", "Inference", "pyAgrum / inference", "Query"]
    speed = Table("All marginals with evidence", [*columns, "pyAgrum / query", "Agrees with"])
    memory = Table("Peak memory on the two hardest", ["Network", "pyAgrum", "prdb, less shared buffers"])
    version = pyagrum_peer.version()
    speed.notes.append(f"pyAgrum {version}, on one thread." if version else "pyAgrum is not installed.")
    paths = sorted((bench.data / "bnlearn").glob("*.bif.gz")) if bench.data else []
    if not paths:
        speed.add("skipped: no bnlearn/ under --data")
    for path in paths:
        if not bench.wants(name := path.name.removesuffix(".bif.gz")):
            continue
        network = read_network(path)
        evidence = sampled_evidence(network)
        size = f"{len(network.variables):,} ({len(evidence)})"
        peer = pyagrum_peer.marginals(network, evidence) if version else pyagrum_peer.Outcome(reason=NOTHING)
        theirs = peer.reason or duration(peer.seconds or 0)
        try:
            query = marginals_query(stored_once(bench.db, "bnlearn", name, network, evidence))
            with connect(bench.conninfo, max_parallel_workers_per_gather="0") as db:
                answers = as_answers(db.execute(query))
                _, peak = peak_megabytes(db)
                inference, whole = _warm_times(db, query)
        except psycopg.Error as error:
            speed.add(name, size, theirs, *[NOTHING] * 4, failure(error))
            continue
        cells = [duration(inference), _speedup(peer.seconds, inference, INFERENCE_TARGET_FROM)]
        cells += [duration(whole), _speedup(peer.seconds, whole, QUERY_TARGET_FROM)]
        if peer.answers:
            checked = agreement({"pyAgrum": difference(answers, peer.answers)})
        else:
            checked = agreement({"elimination": _sampled_difference(answers, network, evidence)})
        speed.add(name, size, theirs, *cells, checked)
        if name in HARD_NETWORKS:
            ours = f"{peak:,} MB ({verdict(f'≤ {LIMIT_MB:,} MB', peak <= LIMIT_MB)})"
            memory.add(name, peer.reason or f"{peer.peak_mb:,} MB", ours)
    yield speed
    yield memory


def _warm_times(db: Connection, query: str) -> tuple[float, float]:
    db.execute(CLOCK_INFERENCE)
    db.execute(query)
    inference: list[float] = []

    def read_clock() -> None:
        inference.append(value(db, "SELECT pg_temp.inference_seconds()"))

    [whole] = best_times(partial(db.execute, query), least_rounds=2, before=read_clock)
    read_clock()
    return min(inference), whole


def _sampled_difference(answers: Answers, network: Network, evidence: Evidence) -> str | None:
    unknown = [number for number in range(len(network.variables)) if number not in evidence]
    reference: Answers = {}
    for number in random.Random(0).sample(unknown, min(SAMPLED_VARIABLES, len(unknown))):
        name, values = network.variables[number]
        reference |= zip([(name, v) for v in values], elimination.marginal(network, evidence, number), strict=True)
    return difference({answer: answers.get(answer, 0) for answer in reference}, reference)


def _speedup(theirs: float | None, ours: float, target_from: float) -> str:
    if theirs is None:
        return NOTHING
    ratio = theirs / ours
    return times(ratio) + (f" ({verdict(f'≥ {SPEEDUP}x', ratio >= SPEEDUP)})" if theirs > target_from else "")
