"""How a decomposition tree bounds its leaves and picks its variables."""

from typing import NamedTuple

from prdb.errors import InvalidArgument

MODEL_BASED, SYMMETRIC, PROJECTED, CONDITIONAL = range(4)


class Strategy(NamedTuple):
    dissociation: int
    steps: int = 10  # gradient steps, or random corners
    by_influence: bool = True  # else the variable with most occurrences is expanded
    decays: bool = False  # peels too
    solves: bool = False  # whether the exact solver joins in


_STRATEGIES = {
    None: Strategy(CONDITIONAL, steps=4, decays=True, solves=True),
    "mb": Strategy(MODEL_BASED, by_influence=False),
    "sd": Strategy(SYMMETRIC, by_influence=False),
    "pgd": Strategy(PROJECTED),
    "cgd": Strategy(CONDITIONAL),
    "decay": Strategy(SYMMETRIC, decays=True),
}


def strategy_for(method: str | Strategy | None) -> Strategy:
    if isinstance(method, Strategy):
        return method
    if method not in _STRATEGIES:
        raise InvalidArgument(f'method "{method}" gives no certain bounds')
    return _STRATEGIES[method]
