"""What a compiled query asks of inference, as `prdb.query.call_inference` writes it."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from prdb.errors import InvalidArgument

# The range of each argument: its least and its greatest value, and whether those are allowed.
_RANGES = {"rel_error": (0, 1, True), "abs_error": (0, 1, True), "confidence": (0, 1, False)}


class Slot(NamedTuple):
    """A table's rows, or one of its columns."""

    table: int
    column: str | None


@dataclass(frozen=True)
class Computation:
    kind: str
    method: str | None
    # Its condition, if any: a root that all answers share, or one at this distance after each answer's.
    shared: int | None
    own: int | None
    rel_error: float | None = None
    abs_error: float | None = None
    confidence: float | None = None
    timeout: float | None = None
    seed: int = 0
    # Only answers above this probability, or among the likeliest `top` after those `skipped`, will be kept.
    above: float | None = None
    top: float | None = None
    skipped: float = 0
    hidden: float = 0

    @property
    def allows_error(self) -> bool:
        has_error = self.rel_error is not None or self.abs_error is not None
        return self.kind == "bounds" or has_error or self.method not in (None, "ground")


@dataclass(frozen=True)
class Request:
    has_model: bool
    shared_roots: int
    roots_per_answer: int
    slots: list[Slot]
    keyed: list[bool]
    computations: list[Computation]
    # The root with the rules of each, and the slot of its rows.
    recursions: list[tuple[int, int]]


def read_request(text: str) -> Request:
    try:
        fixed, tables, values = json.loads(text)
        slots = [Slot(int(table), slot["column"]) for table, slot in zip(tables, fixed["slots"], strict=True)]
        computations = []
        for asked in fixed["computations"]:
            written = asked.pop("arguments")
            given = {name: values[n] for name, n in written.items() if values[n] is not None}
            if len(given) < len(written):
                given.pop("hidden", None)  # LIMIT NULL keeps all answers, in an order that needs their values
            computations.append(Computation(**asked, **{name: _checked(name, value) for name, value in given.items()}))
        shared, stride = int(fixed["shared"]), int(fixed["stride"])
        conditions = [(c.shared, range(shared)) for c in computations] + [(c.own, range(stride)) for c in computations]
        recursions = [(int(root), int(slot)) for root, slot in fixed["recursions"]]
        conditions += [(root, range(shared)) for root, _ in recursions]
        if shared < 0 or stride < 1 or any(root is not None and root not in roots for root, roots in conditions):
            raise ValueError
        keyed = [slot["keyed"] for slot in fixed["slots"]]
        return Request(fixed["model"], shared, stride, slots, keyed, computations, recursions)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InvalidArgument("malformed request for inference", hint="Use the markers, not prdb.solve.") from None


def _checked(name: str, value: float | str) -> Any:
    if name == "seed":
        return int(value)
    if name == "above":
        return float(value)
    if name in ("top", "skipped"):
        return max(float(value), 0)  # PostgreSQL refuses a negative one itself
    least, greatest, closed = _RANGES.get(name, (0, float("inf"), True))
    number = float(value)
    if not (least <= number <= greatest if closed else least < number < greatest):
        allowed = f"between {least} and {greatest}" if name in _RANGES else "that is not negative"
        raise InvalidArgument(
            f'argument "{name}" is out of range', detail=f"It is {value}.", hint=f"Give a value {allowed}."
        )
    return number
