"""Possible worlds as the normalised product of factors, in exact arithmetic. Knows nothing of SQL."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

# What float8 may lose per addition: a smaller rest of an exclusive group is rounding, not a chance of "none".
ROUNDING_PER_ROW = Fraction(23, 10**17)


@dataclass(frozen=True)
class Factor:
    """Weights for combinations of values of some variables. A combination that is not listed weighs 0."""

    variables: tuple[Hashable, ...]
    weights: dict[tuple, Fraction]


@dataclass(frozen=True)
class World:
    values: dict[Hashable, object]
    probability: Fraction


def at_most_one(variables: Sequence[Hashable], chances: Sequence[Fraction]) -> Factor:
    """An exclusive group of Boolean variables. A total over 1 is rescaled when the worlds are normalised."""
    weights = {tuple(other == one for other in variables): p for one, p in zip(variables, chances, strict=True)}
    rest = 1 - sum(chances)
    if rest > len(variables) * ROUNDING_PER_ROW:
        weights[(False,) * len(variables)] = rest
    return Factor(tuple(variables), weights)


def coin(variable: Hashable, chance: Fraction) -> Factor:
    return Factor((variable,), {(True,): chance, (False,): 1 - chance})


def possible_worlds(factors: Iterable[Factor]) -> list[World]:
    """Every assignment of positive weight."""
    weighted = _join(factors)
    total = sum(weight for _, weight in weighted)
    if not total:
        raise ValueError("the factors contradict each other")
    return [World(assigned, weight / total) for assigned, weight in weighted]


def contradictory_variables(factors: Sequence[Factor]) -> set[Hashable]:
    """The variables of each connected component that has no possible world."""
    components: list[tuple[set, list[Factor]]] = []
    for factor in factors:
        met = [component for component in components if not component[0].isdisjoint(factor.variables)]
        components = [component for component in components if component[0].isdisjoint(factor.variables)]
        variables = set(factor.variables).union(*(variables for variables, _ in met))
        components.append((variables, [*(member for _, members in met for member in members), factor]))
    return {variable for variables, members in components if not _join(members) for variable in variables}


def _join(factors: Iterable[Factor]) -> list[tuple[dict, Fraction]]:
    """The natural join of the factors, with the products of their weights."""
    weighted: list[tuple[dict, Fraction]] = [({}, Fraction(1))]
    assigned: set[Hashable] = set()
    for factor in factors:
        shared = [variable for variable in factor.variables if variable in assigned]
        options = defaultdict(list)
        for values, weight in factor.weights.items():
            option = dict(zip(factor.variables, values, strict=True))
            if weight:
                options[tuple(option[variable] for variable in shared)].append((option, weight))
        weighted = [
            (values | option, weight * option_weight)  # a variable keeps the object that first stood for it
            for values, weight in weighted
            for option, option_weight in options[tuple(values[variable] for variable in shared)]
        ]
        assigned.update(factor.variables)
    return weighted
