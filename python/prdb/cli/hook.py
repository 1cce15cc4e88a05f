"""Compiles the parser hook, the one optional part of prdb."""

import os
import shlex
import shutil
from pathlib import Path

from prdb.cli import files, sources
from prdb.cli.accounts import run
from prdb.cli.console import SetupError
from prdb.cli.postgres import Postgres

NAME = "prdb_hook"

# The last three are flags that PostgreSQL's headers count on.
_FLAGS = ["-shared", "-fPIC", "-O2", "-Wall", "-D_GNU_SOURCE", "-fno-strict-aliasing", "-fwrapv"]


def path(postgres: Postgres) -> Path:
    return postgres.pkglibdir / f"{NAME}.so"


def build(postgres: Postgres) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if shutil.which(compiler[0]) is None:
        raise SetupError(
            f'there is no C compiler "{compiler[0]}"',
            hint="Install one (Debian and Ubuntu: apt install gcc libc6-dev) or set CC, then run this command again.",
        )
    if not (postgres.server_includedir / "postgres.h").exists():
        raise SetupError(
            f'the server\'s headers are not in "{postgres.server_includedir}"',
            hint=f"Install them (Debian and Ubuntu: apt install postgresql-server-dev-{postgres.major}), "
            "then run this command again.",
        )
    with files.staged(path(postgres)) as output:
        # conda-forge's headers include this file, which glibc has dropped. The system's own comes first if it exists.
        (output.parent / "xlocale.h").touch()
        includes = [f"-I{postgres.server_includedir}", f"-idirafter{postgres.includedir}", f"-idirafter{output.parent}"]
        run(
            [*compiler, *_FLAGS, *includes, sources.HOOK_SOURCE, "-o", output],
            failure="the compiler failed",
            hint="Mend what it reports, then run this command again.",
        )
