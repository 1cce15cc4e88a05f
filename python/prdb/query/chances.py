"""The arithmetic of safe plans as SQL, right in both tails and free of PostgreSQL's underflow errors.

A value is 0 or at least TINY. Where a negation lies above, the chance q that an event fails is computed beside its
chance p, because 1 - p has no correct digit once q is under 1e-16.

PostgreSQL has neither log1p nor expm1, but it has their equivalents: -log1p(-p) / 2 = atanh(p / (2 - p)), and
-expm1(-2a) = 2 tanh(a) / (1 + tanh(a)).
"""

from prdb.query.algebra import Sql, compose, variables_of

TINY = "'1e-307'"
ZERO, ONE = Sql("'0'::pg_catalog.float8"), Sql("'1'::pg_catalog.float8")
# The rounding error that each row may add to the total of an exclusive group.
_ROUNDING = "'2.3e-16'::pg_catalog.float8"


def product(factors: list[Sql]) -> Sql:
    if len(factors) < 2:
        return factors[0] if factors else ONE
    listed = ", ".join(map(str, factors))
    return Sql(
        f"(CASE WHEN LEAST({listed}) > '1e-{300 // len(factors)}' THEN {' * '.join(map(str, factors))}"
        f" WHEN LEAST({listed}) = '0' THEN '0' ELSE prdb.product(ARRAY[{listed}]) END)",
        variables_of(factors),
    )


def union(chances: list[Sql]) -> Sql:
    """The chance that at least one of some independent events holds."""
    result = chances[-1] if chances else ZERO
    for chance in reversed(chances[:-1]):
        result = compose("({0} + ('1' - {0}) * {1})", chance, result)
    return result


def independent_any(p: Sql, q: Sql | None = None) -> list[Sql]:
    """The same over the rows of a group."""
    term = compose("pg_catalog.atanh({0} / ('2' - {0}))", p)
    if q is not None:
        # ln(q) has all its digits where p is near 1. Both are NULL for a row that does not count.
        by_q = compose("WHEN {0} > '0' THEN pg_catalog.ln({0}) / '-2' WHEN {0} = '0' THEN 'inf'", q)
        term = compose("CASE WHEN {} > '0.01' THEN {} {} END", q, term, by_q)
    total = compose("pg_catalog.sum({})", term)
    some = compose("('2' * pg_catalog.tanh({0}) / ('1' + pg_catalog.tanh({0})))", total)
    none = compose("(CASE WHEN {0} >= '353' THEN '0' ELSE pg_catalog.exp('-2' * {0}) END)", total)
    return [some] if q is None else [some, none]


def exclusive_any(row: Sql, p: Sql, q: Sql | None = None) -> list[Sql]:
    """The chance that one of some exclusive rows exists and a further event holds, which is independent of them."""
    some = compose("LEAST(pg_catalog.sum({}), '1')", product([row] if p is ONE else [row, p]))
    if q is None:
        return [some]
    rest = compose("('1' - pg_catalog.sum({}))", row)
    no_row = compose(f"CASE WHEN {{0}} > pg_catalog.count(*) * {_ROUNDING} THEN {{0}} ELSE '0' END", rest)
    return [some, compose("LEAST({} + pg_catalog.sum({}), '1')", no_row, product([row, q]))]
