"""Reads cases/*.sql. A file is setup SQL, then cases: a title, a query, and what to expect of it.

    -- uncertain: r                      in the setup; the probability column is p
    -- uncertain: x exclusive by g, h
    -- uncertain: g by factors
    -- cells: t.color in red, blue       the domain is optional
    -- factor: g(1) t('t1').color = f red 0.2; t blue 1
    -- observe: name = EXISTS (SELECT FROM r)
    -- store: name = SELECT a FROM r

    -- # A title
    SELECT a, prob() FROM r;
    -- row: 1 | 0.5                      a literal row, as psql prints it; `-- rows: none` for an empty result
    -- check: no oracle, in order, safe  only the literal rows; in this order; on the safe route
    -- check: bounds, worlds             the oracle also checks prob_bounds(); most_likely() and sampled()
    -- error: 0A000 random               SQLSTATEs, and a pattern for the message and its detail
    -- error: as PostgreSQL              the error that the query gives without its marker
    -- hint: subquery                    a pattern for the hint

The oracle checks each case that has neither `error` nor `no oracle`.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from tests.oracle.model import Database, Observation, Rv, StoredQuery, Tie, UncertainColumn, UncertainRows

FOLDER = Path(__file__).parent / "cases"
DIRECTIVE = re.compile(r"^-- (uncertain|cells|factor|observe|store|rows?|check|error|hint): (.*)\n?", re.MULTILINE)
RV = re.compile(r"(\w+)\((.*?)\)(?:\.(\w+))?")
CHECKS = {"no oracle", "in order", "safe", "bounds", "worlds"}


@dataclass(frozen=True)
class Case:
    name: str
    database: Database
    query: str
    rows: list[list[str]] | None
    checks: set[str]
    error: str | None
    hint: str | None


def all_cases() -> list[Case]:
    return [case for path in sorted(FOLDER.glob("*.sql")) for case in _read(path)]


def _read(path: Path) -> list[Case]:
    setup, *sections = re.split(r"^-- # ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    database = Database(DIRECTIVE.sub("", setup), tuple(_part(*found) for found in DIRECTIVE.findall(setup)))
    return [_case(path.stem, database, section) for section in sections]


def _part(directive: str, text: str):
    left, _, right = text.partition(" = ")
    if directive == "observe":
        return Observation(left, right)
    if directive == "store":
        return StoredQuery(left, right)
    if directive == "factor":
        variables = [Rv(table, tuple(key.split(", ")), column or None) for table, key, column in RV.findall(left)]
        return Tie(tuple(variables), tuple(tuple(shlex.split(entry)) for entry in right.split("; ")))
    if directive == "cells":
        column, _, domain = text.partition(" in ")
        return UncertainColumn(*column.split("."), tuple(domain.split(", ")) if domain else None)
    if text.endswith(" by factors"):
        return UncertainRows(text.removesuffix(" by factors"), prob=None)
    table, _, group = text.partition(" exclusive by ")
    return UncertainRows(table, exclusive_by=tuple(group.split(", ")) if group else None)


def _case(topic: str, database: Database, section: str) -> Case:
    title, body = section.split("\n", 1)
    directives = DIRECTIVE.findall(body)
    said = dict(directives)
    rows = [text.split(" | ") for name, text in directives if name == "row"]
    checks = set(said["check"].split(", ")) if "check" in said else set()
    case = Case(
        name=f"{topic}: {title}",
        database=database,
        query=DIRECTIVE.sub("", body).strip().removesuffix(";"),
        rows=rows if rows or "rows" in said else None,
        checks=checks,
        error=said.get("error"),
        hint=said.get("hint"),
    )
    if checks - CHECKS or ("no oracle" in checks and case.rows is None):
        raise ValueError(f"malformed case: {case.name}")
    return case
