"""Random queries over cells, factors and observations, against the oracle. fuzz.py says how to run more."""

from collections import defaultdict

from hypothesis import assume

from tests.oracle import compare
from tests.oracle.compare_worlds import check_frequencies, check_one_world, heaviest_worlds
from tests.oracle.fuzz import IMPOSSIBLE, check_answers, check_examples, one_in, truths_of, with_some_marker
from tests.oracle.marker_text import condition_of, with_marker
from tests.oracle.model import StoredQuery
from tests.oracle.random_models import harsh_models, models, models_with_stored_queries

CONTRADICTION = "contradict|holds in no possible world"


def check_probabilities(connection, oracle, example, tally):
    assume(not oracle.contradictory)
    for query, truth in truths_of(oracle, example, tally).items():
        check_answers(connection, oracle, query, truth)


def check_worlds(connection, oracle, example, tally):
    """The probes touch little of the model and the listings all of it, so each loads other components."""
    assume(not oracle.contradictory)
    random = truths_of(oracle, example, tally)
    # All queries get the condition of one of them, if there is one that can hold and needs no answer column.
    shared = [condition_of(query) for query, truth in random.items() if truth.answers and truth.answers[0].given]
    given = next((given for given in shared if given and "q." not in given), None)
    marker = f"prob(given => {given})" if given else "prob()"
    plain = [query for query in random if not condition_of(query)][:2]
    queries = [*plain, *(probe.query for probe in example.probes[:2]), *example.listings]
    truths = {query: compare.truth_of(oracle, query) for query in (with_marker(query, marker) for query in queries)}
    eligible = oracle.evaluate(f"SELECT WHERE {given or 'true'}").answers[0].worlds
    heaviest = heaviest_worlds(oracle.worlds, eligible)
    check_one_world(connection, truths, "most_likely()", heaviest)
    check_one_world(connection, truths, f"sampled({example.seed})", eligible)
    query, truth = max(truths.items(), key=lambda item: len(item[1].answers), default=("", None))
    if one_in(4, example.database.setup) and truth and truth.answers:
        check_frequencies(connection, query, truth, range(40))
    tally["tied"] += len(heaviest) > 1


def check_contradictions(connection, oracle, example, tally):
    faulty = oracle.contradictory
    assert bool(connection.execute("SELECT FROM prdb.check_model()").fetchall()) == bool(faulty)
    for probe in example.probes:
        if faulty.isdisjoint(map(oracle.variables.find, probe.reads)):
            compare.check_probabilities(connection, probe.query, compare.truth_of(oracle, probe.query))
            tally["beside a contradiction"] += bool(faulty)
        else:
            compare.check_refusal(connection, with_some_marker(probe.query), CONTRADICTION)
            tally["in a contradiction"] += 1

    # Any other query touches at least what changes its result, and at most the tables that it reads.
    for query, truth in truths_of(oracle, example, tally).items() if faulty else ():
        if depends_on(truth, faulty):
            compare.check_refusal(connection, with_some_marker(query), f"{CONTRADICTION}|{IMPOSSIBLE}")
        elif truth.tables.isdisjoint(variable.table for variable in faulty):
            check_answers(connection, oracle, query, truth)


def depends_on(truth, variables):
    """Whether two worlds that differ only in these variables have different results."""
    results = defaultdict(set)
    for at, world in enumerate(truth.worlds):
        rest = tuple(value for variable, value in world.values.items() if variable not in variables)
        results[rest].add(tuple(at in answer.worlds for answer in truth.answers))
    return any(len(seen) > 1 for seen in results.values())


def check_stored(connection, oracle, example, tally):
    check_probabilities(connection, oracle, example, tally)
    tally["joined"] += sum("kept" in query for query in example.queries)
    kept = [
        f"SELECT {', '.join(name for name, _ in oracle.evaluate(part.query).columns)}, prob() FROM {part.name}"
        for part in example.database.parts(StoredQuery)
    ]
    truths = {query: compare.truth_of(oracle, query) for query in (*kept, *example.listings)}
    for query, truth in truths.items():
        compare.check_probabilities(connection, query, truth)
    check_one_world(connection, truths, "most_likely()", heaviest_worlds(oracle.worlds))


def test_probabilities(connection):
    tally = check_examples(connection, models(), 15, check_probabilities)
    assert tally["uncertain"] > 0.5 * tally["queries"], tally


def test_conditions(connection):
    tally = check_examples(connection, models(conditional=100), 10, check_probabilities)
    assert 0 < tally["impossible"] < 0.6 * tally["queries"], tally


def test_one_world_in_all_queries(connection):
    tally = check_examples(connection, models(conditional=15), 10, check_worlds)
    assert tally["tied"], tally


def test_contradictions(connection):
    tally = check_examples(connection, harsh_models(), 10, check_contradictions)
    assert tally["in a contradiction"] and tally["beside a contradiction"], tally


def test_stored_queries(connection):
    tally = check_examples(connection, models_with_stored_queries(), 6, check_stored)
    assert tally["joined"] > tally["examples"], tally
