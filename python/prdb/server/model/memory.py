"""Counts Python's own objects against a budget that otherwise knows only arrays."""

from collections.abc import Collection

from prdb.inference.budget import Budget
from prdb.server.spi import check_interrupts, prepared

# A string's header, a dictionary entry and an integer.
_BYTES_PER_KEY = 140


def new_budget() -> Budget:
    (limits,) = prepared("SELECT * FROM prdb.budget()").execute()
    return Budget(limits["seconds"], limits["memory_bytes"], check_interrupts)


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
