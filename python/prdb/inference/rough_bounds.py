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
    taken = fresh_marks(work, 1)
    lower = as_if_independent = NEVER
    total, is_monotone = 0.0, True
    for term in range(len(terms)):
        literals = conjuncts(gates, terms, term)
        at_most, is_free, has_group = ALWAYS, True, False
        for literal in literals:
            node = literal >> 1
            group = group_of(leaves, node)
            if node >= gates.first or (group and has_group):  # It may depend on the term's other literals.
                is_free = is_monotone = False
                continue
            at_most = both(at_most, signed(leaves.chance[node], literal))
            has_group = has_group or group != 0
            is_monotone = is_monotone and not has_group and literal & 1 == 0
            is_free = is_free and work.marks[group or node] != taken
        if is_free:
            lower = either(lower, at_most)
            for literal in literals:
                work.marks[group_of(leaves, literal >> 1) or literal >> 1] = taken
        as_if_independent = either(as_if_independent, at_most)
        total += yes(at_most)
        spend(meter, len(literals))
    upper = as_if_independent if is_monotone else total if total < 1 else ALWAYS
    return (no(upper), no(lower)) if negated else (yes(lower), yes(upper))
