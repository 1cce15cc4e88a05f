"""Shares that total more than 1, for events whose terms are unlikely for reasons of their own.

Let an event of probability p occur once in each of some terms, and let term j need an own event of probability H_j.
Whatever the other variables are, the formula is false with a probability proportional to 1 - p + p prod(1 - h_j), for
some h_j <= H_j, and after dissociation to prod(1 - q_j h_j). Both are linear in each h_j, so a lower bound needs to
hold only where each h_j is 0 or H_j. With u_j = -log(1 - H_j) and U their sum, g(U) = -log(1 - p + p exp(-U)) is
concave, so it is enough that -log(1 - q_j H_j) = u_j g(U) / U. As the H_j fall, each q_j rises to p.
"""

from math import expm1, inf, log1p

from prdb.inference.anytime.unfold import Unfolded
from prdb.inference.chance import yes
from prdb.inference.kernels import Ints, Meter, Reals, kernel, spend

_GREATEST_HAZARD = 4.0  # Beyond this there is little to gain, and digits to lose.
_LEAST_PRECISE = 1e-290
_MARGIN = 1 - 1e-11


@kernel
def damp_shares(
    meter: Meter, tree: Unfolded, chances: Reals, rate: Reals, share: Reals, hazard: Reals, last_term: Ints
) -> None:
    """For the events with a positive `rate`. `hazard` and `last_term` have a zero for each event."""
    for is_second_pass in range(2):
        term, own, term_hazard = 0, 1.0, inf
        for gate in range(1, len(tree.kind)):
            if tree.parent[gate] == 0:
                term, own = gate, yes(tree.own[gate])
                term_hazard = -log1p(-own) if own < 0.99 else inf
            for at in range(tree.start[gate], tree.start[gate + 1]):
                event = tree.event[at]
                if not is_second_pass:
                    hazard[event] += inf if last_term[event] == term else term_hazard
                    last_term[event] = term
                elif rate[event] > 0 and 0 < hazard[event] < _GREATEST_HAZARD:
                    portion = -log1p(yes(chances[event]) * expm1(-hazard[event])) * (term_hazard / hazard[event])
                    copy = -expm1(-portion) / own * _MARGIN if portion > _LEAST_PRECISE else 0.0
                    share[at] = -log1p(-copy) / rate[event]
            spend(meter, 1 + 2 * (tree.start[gate + 1] - tree.start[gate]))
