"""What the markers of one block ask of their answers."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from prdb.query.algebra import Block, Sql, Var, variables_of
from prdb.query.markers import Computation, Marker


@dataclass
class Request:
    markers: list[Marker]
    # The answer columns, and their values over the block's variables.
    columns: dict[Var, Sql]
    arguments: dict[tuple[Computation, str], Sql] = field(default_factory=dict)
    # For each `given`, a block that has a row where it holds. It may use the answer columns.
    conditions: dict[Hashable, Block] = field(default_factory=dict)

    @property
    def computations(self) -> list[Computation]:
        return list(dict.fromkeys(marker.computation for marker in self.markers))

    @property
    def inputs(self) -> frozenset[Var]:
        return variables_of(self.arguments.values()).union(*(block.inputs for block in self.conditions.values()))
