"""What the compiler may ask about the database."""

from dataclasses import dataclass
from typing import Protocol

from prdb.query.quoting import quote_literal


@dataclass(frozen=True)
class SqlType:
    name: str
    # Within a family, `=` is the equality that GROUP BY uses on either side. None: nothing is known about `=`.
    family: str | None
    # Equal values are identical. Not so for numeric, where 1.0 = 1.00 but their texts differ.
    exact: bool
    groupable: bool


# A quoted constant or an untyped parameter, which takes the type of what it is compared with.
UNKNOWN = SqlType("unknown", "unknown", exact=True, groupable=True)
TEXT = SqlType("text", "text", exact=True, groupable=True)
BOOLEAN = SqlType("boolean", "boolean", exact=True, groupable=True)
# The compiler's own columns: row numbers, probabilities and lineage.
INTERNAL = SqlType("internal", None, exact=True, groupable=True)


@dataclass(frozen=True)
class Attribute:
    name: str
    type: SqlType
    not_null: bool
    readable: bool


@dataclass(frozen=True)
class Declaration:
    probability: str | None
    # None for independent rows; empty if the whole table is one group.
    exclusive_by: tuple[str, ...] | None
    version: int


@dataclass(eq=False)
class Relation:
    oid: int
    sql_name: str
    attributes: list[Attribute]
    # Unique constraints that hold at all times; NULLs may repeat in them. The primary key, if any, is the first.
    keys: list[tuple[str, ...]]
    primary_key: tuple[str, ...]
    is_table: bool
    # The planner's estimate; negative if there is none.
    estimated_rows: float
    # Rows come from several tables, so that a ctid alone does not name one.
    has_children: bool
    ctid_readable: bool
    readable: bool
    row_security_enabled: bool
    row_security_active: bool
    view_definition: str | None
    # A view that reads its tables with another role's rights.
    borrows_rights: bool
    declaration: Declaration | None
    partition_of: "Relation | None"

    @property
    def root(self) -> "Relation":
        """The table whose declaration holds for this one."""
        return self.partition_of or self

    @property
    def uncertain(self) -> bool:
        declaration = self.root.declaration
        return declaration is not None and declaration.probability is not None

    @property
    def regclass(self) -> str:
        return f"{quote_literal(self.sql_name)}::pg_catalog.regclass"

    def attribute(self, name: str) -> Attribute:
        return next(attribute for attribute in self.attributes if attribute.name == name)


@dataclass(frozen=True)
class Routine:
    oid: int
    name: str
    builtin: bool
    is_marker: bool
    is_aggregate: bool
    returns_set: bool
    volatility: str
    language: str
    body: str
    min_arguments: int
    max_arguments: int


class Catalog(Protocol):
    def relation(self, sql_name: str) -> Relation:
        """The relation that the name means under the caller's search path."""

    def relations_named(self, names: list[str]) -> list[Relation]:
        """The tables and views with one of these names, in any schema that the caller may use."""

    def functions(self, name: str, schema: str | None, *, anywhere: bool = False) -> list[Routine]:
        """The overloads in the schema, or else on the search path, or else in any schema."""

    def hidden_functions(self, kind: str, name: str) -> list[Routine]:
        """Users' functions that run behind an "operator", a "cast" to a type or an "aggregate" of this name."""

    def describe(self, select: str) -> list[tuple[str, SqlType]]:
        """The columns of a query, which is not run."""

    def validate(self, select: str) -> None:
        """Raises PostgreSQL's own error if the query is not valid."""
