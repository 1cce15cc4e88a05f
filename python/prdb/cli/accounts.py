"""Operating system accounts, and running programs under them."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prdb.cli.console import SetupError, note

# Not "nobody" or "postgres": other programs run as those, and could then reach the data.
EMBEDDED_ACCOUNT = "prdb-server"

Command = Sequence[str | Path]


def is_root() -> bool:
    return os.geteuid() == 0


def run(command: Command, *, failure: str, hint: str, **options: Any) -> str:
    """Run a program and return its output. If it fails, the end of its output becomes the error's detail."""
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", **options
        )
    except OSError as error:
        raise SetupError(failure, detail=str(error), hint=hint) from error
    if result.returncode != 0:
        raise SetupError(failure, detail=last_lines(result.stderr or result.stdout), hint=hint)
    return str(result.stdout)


def last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-12:])


@dataclass(frozen=True)
class Account:
    """The account that a server runs as."""

    name: str
    uid: int
    gid: int

    @classmethod
    def named(cls, name: str) -> "Account":
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            raise SetupError(
                f'there is no account "{name}"', hint="Name the account that PostgreSQL runs as with --server-user."
            ) from None
        return cls(name, entry.pw_uid, entry.pw_gid)

    @classmethod
    def current(cls) -> "Account":
        try:
            return cls(pwd.getpwuid(os.geteuid()).pw_name, os.geteuid(), os.getegid())
        except KeyError:
            raise SetupError(
                f"user ID {os.geteuid()} has no name", hint="PostgreSQL needs one: add the user to /etc/passwd."
            ) from None

    @classmethod
    def for_embedded_server(cls) -> "Account":
        """The current user. PostgreSQL refuses root, so root gets a locked system account, made at first use."""
        if not is_root():
            return cls.current()
        if all(entry.pw_name != EMBEDDED_ACCOUNT for entry in pwd.getpwall()):
            note(f'PostgreSQL does not run as root: adding the system account "{EMBEDDED_ACCOUNT}" for it')
            useradd = shutil.which("useradd") or "/usr/sbin/useradd"
            options = ["--system", "--user-group", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin"]
            run(
                [useradd, *options, EMBEDDED_ACCOUNT],
                failure=f'could not add the account "{EMBEDDED_ACCOUNT}"',
                hint="Add it yourself, or run prdb as an ordinary user.",
            )
        return cls.named(EMBEDDED_ACCOUNT)

    def process_options(self, environment: Mapping[str, str]) -> dict[str, Any]:
        """Arguments for `subprocess` that run a program as this account, with only the given environment."""
        options: dict[str, Any] = {"env": dict(environment), "cwd": "/"}
        if self.uid != os.geteuid():
            options.update(user=self.uid, group=self.gid, extra_groups=[])
        return options

    def own(self, path: Path) -> None:
        if self.uid != os.geteuid():
            os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def can_enter(self, folder: Path) -> bool:
        return subprocess.run(["test", "-x", folder], **self.process_options({"PATH": os.defpath})).returncode == 0
