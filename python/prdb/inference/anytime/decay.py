"""Certain bounds for a monotone DNF by correlation decay, in passes that go ever deeper."""

from math import exp, expm1, inf, log

import numpy as np

from prdb.inference import cores
from prdb.inference.anytime.decay_context import Context, new_context
from prdb.inference.anytime.decay_graph import graph_of
from prdb.inference.anytime.decay_walk import (
    ROUNDING,
    UNDERFLOW,
    Effort,
    Hazards,
    Stack,
    hazard_of,
    new_stack,
    rounded_up,
    tighten_hazards,
)
from prdb.inference.anytime.dnf import Dnf
from prdb.inference.budget import Budget
from prdb.inference.chance import ALWAYS, NEVER
from prdb.inference.kernels import Reals

_SUM_ROUNDING = 2e-14  # of a logarithm, and of numpy's pairwise sum
_LEAST_FALL, _GREATEST_FALL = 2.0, 64.0  # of the threshold, from one pass to the next
_FIRST_SHRINK, _GREATEST_FIRST_SHRINK = 4.0, 16.0
_CAUTIOUS_FALL, _FALL_BY_VOLUME = 8.0, 1000.0
_MARGIN = 1.15
_AIMED_GROWTH, _STEP_GROWTH = 6, 32  # of the steps of a pass: what is aimed at, and what is allowed
_LEAST_ALLOWANCE = 20_000
_CLOSED = 1e-13  # a gap, against the hazard, that is all rounding
_NEGLIGIBLE = 1e-18
_SATURATED = 750.0  # a hazard that leaves no digits


class Decay:
    """`bounds` are chances, rounded outwards. They and `steps` depend on the calls alone, not on clocks or cores."""

    def __init__(self, dnf: Dnf, budget: Budget) -> None:
        self._budget = budget
        self._graph, self._free = graph_of(dnf, budget)
        variables = len(dnf.chance)
        self._size = len(dnf.members) + len(dnf.own_chance)
        self._clauses = int(self._graph.owned_start[variables])
        # Merging clauses, and joining those without variables, rounded once for each.
        self._set_up_error = ROUNDING * (len(dnf.own_chance) - self._clauses + 1) / 2
        degrees = np.diff(self._graph.use_start[: variables + 1])
        self._typical_volume = float((degrees * self._graph.volume.astype(np.float64)).sum() / max(degrees.sum(), 1))
        self._hazards = Hazards(budget.zeros(variables, np.float64), budget.zeros(variables, np.float64))
        self._hazards.upper[np.diff(self._graph.owned_start[: variables + 1]) > 0] = inf
        self._scratch: list[tuple[Context, Stack]] = []
        self._lower, self._upper = 0.0, inf  # of the sum of the hazards
        self._threshold, self._last_steps, self._was_cut_short = inf, 0, False
        self._exponent = 1.3  # The gap has been falling as this root of the threshold.
        # Where variables have few clauses, a further level costs little more than a pass does anyway.
        self._greatest_fall = min(max(_FALL_BY_VOLUME / (self._typical_volume + 1), _CAUTIOUS_FALL), _GREATEST_FALL)
        self.steps = 4 * self._size
        self.is_finished = False

    @property
    def bounds(self) -> tuple[float, float]:
        if not self._clauses and self._free == 0:
            return self._free, self._free
        free = hazard_of(self._free)
        error, underflow = _SUM_ROUNDING + self._set_up_error, UNDERFLOW * 2
        if free == inf:
            return ALWAYS, ALWAYS
        lower = _chance_of(max((self._lower + free) * (1 - error) - underflow, 0.0))
        upper = _chance_of((self._upper + free) * (1 + error) + underflow)
        return -rounded_up(-lower, ROUNDING), rounded_up(upper, ROUNDING)

    def tighten(self, shrink: float) -> None:
        """One more pass, which aims to divide the gap by `shrink`. The first is linear, and never runs out of time."""
        gap, effort = self._upper - self._lower, self._effort(shrink)
        shares = cores.worth_using(self._last_steps)  # Each core would repeat most of a first pass.
        while len(self._scratch) < shares:
            context = new_context(self._graph, self._budget)
            self._scratch.append((context, new_stack(context, self._budget)))
        known, found = self._hazards, Hazards(*map(self._copy, self._hazards))
        calls = [(self._graph, *self._scratch[share], effort, known, found, share, shares) for share in range(shares)]
        try:
            results = cores.run_all(tighten_hazards, self._budget, self._size, calls, is_search=gap < inf)
        finally:
            self._hazards, self._lower, self._upper = found, float(found.lower.sum()), float(found.upper.sum())
        self._was_cut_short = any(cut_short for _, cut_short in results)
        self._learn(effort.threshold, gap, sum(steps for steps, _ in results))

    def _effort(self, shrink: float) -> Effort:
        gap = self._upper - self._lower
        if gap == inf:
            return Effort(inf, self._typical_volume, 0.0, 0.0)
        threshold, scans = self._threshold, self._clauses * self._typical_volume + 1
        if threshold == inf:  # A scan of every neighbour would divide the gap by a few.
            threshold = gap / scans * _FIRST_SHRINK / min(max(shrink, _LEAST_FALL), _GREATEST_FIRST_SHRINK)
        elif not self._was_cut_short:
            fall = (_MARGIN * min(max(shrink, 1.0), _GREATEST_FALL)) ** self._exponent
            threshold /= min(max(fall, _LEAST_FALL), self._greatest_fall)
        steps = max(_STEP_GROWTH * self._last_steps, 2 * scans, _LEAST_ALLOWANCE)
        return Effort(threshold, self._typical_volume, steps / max(self._clauses, 1), steps / max(gap, 1e-290))

    def _learn(self, threshold: float, earlier_gap: float, steps: int) -> None:
        gap, scale = self._upper - self._lower, min(self._upper, 1.0)
        if gap > 0 and 0 < threshold < self._threshold < inf:
            fall = log(self._threshold / threshold)
            self._exponent = min(max(fall / log(max(earlier_gap / gap, 1.01)), 1.0), 3.0)
            by_steps = fall / log(max(steps / max(self._last_steps, 1), 1.01))
            self._greatest_fall = min(_AIMED_GROWTH ** min(max(by_steps, 1.0), 3.0), _GREATEST_FALL)
        self._threshold, self._last_steps, self.steps = threshold, steps, self.steps + steps
        is_uncut = threshold * self._size <= _NEGLIGIBLE * scale and not self._was_cut_short
        self.is_finished = is_uncut or gap <= _CLOSED * self._upper or self._lower > _SATURATED or not self._clauses

    def _copy(self, array: Reals) -> Reals:
        copy = self._budget.zeros(len(array), np.float64)
        copy[:] = array
        return copy


def _chance_of(hazard: float) -> float:
    if hazard == 0:
        return NEVER
    return -expm1(-hazard) if hazard < log(2) else -exp(-hazard)
