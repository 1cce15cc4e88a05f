"""Models past the oracle's reach, against closed forms, and the estimates of the samplers."""

import math

import psycopg
import pytest
from pytest import approx

from tests.oracle.compare_worlds import is_plausible


def variables(db, count):
    db.execute(f"""
        CREATE TABLE v (id int PRIMARY KEY, value boolean);
        INSERT INTO v SELECT generate_series(0, {count - 1});
        SELECT uncertain_column('v', 'value')""")


def add_factors(db, ids, function, source="(SELECT) once"):
    cells = ", ".join(f"rv('v', {key}, 'value')" for key in ids)
    db.execute("SELECT add_factors(%s)", [f"SELECT ARRAY[{cells}], '{function}'::text FROM {source}"])


def chance(db, key, arguments=""):
    return db.execute(f"SELECT prob({arguments}) FROM v WHERE id = {key} AND value").fetchone()[0]


def test_one_effect_with_sixty_causes(scratch):
    scratch.execute("""
        CREATE TABLE cause (id int PRIMARY KEY, p float8);
        INSERT INTO cause SELECT generate_series(1, 60), 0.1;
        CREATE TABLE fires (LIKE cause INCLUDING ALL);
        INSERT INTO fires SELECT id, id / 100.0 FROM cause;
        SELECT uncertain_rows('cause', prob => 'p'), uncertain_rows('fires', prob => 'p');
        SELECT store('effect', 'SELECT true AS seen FROM cause JOIN fires USING (id)');
        SET prdb.max_memory = '16MB'""")
    quiet = math.prod(1 - n / 1000 for n in range(1, 61))
    posterior = [
        (n, approx(0.1 * (1 - quiet * (1 - n / 100) / (1 - n / 1000)) / (1 - quiet), rel=1e-9)) for n in range(1, 61)
    ]
    assert scratch.execute("SELECT prob() FROM effect").fetchone() == (approx(1 - quiet, rel=1e-9),)
    assert (
        scratch.execute("SELECT id, prob(given => EXISTS (TABLE effect)) FROM cause ORDER BY id").fetchall()
        == posterior
    )
    scratch.execute("SELECT observe('seen', 'SELECT EXISTS (SELECT FROM cause JOIN fires USING (id))')")
    assert scratch.execute("SELECT id, prob() FROM cause ORDER BY id").fetchall() == posterior


def test_two_thousand_observed_children_do_not_underflow(scratch):
    variables(scratch, 2002)
    add_factors(scratch, [0, "n"], "t t 0.5; t f 0.5; f t 0.5; f f 0.5", "generate_series(1, 2000) n")
    add_factors(scratch, [0, 2001], "t t 0.9; t f 0.1; f t 0.1; f f 0.9")
    scratch.execute("UPDATE v SET value = true WHERE id > 0")
    for arguments in ("", "rel_error => 1e-9", "method => 'bp'"):
        assert chance(scratch, 0, arguments) == approx(0.9, rel=1e-9), arguments
    assert scratch.execute("SELECT value FROM v WHERE id = 0 AND most_likely()").fetchall() == [(True,)]


def test_a_thousand_heavy_factors_do_not_overflow(scratch):
    variables(scratch, 1003)
    heavy = math.exp(10)
    add_factors(scratch, ["n - 1", "n"], f"t t {heavy}; f f {heavy}; t f 1; f t 1", "generate_series(1, 1000) n")
    scratch.execute("UPDATE v SET value = true WHERE id = 0")
    assert chance(scratch, 1000) == approx((1 + math.tanh(5) ** 1000) / 2, rel=1e-9)
    assert scratch.execute("SELECT DISTINCT value FROM v WHERE id <= 1000 AND most_likely()").fetchall() == [(True,)]

    # On one variable: each half alone is far beyond float8.
    add_factors(scratch, [1001], f"t {heavy}; f 1", "generate_series(1, 501)")
    add_factors(scratch, [1001], f"t 1; f {heavy}", "generate_series(1, 500)")
    for arguments in ("", "rel_error => 1e-9", "method => 'bp'"):
        assert chance(scratch, 1001, arguments) == approx(heavy / (heavy + 1), rel=1e-9), arguments


@pytest.mark.parametrize("rule", ["t t 1; t f 1; f t 1", None], ids=["factor", "observation"])
def test_a_or_b_under_each_sampler(scratch, rule):
    variables(scratch, 2)
    if rule:
        add_factors(scratch, [0, 1], rule)
    else:
        scratch.execute("SELECT observe('a or b', 'SELECT EXISTS (SELECT FROM v WHERE value)')")
    for key in (0, 1):
        assert chance(scratch, key, "method => 'gibbs'") == approx(2 / 3, abs=0.02)
        assert chance(scratch, key, "method => 'bp'") == approx(2 / 3, abs=1e-6)


def test_gibbs_crosses_between_worlds_that_no_single_change_connects(scratch):
    variables(scratch, 6)
    add_factors(scratch, ["n - 1", "n"], "t t 1; f f 1", "generate_series(1, 5) n")
    add_factors(scratch, [0], "t 3; f 1")
    assert chance(scratch, 5, "method => 'gibbs'") == approx(0.75, abs=0.02)


def test_one_seed_draws_equal_components_independently(scratch):
    variables(scratch, 2000)
    add_factors(scratch, ["n", "n + 1"], "t t 1; t f 1; f t 1", "generate_series(0, 1998, 2) n")
    drawn = dict(scratch.execute("SELECT id, value FROM v WHERE sampled(7)").fetchall())
    pairs = [(drawn[key], drawn[key + 1]) for key in range(0, 2000, 2)]
    assert (False, False) not in pairs
    for pair in ((True, True), (True, False), (False, True)):
        assert is_plausible(pairs.count(pair), 1000, 1 / 3), pair
    assert (
        dict(scratch.execute("SELECT id, value FROM v WHERE id % 7 = 0 AND sampled(7)").fetchall()).items()
        <= drawn.items()
    )


def test_a_wide_grid_is_refused_with_a_hint_that_works(scratch):
    variables(scratch, 1600)
    agree = "t t 1.1; f f 1.1; t f 1; f t 1"
    add_factors(scratch, ["n", "n + 1"], agree, "generate_series(0, 1599) n WHERE n % 40 < 39")
    add_factors(scratch, ["n", "n + 40"], agree, "generate_series(0, 1559) n")
    scratch.execute("SET prdb.work_budget = '1h'")  # so that it is not the clock that stops it
    for marker in ("prob(method => 'ground')", "most_likely()"):
        with pytest.raises(psycopg.errors.ProgramLimitExceeded) as raised, scratch.transaction():
            scratch.execute(f"SELECT {marker} FROM v WHERE id = 820 AND value")
        assert raised.value.diag.message_hint
    scratch.execute("SET prdb.work_budget = '1s'")
    lower, upper = scratch.execute(
        "SELECT prob_lower(timeout => '200ms'), prob_upper(timeout => '200ms') FROM v WHERE id = 820 AND value"
    ).fetchone()
    assert lower <= 0.5 <= upper  # by symmetry


def test_a_seed_means_the_same_under_any_hash_seed(db, connect):
    """Each backend starts its own Python, which draws its own PYTHONHASHSEED."""
    db.execute("""
        CREATE FUNCTION string_hash() RETURNS bigint LANGUAGE plpython3u AS 'return hash("x")';
        CREATE TABLE w (name text PRIMARY KEY, color text);
        INSERT INTO w SELECT md5(n::text) FROM generate_series(1, 12) n;
        SELECT uncertain_rows('w'), uncertain_column('w', 'color', domain => '{red,green,blue}');
        SELECT add_factors($$
            SELECT ARRAY[rv('w', name), rv('w', lead(name, 1, md5('1')) OVER (ORDER BY name), 'color')],
                   't red 1; t green 1; f green 1; f blue 1'::text FROM w $$);
        SELECT observe('some green', $$ SELECT EXISTS (SELECT FROM w WHERE color = 'green') $$)""")
    query = "SELECT name, color, most_likely(), sampled(5), prob(), prob(method => 'gibbs') FROM w ORDER BY 1, 2"
    backends = [db, connect(), connect()]
    assert len({backend.execute("SELECT string_hash()").fetchone() for backend in backends}) == 3
    first, *others = [backend.execute(query).fetchall() for backend in backends]
    assert others == [first, first]
