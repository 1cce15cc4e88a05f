"""What a suite is given: the options, and the servers with their data."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.datasets import Dataset, Uncertain, load_once
from benchmarks.provsql import ProvSQL
from benchmarks.servers import Connection, connect, value


@dataclass
class Bench:
    conninfo: str
    db: Connection
    peer: ProvSQL | None
    data: Path | None
    scales: list[float]
    peer_scale: float
    patterns: list[str]  # a row is measured if its name contains one of these
    page: Path | None = None  # where the tables go; plots go beside it

    def wants(self, name: str) -> bool:
        return any(pattern in name for pattern in self.patterns)

    def load(self, dataset: Dataset) -> None:
        """Makes the dataset the current one on our server."""
        load_once(self.db, dataset)
        for uncertain in dataset.uncertain:  # not part of the loading, so that the data outlive the extension
            declared = "SELECT count(*) FROM prdb.declaration WHERE tbl = %s::regclass"
            if not value(self.db, declared, uncertain.table):
                declare(self.db, uncertain)

    def use(self, dataset: Dataset, scale: float = 0) -> ProvSQL | None:
        """The same on both servers. Returns the peer, if it takes part at this scale."""
        self.load(dataset)
        if not self.peer or scale > self.peer_scale:
            return None
        self.peer.use(dataset)
        return self.peer

    def new_connection(self, dataset: Dataset) -> Connection:
        return connect(self.conninfo, search_path=dataset.schema)


def declare(connection: Connection, uncertain: Uncertain) -> None:
    group = [uncertain.exclusive_by] if uncertain.exclusive_by else None
    connection.execute("SELECT prdb.uncertain_rows(%s, prob => 'p', exclusive_by => %s)", [uncertain.table, group])
