"""A model and its questions as one network, for methods that need no junction tree."""

import numpy as np

from prdb.inference.budget import Budget
from prdb.inference.graphical.blame import explained
from prdb.inference.graphical.components import components_of, touched_members
from prdb.inference.graphical.encode import encode, with_questions
from prdb.inference.graphical.formulas import nodes_below
from prdb.inference.graphical.network import Network, Unsatisfiable
from prdb.inference.graphical.problem import problem_of
from prdb.inference.graphical.simplify import simplify
from prdb.inference.kernels import Ints
from prdb.inference.model import NO_CONDITION, Model


def network_for(model: Model, roots: Ints, budget: Budget, given: int = NO_CONDITION) -> tuple[Network, Ints]:
    """The components that the roots touch, simplified, with `given` imposed; and an event for each root.

    Raises Inconsistent, or ImpossibleCondition(0), only where arc consistency shows it.
    """
    whole, literals, (condition,) = problem_of(model, budget, roots, np.array([given]))
    touching = np.append(literals, condition)
    problem = whole.with_only(*touched_members(whole, components_of(whole, budget), touching, budget))
    is_wanted = nodes_below(problem.gates, literals, budget)[: problem.gates.first]
    try:
        base = encode(problem.assuming(condition), is_wanted, budget)
    except Unsatisfiable:
        raise explained(whole, touching, 0, budget) from None
    network, events = with_questions(base, problem, literals, budget)
    if len(network.prior) == len(base.network.prior):
        return network, events
    simplified = simplify(network, events, budget)
    return simplified.network, simplified.translate(events)
