"""What a test says is uncertain, and the factors over stored rows that this stands for.

The oracle takes the declarations from the test, never from prdb's catalogue.
"""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from psycopg import Connection, sql

from tests.oracle.worlds import Factor, at_most_one, coin

LABEL_PARTS = """
    SELECT c.relname,
           (SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY array_position(k.conkey, a.attnum))
            FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
            WHERE k.conrelid = c.oid AND k.contype = 'p')
    FROM pg_class c WHERE c.oid = %s::regclass
"""


@dataclass(frozen=True)
class Row:
    """The variable "this stored row exists"."""

    table: str
    place: str  # (tableoid, ctid): a ctid alone repeats between partitions
    label: str | None  # as lineage() names the row; None without a primary key


@dataclass(frozen=True)
class UncertainRows:
    table: str  # as written in SQL
    prob: str = "p"
    exclusive_by: tuple[str, ...] | None = None  # () makes the whole table one group

    def declaration(self) -> str:
        arguments = f"{sql.quote(self.table)}, prob => {sql.quote(self.prob)}"
        if self.exclusive_by is not None:
            arguments += f", exclusive_by => ARRAY[{', '.join(map(sql.quote, self.exclusive_by))}]::name[]"
        return f"SELECT prdb.uncertain_rows({arguments})"

    def factors(self, connection: Connection) -> list[Factor]:
        name, key = connection.execute(LABEL_PARTS, [self.table]).fetchone()
        label = f"{sql.quote(name)} || ROW({key})::text" if key else "NULL"
        group = ", ".join(sql.Identifier(column).as_string() for column in self.exclusive_by or ()) or "1"
        stored = connection.execute(f"""
            SELECT dense_rank() OVER (ORDER BY {group}), (tableoid, ctid)::text, {label},
                   {sql.Identifier(self.prob).as_string()}::float8
            FROM {self.table}""")
        groups = defaultdict(dict)
        for rank, place, row_label, chance in stored:
            groups[rank][Row(self.table, place, row_label)] = Fraction(chance)
        if self.exclusive_by is not None:
            return [at_most_one(list(rows), list(rows.values())) for rows in groups.values()]
        return [coin(row, chance) for rows in groups.values() for row, chance in rows.items()]


@dataclass(frozen=True)
class Database:
    """Plain SQL that makes tables, rows and views, and what is uncertain in them."""

    setup: str
    uncertain: tuple[UncertainRows, ...]

    def script(self) -> str:
        return "\n".join([self.setup.strip(), *(f"{part.declaration()};" for part in self.uncertain)])

    def factors(self, connection: Connection) -> list[Factor]:
        return [factor for part in self.uncertain for factor in part.factors(connection)]
