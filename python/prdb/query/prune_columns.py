"""Drops what no answer depends on: columns, computed values, and outer joins whose right side is never read.

Valid because only a row's existence matters, not how often it occurs. It also keeps a plan from asking for
privileges on columns that the query does not read.
"""

from collections.abc import Collection
from dataclasses import replace

from prdb.query.algebra import (
    Block,
    Cell,
    Exists,
    Formula,
    Item,
    LeftJoin,
    Let,
    Query,
    SetOperation,
    Table,
    Var,
    leaves,
    map_leaves,
    variables_of,
)
from prdb.query.find_antijoins import find_antijoins


def prune_columns(block: Block, wanted: Collection[Var]) -> Block:
    found = {leaf: None for condition in block.conditions for leaf in leaves(condition)}
    pruned = {leaf: _prune_test(leaf) for leaf in found}
    conditions = [map_leaves(condition, pruned.__getitem__) for condition in block.conditions]
    needed = set(wanted) | variables_of(conditions)
    items = []
    for item in reversed(block.items):
        if isinstance(item, (Cell, Let, LeftJoin)) and needed.isdisjoint(item.defines):
            continue
        items.append(_prune_item(item, needed))
        needed |= items[-1].inputs
    return find_antijoins(Block(items[::-1], conditions), wanted)


def _prune_test(leaf: Formula) -> Formula:
    return Exists(prune_columns(leaf.block, ())) if isinstance(leaf, Exists) else leaf


def _prune_item(item: Item, needed: set[Var]) -> Item:
    if isinstance(item, Table):
        group = item.relation.exclusive_by or ()
        kept = needed.union(item.identity)
        return replace(item, columns={n: v for n, v in item.columns.items() if v in kept or n in group})
    if isinstance(item, LeftJoin):
        defines = [variable for variable in item.defines if variable in needed]
        return LeftJoin(prune_columns(item.block, defines), defines)
    if isinstance(item, SetOperation):
        positions = [i for i, column in enumerate(item.defines) if column in needed or item.operator != "union"]
        branches = []
        for branch in item.branches:
            outputs = [branch.outputs[position] for position in positions]
            branches.append(Query(prune_columns(branch.block, variables_of(outputs)), outputs))
        return replace(item, branches=branches, defines=[item.defines[position] for position in positions])
    return item
