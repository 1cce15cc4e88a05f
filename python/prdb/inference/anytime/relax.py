"""Chances under which the events of one variable may be taken as independent, for a lower bound of a tree.

An upper bound is a lower bound of the negation, in which the gates change kind and the literals change sign.

*Events that exclude each other, and meet only at ORs,* keep their chances. Whatever the other variables are, the
formula is constant or an OR of some of these events, and 1 - prod(1 - p) <= sum(p).

*Otherwise* the variable is drawn value after value: it has value i if z_i is the first of some independent events
to hold. So z_1 is the first value itself, and NOT z_i implies that it does not have value i. Each event is replaced by
one that implies it: the variable's main event stays, other negated values become NOT z_i, and the rest become false.
That is sound in any tree.

*Where the events deny values, and meet only at ANDs,* z_i can be less likely. Let value i falsify the formula with a
probability h_i <= H_i, where 1 - H_i is the chance that the gates of its occurrences hold by their own inputs. Then
1 - sum(p_i h_i) >= prod(1 - z_i h_i) for z_i = p_i / (1 - the sum of p_k H_k over k < i).
"""

import numpy as np

from prdb.inference.anytime.unfold import AND, OR, Events, Unfolded
from prdb.inference.budget import Budget
from prdb.inference.chance import NEVER, from_weights, no, signed, yes
from prdb.inference.kernels import Meter, Reals, entry, inline, spend
from prdb.inference.workspace import Workspace, run_in_workspace, take_filled, take_reals

_ERROR_PER_VALUE = 5e-16
_MARGIN = 1 - 1e-6  # for the rounding of long products


def is_unate(events: Events) -> bool:
    """Whether each variable has one event, so that there is nothing to relax."""
    return bool((events.variable == np.arange(len(events.variable))).all())


def relaxed_chances(tree: Unfolded, negated: int, leaf_count: int, budget: Budget) -> Reals:
    """For the events of the tree, or for their opposites in its negation. No group has over `leaf_count` values."""
    events = tree.events
    if is_unate(events):
        return -events.chance if negated else events.chance
    chances = budget.zeros(len(events.chance), np.float64)
    run_in_workspace(_relax, budget, len(tree.event), tree, negated, _ERROR_PER_VALUE * (leaf_count + 4), chances)
    return chances


@inline
def meets_only_at(events: Events, event: int, kind: int, negated: int) -> bool:
    return bool(events.meets[events.variable[event]] & (kind if negated else (OR | AND) ^ kind) == 0)


@inline
def _sparing_chances(meter: Meter, work: Workspace, tree: Unfolded, negated: int) -> Reals:
    """1 - H, for each event."""
    spared = take_reals(work, len(tree.events.chance))
    for event in range(len(spared)):
        spared[event] = _MARGIN
    for gate in range(len(tree.kind)):
        is_or = tree.kind[gate] == (AND if negated else OR)
        for event in tree.event[tree.start[gate] : tree.start[gate + 1]]:
            spared[event] *= yes(signed(tree.own[gate], negated)) if is_or else 0.0
        spend(meter, 1 + tree.start[gate + 1] - tree.start[gate])
    return spared


@entry
def _relax(meter: Meter, work: Workspace, tree: Unfolded, negated: int, error: float, chances: Reals) -> None:
    events, count = tree.events, len(chances)
    main, members, denials = take_filled(work, count, -1), take_filled(work, count, 0), take_filled(work, count, 0)
    for event in range(count):
        variable = events.variable[event]
        chances[event] = signed(events.chance[event], negated)
        members[variable] += 1
        denials[variable] += (events.literal[event] ^ negated) & 1
        best = main[variable]
        if best < 0 or events.uses[event] * yes(chances[event]) > events.uses[best] * yes(chances[best]):
            main[variable] = event
        spend(meter, 4)

    spared = _sparing_chances(meter, work, tree, negated)
    undrawn = take_reals(work, count)  # at most the denominator of the next z
    for event in range(count):
        variable = events.variable[event]
        best, is_pair = main[variable], members[variable] == 2 and events.twin[variable] >= 0
        is_damped = (is_pair or denials[variable] == members[variable]) and meets_only_at(events, event, AND, negated)
        if event == variable and is_damped:
            undrawn[variable] = (yes(chances[best]) + no(chances[best]) * spared[best]) * (1 - error)
        elif event == variable:
            undrawn[variable] = no(signed(chances[best], events.literal[best] ^ negated)) * (1 - error)
        if event == best or ((is_pair or denials[variable] == 0) and meets_only_at(events, event, OR, negated)):
            continue
        if not is_damped and (event == events.twin[best] or (events.literal[event] ^ negated) & 1 == 0):
            chances[event] = NEVER
        elif no(chances[event]) > 0:
            value = no(chances[event])
            rest = max(undrawn[variable] - value, 0.0)
            chances[event] = from_weights(rest, value)
            undrawn[variable] = rest + (value * spared[event] if is_damped and rest > 0 else 0.0)
        spend(meter, 4)
