"""The estimator of Karp and Luby, for an OR of terms that may hold gates as well as leaves.

A term's *cube* is the AND of its leaves. Pick a term in proportion to its cube's probability, draw a world in which
that cube holds, and count the N cubes that hold there. The *score* is 1 / N if some whole term holds, and else 0. Its
mean is the formula's probability divided by the cubes' total. Plain sampling is the case of a single, empty cube.
"""

from typing import NamedTuple

from prdb.inference.anytime.sampling_worlds import (
    ALL,
    LANES,
    Variables,
    Worlds,
    draw_worlds,
    flip,
    start_word,
    uniform,
)
from prdb.inference.chance import signed, yes
from prdb.inference.circuit import FALSE, Gates
from prdb.inference.kernels import SEARCHING, Ints, Longs, Meter, Reals, entry, inline, kernel, spend

REJECTED = -1.0
_CANCELLED = 1e-6  # What is left of a probability after so deep a subtraction is added up instead.


class Terms(NamedTuple):
    """Term `i` is the AND of `literals[start[i]:start[i + 1]]`, and of rows that occur nowhere else.

    A term's literals are distinct, and those of one group are adjacent and ascend.
    """

    start: Ints
    literals: Ints
    own: Reals  # the probability of those rows


class Experiment(NamedTuple):
    """Worlds are drawn for `cover`, and score only if they pass `test` as well."""

    variables: Variables
    gates: Gates
    cover: Terms
    test: Terms
    totals: Reals  # the running total of the cubes' probabilities; empty for plain sampling
    rejects: bool  # The score is then the probability of accepting a world, and the result whether it passes.


class Scratch(NamedTuple):
    worlds: Worlds
    forced_own: Longs  # for each term of the cover
    digits: Longs  # the binary digits of N


@inline
def _literals_of(terms: Terms, term: int) -> Ints:
    return terms.literals[terms.start[term] : terms.start[term + 1]]


@inline
def _same_group(variables: Variables, literals: Ints, at: int) -> Ints:
    end, group = at + 1, variables.group[literals[at] >> 1]
    while end < len(literals) and literals[end] >> 1 < len(variables.group):
        if variables.group[literals[end] >> 1] != group:
            break
        end += 1
    return literals[at:end]


@kernel
def _allowed_values(meter: Meter, variables: Variables, literals: Ints, enough: float) -> tuple[float, int]:
    """Adds up the values that some literals of one group allow, until the sum passes `enough`. Also the last added."""
    group, required = variables.group[literals[0] >> 1], 0
    begin, end = variables.group_start[group], variables.group_start[group + 1]
    for literal in literals:
        if literal & 1 == 0:
            begin, end, required = literal >> 1, (literal >> 1) + 1, required + 1
    total, last, at = 0.0, 0, 0
    for leaf in range(begin, end if required < 2 else begin):
        while at < len(literals) and literals[at] < 2 * leaf + 1:
            at += 1
        if variables.probability[leaf] > 0 and not (at < len(literals) and literals[at] == 2 * leaf + 1):
            total, last = total + variables.probability[leaf], leaf
            if total > enough:
                break
    spend(meter, end - begin)
    return total, last


@kernel
def _group_probability(meter: Meter, variables: Variables, literals: Ints) -> float:
    left = 1.0
    for literal in literals:
        left -= variables.probability[literal >> 1] if literal & 1 else 1.0
    return left if left > _CANCELLED else _allowed_values(meter, variables, literals, 2.0)[0]


@entry
def add_up_cubes(meter: Meter, variables: Variables, terms: Terms, totals: Reals) -> None:
    total = 0.0
    for term in range(len(totals)):
        literals, probability, at = _literals_of(terms, term), terms.own[term], 0
        while at < len(literals):
            leaf, count = literals[at] >> 1, 1
            if leaf < variables.group_start[0]:
                probability *= 0.0 if literals[at] == FALSE else yes(signed(variables.chance[leaf], literals[at]))
            elif leaf < len(variables.group):
                together = _same_group(variables, literals, at)
                probability, count = probability * _group_probability(meter, variables, together), len(together)
            at += count
        total += probability
        totals[term] = total
        spend(meter, 1 + len(literals))


@inline
def _pick_term(totals: Reals, fraction: float) -> int:
    """Never one of probability 0."""
    total = totals[len(totals) - 1]
    target, low, high = fraction * total, 0, len(totals) - 1
    while low < high:
        middle = (low + high) >> 1
        if totals[middle] > target or totals[middle] == total:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _force_cube(meter: Meter, variables: Variables, literals: Ints, worlds: Worlds, lane: int) -> None:
    at = 0
    while at < len(literals):
        leaf, count = literals[at] >> 1, 1
        if leaf < variables.group_start[0]:
            worlds.forced[literals[at]] |= lane
        elif leaf < len(variables.group):
            together = _same_group(variables, literals, at)
            enough = uniform(worlds.random) * _group_probability(meter, variables, together)
            worlds.forced[2 * _allowed_values(meter, variables, together, enough)[1]] |= lane
            worlds.forced_group[variables.group[leaf]] |= lane
            count = len(together)
        at += count
    spend(meter, 8 + len(literals))


@kernel
def _lanes_of_any(meter: Meter, terms: Terms, worlds: Worlds, asked: int) -> int:
    failing = asked
    for term in range(len(terms.own)):
        if not failing:
            break
        lanes, literals = failing, _literals_of(terms, term)
        for literal in literals:
            lanes &= worlds.holds[literal]
        if lanes:
            failing ^= flip(worlds.random, terms.own[term], lanes)
        spend(meter, 1 + len(literals) // 4)
    return asked ^ failing


@kernel
def _count_cubes(meter: Meter, terms: Terms, first_gate: int, scratch: Scratch) -> int:
    """Returns the lanes in which a whole term holds."""
    worlds, digits, holding = scratch.worlds, scratch.digits, 0
    for place in range(len(digits)):
        digits[place] = 0
    for term in range(len(terms.own)):
        cube, rest, literals = ALL, ALL, _literals_of(terms, term)
        for literal in literals:
            if literal >> 1 < first_gate:
                cube &= worlds.holds[literal]
            else:
                rest &= worlds.holds[literal]
        if cube:
            cube = flip(worlds.random, terms.own[term], cube) | scratch.forced_own[term]
            scratch.forced_own[term], place = 0, 0
            holding |= cube & rest
            while cube:
                digits[place], cube = digits[place] ^ cube, digits[place] & cube
                place += 1
        spend(meter, 1 + len(literals) // 4)
    return holding


@entry
def score_worlds(meter: Meter, experiment: Experiment, scratch: Scratch, key: Longs, first: int, scores: Reals) -> None:
    """Fills `scores` from word number `first` on."""
    meter.counters[SEARCHING] = 1
    variables, cover, totals, worlds = experiment.variables, experiment.cover, experiment.totals, scratch.worlds
    for word in range(len(scores) // LANES):
        start_word(worlds.random, key, first + word)
        for lane in range(LANES if len(totals) else 0):
            term = _pick_term(totals, uniform(worlds.random))
            scratch.forced_own[term] |= 1 << lane
            _force_cube(meter, variables, _literals_of(cover, term), worlds, 1 << lane)
        draw_worlds(meter, variables, experiment.gates, worlds)
        if len(totals):
            holding = _count_cubes(meter, cover, experiment.gates.first, scratch)
        else:
            holding = _lanes_of_any(meter, cover, worlds, ALL)
        passing = _lanes_of_any(meter, experiment.test, worlds, holding)
        for lane in range(LANES):
            count = 0 if len(totals) else 1
            for place in range(len(scratch.digits) if len(totals) else 0):
                count |= (scratch.digits[place] >> lane & 1) << place
            score = float(passing >> lane & 1)
            if not experiment.rejects:
                score /= count
            elif not holding >> lane & 1 or uniform(worlds.random) * count >= 1:
                score = REJECTED
            scores[word * LANES + lane] = score
        spend(meter, 2 * LANES)
