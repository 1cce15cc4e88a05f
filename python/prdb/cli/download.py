"""Downloads the embedded server: conda-forge's PostgreSQL, with PL/Python and its interpreter."""

import asyncio
import os
import shutil
from pathlib import Path

from prdb.cli.console import SetupError, step
from prdb.cli.postgres import Postgres

PYTHON_VERSION = "3.11"


def ensure_postgres(home: Path, major: int) -> Postgres:
    prefix = home / f"postgresql-{major}"
    complete = prefix / ".complete"
    if not complete.exists():
        # The packages have their prefix written into them, so they cannot be staged elsewhere and then moved.
        shutil.rmtree(prefix, ignore_errors=True)
        with step(f"Downloading PostgreSQL {major} (about 80 MB, once)"):
            try:
                asyncio.run(_install(prefix, major))
            except Exception as error:  # rattler's exceptions have no base class of their own
                raise SetupError(
                    f"could not download PostgreSQL {major} from conda-forge",
                    detail=str(error),
                    hint="Check the network and the free disk space, then run the command again. HTTPS_PROXY can name "
                    "a proxy, and PRDB_CHANNEL a mirror of conda-forge. Or install prdb into a PostgreSQL of your own: prdb install",
                ) from error
        complete.touch()
    return Postgres.from_pg_config(prefix / "bin" / "pg_config")


async def _install(prefix: Path, major: int) -> None:
    import rattler  # slow to import, and needed once

    channel = os.environ.get("PRDB_CHANNEL") or "conda-forge"
    specs = [f"postgresql {major}.*", f"postgresql-plpython {major}.*", f"python {PYTHON_VERSION}.*"]
    records = await rattler.solve([channel], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
