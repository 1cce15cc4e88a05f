"""Random databases with uncertain cells, factors, observations and stored queries."""

from itertools import product

from hypothesis import strategies as st

from tests.oracle.choices import Choices
from tests.oracle.model import Database, Example, Observation, Probe, Rv, StoredQuery, Tie
from tests.oracle.random_queries import QUERIES_PER_DATABASE, Queries
from tests.oracle.random_tables import Table, Variable, database_of, random_tables, spelled

WEIGHTS = {"1": 8, "0.5": 4, "0.2": 3, "0.9": 3, "2": 4, "7.5": 2, "1e6": 1, "1e-9": 1}
TABLE_COUNTS = {2: 5, 1: 2, 3: 3}


class Models:
    def __init__(self, choose: Choices, tables: list[Table], queries: type[Queries] = Queries):
        self.choose = choose
        self.tables = tables
        self.variables = [variable for table in self.tables for variable in table.variables]
        self.queries = queries(choose, tables)
        self.views = [f"CREATE VIEW {self.queries.define('v')}"] if choose.maybe(10) else []
        self.parts = []

    def usual(self) -> "Models":
        self.add_ties(self.choose.weighted({2: 4, 1: 3, 3: 3, 5: 2, 0: 2}), zeros=12)
        if self.choose.maybe(25):
            self.parts.append(Observation("seen", self.queries.condition([])))
        return self

    def add_ties(self, count: int, zeros: int) -> None:
        for _ in range(count if self.variables else 0):
            variables = self.choose.some_of(self.variables, self.choose.weighted({2: 6, 1: 2, 3: 2}))
            entries = []
            for values in product(*(variable.values for variable in variables)):
                texts = [spelled(self.choose, text, of.numeric) for text, of in zip(values, variables, strict=True)]
                if not self.choose.maybe(zeros):
                    entries.append((*texts, self.choose.weighted(WEIGHTS)))
                elif self.choose.maybe(30):  # a zero is listed, or left out
                    entries.append((*texts, "0"))
            if any(entry[-1] != "0" for entry in entries):
                self.parts.append(Tie(tuple(of.rv for of in variables), tuple(entries), self.choose.maybe(25)))

    def add_pointed_observations(self, count: int) -> None:
        """Each is about one or two rows that it names, so that the oracle knows its component."""
        by_row = {Rv(v.rv.table, v.rv.key): v for v in self.variables if v.is_open}
        # A row with no probability and no factor is no variable, so it need not connect anything.
        governed = [table.name for table in self.tables if table.rows and not table.rows.prob]
        tied = [rv for tie in self.parts for rv in tie.variables]
        candidates = [variable for row, variable in by_row.items() if row.table not in governed or row in tied]
        for number in range(count if candidates else 0):
            variables = self.choose.some_of(candidates, self.choose.between(1, 2))
            condition = self.choose.one_of([" AND ", " OR "]).join(map(self._event, variables))
            about = tuple(rv for variable in variables for rv in self._probe(variable.rv).reads)
            self.parts.append(Observation(f"seen {number}", condition, about))

    def add_stored_queries(self, count: int) -> None:
        for _ in range(count):
            self.queries.scans_left = self.choose.between(1, 3)
            self.parts.append(StoredQuery(*self.queries.relation("kept")))

    def database(self) -> Database:
        return database_of(self.choose, self.tables, self.views, tuple(self.parts))

    def example(self, conditional: int) -> Example:
        self.queries.most_scans = 4
        queries = tuple(
            self.queries.conditional_query() if self.choose.maybe(conditional) else self.queries.marker_query()
            for _ in range(QUERIES_PER_DATABASE)
        )
        return Example(
            self.database(),
            queries,
            tuple(map(_listing, (table for table in self.tables if table.uncertain))),
            tuple(self._probe(variable.rv) for variable in self.choose.some_of(self.variables, 4)),
            self.choose.between(-1000, 1000),
        )

    def _event(self, variable: Variable) -> str:
        rv = variable.rv
        value = f" AND {rv.column} = '{self.choose.one_of(variable.values)}'" if rv.column else ""
        return f"{self.choose.one_of(['', 'NOT '])}EXISTS (SELECT {self._row(rv)}{value})"

    def _probe(self, rv: Rv) -> Probe:
        return Probe(f"SELECT {f'{rv.column}, ' * bool(rv.column)}prob() {self._row(rv)}", (Rv(rv.table, rv.key), rv))

    def _row(self, rv: Rv) -> str:
        key = next(table.key for table in self.tables if table.name == rv.table)
        return f"FROM {rv.table} WHERE " + " AND ".join(map(" = ".join, zip(key, rv.key, strict=True)))


def _untied(draw, keyed: bool = False) -> Models:
    choose = Choices(draw)
    return Models(choose, random_tables(choose, choose.weighted(TABLE_COUNTS), modelled=True, keyed=keyed))


def _listing(table: Table) -> str:
    return f"SELECT {', '.join(table.columns)}, prob() FROM {table.name}"


@st.composite
def models(draw, conditional: int = 0) -> Example:
    """`conditional` is the percentage of queries with `given`."""
    return _untied(draw).usual().example(conditional)


@st.composite
def harsh_models(draw) -> Example:
    """So many zeros that about half have a contradiction."""
    made = _untied(draw)
    made.add_ties(made.choose.between(1, 4), zeros=50)
    made.add_pointed_observations(made.choose.weighted({0: 2, 1: 1, 2: 1, 3: 1}))
    return made.example(conditional=15)


@st.composite
def models_with_stored_queries(draw) -> Example:
    made = _untied(draw, keyed=True).usual()
    made.add_stored_queries(made.choose.weighted({1: 3, 2: 1}))
    return made.example(conditional=10)
