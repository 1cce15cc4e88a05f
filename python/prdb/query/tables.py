"""Reads a stored table: its columns as variables, and what each row's existence is computed from."""

from collections.abc import Iterable

from prdb.errors import NotPermitted
from prdb.query.algebra import Names, Table, Var
from prdb.query.catalog import Relation, SqlType
from prdb.query.quoting import quote_name
from prdb.query.scopes import SYSTEM_COLUMNS, WHOLE_ROW

# The roles in Table.event.
PROBABILITY, PLACE, KEY, GROUP, LABEL = "probability", "place", "key", "group", "label"
_SYSTEM_TYPE = SqlType("system", None, exact=True, groupable=True)
_ROW_TYPE = SqlType("record", None, exact=False, groupable=False)


def table_item(relation: Relation, only: bool, names: Names) -> Table:
    def variable(column_type: SqlType, not_null: bool) -> Var:
        made = names.var(lambda: column_type)
        made.not_null = not_null
        return made

    columns = {name: variable(_SYSTEM_TYPE, True) for name in SYSTEM_COLUMNS} | {WHOLE_ROW: variable(_ROW_TYPE, False)}
    columns |= {attribute.name: variable(attribute.type, attribute.not_null) for attribute in relation.attributes}
    identity = _readable_key(relation) or (_place(relation) if relation.ctid_readable else ())
    return Table(relation, only, columns, tuple(columns[name] for name in identity), {})


def exclusive_by(table: Table) -> tuple[str, ...] | None:
    declaration = table.relation.root.declaration
    return declaration.exclusive_by if declaration else None


def named_by_place(table: Table) -> bool:
    """Whether the row's ctid alone names it, which is the cheapest name."""
    relation = table.relation
    return relation.ctid_readable and not relation.root.has_children and exclusive_by(table) is None


def scan(table: Table) -> str:
    """A SELECT of the table's variables. Since it is a subquery, no name that the user wrote can see the table."""
    relation = table.relation
    columns = [f"{_column(name)} AS {variable}" for name, variable in table.columns.items()]
    columns += [f"{_event_column(table, role)} AS {variable}" for role, variable in table.event.items()]
    totals = _group_totals(table) if table.event and exclusive_by(table) is not None else ""
    return f"SELECT {', '.join(columns)} FROM {'ONLY ' * table.only}{relation.sql_name} AS prdb_row{totals}"


def _readable_key(relation: Relation) -> tuple[str, ...]:
    def usable(name: str) -> bool:
        attribute = relation.attribute(name)
        return attribute.not_null and attribute.readable and attribute.type.groupable

    return next((key for key in relation.keys if all(map(usable, key))), ())


def _place(relation: Relation) -> tuple[str, ...]:
    return ("tableoid", "ctid") if relation.root.has_children else ("ctid",)


def _column(name: str, alias: str = "prdb_row") -> str:
    return f"(CASE WHEN true THEN {alias}.* END)" if name == WHOLE_ROW else f"{alias}.{quote_name(name)}"


def _row(names: Iterable[str]) -> str:
    return f"ROW({', '.join(map(_column, names))})"


def _probability(table: Table) -> str:
    declaration = table.relation.root.declaration
    assert declaration is not None and declaration.probability is not None
    return f"{_column(declaration.probability)}::pg_catalog.float8"


def _row_name(relation: Relation) -> tuple[str, ...]:
    """Columns that name a row alike whether it is read from a partition or from its root."""
    if relation.ctid_readable and relation.root.ctid_readable:
        return _place(relation)
    if key := _readable_key(relation.root):
        return key
    raise NotPermitted(
        f'cannot tell the rows of "{relation.sql_name}" apart',
        detail="This role may read only some of its columns, and no key is among them.",
        hint="Grant SELECT on the table or on its primary key.",
    )


def _event_column(table: Table, role: str) -> str:
    relation, key = table.relation, exclusive_by(table)
    if role == PROBABILITY:
        return _probability(table) + ("" if key is None else " / COALESCE(prdb_group.total, '1')")
    if role == PLACE:
        return _column("ctid")
    if role == KEY:
        return f"pg_catalog.record_send({_row(_row_name(relation))})"
    if role == GROUP:
        return "prdb_group.name" if _needs_group_names(table) else f"pg_catalog.record_send({_row(key or ())})"
    root = relation.root
    if root.primary_key or not relation.ctid_readable:
        label = f"{root.regclass}::text || {_row(root.primary_key or _row_name(relation))}::text"
    else:
        label = f"{_column('tableoid')}::pg_catalog.regclass::text || {_column('ctid')}::text"
    return f"pg_catalog.record_send(ROW(pg_catalog.convert_to({label}, 'UTF8')))"


def _needs_group_names(table: Table) -> bool:
    """Where equal keys can be written differently, one spelling must name the group."""
    inexact = any(not table.relation.attribute(name).type.exact for name in exclusive_by(table) or ())
    return GROUP in table.event and inexact


def _group_totals(table: Table) -> str:
    """Joins the totals that rescale overfull groups. For a table that never had one, that reads nothing."""
    root, key = table.relation.root, exclusive_by(table) or ()
    if root.row_security_active:
        raise NotPermitted(
            f'exclusive rows of "{root.sql_name}" cannot be queried under row security',
            detail="A row that is hidden from this role changes the probabilities of its group.",
            hint="Read them through a view with a marker, made by the table's owner.",
        )
    total = f"pg_catalog.sum({_probability(table)})"
    columns = [f"{_column(name)} AS key{position}" for position, name in enumerate(key)]
    columns.append(f"GREATEST({total}, '1') AS total")
    grouping = f"GROUP BY {', '.join(map(_column, key)) or '()'}"
    if _needs_group_names(table):
        spelling = f"pg_catalog.encode(pg_catalog.record_send({_row(key)}), 'hex') COLLATE pg_catalog.\"C\""
        columns.append(f"pg_catalog.decode(pg_catalog.min({spelling}), 'hex') AS name")
    else:
        grouping = (
            f"WHERE EXISTS (SELECT FROM prdb.overfull WHERE tbl = {root.regclass}) {grouping} HAVING {total} > '1'"
        )
    same = [_same_key(root, name, f"prdb_group.key{position}") for position, name in enumerate(key)]
    groups = f"SELECT {', '.join(columns)} FROM {root.sql_name} AS prdb_row {grouping}"
    return f" LEFT JOIN ({groups}) AS prdb_group ON {' AND '.join(same) or 'true'}"


def _same_key(relation: Relation, name: str, other: str) -> str:
    """Equality as in GROUP BY that can be hashed: arrays compare NULLs as equal, with the type's own operator."""
    attribute, own = relation.attribute(name), _column(name)
    if attribute.not_null and attribute.type.family:
        return f"{own} = {other}"
    return f"ARRAY[{own}] = ARRAY[{other}] AND pg_catalog.num_nulls({own}, {other}) <> 1"
