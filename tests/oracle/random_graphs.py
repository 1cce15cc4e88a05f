"""Random graphs with uncertain edges, and queries whose lineage is entangled: small patterns in such a graph."""

from itertools import product

from hypothesis import strategies as st

from tests.oracle.choices import Choices
from tests.oracle.model import Example, Rv, UncertainColumn, UncertainRows
from tests.oracle.random_models import Models
from tests.oracle.random_tables import Table, Variable, random_chances

NODES = "1234"
PATTERNS = {
    "g x, g y WHERE x.b = y.a": 2,
    "g x, g y WHERE x.k < y.k": 1,
    "g x, g y, g z WHERE x.b = y.a AND y.b = z.a": 3,
    "g x, g y, g z WHERE x.a = y.a AND y.b = z.b AND x.k <> y.k AND y.k <> z.k": 3,
    "g x, g y, g z WHERE x.k < y.k AND y.k < z.k AND x.a <> z.a": 2,
    "g x, g y WHERE x.b = y.a AND NOT EXISTS (SELECT FROM g z WHERE z.a = x.a AND z.b = y.b)": 2,
    "g x WHERE x.a NOT IN (SELECT y.b FROM g y, g z WHERE y.a = z.b)": 1,
}


def random_graph(choose: Choices, modelled: bool, most_worlds: int) -> Table:
    """The table g of edges from a to b, with loops and parallel edges. If `modelled`, some b may be unknown."""
    pairs = choose.some_of([*product(NODES, repeat=2), ("1", "2"), ("2", "1")], choose.between(5, 8))
    rows = [{"k": str(key), "a": a, "b": b} for key, (a, b) in enumerate(pairs)]
    unknown = rows[: choose.between(0, 1) * modelled]
    for row in unknown:
        row["b"] = "NULL"
    group_key = choose.weighted({None: 3, ("a",): 1})
    if max(sum(row["a"] == node for row in rows) for node in NODES) > 4:
        group_key = None
    chances, worlds = random_chances(choose, rows, group_key, most_worlds / len(NODES) ** len(unknown))
    values = [f"({row['k']}, {row['a']}, {row['b']}, {p}, {row['b']})" for row, p in zip(rows, chances, strict=True)]
    statements = (
        "CREATE TABLE g (k int PRIMARY KEY, a int, b int, p_g float8, b_stored int)",
        f"INSERT INTO g VALUES {', '.join(values)}",
    )
    variables = [Variable(Rv("g", (row["k"],)), ("f", "t")) for row in rows]
    variables += [Variable(Rv("g", (row["k"],), "b"), tuple(NODES)) for row in unknown]
    cells = (UncertainColumn("g", "b", tuple(NODES)),) if unknown else ()
    uncertain, worlds = UncertainRows("g", "p_g", group_key), worlds * len(NODES) ** len(unknown)
    return Table("g", ("k", "a", "b"), ("k",), statements, uncertain, cells, tuple(variables), worlds)


@st.composite
def patterns(draw) -> Example:
    choose = Choices(draw)
    modelled = choose.maybe(30)
    made = Models(choose, [random_graph(choose, modelled, 256)])
    if modelled:
        made.add_ties(choose.between(1, 4), zeros=10)
    return Example(made.database(), (_pattern(choose), _pattern(choose)))


def _pattern(choose: Choices) -> str:
    head = choose.weighted({"": 2, "x.a, ": 2, "x.k, ": 2})
    given = f"given => EXISTS (SELECT FROM {choose.weighted(PATTERNS)})" if choose.maybe(12) else ""
    return f"SELECT {head}prob({given}) FROM {choose.weighted(PATTERNS)}"
