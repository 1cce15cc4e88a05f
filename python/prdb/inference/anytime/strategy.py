"""How a decomposition tree bounds its leaves and picks its variables."""

from typing import NamedTuple

from prdb.errors import InvalidArgument

MODEL_BASED, SYMMETRIC, PROJECTED, CONDITIONAL, DAMPED = range(5)


class Strategy(NamedTuple):
    dissociation: int
    steps: int = 10  # gradient steps, or random corners
    by_influence: bool = True  # else the variable with most occurrences is expanded
    decays: bool = False  # peels too
    combines: bool = False  # whether the exact solver, damped shares and differences join in


_STRATEGIES = {
    None: Strategy(PROJECTED, steps=4, decays=True, combines=True),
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
