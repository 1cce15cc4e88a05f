"""Plans any query: each possible row carries its lineage, and all answers go to inference together."""

from collections.abc import Collection

from prdb.query.algebra import (
    Block,
    Formula,
    LeftJoin,
    Names,
    RowExists,
    Sql,
    Stored,
    Table,
    Var,
    compose,
    conjuncts,
    is_certain,
)
from prdb.query.planner import Planner
from prdb.query.rows import Rows
from prdb.query.wire import Wire, concatenate, joined

# Lineage moves in parts of about 2 ** these many bytes or rows, so that no step holds a large one whole.
_BATCH_BITS = 24
_PIECE_ROW_BITS = 18
_RUNNING = "ROWS UNBOUNDED PRECEDING"


class LineagePlanner(Planner):
    def __init__(
        self, block: Block, head: Collection[Var], names: Names, wire: Wire, kept: Collection[Var] = ()
    ) -> None:
        super().__init__(block, head, names, kept)
        self._wire = wire

    def subplanner(self, block: Block, head: Collection[Var], negated: bool, kept: Collection[Var] = ()) -> Planner:
        return LineagePlanner(block, head, self.names, self._wire, kept)

    def plan(self) -> Formula:
        return self.plan_joins()

    def roles(self, table: Table) -> list[str]:
        return self._wire.roles(table)

    def encode(self, event: Formula) -> list[Sql]:
        return [self._wire.encode(event)]

    def aggregate(self, columns: list[Sql], only: str = "") -> list[Sql]:
        return [concatenate(b"|", compose("{}{}", joined(columns[0]), Sql(only)), b")")]

    def join_left(self, join: LeftJoin) -> Formula:
        """Joins once, and makes a second copy of each left row's first match into the row of NULLs."""
        if is_certain(join.block):
            return super().join_left(join)
        rows, names = self.rows, self.names
        window = compose("OVER (PARTITION BY {})", self.number_rows())
        (match,) = self.join_matches(join, with_event=True).columns
        no_match = concatenate(b"!|", compose("COALESCE({} {}, '')", joined(match), window), b")")
        alone, matched, event = names.var(), names.var(), names.var()
        rows.window({alone: compose("CASE WHEN pg_catalog.row_number() {} = 1 THEN {} END", window, no_match)})
        rows.add(Sql("(VALUES (true), (false))"), [matched])
        rows.compute(event, compose("CASE WHEN {} THEN {} ELSE {} END", matched, match, alone))
        rows.where(compose("{} IS NOT NULL", event))
        # An outer join gives NULLs of exactly the columns' types, which CASE does not.
        copies = {names.var_like(variable): variable for variable in join.defines}
        listed = ", ".join(f"{variable} AS {copy}" for copy, variable in copies.items())
        rows.join(f"SELECT {listed}", copies, [matched], outer=True, lateral=True)
        for copy, variable in copies.items():
            rows.compute(variable, copy)
        return Stored((event,))


def plan_lineage(block: Block, head: list[Var], names: Names, wire: Wire, results: dict[Var, str]) -> Rows:
    """One row for each value of `head`. `results` maps each result column to the aggregate that computes it."""
    planner = LineagePlanner(block, head, names, wire)
    event = planner.plan()
    rows, lineage = planner.rows, names.var()
    rows.compute(lineage, wire.encode(event))
    fixed_size = all(isinstance(part, RowExists) for part in conjuncts(event))
    if not fixed_size:
        rows.keep([*head, lineage], fence=True)
        rows.where(compose("{} IS NOT NULL", lineage))
    if not planner.is_unique_on(head):
        lineage = _merge_into_pieces(rows, head, lineage, names, fixed_size)
    return _infer(rows, head, lineage, names, results)


def _merge_into_pieces(rows: Rows, head: list[Var], lineage: Var, names: Names, fixed_size: bool) -> Var:
    part, piece = names.var(), names.var()
    by_rows = Sql(f"pg_catalog.row_number() OVER ({_RUNNING}) >> {_PIECE_ROW_BITS}")
    rows.window({part: by_rows if fixed_size else _batch_number(lineage, f"({_RUNNING})")})
    rows.group([*head, part], (), {piece: joined(lineage)})
    return piece


def _batch_number(lineage: Var, window: str) -> Sql:
    return compose(f"pg_catalog.sum(pg_catalog.length({{}})) OVER {window} >> {_BATCH_BITS}", lineage)


def _infer(rows: Rows, head: list[Var], piece: Var, names: Names, results: dict[Var, str]) -> Rows:
    """Numbers the answers, feeds their pieces to each aggregate in batches, and looks its results up by number."""
    answer, is_first, batch = names.var(), names.var(), names.var()
    window = f"({'ORDER BY ' * bool(head)}{', '.join(map(str, head))} {_RUNNING})"
    rows.keep([*head, piece])
    rows.window(
        {
            answer: Sql(f"(pg_catalog.dense_rank() OVER {window})::pg_catalog.int4"),
            is_first: Sql(f"pg_catalog.rank() OVER {window} = pg_catalog.row_number() OVER {window}"),
            batch: _batch_number(piece, window),
        }
    )
    pieces = names.alias()
    framed = concatenate(compose("pg_catalog.int4send({} - 1)", answer), piece, b")")
    batches = f"(SELECT {joined(framed)} AS batch FROM {pieces} GROUP BY {batch}) AS {names.alias()}"
    lookups = [lookup.format(batches=batches, answer=answer) for lookup in results.values()]
    select = f"SELECT {', '.join([*map(str, head), *lookups])} FROM {pieces} WHERE {is_first} OFFSET 0"
    answers = Rows(names)
    answers.add(Sql(f"(WITH {pieces} AS MATERIALIZED ({rows.select()}) {select})"), [*head, *results])
    return answers
