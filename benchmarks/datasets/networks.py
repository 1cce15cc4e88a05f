"""Public graphical models, stored as `prdb load` stores them."""

import math
import random
from graphlib import TopologicalSorter
from pathlib import Path

from psycopg import sql

from benchmarks.checks import Answers
from benchmarks.report import progress
from benchmarks.servers import Connection, has_factors
from prdb.cli.load import store
from prdb.model.network import Evidence, Network

OBSERVED_SHARE = 10


def stored_once(db: Connection, schema: str, name: str, network: Network, evidence: Evidence) -> str:
    """The SQL name of the model's table, which an earlier run may have left."""
    table = sql.Identifier(schema, name).as_string(db)
    if not has_factors(db, table):
        progress(f"loading {name}")
        db.execute(sql.SQL("CREATE SCHEMA IF NOT EXISTS {}").format(sql.Identifier(schema)))
        db.execute(f"DROP TABLE IF EXISTS {table}")
        store(db, table, network, evidence)
    return table


def marginals_query(table: str, marker: str = "prob()") -> str:
    return f"SELECT variable, value, prdb.{marker} FROM {table}"


def sampled_evidence(network: Network) -> Evidence:
    """One seeded draw from a Bayesian network, seen at random leaves, up to a tenth of all variables."""
    chance = random.Random(0)
    parents = {table.scope[-1]: table.scope[:-1] for table in network.tables}
    weights = {table.scope[-1]: table.weights for table in network.tables}
    world: Evidence = {}
    for child in TopologicalSorter(parents).static_order():
        row, size = 0, len(network.variables[child].values)
        for parent in parents[child]:
            row = row * len(network.variables[parent].values) + world[parent]
        [world[child]] = chance.choices(range(size), weights[child][row * size : (row + 1) * size])
    leaves = sorted(set(parents).difference(*parents.values()))
    count = min(len(leaves), -(-len(parents) // OBSERVED_SHARE))
    return {leaf: world[leaf] for leaf in chance.sample(leaves, count)}


def published_marginals(path: Path) -> Answers:
    """A .MAR file: a title, the number of variables, then each one's number of values and their probabilities."""
    words = iter(path.read_text().split()[1:])
    return {
        (str(variable), str(value)): float(next(words))
        for variable in range(int(next(words)))
        for value in range(int(next(words)))
    }


def half_unit(published: float) -> float:
    """How far rounding to six significant digits can have moved a probability, with room for our own last digits."""
    if published == 0:
        return 0
    exponent = min(math.floor(math.log10(published)), -1)
    return 0.5 * 10.0 ** (exponent - 5) + 1e-9 * published
