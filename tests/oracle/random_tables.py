"""Random schemas and rows. Values come from tiny domains, so that joins match and groups have several rows."""

from dataclasses import dataclass
from enum import Enum
from math import prod

from tests.oracle.choices import Choices
from tests.oracle.model import Database, UncertainRows

MOST_WORLDS = 200


class Kind(Enum):
    """What compares with what. A column's name tells its kind, so that USING and NATURAL are always well typed."""

    NUMBER = ("a", "b", "k", "m")
    TEXT = ("c", "d", "g", "h")
    BOOLEAN = ("e", "f", "i", "j")

    @classmethod
    def of(cls, name: str) -> "Kind":
        return next(kind for kind in cls if name in kind.value)


TYPES = {Kind.NUMBER: {"int": 4, "bigint": 1, "numeric": 1}, Kind.TEXT: {"text": 2, "varchar": 1, "varchar(5)": 1}}
VALUES = {Kind.NUMBER: {"1": 9, "2": 6, "3": 1}, Kind.TEXT: {"'x'": 9, "'y'": 5, "''": 1}}
KEYS = {(): 5, ("k",): 4, ("a",): 3, ("b",): 2, ("a", "b"): 3, ("c", "a"): 1}
GROUP_KEYS = {("a",): 4, ("b",): 2, ("c",): 1, ("a", "b"): 1, ("a", "c"): 1, (): 1}
CHANCES = {"0.5": 3, "0.2": 3, "0.7": 3, "0.9": 2, "0.35": 2, "1": 1, "0": 1, "1e-20": 1, "0.999999999999": 1}
# By size: groups with a rest, full ones, and overfull ones. None has a subset whose total misses 1 by less than 1e-6
# except through a single row: float8 cannot hold such a difference to nine digits.
GROUP_CHANCES = {
    2: ["0.5 0.2", "0.1 0.6", "0.3 0.7", "0.5 0.5", "1e-20 0.4", "1e-20 2e-20", "0 1", "0.999999999999 0",
        "0.6000004 0.4000004"],
    3: ["0.2 0.3 0.4", "0.1 0.25 0.15", "0.1 0.2 0.7", "0.6 0.3 0.1", "0.5 0 1e-20", "0.3333334 0.3333334 0.3333334"],
    4: ["0.1 0.2 0.3 0.15", "0.1 0.2 0.3 0.4", "0.4 0 0.1 1e-20", "0.2500002 0.2500002 0.2500002 0.25"],
}  # fmt: skip
# The answer must not depend on the order in which a plan happens to deliver rows.
PLANNER_SETTINGS = {
    (): 16,
    ("enable_hashagg = off", "enable_hashjoin = off"): 2,
    ("enable_sort = off", "enable_nestloop = off"): 1,
    ("parallel_setup_cost = 0", "parallel_tuple_cost = 0", "min_parallel_table_scan_size = 0"): 1,
}


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    statements: tuple[str, ...]
    uncertain: UncertainRows | None
    worlds: int


def random_tables(choose: Choices, count: int) -> list[Table]:
    """Tables r, s, t, ... with at most MOST_WORLDS worlds between them. The first is uncertain."""
    labelled = choose.maybe(40)  # lineage() names rows by their primary key
    tables = []
    for position, name in enumerate("rstuv"[:count]):
        spare = MOST_WORLDS / prod(table.worlds for table in tables)
        share = min(spare, 2 * spare ** (1 / (count - position)))
        nature = choose.weighted({"independent": 5, "exclusive": 3, "certain": 2 if tables else 0})
        tables.append(_table(choose, name, nature, labelled, share))
    return tables


def database_of(choose: Choices, tables: list[Table], views: list[str]) -> Database:
    statements = [*(statement for table in tables for statement in table.statements), *views]
    statements += [f"SET {setting}" for setting in choose.weighted(PLANNER_SETTINGS)]
    uncertain = tuple(table.uncertain for table in tables if table.uncertain)
    return Database("\n".join(f"{statement};" for statement in statements), uncertain)


def literal(choose: Choices, kind: Kind) -> str:
    return choose.one_of(["true", "false"]) if kind is Kind.BOOLEAN else choose.weighted(VALUES[kind])


def _table(choose: Choices, name: str, nature: str, labelled: bool, most_worlds: float) -> Table:
    key = choose.weighted(KEYS) or (("k",) if labelled else ())
    constraint = "PRIMARY KEY" if labelled else choose.weighted({"PRIMARY KEY": 2, "UNIQUE": 2, "partial": 1})
    columns = ("k", "a", "b", "c") if key == ("k",) else ("a", "b", "c")
    types = {column: choose.weighted(TYPES[Kind.of(column)]) for column in columns}
    required = {column for column in columns if choose.maybe(30) or (column in key and constraint == "PRIMARY KEY")}
    rows = _rows(choose, columns, required, key if constraint != "partial" else ())
    group_key = choose.weighted(GROUP_KEYS) if nature == "exclusive" else None
    chances, worlds = _chances(choose, rows, group_key, most_worlds) if nature != "certain" else ([], 1)

    definitions = [f"{column} {types[column]}{' NOT NULL' * (column in required)}" for column in columns]
    values = [[_spelled(choose, row[column], types[column]) for column in columns] for row in rows]
    uncertain = None
    if nature != "certain":
        uncertain = UncertainRows(name, f"p_{name}", group_key)
        definitions.append(f"p_{name} {choose.weighted({'float8': 5, 'numeric': 1})}")
        values = [[*row, chance] for row, chance in zip(values, chances, strict=True)]
    if key and constraint != "partial":
        definitions.append(f"{constraint} ({', '.join(key)})")

    statements = _create(choose, name, definitions, key)
    if key and constraint == "partial":  # looks like a key, and is none
        statements.append(f"CREATE UNIQUE INDEX ON {name} ({', '.join(key)}) WHERE a > 9")
    if values:
        statements.append(f"INSERT INTO {name} VALUES " + ", ".join(f"({', '.join(row)})" for row in values))
    if choose.maybe(50):  # other statistics, other plans
        statements.append(f"ANALYZE {name}")
    return Table(name, columns, tuple(statements), uncertain, worlds)


def _create(choose: Choices, name: str, definitions: list[str], key: tuple[str, ...]) -> list[str]:
    create = f"CREATE TABLE {name} ({', '.join(definitions)})"
    if not choose.maybe(12):
        return [create]
    column = key[-1] if key else "b"
    return [
        f"{create} PARTITION BY LIST ({column})",
        f"CREATE TABLE {name}_one PARTITION OF {name} FOR VALUES IN (1)",
        f"CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT",
    ]


def _rows(choose: Choices, columns: tuple[str, ...], required: set[str], key: tuple[str, ...]) -> list[dict[str, str]]:
    rows, taken = [], set()
    for serial in range(1, 1 + choose.weighted({2: 5, 3: 14, 4: 12, 1: 1, 0: 1})):
        row = {
            column: "NULL" if column not in required and choose.maybe(15) else literal(choose, Kind.of(column))
            for column in columns
            if column != "k"
        }
        row["k"] = str(serial)
        identity = tuple(row[column] for column in key)
        if not key or "NULL" in identity or identity not in taken:
            rows.append(row)
            taken.add(identity)
    return rows


def _chances(
    choose: Choices, rows: list[dict[str, str]], group_key: tuple[str, ...] | None, most_worlds: float
) -> tuple[list[str], int]:
    """A probability for each row, and a bound on the worlds that they make. Past the limit, groups are decided."""
    groups = {}
    for position, row in enumerate(rows):
        group = position if group_key is None else tuple(row[column] for column in group_key)
        groups.setdefault(group, []).append(position)
    chances, worlds = {}, 1
    for members in groups.values():
        size = len(members)
        if worlds * (size + 1) > most_worlds:
            drawn = ["1"] + ["0"] * (size - 1)
        else:
            drawn = choose.one_of(GROUP_CHANCES[size]).split() if size > 1 else [choose.weighted(CHANCES)]
            worlds *= 1 if "1" in drawn or drawn == ["0"] else size + 1
        chances.update(zip(members, drawn, strict=True))
    return [chances[position] for position in range(len(rows))], worlds


def _spelled(choose: Choices, value: str, column_type: str) -> str:
    return value + choose.one_of(["", ".0", ".00"]) if column_type == "numeric" and value != "NULL" else value
