"""Possible worlds as the normalised product of factors, in exact arithmetic. Knows nothing of SQL."""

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
    """Every assignment of positive weight: the natural join of the factors."""
    weighted: list[tuple[dict, Fraction]] = [({}, Fraction(1))]
    for factor in factors:
        options = [(dict(zip(factor.variables, values, strict=True)), w) for values, w in factor.weights.items() if w]
        weighted = [
            (assigned | option, weight * option_weight)
            for assigned, weight in weighted
            for option, option_weight in options
            if all(assigned.get(variable, value) == value for variable, value in option.items())
        ]
    total = sum(weight for _, weight in weighted)
    if not total:
        raise ValueError("the factors contradict each other")
    return [World(assigned, weight / total) for assigned, weight in weighted]
