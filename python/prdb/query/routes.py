"""Chooses how the markers of one block are computed, and writes the query that gives its answers."""

from dataclasses import dataclass, replace

from prdb.errors import Unsupported
from prdb.query.algebra import Block, Names, Query, Sql, Var, compose, random_relations
from prdb.query.call_inference import call_inference
from prdb.query.catalog import Relation
from prdb.query.lineage_route import plan_lineage
from prdb.query.markers import Computation, Marker
from prdb.query.planner import Unsafe, named_outputs
from prdb.query.prune_columns import prune_columns
from prdb.query.quoting import quote_name
from prdb.query.request import Request
from prdb.query.rows import Rows
from prdb.query.safe_route import plan_safely
from prdb.query.wire import Slot, Wire

# A marker's value, from the results of its computation.
_VALUES = {
    "prob_bounds": "CAST(ROW({0}, {1}) AS prdb.bounds)",
    "prob_upper": "{1}",
    "most_likely": "{0} > '0'",
    "sampled": "{0} > '0'",
}
# A safe plan's rounding errors stay well inside this.
_BOUNDS_OF_EXACT = ("{} * '0.9999999999'", "LEAST({} * '1.0000000001', '1')")


@dataclass
class Answers:
    select: str
    markers: dict[Marker, Var]
    explanation: list[str]


def plan_answers(block: Block, request: Request, names: Names) -> Answers:
    block, head, outputs = _with_head(Query(block, list(request.columns.values())), names)
    request = replace(request, columns=dict(zip(request.columns, outputs, strict=True)))
    rules = [branch.block for recursion in request.recursions for branch in recursion.branches]
    relations = [table for part in (block, *request.conditions.values(), *rules) for table in random_relations(part)]
    try:
        rows, results = _safe(block, head, request, names)
        explanation = ["route: safe", "reason: all events that are merged are independent or exclusive"]
    except Unsafe as unsafe:
        if any(computation.method == "safe" for computation in request.computations):
            raise Unsupported(
                "query has no safe plan", detail=f"The reason: {unsafe}.", hint="Leave out method => 'safe'."
            ) from None
        has_model = any((model := table.root.declaration) and model.correlated for table in relations)
        named = has_model or any(computation.kind not in ("prob", "bounds") for computation in request.computations)
        rows, results = call_inference(block, head, request, names, Wire([], named=named), has_model)
        explanation = ["route: lineage", f"reason: {unsafe}"]
    explanation += [f"uncertain: {table.sql_name} ({_describe(table)})" for table in dict.fromkeys(relations)]
    values = {
        marker: compose(_VALUES.get(marker.name, "{0}"), *results[marker.computation]) for marker in request.markers
    }
    markers = {marker: names.var() for marker in values}
    select = rows.select(request.columns | {markers[marker]: value for marker, value in values.items()})
    return Answers(select, markers, explanation)


def select_with_lineage(query: Query, column_names: list[str], names: Names, slots: list[Slot]) -> str:
    block, head, outputs = _with_head(query, names)
    rows, lineage = plan_lineage(block, head, names, Wire(slots, named=True), whole=True)
    columns = {names.var(): value for value in (*outputs, lineage)}
    named = zip(columns, [*column_names, "prdb_lineage"], strict=True)
    listed = ", ".join(f"{column} AS {quote_name(name)}" for column, name in named)
    return f"SELECT {listed} FROM ({rows.select(columns)}) AS {names.alias()}"


def _with_head(query: Query, names: Names) -> tuple[Block, list[Var], list[Sql]]:
    block, outputs = named_outputs(query.block, query.outputs, names)
    head = list(dict.fromkeys(value for value in outputs if isinstance(value, Var) and value in block.defines))
    return prune_columns(block, head), head, outputs


def _safe(block: Block, head: list[Var], request: Request, names: Names) -> tuple[Rows, dict[Computation, list[Var]]]:
    for marker in request.markers:
        computation = marker.computation
        if computation.kind not in ("prob", "bounds"):
            raise Unsafe(f"{marker.name}() needs the formulas")
        if computation.method not in (None, "safe"):
            raise Unsafe(f"method => '{computation.method}' asks for it")
        if computation.given:
            raise Unsafe("a condition is given")
    rows, probability = plan_safely(block, head, names)
    if request.columns:
        rows.where(compose("{} > '0'", probability))
    else:
        answer, rows = rows.select({probability: probability}), Rows(names)
        rows.join(answer, [probability], [], outer=True)
        probability = rows.name(compose("COALESCE({}, '0')", probability))
    return rows, {
        computation: [rows.name(compose(bound, probability)) for bound in _BOUNDS_OF_EXACT]
        if computation.kind == "bounds"
        else [probability]
        for computation in request.computations
    }


def _describe(table: Relation) -> str:
    model = table.root.declaration
    assert model is not None
    kind = (
        "rows" if model.probability is None else "independent rows" if model.exclusive_by is None else "exclusive rows"
    )
    parts = {kind: table.uncertain, "cells": model.cells, "factors": model.has_factors, "observed": model.observed}
    return ", ".join(name for name, present in parts.items() if present)
