"""Draws worlds a word at a time: bit `i` of each word belongs to the `i`-th world, its *lane*.

The random numbers of a word of worlds depend on the key and the word's number alone. They come from Doty-Humphrey's
sfc32, which needs no product and so stays within a kernel's 63 bits.
"""

from typing import NamedTuple

from prdb.inference.chance import is_likely
from prdb.inference.circuit import Gates, children_of
from prdb.inference.kernels import Ints, Longs, Meter, Reals, inline, kernel, spend

LANES = 62
ALL = (1 << LANES) - 1
_LOW = (1 << 32) - 1
_WARM_UP = 8


class Variables(NamedTuple):
    """Leaf 0 is certain. Independent leaves follow, and then each group's values, which cover all its probability."""

    chance: Reals  # of an independent leaf; for a value, its probability given none of the earlier ones
    probability: Reals
    group: Ints  # for each leaf, or -1
    group_start: Ints


class Worlds(NamedTuple):
    random: Longs
    holds: Longs  # for each literal, the lanes in which it is true
    forced: Longs  # for each leaf's literal, the lanes in which it must be
    forced_group: Longs  # the lanes in which one of the group's values is forced


@inline
def _advance(a: int, b: int, c: int, count: int) -> tuple[int, int, int, int]:
    output = (a + b + count) & _LOW
    return b ^ (b >> 9), (c + (c << 3)) & _LOW, (((c << 21) | (c >> 11)) + output) & _LOW, output


@inline
def random_word(random: Longs) -> int:
    count = random[3]
    a, b, c, high = _advance(random[0], random[1], random[2], count)
    random[0], random[1], random[2], low = _advance(a, b, c, count + 1)
    random[3] = count + 2
    return (high >> 2) << 32 | low


@inline
def uniform(random: Longs) -> float:
    return (random_word(random) >> 9) / (1 << 53)


@kernel
def start_word(random: Longs, key: Longs, number: int) -> None:
    random[0], random[1], random[2], random[3] = key[0] ^ (number & _LOW), key[1] ^ (number >> 32), key[2], 1
    for _ in range(_WARM_UP):
        random_word(random)


@inline
def flip(random: Longs, probability: float, lanes: int) -> int:
    """Keeps each lane with exactly this probability, by comparing it with a random number digit by digit."""
    if probability >= 1:
        return lanes
    kept = 0
    while lanes and probability > 0:
        probability *= 2
        digit = 1 if probability >= 1 else 0
        probability -= digit
        decided = lanes & random_word(random)
        kept |= decided * digit
        lanes ^= decided
    return kept


@inline
def _set(worlds: Worlds, node: int, lanes: int) -> None:
    worlds.holds[2 * node], worlds.holds[2 * node + 1] = lanes, lanes ^ ALL


@kernel
def draw_worlds(meter: Meter, variables: Variables, gates: Gates, worlds: Worlds) -> None:
    """Heeds what is forced, and clears it."""
    forced = worlds.forced
    _set(worlds, 0, ALL)
    for leaf in range(1, variables.group_start[0]):
        chance = variables.chance[leaf]
        lanes = flip(worlds.random, abs(chance), ALL) ^ (ALL if is_likely(chance) else 0)
        _set(worlds, leaf, (lanes | forced[2 * leaf]) & ~forced[2 * leaf + 1])
        forced[2 * leaf] = forced[2 * leaf + 1] = 0
        spend(meter, 8)
    for group in range(len(worlds.forced_group)):
        undecided, worlds.forced_group[group] = ALL ^ worlds.forced_group[group], 0
        for leaf in range(variables.group_start[group], variables.group_start[group + 1]):
            lanes = flip(worlds.random, variables.chance[leaf], undecided)
            undecided ^= lanes
            _set(worlds, leaf, lanes | forced[2 * leaf])
            forced[2 * leaf] = 0
            spend(meter, 8)
    for node in range(gates.first, gates.first + len(gates.start) - 1):
        lanes, children = ALL, children_of(gates, node)
        for literal in children:
            lanes &= worlds.holds[literal]
        _set(worlds, node, lanes)
        spend(meter, 1 + len(children) // 2)
