"""The peer: ProvSQL on a server of its own, at the best settings that a search finds for each query."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import psycopg
from psycopg import sql
from psycopg.types.json import Jsonb

from benchmarks.checks import Answers, as_answers
from benchmarks.datasets import Dataset, Uncertain, load_once
from benchmarks.query import Query
from benchmarks.report import NOTHING, duration, progress, times, verdict
from benchmarks.servers import Connection, configure, connect, own_database
from benchmarks.timing import ENOUGH_SECONDS, Action, best_times, timed

Settings = dict[str, str]  # server settings, and "method", the argument of probability_evaluate

FIRST: Settings = {"provsql.provenance": "semiring", "method": ""}
# The search goes down this list, and keeps each change that helps.
CHANGES: list[Settings] = [
    {"provsql.provenance": "boolean", "provsql.joint_width": "off", "provsql.mobius": "off"},
    {"provsql.provenance": "boolean", "provsql.joint_width": "on", "provsql.mobius": "on"},
    {"provsql.inversion_free": "off"},
    {"method": "independent"},
    {"method": "tree-decomposition"},
    {"method": "d-tree"},
    {"provsql.simplify_on_load": "off"},
    {"jit": "off", "max_parallel_workers_per_gather": "0"},
]
WORTH_KEEPING = 0.95  # of the best time so far
PATIENCE = 3  # times the best so far: a first run is slower, as it writes new gates

SHARED_SETTINGS = """
    SELECT name, current_setting(name) FROM pg_settings
    WHERE context = 'user' AND (category LIKE 'Query Tuning%' OR name IN
        ('work_mem', 'hash_mem_multiplier', 'maintenance_work_mem', 'max_parallel_workers_per_gather'))"""

TARGET_SPEEDUP = 10
TARGET_APPLIES_FROM = 0.1  # seconds


@dataclass(frozen=True)
class Outcome:
    seconds: float  # infinite where there was no answer
    stopped_at: float | None = None  # the timeout, where that was the reason
    error: str = ""

    def time(self) -> str:
        if self.stopped_at:
            return f"over {duration(self.stopped_at)}"
        return f"no answer: {self.error}" if self.error else duration(self.seconds)

    def speedup(self, ours: float, has_target: bool = True) -> str:
        if self.error:
            return NOTHING
        seconds = self.stopped_at or self.seconds
        figure = f"{'over ' if self.stopped_at else ''}{times(seconds / ours)}"
        if not has_target or seconds <= TARGET_APPLIES_FROM:
            return figure
        if self.stopped_at and seconds < TARGET_SPEEDUP * ours:
            return f"{figure} (≥ {TARGET_SPEEDUP}x: not shown within the timeout)"
        return f"{figure} ({verdict(f'≥ {TARGET_SPEEDUP}x', seconds >= TARGET_SPEEDUP * ours)})"


Trial = Callable[[Settings, float], Outcome]  # times something under the settings, with a timeout


class ProvSQL:
    def __init__(self, uri: str, ours: Connection, timeout: float, retune: bool) -> None:
        self.uri = uri
        self.conninfo = own_database(uri, "provsql")
        self.connection = connect(self.conninfo)
        self.timeout = timeout
        self._retune = retune
        self._schema = "public"
        known = {name for name, _ in self.connection.execute(SHARED_SETTINGS)}
        self._shared = {name: setting for name, setting in ours.execute(SHARED_SETTINGS) if name in known}
        self.connection.execute("""
            CREATE TABLE IF NOT EXISTS public.best_settings
                (dataset text, query text, settings jsonb NOT NULL, PRIMARY KEY (dataset, query))""")
        self.apply({})

    def use(self, dataset: Dataset) -> None:
        def declare_all() -> None:
            for uncertain in dataset.uncertain:
                declare(self.connection, uncertain)
                # Declaring rewrote every row; the dead ones must not slow its scans.
                self.connection.execute(sql.SQL("VACUUM FULL {}").format(sql.Identifier(uncertain.table)))

        self.apply({})
        load_once(self.connection, dataset, declare_all)
        self._schema = dataset.schema

    def apply(self, settings: Settings) -> None:
        self.connection.execute("RESET ALL")
        configure(self.connection, self._server_settings(settings))

    def new_connection(self, settings: Settings) -> Connection:
        return connect(self.conninfo, **self._server_settings(settings))

    def _server_settings(self, settings: Settings) -> Settings:
        """Our server's planner and memory settings, then these."""
        path = {"search_path": f"{self._schema},public,provsql", "client_min_messages": "error"}
        return self._shared | path | {name: setting for name, setting in settings.items() if name != "method"}

    def plain_time(self, query: Query) -> float:
        self.apply({"provsql.active": "off"})
        [seconds] = best_times(partial(self.connection.execute, query.plain))
        return seconds

    def run(
        self, query: Query, settings: Settings, timeout: float, is_new: bool = False
    ) -> tuple[Outcome, Answers | None]:
        """The query's best time, and its answers. A new one runs at least twice: its first run writes its circuit."""
        self.apply(settings)
        cursor = self.connection.cursor()
        action = partial(cursor.execute, query.provsql(settings["method"]))
        first = attempt(self.connection, action, timeout)
        if math.isinf(first.seconds):
            return first, None
        answers = as_answers(row[:-1] for row in cursor)  # ProvSQL adds a last column, the answer's token
        repeats = max(int(is_new), min(10, int(ENOUGH_SECONDS / first.seconds)))
        later = [attempt(self.connection, action, timeout) for _ in range(repeats)]
        return min([first, *later], key=lambda outcome: outcome.seconds), answers

    def best_settings(self, query: Query) -> Settings:
        def trial(settings: Settings, timeout: float) -> Outcome:
            return self.run(query, settings, timeout, is_new=True)[0]

        return self.tune(query.name, query.provsql(""), trial)

    def tune(self, name: str, identity: str, trial: Trial) -> Settings:
        """Searches once; later runs find the result in a table, under the identity."""
        key = [self._schema, identity]
        stored = "SELECT settings FROM public.best_settings WHERE (dataset, query) = (%s, %s)"
        if not self._retune and (row := self.connection.execute(stored, key).fetchone()):
            return dict(row[0])
        progress(f"searching for ProvSQL's best settings: {name}")
        settings = self._search(trial)
        self.connection.execute(
            """INSERT INTO public.best_settings VALUES (%s, %s, %s)
            ON CONFLICT (dataset, query) DO UPDATE SET settings = excluded.settings""",
            [*key, Jsonb(settings)],
        )
        return settings

    def _search(self, trial: Trial) -> Settings:
        best, outcome = FIRST, trial(FIRST, self.timeout)
        for change in CHANGES:
            found = trial(best | change, min(self.timeout, 0.1 + PATIENCE * outcome.seconds))
            progress(f"  {describe_settings(best | change)}: {found.time()} against {outcome.time()}")
            if found.seconds < WORTH_KEEPING * outcome.seconds:
                best, outcome = best | change, found
        return best


def declare(connection: Connection, uncertain: Uncertain) -> None:
    if uncertain.exclusive_by:
        connection.execute("SELECT repair_key(%s, %s)", [uncertain.table, uncertain.exclusive_by])
    else:
        connection.execute("SELECT add_provenance(%s)", [uncertain.table])
    set_probabilities(connection, uncertain.table)


def set_probabilities(connection: Connection, table: str) -> None:
    loop = sql.SQL("DO $$ BEGIN PERFORM set_prob(provenance(), p) FROM {}; END $$").format(sql.Identifier(table))
    connection.execute(loop)


def attempt(connection: Connection, action: Action, timeout: float) -> Outcome:
    configure(connection, {"statement_timeout": str(math.ceil(timeout * 1000))})
    try:
        return Outcome(timed(action))
    except psycopg.Error as error:
        if connection.broken:
            raise
        if isinstance(error, psycopg.errors.QueryCanceled) or "Interrupted" in str(error):
            return Outcome(math.inf, stopped_at=timeout)
        return Outcome(math.inf, error=str(error).splitlines()[0].removeprefix("ProvSQL: ")[:60])
    finally:
        if not connection.broken:
            connection.execute("RESET statement_timeout")


def describe_settings(settings: Settings) -> str:
    off = [name.removeprefix("provsql.") for name, setting in settings.items() if setting == "off"]
    words = [settings["provsql.provenance"], settings["method"], f"no {'/'.join(sorted(off))}" if off else ""]
    return ", ".join(filter(None, words))
