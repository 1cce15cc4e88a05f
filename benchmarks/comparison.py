"""Times queries against their plain forms and against ProvSQL, and checks their answers."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import psycopg

from benchmarks.checks import Answers, agreement, as_answers, check, difference
from benchmarks.datasets import Dataset
from benchmarks.harness import Bench
from benchmarks.provsql import ProvSQL, describe_settings
from benchmarks.query import Query
from benchmarks.report import NOTHING, Table, duration, failure, ratio_at_most, times
from benchmarks.servers import Connection, value
from benchmarks.timing import best_times, timed

OUR_COLUMNS = ["Query", "Route", "Answers", "Plain", "prdb", "prdb / plain", "Agrees with"]
PEER_COLUMNS = ["Query", "Its plain", "ProvSQL", "ProvSQL / its plain", "ProvSQL / prdb", "Settings"]


@dataclass
class Comparison:
    """Builds two tables: ours, and the peer's."""

    bench: Bench
    title: str
    limit: float  # on each query's time over the plain query's
    mean_limit: float | None = None
    ratios: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ours = Table(self.title, OUR_COLUMNS)
        self.theirs = Table(f"{self.title}: ProvSQL", PEER_COLUMNS)

    def run(self, dataset: Dataset, queries: Iterable[Query], scale: float = 0) -> None:
        wanted = [query for query in queries if self.bench.wants(query.name)]
        peer = self.bench.use(dataset, scale) if wanted else None
        for query in wanted:
            try:
                self._compare(query, peer)
            except psycopg.Error as error:
                self.ours.add(query.name, *[NOTHING] * (len(OUR_COLUMNS) - 2), failure(error))

    def tables(self) -> list[Table]:
        if self.mean_limit and self.ratios:
            mean = ratio_at_most(statistics.geometric_mean(self.ratios), self.mean_limit)
            self.ours.notes.append(f"Geometric mean of prdb / plain over these queries: {mean}.")
        return [self.ours, self.theirs]

    def _compare(self, query: Query, peer: ProvSQL | None) -> None:
        db = self.bench.db
        cursor = db.cursor()
        first = timed(partial(cursor.execute, query.marked()))
        answers = as_answers(cursor)
        plain, ours = best_times(
            partial(db.execute, query.plain), partial(db.execute, query.marked()), least_rounds=2 if first > 1 else 3
        )
        self.ratios.append(ours / plain)
        differences = check(db, query, answers)
        if peer:
            differences |= self._compare_peer(query, peer, ours, answers)
        figures = duration(plain), duration(ours), ratio_at_most(ours / plain, self.limit)
        self.ours.add(query.name, route(db, query), f"{len(answers):,}", *figures, agreement(differences))

    def _compare_peer(self, query: Query, peer: ProvSQL, ours: float, answers: Answers) -> dict[str, str | None]:
        settings = peer.best_settings(query)
        plain = peer.plain_time(query)
        outcome, its_answers = peer.run(query, settings, peer.timeout)
        ratio = NOTHING if its_answers is None else times(outcome.seconds / plain)
        best = NOTHING if its_answers is None else describe_settings(settings)
        self.theirs.add(query.name, duration(plain), outcome.time(), ratio, outcome.speedup(ours), best)
        return {} if its_answers is None else {"ProvSQL": difference(answers, its_answers)}


def route(db: Connection, query: Query) -> str:
    line: str = value(db, "SELECT * FROM prdb.explain(%s) LIMIT 1", query.marked())
    return line.removeprefix("route: ")
