"""r(x), s(x, y), t(y): the simplest join with no safe plan, with random pairs in s."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.checks import any_of
from benchmarks.datasets import Dataset, Uncertain, copy_in
from benchmarks.query import Query
from benchmarks.servers import Connection

JOIN = "r JOIN s USING (x) JOIN t USING (y)"
SPARSE_DEGREE = 5

# Janson's inequality below, and Harris's above. Two results depend on each other if they share an x or a y.
LOOSE_BOUNDS = f"""
    WITH result AS (SELECT x, y, r.p AS px, t.p AS py, r.p * s.p * t.p AS p FROM {JOIN}),
    pair AS (SELECT (sum(p) ^ 2 - sum(p ^ 2)) / 2 / px AS p FROM result GROUP BY x, px
             UNION ALL SELECT (sum(p) ^ 2 - sum(p ^ 2)) / 2 / py FROM result GROUP BY y, py)
    SELECT 1 - exp(least((SELECT sum(p) FROM pair) - sum(p), 0)), {any_of("p")} FROM result"""


@dataclass(frozen=True)
class Bipartite:
    """Probabilities are uniform, and scaled so that the answer would be `aim` if results were independent."""

    rows: int  # of s
    side: int  # the rows of r, and of t
    aim: float = 0.5
    likely_pairs: bool = False  # s keeps probabilities from 0.5 to 1, so that results depend on each other strongly

    @property
    def is_sparse(self) -> bool:
        return self.rows <= SPARSE_DEGREE * self.side

    @property
    def name(self) -> str:
        shape = "sparse" if self.is_sparse else "dense, likely pairs" if self.likely_pairs else "dense"
        return f"{shape}, {self.rows:,} rows, {self.side:,} a side, aim {self.aim:g}"

    @property
    def query(self) -> Query:
        return Query(self.name, "", JOIN)

    @property
    def dataset(self) -> Dataset:
        schema = f"rst_{self.rows}_{self.side}_{round(100 * self.aim)}{'_likely' if self.likely_pairs else ''}"
        return Dataset(schema, self._load, [Uncertain(table) for table in "rst"])

    def _load(self, connection: Connection) -> None:
        random = np.random.default_rng(0)
        x, y = np.divmod(np.sort(random.choice(self.side**2, self.rows, replace=False)), self.side)
        r, t = random.random((2, self.side))
        s = random.uniform(0.5 if self.likely_pairs else 0, 1, self.rows)
        scale = -math.log1p(-self.aim) / (r[x] * s * t[y]).sum()
        each = scale ** (1 / 2 if self.likely_pairs else 1 / 3)
        tables = {
            "r": (np.arange(self.side), r * each),
            "s": (x, y, s if self.likely_pairs else s * each),
            "t": (np.arange(self.side), t * each),
        }
        connection.execute("""
            CREATE TABLE r (x int PRIMARY KEY, p float8 NOT NULL);
            CREATE TABLE s (x int, y int, p float8 NOT NULL, PRIMARY KEY (x, y));
            CREATE TABLE t (y int PRIMARY KEY, p float8 NOT NULL)""")
        for table, columns in tables.items():
            rows = zip(*(column.tolist() for column in columns), strict=True)
            copy_in(connection, table, ["".join("\t".join(map(str, row)) + "\n" for row in rows).encode()])


def sparse(rows: int, aim: float = 0.5) -> Bipartite:
    return Bipartite(rows, rows // SPARSE_DEGREE, aim)
