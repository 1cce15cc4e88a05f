"""Counts Python's own objects against a budget that otherwise knows only arrays."""

from collections.abc import Collection

from prdb.inference.budget import Budget

# A string's header, a dictionary entry and an integer.
_BYTES_PER_KEY = 140


class Held:
    """What is added counts until the end of the `with` block."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._size = 0

    def __enter__(self) -> "Held":
        return self

    def __exit__(self, *_: object) -> None:
        self.budget.bytes_used -= self._size

    def add(self, size: int) -> None:
        self.budget.require(size)
        self.budget.bytes_used += size
        self._size += size

    def add_keys(self, keys: Collection[str]) -> None:
        self.add(_BYTES_PER_KEY * len(keys) + sum(map(len, keys)))
