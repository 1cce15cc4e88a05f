"""Installs prdb into a PostgreSQL. Each part that is already up to date is left alone."""

import os

from prdb.cli import files, hook, library, scripts, sources
from prdb.cli.accounts import Account
from prdb.cli.console import SetupError
from prdb.cli.postgres import Postgres


def install(postgres: Postgres, account: Account) -> SetupError | None:
    """Install all but the compiled kernels. The hook is optional: what kept it out is returned, not raised."""
    postgres.python()  # refuses a server without PL/Python before anything is written
    for folder in postgres.pkglibdir, postgres.extension_folder:
        if not os.access(folder, os.W_OK):
            raise SetupError(
                f'no permission to write to "{folder}"',
                hint='Run the command as root: sudo "$(command -v prdb)" install. Or use the embedded server: '
                "prdb start",
            )
    folder = library.location(postgres)
    folder.mkdir(parents=True, exist_ok=True)
    with files.locked(folder / "install.lock"):
        library.ensure_packages(postgres, folder / "packages")
        library.ensure_package(postgres, account)
        # Only now, so that no script ever points at a library that is not there.
        write_scripts(postgres)
        try:
            _ensure_hook(postgres)
        except SetupError as obstacle:
            return obstacle
    return None


def write_scripts(postgres: Postgres) -> None:
    for name, text in scripts.extension_files(library.location(postgres)).items():
        if not files.holds(postgres.extension_folder / name, text):
            files.write(postgres.extension_folder / name, text)


def describe_missing_hook(obstacle: SetupError) -> str:
    return (
        f"The parser hook was not compiled: {obstacle.message}\n"
        "Without it, queries with prob() run through prdb.rewrite, prdb.query and prdb.create_view."
    )


def _ensure_hook(postgres: Postgres) -> None:
    # Beside the versions, not in one of them: they all share the hook.
    stamp = library.location(postgres).parent / "hook-fingerprint"
    wanted = sources.fingerprint([sources.HOOK_SOURCE])
    if not (hook.path(postgres).exists() and files.holds(stamp, wanted)):
        hook.build(postgres)
        files.write(stamp, wanted)
