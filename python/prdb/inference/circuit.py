"""The lineage form: AND gates with negated wires, in flat arrays, over multi-valued variables.

A *node* is a leaf or a gate; leaves come first, and a gate comes after its children. A *literal* is twice a node, plus
one if negated. A *leaf* says that a variable has some value. An independent row is a variable with a single leaf. The
rows of an exclusive group are the leaves of one variable, which is known by one more leaf: "none of these".
"""

from dataclasses import dataclass
from typing import NamedTuple

from prdb.inference.budget import Budget
from prdb.inference.kernels import Bytes, Ints, Longs, Reals, inline

TRUE, FALSE = 0, 1  # Leaf 0 is certain.

# A name is a header and a record. The header is the token, the slot, the group's leaf or 0, and the record's length.
NAME_SLOT, NAME_GROUP, NAME_LENGTH, NAME_RECORD = 1, 3, 7, 11
CTID_BITS = 48


class Leaves(NamedTuple):
    chance: Reals
    # Both are empty if there are no groups. A group's leaves form a list that starts at its variable and ends in 0.
    variable: Ints  # 0 for a leaf that excludes no other
    next_value: Ints


class Gates(NamedTuple):
    """Node `first + i` is the AND of `children[start[i]:start[i + 1]]`: two or more distinct literals, ascending."""

    first: int
    start: Ints
    children: Ints


class Roots(NamedTuple):
    """Root `i` is the OR of the literals `terms[start[i]:start[i + 1]]`."""

    start: Ints
    terms: Ints


class Row(NamedTuple):
    slot: int
    key: bytes  # a ctid, or a record as it was sent
    group: bytes | None


@dataclass(frozen=True)
class Circuit:
    leaves: Leaves
    gates: Gates
    roots: Roots
    keys: Longs  # for each leaf: its slot and ctid, or the complement of its offset in `names`
    names: Bytes
    budget: Budget  # which these arrays count against

    @property
    def root_count(self) -> int:
        return len(self.roots.start) - 1

    @property
    def node_count(self) -> int:
        return self.gates.first + len(self.gates.start) - 1

    @property
    def size(self) -> int:
        return len(self.gates.children) + len(self.roots.terms) + self.root_count

    def row(self, leaf: int) -> Row:
        """The row that a leaf stands for. The key of a group's own leaf is the group's."""
        return row_of(self.keys, self.names, leaf)


def row_of(keys: Longs, names: Bytes, leaf: int) -> Row:
    key = int(keys[leaf])
    if key >= 0:
        return Row(key >> CTID_BITS, key.to_bytes(8)[2:], None)
    name = names.data[~key:]
    group = int.from_bytes(name[NAME_GROUP:NAME_LENGTH])
    length = int.from_bytes(name[NAME_LENGTH:NAME_RECORD])
    return Row(
        int.from_bytes(name[NAME_SLOT:NAME_GROUP]),
        bytes(name[NAME_RECORD : NAME_RECORD + length]),
        row_of(keys, names, group).key if group else None,
    )


@inline
def children_of(gates: Gates, node: int) -> Ints:
    index = node - gates.first
    return gates.children[gates.start[index] : gates.start[index + 1]]


@inline
def is_conjunction(gates: Gates, literal: int) -> bool:
    return literal & 1 == 0 and literal >> 1 >= gates.first


@inline
def conjuncts(gates: Gates, terms: Ints, index: int) -> Ints:
    """The literals whose AND is `terms[index]`."""
    if is_conjunction(gates, terms[index]):
        return children_of(gates, terms[index] >> 1)
    return terms[index : index + 1]


@inline
def group_of(leaves: Leaves, node: int) -> int:
    """The variable that a node shares with other leaves, or 0."""
    return leaves.variable[node] if node < len(leaves.variable) else 0


@inline
def is_group(leaves: Leaves, node: int) -> bool:
    return node < len(leaves.variable) and leaves.variable[node] == 0 and leaves.next_value[node] != 0
