"""The model and evidence formats of the UAI inference competitions."""

import re
from array import array
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from prdb.errors import InvalidArgument, LimitExceeded
from prdb.model.network import (
    MOST_VARIABLES,
    Allowance,
    Evidence,
    Network,
    Table,
    Variable,
    normalised,
    sums_to_one,
    take_count,
    take_weight,
)
from prdb.model.scanner import Scanner

KINDS = ("markov", "bayes")
GRAMMAR = re.compile(r"(?:\s++|(?:#|//)[^\r\n]*+)*+([^\s#]*+)")

_SAMPLE_COUNT = re.compile(r"[0-9]++[ \t]*+[\r\n]")


def parse(text: str, source: str) -> Network:
    scanner = Scanner(text, source, GRAMMAR)
    is_bayesian = scanner.accept("bayes")
    if not is_bayesian:
        scanner.expect("markov")
    sizes = _sizes(scanner)
    allowance = Allowance(scanner)
    shapes = []
    for number in range(take_count(scanner, "the number of tables")):
        start = scanner.position
        scope = _scope(scanner, number, len(sizes))
        shapes.append((scope, allowance.spend([sizes[variable] for variable in scope], start)))
    tables = [Table(scope, _weights(scanner, number, entries)) for number, (scope, entries) in enumerate(shapes)]
    if scanner.token:
        raise scanner.unexpected(f"the end after {len(tables)} tables")
    tables = [table for table in tables if table.scope]  # a constant changes no probability

    warnings = []
    if is_bayesian:
        if all(sums_to_one(row) for table in tables for row in _rows(table, sizes)):
            tables = [Table(t.scope, array("d", chain.from_iterable(map(normalised, _rows(t, sizes))))) for t in tables]
        else:  # as where evidence has been multiplied into the tables
            warnings.append(f"{source} has rows that do not sum to 1, so its tables are taken as weights, as written")
    for variable in sorted(set(range(len(sizes))).difference(*(table.scope for table in tables))):
        tables.append(Table((variable,), [1.0] * allowance.spend([sizes[variable]], scanner.position)))
    values = cache(lambda size: tuple(map(str, range(size))))
    return Network([Variable(str(number), values(size)) for number, size in enumerate(sizes)], tables, True, warnings)


def _sizes(scanner: Scanner) -> list[int]:
    start = scanner.position
    count = take_count(scanner, "the number of variables")
    if count > MOST_VARIABLES:
        raise scanner.error(f"the model has more than {MOST_VARIABLES:,} variables", start, kind=LimitExceeded)
    if count == 0:
        raise scanner.error("the model has no variable", start)
    sizes = []
    for variable in range(count):
        start = scanner.position
        sizes.append(take_count(scanner, f"the number of values of variable {variable}"))
        if sizes[-1] == 0:
            raise scanner.error(f"variable {variable} has no value", start)
    return sizes


def _variable(scanner: Scanner, wanted: str, count: int) -> int:
    start = scanner.position
    variable = take_count(scanner, wanted)
    if variable >= count:
        raise scanner.error(f"there is no variable {variable}", start, hint=f"The variables are 0 to {count - 1}.")
    return variable


def _scope(scanner: Scanner, number: int, variables: int) -> tuple[int, ...]:
    scope: dict[int, None] = {}
    for _ in range(take_count(scanner, f"the number of variables of table {number}")):
        start = scanner.position
        variable = _variable(scanner, f"a variable of table {number}", variables)
        if variable in scope:
            raise scanner.error(f"table {number} has variable {variable} twice", start)
        scope[variable] = None
    return tuple(scope)


def _weights(scanner: Scanner, number: int, entries: int) -> Sequence[float]:
    start = scanner.position
    declared = take_count(scanner, f"the number of entries of table {number}")
    if declared != entries:
        raise scanner.error(f"table {number} declares {declared} entries, but its variables need {entries}", start)
    wanted = f"one of the {entries} weights of table {number}"
    weights = array("d", (take_weight(scanner, wanted) for _ in range(entries)))
    if not any(weights):
        raise scanner.error(f"all weights of table {number} are 0, so no world is possible", start)
    return weights


def _rows(table: Table, sizes: list[int]) -> Iterator[Sequence[float]]:
    width = sizes[table.scope[-1]]
    return (table.weights[start : start + width] for start in range(0, len(table.weights), width))


def parse_evidence(text: str, source: str, network: Network) -> Evidence:
    """A count, then that many pairs of a variable and its value."""
    scanner = Scanner(text, source, GRAMMAR)
    if _starts_with_one_sample(Scanner(text, source, GRAMMAR)):
        scanner.take()
    evidence: Evidence = {}
    count = take_count(scanner, "the number of observed variables")
    for _ in range(count):
        start = scanner.position
        variable = _variable(scanner, f"one of {count} observed variables", len(network.variables))
        value = take_count(scanner, f"the value of variable {variable}")
        size = len(network.variables[variable].values)
        if value >= size:
            hint = f"Its values are 0 to {size - 1}."
            raise scanner.error(f"variable {variable} has no value {value}", start, kind=InvalidArgument, hint=hint)
        if evidence.setdefault(variable, value) != value:
            raise scanner.error(f"variable {variable} is given two values", start, kind=InvalidArgument)
    if scanner.token:
        hint = "A file with several samples of evidence must be split."
        raise scanner.unexpected(f"the end after {count} observed variables", hint)
    return evidence


def _starts_with_one_sample(scanner: Scanner) -> bool:
    """Older files start with a line that counts their samples. With one sample, their length is even, not odd."""
    if scanner.token != "1" or not _SAMPLE_COUNT.match(scanner.text, scanner.position):
        return False
    length = 0
    while scanner.take():
        length += 1
    # Without its line end, "1 0" may be what is left of "1 0 1".
    return length % 2 == 0 and (length > 2 or scanner.text.endswith(("\n", "\r")))
