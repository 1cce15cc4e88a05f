"""A graphical model as a file gives it, and the numbers in such a file."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from prdb.errors import InvalidArgument, LimitExceeded
from prdb.model.scanner import Scanner, shown

MOST_VARIABLES = 1_000_000
MOST_TABLE_ENTRIES = 1 << 20
MOST_ENTRIES = 20_000_000
# Thirds written as 0.33 pass.
ROUNDING = 0.01 + 1e-12

_NUMBER = re.compile(r"([+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++))(?:[eE][+-]?[0-9]++)?")
_COUNT = re.compile(r"[0-9]{1,18}")


class Variable(NamedTuple):
    name: str
    values: tuple[str, ...]


class Table(NamedTuple):
    """The scope's last variable changes fastest. In a conditional probability table, that one is the child."""

    scope: tuple[int, ...]
    weights: Sequence[float]


Evidence = dict[int, int]  # a variable's number, and that of its value


@dataclass
class Network:
    """Variables and their values are in the file's order. Each variable is in some table."""

    variables: list[Variable]
    tables: list[Table]
    is_numbered: bool  # whether the file has numbers in place of names
    warnings: list[str] = field(default_factory=list)

    def entries(self, table: Table) -> Iterator[tuple[tuple[str, ...], float]]:
        return zip(product(*(self.variables[number].values for number in table.scope)), table.weights, strict=True)


class Allowance:
    """Counts table entries before they are made, since a short file can describe a vast table."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._spent = 0

    def spend(self, sizes: Sequence[int], position: int) -> int:
        """The number of entries in a table over variables of these sizes."""
        entries = 1
        for size in sizes:
            entries *= size
            if entries > MOST_TABLE_ENTRIES:
                cause = f"a table has more than {MOST_TABLE_ENTRIES:,} entries"
                raise self._scanner.error(cause, position, kind=LimitExceeded)
        self._spent += entries
        if self._spent > MOST_ENTRIES:
            cause = f"the model has more than {MOST_ENTRIES:,} entries"
            raise self._scanner.error(cause, position, kind=LimitExceeded)
        return entries


def take_count(scanner: Scanner, wanted: str) -> int:
    if not _COUNT.fullmatch(scanner.token):
        raise scanner.unexpected(wanted)
    return int(scanner.take())


def take_weight(scanner: Scanner, wanted: str) -> float:
    match = _NUMBER.fullmatch(scanner.token)
    if match is None:
        raise scanner.unexpected(wanted)
    weight = float(scanner.token)
    if weight < 0:
        raise scanner.error(f"the weight {shown(scanner.token)} is negative", kind=InvalidArgument)
    if weight == math.inf or (weight == 0 and match[1].strip("+-.0")):
        raise scanner.error(f"the weight {shown(scanner.token)} is out of range for a double", kind=InvalidArgument)
    scanner.take()
    return weight


def sums_to_one(row: Sequence[float]) -> bool:
    return abs(sum(row) - 1) <= ROUNDING


def normalised(row: Sequence[float]) -> list[float]:
    total = math.fsum(row)
    return [weight / total for weight in row]
