"""Picks the inference that each marker and method stands for.

Each is imported where it is first needed, since a small query on a new connection must stay cheap.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import plpy
from numpy.typing import NDArray

from prdb.errors import InvalidArgument, LimitExceeded
from prdb.inference.anytime import refine
from prdb.inference.anytime.focus import Focus
from prdb.inference.anytime.reached import Reached
from prdb.inference.approximate.goal import Goal
from prdb.inference.budget import Budget
from prdb.inference.kernels import Ints, Reals
from prdb.inference.model import NO_CONDITION, Model, Questions
from prdb.server.labels import Labels
from prdb.server.request import Computation, Request

if TYPE_CHECKING:
    from prdb.inference.recursion.reach import Paths

Flags = NDArray[np.bool_]

_ESTIMATES = ("bp", "gibbs")
_SAMPLERS = ("karp_luby", "sample")
# For a sampler with nothing else given.
_SAMPLING_GOAL, _SAMPLING_CONFIDENCE = Goal(rel_error=0.01), 0.95
# Of its time, the part that a query which allows an error may spend on finding answers that cannot occur.
_SHARE_FOR_LISTING = 0.05


class Solver:
    """All computations of one request. They have the same answers, which are `roots`."""

    def __init__(self, model: Model, roots: Ints, budget: Budget, request: Request) -> None:
        self._as_sent, self._roots, self._budget, self._request = model, roots, budget, request
        self._known_possible = np.zeros(len(roots), np.bool_)

    def numbers(self, computation: Computation) -> list[Reals]:
        if computation.kind == "possible":
            return [self._possible.astype(np.float64)]
        questions = self._questions(computation)
        if computation.kind == "bounds":
            lower, upper = self._bounds(computation, questions)
            self._known_possible |= lower > 0
            return [lower, upper]
        if computation.kind == "prob":
            values = self._probabilities(computation, questions)
            if computation.abs_error is None and computation.method not in _ESTIMATES:
                self._known_possible |= values > 0
            return [values]
        from prdb.inference import worlds

        task = (self._model, questions, self._budget, self._labels.slot_names)
        if computation.kind == "most_likely":
            return [worlds.most_likely(*task).astype(np.float64)]
        if computation.kind == "sampled":
            return [worlds.sampled(*task, computation.seed).astype(np.float64)]
        raise InvalidArgument(f'unknown computation "{computation.kind}"')

    def formulas(self, computation: Computation) -> list[str]:
        from prdb.inference.describe import describe

        questions = self._questions(computation)
        wanted = np.unique(np.concatenate(questions))
        wanted = wanted[wanted != NO_CONDITION].tolist()
        texts = dict(zip(wanted, describe(self._model.circuit, wanted, self._labels.of), strict=True))
        return [
            (texts[root] if can_hold else "FALSE") + ("" if given == NO_CONDITION else f" GIVEN {texts[given]}")
            for root, given, can_hold in zip(
                self._roots.tolist(), questions.given.tolist(), self._possible, strict=True
            )
        ]

    def _questions(self, computation: Computation) -> Questions:
        if computation.own is None:
            given = np.full_like(self._roots, NO_CONDITION if computation.shared is None else computation.shared)
        else:
            # An answer that cannot occur is not listed, so its condition does not count.
            given = np.where(self._possible, self._roots + computation.own, NO_CONDITION).astype(np.int32)
        return Questions(self._roots, given)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self._request)

    @cached_property
    def _model(self) -> Model:
        """With the rows of recursive CTEs written as formulas."""
        if not self._request.recursions:
            return self._as_sent
        from prdb.inference.recursion.expand import expanded

        return expanded(self._as_sent, self._request.recursions, self._budget)

    @cached_property
    def _paths(self) -> "Paths | None":
        """A recursive query whose answers are paths in a graph has faster methods than its formulas do."""
        if not self._request.recursions:
            return None
        from prdb.inference.recursion.reach import as_paths

        return as_paths(self._as_sent, self._request.recursions, self._roots, self._budget)

    def _paths_for(self, computation: Computation) -> "Paths | None":
        is_plain = computation.method is None and computation.shared is None and computation.own is None
        return self._paths if is_plain else None

    @cached_property
    def _possible(self) -> Flags:
        """Deciding this can be as hard as the probability. A query that allows an error then keeps the answer."""
        budget, approximate = self._budget, [c for c in self._request.computations if c.allows_error]
        if self._known_possible.all():
            return self._known_possible
        if not approximate:
            return self._find_possible()
        seconds = budget.seconds
        allowed = min([seconds, *(c.timeout for c in approximate if c.timeout is not None)]) * _SHARE_FOR_LISTING
        budget.seconds = budget.seconds_used + allowed
        try:
            return self._find_possible()
        except LimitExceeded:
            return np.ones_like(self._known_possible)
        finally:
            budget.seconds = seconds + allowed

    def _find_possible(self) -> Flags:
        if self._paths:
            return self._paths.possible()
        from prdb.inference import posterior

        found, roots = self._known_possible.copy(), self._roots[~self._known_possible]
        found[~found] = posterior.possible(
            self._model, Questions(roots, np.full_like(roots, NO_CONDITION)), self._budget
        )
        return found

    def _probabilities(self, computation: Computation, questions: Questions) -> Reals:
        method, goal, focus, budget = computation.method, _goal(computation), _focus(computation), self._budget
        if method in _ESTIMATES:
            return self._estimates(computation, questions)
        if method == "ground":
            from prdb.inference import posterior

            return posterior.probabilities(self._model, questions, budget)
        paths, has_error = self._paths_for(computation), goal != Goal()
        if method in _SAMPLERS or (method is None and computation.confidence and has_error):
            goal, confidence = goal if has_error else _SAMPLING_GOAL, computation.confidence or _SAMPLING_CONFIDENCE
            if paths:
                return paths.estimates(goal, confidence, computation.seed)
            from prdb.inference.anytime import sampling

            return sampling.estimates(self._model, questions, budget, goal, confidence, computation.seed, method, focus)
        if paths or method == "mini_bucket":
            lower, upper = self._bounds(computation, questions)
            solved = paths.solved() if paths else np.full_like(lower, np.nan)
            return refine.points(Reached(lower, upper, solved), budget, goal, focus)
        return refine.probabilities(self._model, questions, budget, goal, method, focus)

    def _bounds(self, computation: Computation, questions: Questions) -> tuple[Reals, Reals]:
        method, goal = computation.method, _goal(computation)
        if paths := self._paths_for(computation):
            return paths.bounds(_is_done(goal, _focus(computation)), goal.seconds)
        if method == "mini_bucket":
            from prdb.inference.approximate import mini_bucket

            return mini_bucket.bounds(self._model, questions, self._budget, goal)
        return refine.bounds(self._model, questions, self._budget, goal, None if method == "ground" else method)

    def _estimates(self, computation: Computation, questions: Questions) -> Reals:
        from prdb.inference.approximate import belief, gibbs

        task = (self._model, questions, self._budget)
        found = belief.estimates(*task) if computation.method == "bp" else gibbs.estimates(*task, computation.seed)
        if not found.converged:
            plpy.warning(
                f'method "{computation.method}" has not converged',
                detail=found.diagnosis,
                hint="Raise prdb.work_budget, or use prob_bounds() for bounds that are certain.",
            )
        return found.values


def _goal(computation: Computation) -> Goal:
    return Goal(computation.rel_error, computation.abs_error, computation.timeout)


def _focus(computation: Computation) -> Focus:
    top = None if computation.top is None else math.ceil(computation.top) + math.ceil(computation.skipped)
    # A sampler refines some of the answers at a time, and so cannot place one among all.
    is_hidden = computation.hidden and not computation.confidence and computation.method not in _SAMPLERS
    return Focus(computation.above, top, bool(is_hidden), computation.below)


def _is_done(goal: Goal, focus: Focus) -> Callable[[Reals, Reals], Flags]:
    return lambda lower, upper: goal.is_met(lower, upper) | focus.dismissed(lower, upper)
