"""Evaluates observations to lineage.

Each is evaluated by its own SECURITY DEFINER function, so with its owner's rights and settings, whoever asks. That
function hands the lineage back through this module's memory, and never through SQL, where anybody could fetch it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import plpy

from prdb.errors import ConcurrentChange, InvalidArgument, NotPermitted, PrdbError, Unsupported
from prdb.inference.decode import LineageReader
from prdb.server.boundary import as_failure, sql_errors
from prdb.server.catalog import ServerCatalog
from prdb.server.compiler import lineage_query
from prdb.server.model.memory import Held
from prdb.server.model.names import NamedRows
from prdb.server.model.tables import Tables
from prdb.server.request import Slot
from prdb.server.spi import Row, prepared

# Without SECURITY DEFINER, which its owner can take off, the function would run with the rights of whoever asks.
_LISTED = """
SELECT name, definition::oid, p.oid::regprocedure::text AS call, prosecdef AS is_definer
FROM prdb.observation LEFT JOIN pg_proc p ON p.oid = to_regprocedure(evaluator || '()')
WHERE $1 IS NULL OR tables && $1 ORDER BY name
"""


class BrokenObservation(PrdbError):
    """Takes the SQLSTATE of its cause."""


@dataclass
class Observation:
    name: str
    formula: bytes
    # The variables in the formula.
    keys: dict[Slot, list[str]]


@dataclass
class _Evaluation:
    slots: list[Slot]
    formula: list[bytes] = field(default_factory=list)


_under_way: list[_Evaluation] = []


class Observations:
    """Evaluates each observation once, when a table that it reads is first reached."""

    def __init__(self, slots: list[Slot], held: Held, tables: Tables, skip_hidden: bool) -> None:
        self._slots, self._held, self._tables, self._skip_hidden = slots, held, tables, skip_hidden
        self._seen_tables: set[int] = set()
        self._seen_names: set[str] = set()
        self._waiting: list[Observation] = []
        # With `skip_hidden`: why each of these could not be evaluated.
        self.broken: dict[str, str] = {}

    def take_all(self, tables: list[int] | None) -> list[Observation]:
        self._evaluate(tables)
        taken, self._waiting = self._waiting, []
        return taken

    def take_touching(self, variables: Mapping[Slot, Mapping[str, int]]) -> list[Observation]:
        """Those that hold one of the variables, and were not taken before."""
        reached = {slot.table for slot in variables if self._tables[slot.table].observed}
        if new := reached - self._seen_tables:
            self._seen_tables |= new
            self._evaluate(list(new))
        taken, waiting, self._waiting = [], self._waiting, []
        for observation in waiting:
            keys = observation.keys
            if any(not variables[slot].keys().isdisjoint(keys[slot]) for slot in keys if slot in variables):
                taken.append(observation)
            else:
                self._waiting.append(observation)
        return taken

    def _evaluate(self, tables: list[int] | None) -> None:
        for listed in prepared(_LISTED, "regclass[]").execute([tables]):
            if listed["name"] in self._seen_names:
                continue
            self._seen_names.add(listed["name"])
            if self._skip_hidden and not _may_run(listed):
                continue
            try:
                self._waiting.append(_evaluate(listed, self._slots, self._held))
            except BrokenObservation as error:
                if not self._skip_hidden:
                    raise
                self.broken[listed["name"]] = error.message


def _evaluate(listed: Row, slots: list[Slot], held: Held) -> Observation:
    name = listed["name"]
    if listed["call"] is None:
        raise ConcurrentChange(
            f'observation "{name}" has lost its function',
            detail="It was forgotten after this query took its snapshot, or its function was dropped.",
            hint="Run the transaction again. If the observation is still listed, forget it.",
        )
    try:
        formula = _formula(listed, slots)
    except (PrdbError, plpy.SPIError) as error:
        if isinstance(error, plpy.spiexceptions.QueryCanceled):
            raise
        state, message, detail, hint = as_failure(error)
        if not _may_run(listed):
            message, detail, hint = "its owner can see why", None, None
        hint = hint or "Its owner can repair what it reads, or end it with prdb.forget."
        failure = BrokenObservation(f'observation "{name}" cannot be evaluated: {message}', detail=detail, hint=hint)
        failure.sqlstate = state
        raise failure from None
    held.add(len(formula))
    reader = LineageReader(held.budget)
    reader.feed(bytes(4) + formula + b")")
    rows = NamedRows(reader)
    keys = {slots[n]: [key for batch in rows.keys(n, slots[n]) for key in batch] for n in rows.slots()}
    for found in keys.values():
        held.add_keys(found)
    return Observation(name, formula, keys)


def _may_run(listed: Row) -> bool:
    """Whether the caller could run the query too. If not, its result and its errors may give data away."""
    return bool(prepared("SELECT prdb.may_run($1) AS may", "regclass").execute([listed["definition"]])[0]["may"])


def _formula(listed: Row, slots: list[Slot]) -> bytes:
    if not listed["is_definer"]:
        raise NotPermitted("its function is no longer SECURITY DEFINER")
    if _under_way:
        raise Unsupported("it is needed by a marker inside an observation")
    evaluation = _Evaluation(slots)
    _under_way.append(evaluation)
    try:
        prepared(f"SELECT {listed['call']}").execute()
    finally:
        _under_way.pop()
    return b"".join(evaluation.formula) or b"F"


@sql_errors
def report(source: str) -> bool:
    """The other end of the call above: runs an observation's query, and keeps the formula under which it holds."""
    if not _under_way:
        raise InvalidArgument("no query is waiting for an observation", hint="See prdb.observations.")
    evaluation = _under_way[-1]
    query = lineage_query(f"SELECT FROM ({source}) AS observation(holds) WHERE holds", evaluation.slots)
    evaluation.formula = [row["prdb_lineage"] for row in prepared(query).execute() if row["prdb_lineage"]]
    return True


@sql_errors
def check(select: str) -> bool:
    """Refuses a query that cannot be observed."""
    lineage_query(select, [])
    columns = ServerCatalog().describe(select)
    if len(columns) != 1 or columns[0][1].family != "bool":
        raise InvalidArgument(
            "an observation must return one Boolean column",
            detail=f"The query returns ({', '.join(column_type.name for _, column_type in columns)}).",
            hint="To observe that a query has a row, write SELECT EXISTS (...).",
        )
    return True
