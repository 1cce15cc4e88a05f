"""Ten million clauses over five million rows under the default settings, with the backend's peak memory."""

from collections.abc import Iterator
from functools import partial

import psycopg

from benchmarks.checks import agreement, any_of, as_answers, check, two_or_more
from benchmarks.datasets import Dataset, Uncertain
from benchmarks.harness import Bench
from benchmarks.query import Query
from benchmarks.report import NOTHING, Table, duration, failure, times, verdict
from benchmarks.servers import Connection, peak_megabytes
from benchmarks.timing import timed

SITES = 1_000_000
CLAUSES = 10 * SITES  # a site has five alarms, so ten pairs
LIMIT_MB = 1024


def _load(connection: Connection) -> None:
    # An alarm is so unlikely that two at any one of all the sites have a probability near a half.
    connection.execute(f"""
        SELECT setseed(0);
        CREATE TABLE alarm AS SELECT site, sensor, 1e-4 + 3e-4 * random() AS p
        FROM generate_series(0, {SITES - 1}) AS site, generate_series(1, 5) AS sensor ORDER BY site, sensor;
        ALTER TABLE alarm ADD PRIMARY KEY (site, sensor)""")


ALARMS = Dataset("alarms", _load, [Uncertain("alarm")])
PAIRS = "alarm a JOIN alarm b ON a.site = b.site AND a.sensor < b.sensor"
EACH_SITE = f"({two_or_more('site', 'alarm')}) AS each_site"

QUERIES = [
    Query("one answer", "", PAIRS, f"SELECT {any_of('p')} FROM {EACH_SITE}"),
    Query("1,000 answers", "a.site / 1000", PAIRS, f"SELECT site / 1000, {any_of('p')} FROM {EACH_SITE} GROUP BY 1"),
]


def run(bench: Bench) -> Iterator[Table]:
    columns = ["Query", "Plain", "prdb", "prdb / plain", "Peak", "Peak less shared buffers", "Agrees with"]
    table = Table(f"{CLAUSES:,} clauses", columns)
    bench.load(ALARMS)
    for query in QUERIES:
        if not bench.wants(query.name):
            continue
        plain = min(timed(partial(bench.db.execute, query.plain)) for _ in range(2))
        with bench.new_connection(ALARMS) as db:  # a backend's peak is that of its whole life
            cursor = db.cursor()
            try:
                ours = timed(partial(cursor.execute, query.marked("method => 'ground'")))
            except psycopg.Error as error:
                table.add(query.name, duration(plain), *[NOTHING] * 4, failure(error))
                continue
            peak, private = peak_megabytes(db)
            answers = as_answers(cursor)
        memory = f"{peak:,} MB", f"{private:,} MB ({verdict(f'≤ {LIMIT_MB:,} MB', private <= LIMIT_MB)})"
        checked = agreement(check(bench.db, query, answers))
        table.add(query.name, duration(plain), duration(ours), times(ours / plain), *memory, checked)
    yield table
