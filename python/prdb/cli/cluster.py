"""A PostgreSQL data folder and its server, reachable only by their owner.

The socket lies in a folder that only the server's account can enter, so it asks for no password. TCP always does.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
from psycopg.rows import TupleRow

from prdb.cli import files
from prdb.cli.accounts import Account, last_lines, run
from prdb.cli.console import SetupError
from prdb.cli.postgres import Postgres

SUPERUSER = "postgres"
SEARCH_PATH = '"$user", public, prdb'

_LOOPBACK = "127.0.0.1"
_SOCKET_PORT = 5432  # without TCP, only a part of the socket's name
_LONGEST_SOCKET_FOLDER = 107 - len("/.s.PGSQL.65535")
_SOCKET_FOLDER_PREFIX = "/tmp/prdb-socket-"
_SETTINGS_FILE = "prdb.conf"
_PASSWORD_FILE = "prdb.password"


@dataclass(frozen=True)
class Address:
    socket_folder: Path
    port: int
    listens_on_tcp: bool

    def socket_uri(self, database: str) -> str:
        parameters = f"host={quote(str(self.socket_folder))}&port={self.port}&user={SUPERUSER}"
        return f"postgresql:///{quote(database, safe='')}?{parameters}"

    def environment(self, database: str) -> dict[str, str]:
        """The variables that point libpq here, and that a program's own arguments override."""
        return {
            "PGHOST": str(self.socket_folder),
            "PGPORT": str(self.port),
            "PGUSER": SUPERUSER,
            "PGDATABASE": database,
        }

    def connect(self, database: str) -> psycopg.Connection[TupleRow]:
        return psycopg.connect(self.socket_uri(database), autocommit=True)


@dataclass(frozen=True)
class Cluster:
    postgres: Postgres
    data: Path
    account: Account

    @property
    def log(self) -> Path:
        return self.data / "server.log"

    def create(self, *, durable: bool = True) -> None:
        """Make the data folder, which must be empty or missing."""
        self.data.mkdir(parents=True, exist_ok=True)
        self.data.chmod(0o700)
        self.account.own(self.data)
        options = ["--username", SUPERUSER, "--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8"]
        options += ["--locale=C", "--lc-ctype=C.UTF-8", *([] if durable else ["--no-sync"])]
        self._run("initdb", *options, failure=f'could not create a database cluster in "{self.data}"')
        # The include comes first, so that whatever the user sets in postgresql.conf wins.
        self.write("postgresql.conf", f"include '{_SETTINGS_FILE}'\n\n{self._initial_settings()}")
        self.write(_PASSWORD_FILE, secrets.token_urlsafe(24))

    def start(self, settings: Mapping[str, str], port: int | None = None) -> Address:
        """Start the server, on its socket and, if a port is given, on that port of the loopback interface."""
        address = Address(self._new_socket_folder(), port or _SOCKET_PORT, port is not None)
        self._configure(settings, address)
        logged = self.log.stat().st_size if self.log.exists() else 0
        try:
            self._run("pg_ctl", "start", "--timeout=600", "--log", self.log.name, failure="could not start the server")
        except SetupError as error:
            if address.socket_folder != self.data:
                shutil.rmtree(address.socket_folder)
            if not self.log.exists():
                raise
            with self.log.open(errors="replace") as log:
                log.seek(logged)
                detail = last_lines(log.read())
            hint = "Choose another port with --port." if "could not bind" in detail else f'See "{self.log}".'
            raise SetupError("could not start the server", detail=detail, hint=hint) from error
        # Not `address`: the user's own settings may have moved the server.
        running = running_at(self.data)
        if running is None:
            raise SetupError("the server stopped as soon as it had started", hint=f'See "{self.log}".')
        return running

    def reload(self, settings: Mapping[str, str], address: Address) -> None:
        self._configure(settings, address)
        self._run("pg_ctl", "reload", failure="could not reload the server's settings")

    def stop(self, mode: str = "fast") -> None:
        address = running_at(self.data)
        if address is not None:
            self._run("pg_ctl", "stop", "--timeout=600", f"--mode={mode}", failure="could not stop the server")
            if address.socket_folder.match(f"{_SOCKET_FOLDER_PREFIX}*") and address.socket_folder != self.data:
                address.socket_folder.rmdir()

    def uri(self, address: Address, database: str) -> str:
        if address.listens_on_tcp:
            return f"postgresql://{SUPERUSER}:{self.password()}@{_LOOPBACK}:{address.port}/{database}"
        return address.socket_uri(database)

    def password(self) -> str:
        return (self.data / _PASSWORD_FILE).read_text(encoding="utf-8")

    def write(self, name: str, text: str) -> None:
        with files.staged(self.data / name) as path:
            path.write_text(text, encoding="utf-8")
            path.chmod(0o600)
            self.account.own(path)

    def _configure(self, settings: Mapping[str, str], address: Address) -> None:
        fixed = {
            "listen_addresses": _LOOPBACK if address.listens_on_tcp else "",
            "port": str(address.port),
            "unix_socket_directories": '"' + str(address.socket_folder).replace('"', '""') + '"',
            "unix_socket_permissions": "0700",
            "search_path": SEARCH_PATH,
        }
        lines = [f"{name} = {_quoted(value)}\n" for name, value in {**fixed, **settings}.items()]
        self.write(_SETTINGS_FILE, "".join(["# Written at each start. Override it in postgresql.conf.\n", *lines]))

    def _initial_settings(self) -> str:
        """What initdb wrote, less the memory and log sizes: they are fitted to the machine at each start."""
        lines = (self.data / "postgresql.conf").read_text(encoding="utf-8").splitlines(keepends=True)
        return "".join(f"#{line}" if line.startswith(("shared_buffers", "max_wal_size")) else line for line in lines)

    def _new_socket_folder(self) -> Path:
        # A socket's path has a limit, and libpq would take a comma for the start of another host.
        if len(os.fsencode(self.data)) <= _LONGEST_SOCKET_FOLDER and "," not in str(self.data):
            return self.data
        folder = Path(tempfile.mkdtemp(prefix=_SOCKET_FOLDER_PREFIX))
        self.account.own(folder)
        return folder

    def _run(self, program: str, *arguments: str, failure: str) -> None:
        # pg_ctl puts its path arguments into a shell command. The environment and the working folder stay text.
        environment = {**self.postgres.environment(), "PGDATA": str(self.data), "HOME": str(self.data)}
        options = {**self.account.process_options(environment), "cwd": self.data}
        hint = "Mend what the detail reports, then run the command again."
        run([self.postgres.bindir / program, *arguments], failure=failure, hint=hint, **options)


def is_ours(data: Path) -> bool:
    return (data / _PASSWORD_FILE).exists()


def running_at(data: Path) -> Address | None:
    """Where the server of a data folder listens, if it runs. A crash or a copy leaves a pid file that lies."""
    try:
        lines = (data / "postmaster.pid").read_text(encoding="utf-8").split("\n")
        pid, served, _, port, socket_folder, host, *_ = lines
        process = psutil.Process(int(pid))
        alive = process.name() == "postgres" and process.status() != psutil.STATUS_ZOMBIE
        alive = alive and process.uids().real == data.stat().st_uid and data.samefile(served)
    except (FileNotFoundError, ValueError, psutil.NoSuchProcess):
        return None
    return Address(Path(socket_folder), int(port), bool(host.strip())) if alive else None


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
