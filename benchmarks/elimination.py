"""Plain variable elimination in numpy: a reference for the Bayesian networks that pyAgrum cannot finish."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from prdb.model.network import Evidence, Network

Factor = tuple[list[int], NDArray[np.float64]]


def marginal(network: Network, evidence: Evidence, target: int) -> list[float]:
    sizes = [len(variable.values) for variable in network.variables]
    tables = {table.scope[-1]: table for table in network.tables}
    ancestors = [target, *evidence]
    for variable in ancestors:
        ancestors += [parent for parent in tables[variable].scope if parent not in ancestors]
    factors: list[Factor] = []
    for scope, weights in map(tables.__getitem__, ancestors):
        seen = tuple(evidence.get(variable, slice(None)) for variable in scope)
        factors.append(([v for v in scope if v not in evidence], np.reshape(weights, [sizes[v] for v in scope])[seen]))
    _, order = min(_greedy_order([f[0] for f in factors], sizes, target, by_fill) for by_fill in (True, False))
    for variable in order:
        scope_left, product = _product([factor for factor in factors if variable in factor[0]])
        summed = product.sum(axis=scope_left.index(variable))
        factors = [factor for factor in factors if variable not in factor[0]]
        factors.append(([v for v in scope_left if v != variable], summed / summed.max()))
    _, result = _product([factor for factor in factors if factor[0]])
    return list(map(float, result / result.sum()))


def _product(factors: list[Factor]) -> Factor:
    scope = sorted({variable for variables, _ in factors for variable in variables})
    product = np.ones(())
    for variables, values in sorted(factors, key=lambda factor: factor[1].size):
        missing = tuple(axis for axis, variable in enumerate(scope) if variable not in variables)
        product = product * np.expand_dims(values.transpose(np.argsort(variables)), missing)
    return scope, product


def _greedy_order(scopes: list[list[int]], sizes: list[int], target: int, by_fill: bool) -> tuple[int, list[int]]:
    """Its total size of tables, and the order: fewest new edges first, or else smallest table first."""
    neighbours: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for variable in scope:
            neighbours[variable] |= set(scope) - {variable}

    def cost(variable: int) -> tuple[int, int]:
        around = neighbours[variable]
        fill = sum(b not in neighbours[a] for a, b in combinations(around, 2)) if by_fill else 0
        return fill, math.prod(sizes[other] for other in (variable, *around))

    total, order = 0, []
    while len(neighbours) > 1:
        order.append(min((variable for variable in neighbours if variable != target), key=cost))
        total += cost(order[-1])[1]
        around = neighbours.pop(order[-1])
        for variable in around:
            neighbours[variable] = (neighbours[variable] | around) - {variable, order[-1]}
    return total, order
