"""Times approximate answers, ours and ProvSQL's, each under a limit, and compares them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import psycopg

from benchmarks.checks import ROUNDING, Answers, as_answers
from benchmarks.provsql import FIRST, Outcome, ProvSQL, attempt
from benchmarks.query import Query
from benchmarks.report import times, verdict
from benchmarks.servers import Connection, configure, value
from benchmarks.timing import timed

Bounds = dict[tuple[Any, ...], tuple[float, float]]

ERROR, CONFIDENCE = 0.01, 0.95
PEER_METHODS = ("relative", "karp-luby")  # its own choice of method for a relative error, and its usual sampler
TOLERANCE = 3 * ERROR  # One estimate in twenty may miss its error, but none by this much.
WORK_BUDGET = 3.0
ENOUGH_SECONDS, MOST_ROUNDS = 0.3, 10


@dataclass(frozen=True)
class Timed:
    seconds: float  # infinite past the work budget
    rows: list[tuple[Any, ...]]

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.seconds, WORK_BUDGET if math.isinf(self.seconds) else None)

    @property
    def bounds(self) -> Bounds:
        return {row[:-1]: (row[-1][0], row[-1][1]) for row in self.rows}

    @property
    def errors(self) -> list[float]:
        return [(upper - lower) / (upper + lower) if upper else 0.0 for lower, upper in self.bounds.values()]


@contextmanager
def setting(db: Connection, name: str, new: object) -> Iterator[None]:
    earlier = value(db, "SELECT current_setting(%s, true)", name)
    configure(db, {name: str(new)})
    try:
        yield
    finally:
        configure(db, {name: earlier})


def measure(db: Connection, statement: str, most_rounds: int = MOST_ROUNDS) -> Timed:
    """The best of as many runs as fit in a short time."""
    cursor, seconds = db.cursor(), list[float]()
    try:
        while len(seconds) < most_rounds and sum(seconds) < ENOUGH_SECONDS:
            seconds.append(timed(partial(cursor.execute, statement)))
    except psycopg.errors.ProgramLimitExceeded:
        return Timed(math.inf, [])
    return Timed(min(seconds), cursor.fetchall())


def bounded(query: Query, arguments: str) -> str:
    return query._select(f"ARRAY[prdb.prob_lower({arguments}), prdb.prob_upper({arguments})]")


def sampled(query: Query, method: str | None, error: float = ERROR) -> str:
    return query.marked(
        f"rel_error => {error}, confidence => {CONFIDENCE}" + (f", method => '{method}'" if method else "")
    )


def peer_estimates(peer: ProvSQL, query: Query) -> tuple[Outcome, Answers | None]:
    """One run of each method. They share the timeout, and a later one gets no longer than the best so far."""
    best: tuple[Outcome, Answers | None] = Outcome(math.inf, error="not run"), None
    peer.apply(FIRST)
    for method in PEER_METHODS:
        statement = query.provsql(f"{method}', 'epsilon={ERROR},delta={1 - CONFIDENCE:.2g}")
        cursor, timeout = peer.connection.cursor(), min(peer.timeout / len(PEER_METHODS), best[0].seconds)
        outcome = attempt(peer.connection, partial(cursor.execute, statement), timeout)
        if outcome.seconds < best[0].seconds:
            best = outcome, as_answers(row[:-1] for row in cursor)
        elif best[0].error:
            best = outcome, None
    return best


def against(theirs: Outcome, ours: float, target: float | None) -> str:
    """Their time, and its ratio to ours."""
    if theirs.error or math.isinf(ours):
        return (
            theirs.time() if target is None or theirs.error else f"{theirs.time()} ({verdict(f'≥ {target:g}x', False)})"
        )
    ratio = (theirs.stopped_at or theirs.seconds) / ours
    figure = f"{theirs.time()}, {'over ' if theirs.stopped_at else ''}{times(ratio)}"
    if target is None:
        return figure
    if theirs.stopped_at and ratio < target:
        return f"{figure} (≥ {target:g}x: not shown within the timeout)"
    return f"{figure} ({verdict(f'≥ {target:g}x', ratio >= target)})"


def outside(bounds: Bounds, estimates: Answers) -> str | None:
    """The first estimate that contradicts the bounds. A missing answer has probability 0."""
    for answer in bounds.keys() | estimates.keys():
        (lower, upper), found = bounds.get(answer, (0.0, 0.0)), estimates.get(answer, 0.0)
        if not lower * (1 - TOLERANCE) - ROUNDING <= found <= upper * (1 + TOLERANCE) + ROUNDING:
            return f"{answer} is in [{lower}, {upper}], not about {found}"
    return None
