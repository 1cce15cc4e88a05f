"""A long-lived server on the work tree, for development: python -m tests.dev_server FOLDER

Each run installs the SQL, the hook and the kernels afresh. Other Python code is live: a new connection sees an edit.
"""

from pathlib import Path

import click
import psycopg

from prdb.cli import cluster, databases, embedded
from prdb.cli.console import SetupError
from tests.private_server import PrivateServer


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--pg-config", type=click.Path(path_type=Path), help="Use this PostgreSQL, not the embedded one.")
@click.option("--recreate", is_flag=True, help="Drop the extension first, with all that depends on it.")
@click.option("--stop", is_flag=True, help="Stop the server.")
def main(folder, pg_config, recreate, stop):
    folder.mkdir(parents=True, exist_ok=True)
    server = PrivateServer(folder, pg_config)
    if stop:
        server.cluster.stop()
        return
    server.install(live=True)
    address = cluster.running_at(server.cluster.data) or server.start()
    server.cluster.reload({**embedded.settings(server.postgres), "fsync": "off"}, address)
    try:
        with address.connect("postgres") as connection, connection.transaction():
            if recreate:
                connection.execute("DROP EXTENSION IF EXISTS prdb CASCADE")
            databases.upgrade(connection)
            connection.execute("CREATE EXTENSION IF NOT EXISTS prdb CASCADE")
    except psycopg.Error as error:
        raise SetupError("could not load the SQL", detail=str(error), hint="Mend it, or try --recreate.") from error
    click.echo(f"binaries: {server.postgres.bindir}\n{address.socket_uri('postgres')}")


if __name__ == "__main__":
    main()
