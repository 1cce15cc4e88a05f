"""Chooses how the markers of one block are computed, and writes the query that gives its answers."""

from dataclasses import dataclass

from prdb.errors import Unsupported
from prdb.query.algebra import Names, Query, Sql, Var, compose, uncertain_tables
from prdb.query.lineage_route import plan_lineage
from prdb.query.markers import Marker
from prdb.query.planner import Unsafe, named_outputs
from prdb.query.prune_columns import prune_columns
from prdb.query.rows import Rows
from prdb.query.safe_route import plan_safely
from prdb.query.tables import exclusive_by
from prdb.query.wire import Wire

_LOOKUPS = {
    "prob": "(SELECT prdb.probabilities(batch) FROM {batches})[{answer}]",
    "lineage": "(SELECT prdb.formulas(batch) FROM {batches}) ->> ({answer} - 1)",
}
_POSSIBLE = {"prob": "{} > '0'", "lineage": "{} IS NOT NULL"}
_IMPOSSIBLE = {"prob": "'0'", "lineage": "'FALSE'"}


@dataclass
class Answers:
    select: str
    columns: list[Var]
    markers: dict[Marker, Var]
    explanation: list[str]


def plan_answers(query: Query, markers: list[Marker], names: Names) -> Answers:
    block, outputs = named_outputs(query.block, query.outputs, names)
    head = list(dict.fromkeys(value for value in outputs if isinstance(value, Var) and value in block.defines))
    block = prune_columns(block, head)
    try:
        _require_only_probabilities(markers)
        rows, probability = plan_safely(block, head, names)
        results = {"prob": probability}
        explanation = ["route: safe", "reason: all events that are merged are independent or exclusive"]
    except Unsafe as unsafe:
        if any(marker.method == "safe" for marker in markers):
            raise Unsupported(
                "query has no safe plan", detail=f"The reason: {unsafe}.", hint="Leave out method => 'safe'."
            ) from None
        results = {marker.name: names.var() for marker in markers}
        lookups = {column: _LOOKUPS[name] for name, column in results.items()}
        rows = plan_lineage(block, head, names, Wire(labelled="lineage" in results), lookups)
        explanation = ["route: lineage", f"reason: {unsafe}"]
    kinds = {table.relation.sql_name: exclusive_by(table) is None for table in uncertain_tables(block)}
    explanation += [
        f"uncertain: {name} ({'independent' if alone else 'exclusive'} rows)" for name, alone in kinds.items()
    ]

    name, result = next(iter(results.items()))
    rows.where(compose(_POSSIBLE[name], result))
    columns: dict[Var, Sql] = {names.var_like(value): value for value in outputs}
    answer_columns = list(columns)
    if not outputs:
        rows, results = _always_one_row(rows, results, names)
    columns |= {column: column for column in results.values()}
    return Answers(rows.select(columns), answer_columns, {m: results[m.name] for m in markers}, explanation)


def _require_only_probabilities(markers: list[Marker]) -> None:
    if any(marker.name == "lineage" for marker in markers):
        raise Unsafe("lineage() needs the formulas")
    if any(marker.method == "ground" for marker in markers):
        raise Unsafe("method => 'ground' asks for it")


def _always_one_row(answers: Rows, results: dict[str, Var], names: Names) -> tuple[Rows, dict[str, Var]]:
    rows = Rows(names)
    rows.join(answers.select({column: column for column in results.values()}), results.values(), [], outer=True)
    filled = {name: compose(f"COALESCE({{}}, {_IMPOSSIBLE[name]})", column) for name, column in results.items()}
    return rows, {name: rows.name(value) for name, value in filled.items()}
