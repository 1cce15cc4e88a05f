"""The aggregates that take lineage in batches and return one result for each answer."""

import json
from dataclasses import dataclass
from itertools import count

from prdb.errors import InvalidArgument
from prdb.inference.budget import Budget
from prdb.inference.decode import LineageReader
from prdb.inference.describe import describe
from prdb.inference.exact import possible, probabilities
from prdb.server.boundary import sql_errors
from prdb.server.spi import check_interrupts, prepared

_SETTINGS = "SELECT * FROM prdb.budget(), pg_catalog.statement_timestamp() AS statement"


@dataclass
class _Run:
    statement: str
    budget: Budget
    reader: LineageReader


# An aggregate's state in SQL is only its number here.
_runs: dict[int, _Run] = {}
_numbers = count(1)


@sql_errors
def feed(number: int | None, batch: bytes | None) -> int:
    if number is None:
        number = _start()
    # Out of the table while it works, so that a failure frees its memory.
    run = _take(number)
    run.reader.feed(batch or b"")
    _runs[number] = run
    return number


@sql_errors
def finish_probabilities(number: int) -> list[float]:
    run = _take(number)
    results: list[float] = probabilities(run.reader.finish(), run.budget).tolist()
    return results


@sql_errors
def finish_formulas(number: int) -> str:
    run = _take(number)
    circuit = run.reader.finish()
    formulas = zip(describe(circuit), possible(circuit, run.budget), strict=True)
    return json.dumps([formula if can_hold else None for formula, can_hold in formulas], ensure_ascii=False)


def _start() -> int:
    settings = prepared(_SETTINGS).execute()[0]
    # These belong to statements that failed or were cancelled between two batches.
    for number in [number for number, run in _runs.items() if run.statement != settings["statement"]]:
        del _runs[number]
    budget = Budget(settings["seconds"], settings["memory_bytes"], check_interrupts)
    number = next(_numbers)
    _runs[number] = _Run(settings["statement"], budget, LineageReader(budget))
    return number


def _take(number: int) -> _Run:
    if number not in _runs:
        raise InvalidArgument(
            f"inference {number} is not running", hint="Use prob() instead of prdb's inner functions."
        )
    return _runs.pop(number)
