"""Reads cases/*.sql. A file is setup SQL, then cases: a title, a query, and what to expect of it.

    -- uncertain: r                      in the setup; the probability column is p
    -- uncertain: x exclusive by g, h

    -- # A title
    SELECT a, prob() FROM r;
    -- row: 1 | 0.5                      a literal row, as psql prints it; `-- rows: none` for an empty result
    -- check: no oracle, in order, safe  only the literal rows; in this order; on the safe route
    -- error: 0A000 random               SQLSTATEs, and a pattern for the message and its detail
    -- error: as PostgreSQL              the error that the query gives without its marker
    -- hint: subquery                    a pattern for the hint

The oracle checks each case that has neither `error` nor `no oracle`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.oracle.model import Database, UncertainRows

FOLDER = Path(__file__).parent / "cases"
DIRECTIVE = re.compile(r"^-- (uncertain|rows?|check|error|hint): (.*)\n?", re.MULTILINE)
CHECKS = {"no oracle", "in order", "safe"}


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
    database = Database(DIRECTIVE.sub("", setup), tuple(_uncertain(text) for _, text in DIRECTIVE.findall(setup)))
    return [_case(path.stem, database, section) for section in sections]


def _uncertain(text: str) -> UncertainRows:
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
