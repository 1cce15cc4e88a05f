"""A query on one row of a table with a million small components, and of one with a hundred."""

import random
from collections.abc import Iterator
from functools import partial

from benchmarks.checks import Answers, agreement, as_answers, difference
from benchmarks.harness import Bench
from benchmarks.report import Table, duration, progress, ratio_at_most
from benchmarks.servers import Connection, has_factors
from benchmarks.timing import median_times

FEW, MANY = 100, 1_000_000
LIMIT = 3
TIMED_KEYS, CHECKED_KEYS = 100, 20
FUNCTIONS = 100

# A component is a row's existence and its colour. Red weighs 1 to 100 if the row exists; the other three weigh 1.
LOAD = """
CREATE SCHEMA IF NOT EXISTS components;
DROP TABLE IF EXISTS {table};
CREATE TABLE {table} AS SELECT id, NULL::text AS colour FROM generate_series(0, {rows} - 1) AS id;
ALTER TABLE {table} ADD PRIMARY KEY (id);
SELECT prdb.uncertain_rows('{table}'), prdb.uncertain_column('{table}', 'colour');
SELECT prdb.add_factors($$
    SELECT ARRAY[prdb.unchecked_rv('{table}', id), prdb.unchecked_rv('{table}', id, 'colour')],
           format('f red 1; f blue 1; t blue 1; t red %s', 1 + id % {functions})
    FROM {table} $$)"""

QUERIES = {"one row's colour": "colour, prdb.prob()", "one row's existence": "prdb.prob()"}


def run(bench: Bench) -> Iterator[Table]:
    columns = ["Query", f"{FEW:,} components", f"{MANY:,} components", "Ratio", "Agrees with"]
    table = Table("One row of a table with factors", columns)
    keys = random.Random(0).sample(range(MANY), TIMED_KEYS + CHECKED_KEYS)
    for name, selected in QUERIES.items():
        if not bench.wants(name):
            continue
        askers = [partial(_ask, bench.db, selected, _loaded(bench.db, rows), rows) for rows in (FEW, MANY)]
        found = [difference(ask(key), _expected(selected, key)) for key in keys[TIMED_KEYS:] for ask in askers]
        few, many = median_times(askers, keys[:TIMED_KEYS])
        checked = agreement({"formula": next(filter(None, found), None)})
        table.add(name, duration(few), duration(many), ratio_at_most(many / few, LIMIT), checked)
    yield table


def _ask(db: Connection, selected: str, table: str, rows: int, key: int) -> Answers:
    return as_answers(db.execute(f"SELECT {selected} FROM {table} WHERE id = {key % rows}"))


def _loaded(db: Connection, rows: int) -> str:
    table = f"components.item_{rows}"
    if not has_factors(db, table):
        progress(f"loading {rows:,} components")
        db.execute(LOAD.format(table=table, rows=rows, functions=FUNCTIONS))
        db.execute(f"VACUUM (FREEZE, ANALYZE) {table}, prdb.factor, prdb.factor_rv, prdb.func")
    return table


def _expected(selected: str, key: int) -> Answers:
    red = 1 + key % FUNCTIONS
    if "colour" in selected:
        return {("red",): red / (red + 3), ("blue",): 1 / (red + 3)}
    return {(): (red + 1) / (red + 3)}
