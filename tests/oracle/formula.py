"""Reads the text of lineage(): AND, OR, NOT, parentheses, TRUE and FALSE over row labels."""

import re
from collections import deque


def worlds_where_true(formula: str, worlds_of_label: dict[str, frozenset], everywhere: frozenset) -> frozenset:
    atoms = worlds_of_label | {"TRUE": everywhere, "FALSE": frozenset()}
    longest_first = sorted(atoms, key=len, reverse=True)
    tokens = deque(re.findall("|".join([*map(re.escape, longest_first), r"AND\b|OR\b|NOT\b|\S"]), formula))

    def accept(token):
        return bool(tokens) and tokens[0] == token and tokens.popleft()

    def disjunction():
        worlds = conjunction()
        while accept("OR"):
            worlds |= conjunction()
        return worlds

    def conjunction():
        worlds = operand()
        while accept("AND"):
            worlds &= operand()
        return worlds

    def operand():
        if accept("NOT"):
            return everywhere - operand()
        if accept("("):
            worlds = disjunction()
            if accept(")"):
                return worlds
        elif tokens and tokens[0] in atoms:
            return atoms[tokens.popleft()]
        raise malformed()

    def malformed():
        return ValueError(f"cannot read lineage {formula!r} at {''.join(tokens)!r}")

    result = disjunction()
    if tokens:
        raise malformed()
    return result
