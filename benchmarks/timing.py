"""Wall-clock timing. The rivals take turns, so that a change in the machine's load meets them all."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter

Action = Callable[[], object]

ENOUGH_SECONDS = 1.5
MOST_ROUNDS = 25


def timed(action: Action) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def best_times(*actions: Action, least_rounds: int = 3, before: Action = lambda: None) -> list[float]:
    """Each action's shortest time. Quick actions get more rounds. `before` runs untimed ahead of each action."""
    best = [float("inf")] * len(actions)
    start = perf_counter()
    for done in range(MOST_ROUNDS):
        if done >= least_rounds and perf_counter() - start > ENOUGH_SECONDS:
            break
        for position, action in enumerate(actions):
            before()
            best[position] = min(best[position], timed(action))
    return best


def median_times(actions: Sequence[Callable[[int], object]], keys: Iterable[int]) -> list[float]:
    """Each action's median time over the keys."""
    samples: list[list[float]] = [[] for _ in actions]
    for key in keys:
        for action, times in zip(actions, samples, strict=True):
            start = perf_counter()
            action(key)
            times.append(perf_counter() - start)
    return [statistics.median(times) for times in samples]
