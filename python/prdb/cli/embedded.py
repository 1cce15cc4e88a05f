"""The embedded server."""

import os
from pathlib import Path

import platformdirs
import psutil
import psycopg
from psycopg.rows import TupleRow

from prdb.cli import scripts
from prdb.cli.accounts import is_root

MAJOR = 18


def home() -> Path:
    """Where the embedded server's programs and default data live. Root's own home is closed to the server's account."""
    default = Path("/var/lib/prdb") if is_root() else platformdirs.user_data_path("prdb")
    return Path(os.environ.get("PRDB_HOME") or default).expanduser().resolve()


def analytics_settings() -> dict[str, str]:
    """Settings for a few large queries at a time, on a machine that also does other work."""
    megabytes = psutil.virtual_memory().total >> 20
    cores = len(os.sched_getaffinity(0))
    return {
        "shared_buffers": f"{min(megabytes // 8, 4096)}MB",
        "effective_cache_size": f"{megabytes // 2}MB",
        "work_mem": f"{max(4, min(megabytes // 128, 256))}MB",
        "maintenance_work_mem": f"{max(64, min(megabytes // 32, 1024))}MB",
        "max_wal_size": "4GB",
        "random_page_cost": "1.1",
        "max_parallel_workers_per_gather": str(min(cores, 8)),
    }


def create_or_upgrade_extension(connection: psycopg.Connection[TupleRow]) -> None:
    """Bring a database to the installed scripts, also if they have changed under one version number."""
    with connection.transaction():
        if connection.execute("SELECT FROM pg_extension WHERE extname = 'prdb'").fetchone() is None:
            connection.execute("CREATE EXTENSION prdb CASCADE")
        else:
            connection.execute(f"ALTER EXTENSION prdb UPDATE TO '{scripts.RELOAD_VERSION}'")
            connection.execute("ALTER EXTENSION prdb UPDATE")
