"""Real graphs with a probability on each edge. Each has edge(id, src, dst, p), and a certain node(id, degree)."""

import gzip
from functools import partial
from pathlib import Path

from benchmarks.datasets import Dataset, Uncertain, copy_in
from benchmarks.servers import Connection

# A triple that is listed twice keeps its highest confidence. Loops are dropped.
DIRECTED = """
    CREATE TABLE edge AS
    SELECT row_number() OVER (ORDER BY src, dst, relation)::int AS id, src, relation, dst, max(p) AS p
    FROM listed WHERE src <> dst GROUP BY src, dst, relation;
    CREATE TABLE node AS SELECT src AS id, count(*)::int AS degree FROM edge GROUP BY src;
    ALTER TABLE edge ADD PRIMARY KEY (src, dst, relation);
    ALTER TABLE node ADD PRIMARY KEY (id);
    DROP TABLE listed"""

UNDIRECTED = """
    CREATE TABLE link AS SELECT row_number() OVER (ORDER BY a, b)::int AS id, a, b, p FROM listed WHERE a <> b;
    CREATE TABLE node AS SELECT v AS id, count(*)::int AS degree FROM link, unnest(ARRAY[a, b]) AS v GROUP BY v;
    ALTER TABLE link ADD PRIMARY KEY (a, b);
    CREATE INDEX ON link (b);
    ALTER TABLE node ADD PRIMARY KEY (id);
    DROP TABLE listed"""

BOTH_DIRECTIONS = """
    CREATE VIEW edge AS SELECT id, a AS src, b AS dst, p FROM link UNION ALL SELECT id, b, a, p FROM link"""


def knowledge_graph(data: Path, name: str) -> Dataset:
    return Dataset(name, partial(_load_triples, data / "ukge" / name), [Uncertain("edge")])


def protein_network(data: Path, name: str) -> Dataset:
    """An edge is stored once, so that its two directions are one event."""
    return Dataset(name, partial(_load_links, data / "ppi-yeast" / f"{name}.txt"), [Uncertain("link")], BOTH_DIRECTIONS)


def _load_triples(folder: Path, connection: Connection) -> None:
    files = sorted(file for file in folder.iterdir() if file.name.endswith(".tsv.gz"))
    name_type = "int" if (folder / "entity_id.csv").exists() else 'text COLLATE "C"'
    connection.execute(f"CREATE TABLE listed (src {name_type}, relation {name_type}, dst {name_type}, p float8)")
    for file in files:
        copy_in(connection, "listed", [gzip.decompress(file.read_bytes())])
    connection.execute(DIRECTED)


def _load_links(file: Path, connection: Connection) -> None:
    connection.execute('CREATE TABLE listed (a text COLLATE "C", b text COLLATE "C", p float8)')
    copy_in(connection, "listed", [file.read_bytes()])
    connection.execute(UNDIRECTED)
