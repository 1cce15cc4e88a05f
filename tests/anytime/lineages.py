"""Lineages for the tests of bounds."""

import random

import numpy as np

from prdb.inference.anytime import refine
from prdb.inference.approximate.goal import Goal
from prdb.inference.model import NO_CONDITION, Questions, independent
from tests.inference.formulas import Row, all_of, any_of, budget, circuit_of

METHODS = [None, "mb", "sd", "pgd", "cgd", "decay"]


def chain(clauses, values, greatest, seed=0, first=0):
    """The lineage of R(x), S(x, y), T(y), over rows that are numbered from `first`."""
    rng = random.Random(seed)
    rows = [Row(first + index, rng.uniform(0, greatest)) for index in range(2 * values + clauses)]
    pairs = [divmod(pair, values) for pair in rng.sample(range(values**2), clauses)]
    return any_of(*(all_of(rows[x], s, rows[values + y]) for (x, y), s in zip(pairs, rows[2 * values :], strict=True)))


def asking(*formulas):
    roots = np.arange(len(formulas), dtype=np.int32)
    return independent(circuit_of(*formulas)), Questions(roots, np.full(len(roots), NO_CONDITION, np.int32))


def bounds_of(*formulas, goal=Goal(), within=None, **options):  # noqa: B008
    return refine.bounds(*asking(*formulas), within or budget(), goal, **options)
