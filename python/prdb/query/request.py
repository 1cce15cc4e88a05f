"""What the markers of one block ask of their answers."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from prdb.query.algebra import Block, Recursion, Sql, Var, variables_of
from prdb.query.markers import Computation, Marker


@dataclass
class Request:
    markers: list[Marker]
    # The answer columns, and their values over the block's variables.
    columns: dict[Var, Sql]
    arguments: dict[tuple[Computation, str], Sql] = field(default_factory=dict)
    # For each `given`, a block that has a row where it holds. It may use the answer columns.
    conditions: dict[Hashable, Block] = field(default_factory=dict)
    recursions: list[Recursion] = field(default_factory=list)

    @property
    def computations(self) -> list[Computation]:
        return list(dict.fromkeys(marker.computation for marker in self.markers))

    @property
    def inputs(self) -> frozenset[Var]:
        parts: list[Block | Recursion] = [*self.conditions.values(), *self.recursions]
        return variables_of(self.arguments.values()).union(*(part.inputs for part in parts))
