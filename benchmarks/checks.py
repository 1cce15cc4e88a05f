"""Checks answers against references that share no code with prdb."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from benchmarks.query import Query
from benchmarks.report import WRONG
from benchmarks.servers import Connection

Answers = dict[tuple[Any, ...], float]
Clauses = frozenset[frozenset[int]]

RELATIVE_ERROR = 1e-9
ROUNDING = 1e-14  # the references subtract from 1, so their small values are no better than this
SAMPLED_ANSWERS = 100


def none_of(p: str) -> str:
    """An SQL aggregate: the probability that none of the group's independent events happens."""
    return f"exp(greatest(sum(ln(1 - ({p}))), -700))"


def any_of(p: str) -> str:
    return f"(1 - {none_of(p)})"


def two_or_more(group: str, source: str) -> str:
    """SQL for each group's chance `p` of two rows or more: a sum over which row is the second that exists."""
    return f"""
        SELECT {group}, sum(second) AS p
        FROM (SELECT {group}, p * exp(sum(ln(1 - p)) OVER earlier) * sum(p / (1 - p)) OVER earlier AS second
              FROM {source}
              WINDOW earlier AS (PARTITION BY {group} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS each_row
        GROUP BY {group} HAVING count(*) > 1"""


def as_answers(rows: Iterable[tuple[Any, ...]]) -> Answers:
    """Rows that end in a probability. An answer that comes twice gets NaN, which equals nothing."""
    answers: Answers = {}
    for row in rows:
        answers[row[:-1]] = math.nan if row[:-1] in answers else row[-1]
    return answers


def difference(ours: Answers, reference: Answers) -> str | None:
    """The first disagreement. A missing answer has probability 0."""
    for answer in ours | reference:
        found, expected = ours.get(answer, 0.0), reference.get(answer, 0.0)
        if found is None or not math.isclose(found, expected, rel_tol=RELATIVE_ERROR, abs_tol=ROUNDING):
            return f"{answer} is {found}, not {expected}"
    return None


def agreement(differences: Mapping[str, str | None]) -> str:
    """A table cell that names the references that agree, or those that do not."""
    wrong = [f"{WRONG} by {name}: {found}" for name, found in differences.items() if found]
    return "; ".join(wrong) or ", ".join(differences) or "unchecked"


def check(connection: Connection, query: Query, ours: Answers) -> dict[str, str | None]:
    """Compares with each reference that the query has."""
    differences = {}
    if query.formula:
        differences["formula"] = difference(ours, as_answers(connection.execute(query.formula)))
    if query.witness:
        differences["expansion"] = _check_by_expansion(connection, query, query.witness, ours)
    return differences


def _check_by_expansion(connection: Connection, query: Query, witness: tuple[str, str], ours: Answers) -> str | None:
    if odd := ours.keys() ^ set(connection.execute(query.plain)):
        return f"{odd.pop()} is in only one of the two lists of answers"
    stride = max(1, len(ours) // SAMPLED_ANSWERS)
    ids, probabilities = witness
    rows = connection.execute(f"""
        SELECT {query.answer}, ARRAY[{ids}], ARRAY[{probabilities}]
        FROM {query.source} AND hashtext(ROW({query.answer})::text) % {stride} = 0""")
    clauses = defaultdict(set)
    chance: dict[int, float] = {}
    for *answer, events, chances in rows:
        clauses[tuple(answer)].add(frozenset(events))
        chance.update(zip(events, chances, strict=True))
    sample = {answer: expand(frozenset(formula), chance) for answer, formula in clauses.items()}
    return difference({answer: ours[answer] for answer in sample}, sample) if sample else "the sample is empty"


def expand(formula: Clauses, chance: Mapping[int, float]) -> float:
    """The probability of a monotone DNF, by Shannon expansion of its connected parts."""

    @cache
    def probability(clauses: Clauses) -> float:
        if frozenset() in clauses:
            return 1.0
        total = 0.0
        for part in _connected_parts(clauses):
            [(event, _)] = Counter(event for clause in part for event in clause).most_common(1)
            present = probability(frozenset(clause - {event} for clause in part))
            absent = probability(frozenset(clause for clause in part if event not in clause))
            total += (1 - total) * (chance[event] * present + (1 - chance[event]) * absent)
        return total

    return probability(formula)


def _connected_parts(clauses: Clauses) -> Iterable[set[frozenset[int]]]:
    holding = defaultdict(list)
    for clause in clauses:
        for event in clause:
            holding[event].append(clause)
    while holding:
        part: set[frozenset[int]] = set()
        reached = [next(iter(holding))]
        while reached:
            for clause in holding.pop(reached.pop(), ()):
                part.add(clause)
                reached.extend(clause)
        yield part
