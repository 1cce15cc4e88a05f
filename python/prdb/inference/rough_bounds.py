"""Certain bounds from one pass, for the message about a root that could not be finished."""

from prdb.inference.chance import ALWAYS, NEVER, both, either, no, signed, yes
from prdb.inference.circuit import Gates, Leaves, conjuncts, group_of
from prdb.inference.kernels import Ints, Meter, entry, spend
from prdb.inference.roots import as_disjunction
from prdb.inference.workspace import Workspace, fresh_marks


@entry
def rough_bounds(meter: Meter, work: Workspace, leaves: Leaves, gates: Gates, terms: Ints) -> tuple[float, float]:
    """Below: terms that share no variable. Above: the union bound, or Harris's where no leaf is negated."""
    terms, negated = as_disjunction(meter, work, gates, terms)
    taken = fresh_marks(work, len(terms) + 1)
    lower = as_if_independent = NEVER
    total, is_monotone = 0.0, True
    for term in range(len(terms)):
        literals = conjuncts(gates, terms, term)
        at_most, is_free = ALWAYS, True
        for literal in literals:
            node = literal >> 1
            variable = group_of(leaves, node) or node
            if node >= gates.first or work.marks[variable] == taken + term + 1:
                is_free = is_monotone = False
                continue
            at_most = both(at_most, signed(leaves.chance[node], literal))
            is_monotone = is_monotone and variable == node and literal & 1 == 0
            is_free = is_free and work.marks[variable] < taken
            work.marks[variable] = taken + term + 1
        if is_free:
            lower = either(lower, at_most)
        as_if_independent = either(as_if_independent, at_most)
        total += yes(at_most)
        spend(meter, len(literals))
    upper = as_if_independent if is_monotone else total if total < 1 else ALWAYS
    return (no(upper), no(lower)) if negated else (yes(lower), yes(upper))
