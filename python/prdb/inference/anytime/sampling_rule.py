"""How many samples are enough: the optimal algorithm of Dagum, Karp, Luby and Ross (2000), and Hoeffding's bound."""

from collections.abc import Callable
from math import ceil, e, inf, log, sqrt

import numpy as np

from prdb.inference.kernels import Reals

# Gives more of an endless series of independent scores in [0, 1]: any number, even none. Takes the number missing.
Source = Callable[[float], Reals]

_GREATEST_ERROR = 0.99
_LEAST_ERROR = 1e-12


def mean_within(source: Source, rel_error: float, abs_error: float, failure: float) -> float:
    """Within one of the errors, except with probability `failure`. An error of 0 is not aimed at."""
    if rel_error and abs_error:
        failure /= 2  # Both rules run, and the first to end wins.
    scores = _Scores(source, hoeffding_count(abs_error, failure))
    try:
        return _relative(scores, rel_error, failure) if rel_error else scores.sum_of(inf)
    except _Enough:
        return scores.total / scores.count


def hoeffding_count(abs_error: float, failure: float) -> float:
    return ceil(log(2 / failure) / (2 * max(abs_error, _LEAST_ERROR) ** 2)) if abs_error else inf


def count_for_unit_variance(rel_error: float, failure: float) -> float:
    """The paper's second upsilon: the number of samples if their deviation equals their mean."""
    error = min(max(rel_error, _LEAST_ERROR), _GREATEST_ERROR)
    return 2 * (1 + sqrt(error)) * (1 + 2 * sqrt(error)) * (1 + log(1.5) / log(2 / failure)) * _upsilon(error, failure)


def _upsilon(error: float, failure: float) -> float:
    return 4 * (e - 2) * log(2 / failure) / error**2


def _relative(scores: "_Scores", error: float, failure: float) -> float:
    """A rough mean, then a rough variance, and from both the length of the last run."""
    error = min(max(error, _LEAST_ERROR), _GREATEST_ERROR)
    rough_error, unit = min(0.5, sqrt(error)), count_for_unit_variance(error, failure)
    target = 1 + (1 + rough_error) * _upsilon(rough_error, failure / 3)
    mean = target / scores.count_to(target)
    pairs = ceil(unit * error / mean)
    variance = max(scores.sum_of_squared_differences(pairs) / (2 * pairs), error * mean)
    count = ceil(unit * variance / mean**2)
    return scores.sum_of(count) / count


class _Enough(Exception):
    pass


class _Scores:
    """Hands out the source's scores in order, but no more than `most`."""

    def __init__(self, source: Source, most: float) -> None:
        self._source, self._most = source, most
        self._ready = np.zeros(0)
        self.count, self.total = 0, 0.0

    def count_to(self, target: float) -> int:
        """Takes scores until their sum reaches the target."""
        first, total = self.count, 0.0
        while total < target:
            sums = total + np.cumsum(self._peek(max(target - total, (self.count - first) / 2)))
            total = sums[len(self._take(np.searchsorted(sums, target) + 1)) - 1]
        return self.count - first

    def sum_of(self, count: float) -> float:
        end, total = self.count + count, 0.0
        while self.count < end:
            self._peek(end - self.count)
            total += float(self._take(end - self.count).sum())
        return total

    def sum_of_squared_differences(self, pairs: int) -> float:
        end, total = self.count + 2 * pairs, 0.0
        while self.count < end:
            scores = self._take(min(len(self._peek(end - self.count)) & ~1, end - self.count))
            total += float(np.square(scores[::2] - scores[1::2]).sum())
        return total

    def _peek(self, wanted: float) -> Reals:
        while len(self._ready) < 2:
            self._ready = np.append(self._ready, self._source(min(wanted, self._most - self.count)))
        return self._ready

    def _take(self, most: float | np.intp) -> Reals:
        count = int(min(float(most), len(self._ready), self._most - self.count))
        taken, self._ready = self._ready[:count], self._ready[count:]
        self.count, self.total = self.count + count, self.total + float(taken.sum())
        if self.count >= self._most:
            raise _Enough
        return taken
