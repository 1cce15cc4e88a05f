"""The form of a leaf that correlation decay works on."""

from typing import NamedTuple

from prdb.inference.kernels import Ints, Reals


class Dnf(NamedTuple):
    """A monotone DNF over independent variables. Any chance may be impossible or certain.

    Clause `i` holds if the distinct variables `members[start[i]:start[i + 1]]` do, of which there may be none, and an
    event of its own, which stands for all the rows that no other clause uses.
    """

    chance: Reals  # for each variable
    own_chance: Reals  # for each clause
    start: Ints
    members: Ints
