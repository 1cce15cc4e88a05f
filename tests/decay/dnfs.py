"""Monotone DNFs for tests, as probabilities and lists of variables."""

from fractions import Fraction
from functools import cache
from math import copysign

import numpy as np

from prdb.inference.anytime.dnf import Dnf
from tests.inference.formulas import Row, all_of, any_of


def exactly(chance):
    return 1 + Fraction(chance) if copysign(1, chance) < 0 else Fraction(chance)


def dnf_of(chances, own_chances, clauses):
    start = np.cumsum([0, *map(len, clauses)]).astype(np.int32)
    members = np.array([member for clause in clauses for member in clause], np.int32)
    return Dnf(np.array(chances, float), np.array(own_chances, float), start, members)


def probability(dnf):
    """An exact fraction, by expansion."""

    @cache
    def none_holds(variable, clauses):
        if not clauses:
            return 1
        if variable == len(dnf.chance):
            return np.prod([1 - exactly(dnf.own_chance[clause]) for clause in clauses])
        p = exactly(dnf.chance[variable])
        others = tuple(c for c in clauses if variable not in dnf.members[dnf.start[c] : dnf.start[c + 1]])
        return p * none_holds(variable + 1, clauses) + (1 - p) * none_holds(variable + 1, others)

    return 1 - none_holds(0, tuple(range(len(dnf.own_chance))))


def random_dnf(random):
    """Chances below 0 are complements."""
    extremes = [0.0, -0.0, 1e-300, -1e-300, 1e-20, -1e-20, 1e-150, -1e-13, 0.5]
    tail, odd = random.choice([1, 1, 1, 1e-9, -1e-9]), random.choice([0, 0, 0.15, 0.6])

    def chance():
        if random.random() < odd:
            return random.choice(extremes)
        return random.uniform(-0.5, 0.5) if tail == 1 else tail * random.random()

    variables, width = random.randint(1, 7), random.randint(2, 4)
    clauses = [
        random.sample(range(variables), min(random.choice([0, *[1, 2, width, width] * 8]), variables))
        for _ in range(random.randint(0, 10))
    ]
    certain = random.random()
    own = [-0.0 if random.random() < certain else chance() for _ in clauses]
    return dnf_of([chance() for _ in range(variables)], own, clauses)


def bipartite(clauses, side, p, edge_p, least=0.0):
    """The lineage of R(x), S(x, y), T(y), with probabilities up to `p` and `edge_p`."""
    random = np.random.default_rng(0)
    pairs = random.choice(side * side, clauses, replace=False)
    members = np.column_stack((pairs // side, side + pairs % side)).ravel().astype(np.int32)
    start = np.arange(0, 2 * clauses + 1, 2, dtype=np.int32)
    return Dnf(p * random.random(2 * side), random.uniform(least, edge_p, clauses), start, members)


def formula_of(dnf):
    rows = [Row(number, p) for number, p in enumerate(np.append(dnf.chance, dnf.own_chance).tolist())]
    clauses = enumerate(np.split(dnf.members, dnf.start[1:-1]), len(dnf.chance))
    return any_of(*(all_of(rows[own], *(rows[member] for member in members)) for own, members in clauses))
