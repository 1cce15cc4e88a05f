"""Weighted choices on top of hypothesis. The first option, and "no", are what a failure shrinks towards."""

from collections.abc import Callable, Sequence

from hypothesis import strategies as st


class Choices:
    def __init__(self, draw: Callable):
        self._draw = draw

    def between(self, least: int, most: int) -> int:
        return self._draw(st.integers(least, most))

    def maybe(self, percent: int) -> bool:
        return self.between(0, 99) >= 100 - percent

    def one_of(self, options: Sequence):
        return options[self.between(0, len(options) - 1)]

    def weighted(self, weights: dict):
        return self.one_of([option for option, weight in weights.items() for _ in range(weight)])

    def some_of(self, options: Sequence, count: int) -> list:
        """Up to `count` different options, in any order."""
        left = list(options)
        return [left.pop(self.between(0, len(left) - 1)) for _ in range(min(count, len(left)))]
