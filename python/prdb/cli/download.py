"""Downloads the embedded server: conda-forge's PostgreSQL, with PL/Python and its interpreter."""

import os
import shutil
import sys
from pathlib import Path

from prdb.cli.accounts import run
from prdb.cli.console import step
from prdb.cli.postgres import Postgres

PYTHON_VERSION = "3.11"


def ensure_postgres(home: Path, major: int) -> Postgres:
    prefix = home / f"postgresql-{major}"
    complete = prefix / ".complete"
    if not complete.exists():
        # The packages have their prefix written into them, so they cannot be staged elsewhere and then moved.
        shutil.rmtree(prefix, ignore_errors=True)
        channel = os.environ.get("PRDB_CHANNEL") or "conda-forge"
        specs = [f"postgresql {major}.*", f"postgresql-plpython {major}.*", f"python {PYTHON_VERSION}.*"]
        with step(f"Downloading PostgreSQL {major} (about 80 MB, once)"):
            run(
                [sys.executable, "-P", "-m", "prdb.cli.conda", prefix, channel, *specs],
                failure=f"could not download PostgreSQL {major} from {channel}",
                hint="Check the network and the free disk space, then run the command again. HTTPS_PROXY can name a "
                "proxy, and PRDB_CHANNEL a mirror of conda-forge. Or use a PostgreSQL of your own: prdb install",
            )
        complete.touch()
    return Postgres.from_pg_config(prefix / "bin" / "pg_config")
