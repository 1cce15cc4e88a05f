"""Which nodes of an undirected grid are connected to its corner, exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.checks import Answers, agreement, as_answers, difference
from benchmarks.datasets import Dataset, Uncertain
from benchmarks.harness import Bench
from benchmarks.provsql import FIRST
from benchmarks.query import Query
from benchmarks.report import Table, duration, verdict
from benchmarks.servers import Connection
from benchmarks.timing import best_times

SIDES = (5, 6, 8, 9)
TARGET_SIDE, TARGET_SPEEDUP = 6, 100
PEER_TIMEOUT = 30
SIMULATED_WORLDS, DEVIATIONS = 20_000, 5

# The form that ProvSQL's manual gives for its reachability compiler, which needs the boolean provenance class.
REACH = """WITH RECURSIVE reach(node) AS (
    SELECT 0 UNION
    SELECT CASE WHEN e.src = r.node THEN e.dst ELSE e.src END FROM link e JOIN reach r ON r.node IN (e.src, e.dst))"""


@dataclass(frozen=True)
class Reach(Query):
    def _select(self, probability: str) -> str:
        return f"{REACH} {super()._select(probability)}"


QUERY = Reach("all nodes", "node", "reach", repeats=False)


def _load(side: int, connection: Connection) -> None:
    connection.execute(f"""
        SELECT setseed(0);
        CREATE TABLE link AS SELECT src, src + step AS dst, 0.3 + 0.5 * random() AS p
        FROM generate_series(0, {side * side - 1}) AS src, unnest(ARRAY[1, {side}]) AS step
        WHERE src + step < {side * side} AND (step > 1 OR src % {side} < {side - 1});
        ALTER TABLE link ADD PRIMARY KEY (src, dst)""")


def _simulation_difference(db: Connection, side: int, answers: Answers) -> str | None:
    links = db.execute("SELECT src, dst, p FROM link").fetchall()
    draw = np.random.default_rng(0).random
    present = [draw(SIMULATED_WORLDS) < p for _, _, p in links]
    reached = np.zeros((side * side, SIMULATED_WORLDS), np.bool_)
    reached[0], count = True, 0
    while count < (count := int(reached.sum())):
        for (src, dst, _), is_present in zip(links, present, strict=True):
            reached[[src, dst]] |= is_present & (reached[src] | reached[dst])
    for node, share in enumerate(reached.mean(axis=1)):
        if abs(answers[node,] - share) > DEVIATIONS * 0.5 / SIMULATED_WORLDS**0.5:
            return f"{node} is {answers[node,]}, not about {share}"
    return None


def run(bench: Bench) -> Iterator[Table]:
    columns = ["Grid", "Plain", "prdb", "Agrees with"] + ["ProvSQL", "ProvSQL / prdb"] * bool(bench.peer)
    table = Table("Reachability of every node of an undirected grid", columns)
    for side in SIDES:
        if not bench.wants(name := f"{side}x{side}"):
            continue
        peer = bench.use(Dataset(f"grid_{side}", partial(_load, side), [Uncertain("link")]))
        answers = as_answers(bench.db.execute(QUERY.marked()))
        plain, ours = best_times(*(partial(bench.db.execute, q) for q in (f"{REACH} {QUERY.plain}", QUERY.marked())))
        differences, cells = {"simulation": _simulation_difference(bench.db, side, answers)}, []
        if peer and side < SIDES[-1]:
            outcome, its_answers = peer.run(QUERY, FIRST | {"provsql.provenance": "boolean"}, PEER_TIMEOUT)
            differences |= {} if its_answers is None else {"ProvSQL": difference(answers, its_answers)}
            cells = [outcome.time(), outcome.speedup(ours, has_target=False)]
            if side == TARGET_SIDE and not outcome.error:
                met = (outcome.stopped_at or outcome.seconds) >= TARGET_SPEEDUP * ours
                cells[1] += f" ({verdict(f'≥ {TARGET_SPEEDUP}x', met)})"
        table.add(name, duration(plain), duration(ours), agreement(differences), *cells)
    yield table
