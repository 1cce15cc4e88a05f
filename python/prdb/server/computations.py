"""Picks the inference that each marker and method stands for.

Each is imported where it is first needed, since a small query on a new connection must stay cheap.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import plpy
from numpy.typing import NDArray

from prdb.errors import InvalidArgument, LimitExceeded
from prdb.inference import exact
from prdb.inference.approximate.goal import Goal
from prdb.inference.budget import Budget
from prdb.inference.kernels import Ints, Reals
from prdb.inference.model import NO_CONDITION, Model, Questions
from prdb.server.labels import Labels
from prdb.server.request import Computation, Request

if TYPE_CHECKING:
    from prdb.inference.recursion.reach import Paths

_EXACT_ERROR = 1e-9


class Solver:
    def __init__(self, model: Model, budget: Budget, request: Request) -> None:
        self._as_sent, self._budget, self._request = model, budget, request
        self._paths: Paths | None = None
        self._possible: NDArray[np.bool_] | None = None

    def numbers(self, computation: Computation, questions: Questions) -> list[Reals]:
        if computation.kind == "possible":
            return [self.possible(questions.roots).astype(np.float64)]
        if computation.kind == "bounds":
            return list(self._bounds(computation, questions))
        if computation.kind == "prob":
            return [self._probabilities(computation, questions)]
        from prdb.inference import worlds

        task = (self._model, questions, self._budget, self._labels.slot_names)
        if computation.kind == "most_likely":
            return [worlds.most_likely(*task).astype(np.float64)]
        if computation.kind == "sampled":
            return [worlds.sampled(*task, computation.seed).astype(np.float64)]
        raise InvalidArgument(f'unknown computation "{computation.kind}"')

    def possible(self, roots: Ints) -> NDArray[np.bool_]:
        """Whether each answer can occur. Every computation has the same answers."""
        if self._possible is None:
            self._possible = self._find_possible(Questions(roots, np.full_like(roots, NO_CONDITION)))
        return self._possible

    def _find_possible(self, questions: Questions) -> NDArray[np.bool_]:
        if paths := self._as_paths(questions):
            return paths.possible()
        if self._is_plain(questions):
            return exact.possible(self._model.circuit, self._budget)
        from prdb.inference import posterior

        return posterior.possible(self._model, questions, self._budget)

    def formulas(self, questions: Questions) -> list[str]:
        from prdb.inference.describe import describe

        wanted = np.unique(np.concatenate(questions))
        wanted = wanted[wanted != NO_CONDITION].tolist()
        texts = dict(zip(wanted, describe(self._model.circuit, wanted, self._labels.of), strict=True))
        rows = zip(questions.roots.tolist(), questions.given.tolist(), self.possible(questions.roots), strict=True)
        return [
            (texts[root] if can_hold else "FALSE") + ("" if given == NO_CONDITION else f" GIVEN {texts[given]}")
            for root, given, can_hold in rows
        ]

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

    def _as_paths(self, questions: Questions, method: str | None = None) -> "Paths | None":
        """A recursive query whose answers are paths in a graph has faster methods than its formulas do."""
        if not self._request.recursions or method or (questions.given != NO_CONDITION).any():
            return None
        from prdb.inference.recursion.reach import as_paths

        self._paths = self._paths or as_paths(self._as_sent, self._request.recursions, questions.roots, self._budget)
        return self._paths

    def _is_plain(self, questions: Questions) -> bool:
        """Independent variables, and every root an answer."""
        return not self._request.has_model and len(questions.roots) == self._model.circuit.root_count

    def _exact(self, questions: Questions) -> Reals:
        if self._is_plain(questions):
            return exact.probabilities(self._model.circuit, self._budget)
        from prdb.inference import posterior

        return posterior.probabilities(self._model, questions, self._budget)

    def _probabilities(self, computation: Computation, questions: Questions) -> Reals:
        if computation.method in ("bp", "gibbs"):
            return self._estimates(computation, questions)
        if paths := self._as_paths(questions, computation.method):
            if computation.confidence:
                return paths.estimates(_goal(computation), computation.confidence, computation.seed)
            return _within_error(computation, *self._bounds(computation, questions))
        has_error = computation.rel_error is not None or computation.abs_error is not None
        if computation.method == "ground" or not (has_error or computation.method):
            return self._exact(questions)
        lower, upper = self._bounds(computation, questions)
        return _within_error(computation, lower, upper)

    def _bounds(self, computation: Computation, questions: Questions) -> tuple[Reals, Reals]:
        goal = _goal(computation)
        if paths := self._as_paths(questions, computation.method):
            return paths.bounds(goal.is_met, goal.seconds)
        if computation.method == "ground":
            value = self._exact(questions)
            return value * (1 - _EXACT_ERROR), np.minimum(value * (1 + _EXACT_ERROR), 1)
        from prdb.inference.approximate import mini_bucket

        return mini_bucket.bounds(self._model, questions, self._budget, goal)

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


def _within_error(computation: Computation, lower: Reals, upper: Reals) -> Reals:
    """The harmonic mean of the bounds has the least relative error, and their middle the least absolute one."""
    gap, total = upper - lower, upper + lower
    rel_error = computation.rel_error or (0 if computation.abs_error else _EXACT_ERROR)
    relative = gap <= rel_error * total
    missed = np.flatnonzero(~relative & (gap > 2 * (computation.abs_error or 0)))
    if len(missed):
        raise LimitExceeded(
            "the query is too hard to answer to this error within its work budget",
            detail=f"An answer has a probability between {lower[missed[0]]:.17g} and {upper[missed[0]]:.17g}.",
            hint="Allow a greater error, use prob_bounds(), or raise prdb.work_budget.",
        )
    harmonic = lower * np.divide(2 * upper, total, out=np.zeros_like(total), where=total > 0)
    return np.where(relative, harmonic, total / 2)
