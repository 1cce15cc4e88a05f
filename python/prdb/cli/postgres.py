"""An installed PostgreSQL: its folders, its version, and the interpreter that its PL/Python embeds."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from prdb.cli.accounts import run
from prdb.cli.console import SetupError

SUPPORTED_MAJORS = range(15, 19)
OLDEST_PYTHON = (3, 11)


@dataclass(frozen=True)
class Postgres:
    major: int
    bindir: Path
    sharedir: Path
    pkglibdir: Path
    includedir: Path
    server_includedir: Path

    @classmethod
    def from_pg_config(cls, pg_config: Path) -> "Postgres":
        hint = "Pass --pg-config with the path of your server's pg_config, or use the embedded server: prdb start"
        failure = f'could not run "{pg_config}"'
        options = ["--version", "--bindir", "--sharedir", "--pkglibdir", "--includedir", "--includedir-server"]
        lines = run([pg_config, *options], failure=failure, hint=hint).splitlines()
        version = re.match(r"PostgreSQL (\d+)", lines[0]) if len(lines) == len(options) else None
        if version is None:
            raise SetupError(f'"{pg_config}" does not answer as pg_config does', hint=hint)
        if int(version[1]) not in SUPPORTED_MAJORS:
            raise SetupError(
                f"{lines[0]} is not supported",
                detail=f"prdb needs PostgreSQL {SUPPORTED_MAJORS[0]} to {SUPPORTED_MAJORS[-1]}.",
                hint=hint,
            )
        return cls(int(version[1]), *map(Path, lines[1:]))

    @property
    def extension_folder(self) -> Path:
        return self.sharedir / "extension"

    def environment(self) -> dict[str, str]:
        """For the server and its interpreter. PL/Python takes its standard library from the first python3 on PATH."""
        return {"PATH": f"{self.bindir}{os.pathsep}{os.defpath}", "LANG": "C.UTF-8"}

    def python_version(self) -> str:
        """The version of Python that PL/Python is linked with, such as "3.11"."""
        plpython = self.pkglibdir / "plpython3.so"
        if not plpython.exists() or not (self.extension_folder / "plpython3u.control").exists():
            raise SetupError(
                f'the PostgreSQL {self.major} in "{self.bindir}" has no PL/Python',
                hint=f"Install it (Debian and Ubuntu: apt install postgresql-plpython3-{self.major}; "
                f"Red Hat: dnf install postgresql{self.major}-plpython3), or use the embedded server: prdb start",
            )
        linked = re.search(rb"libpython3\.(\d+)", plpython.read_bytes())
        if linked is None or (3, int(linked[1])) < OLDEST_PYTHON:
            raise SetupError(
                f'"{plpython}" is not linked with Python {OLDEST_PYTHON[0]}.{OLDEST_PYTHON[1]} or later',
                hint="Use a PostgreSQL built with a newer Python, or the embedded server: prdb start",
            )
        return f"3.{int(linked[1])}"

    def python(self) -> Path:
        """An interpreter of the version that PL/Python embeds, which need not be the one that runs this code."""
        name = f"python{self.python_version()}"
        found = shutil.which(name, path=os.pathsep.join([self.environment()["PATH"], *os.get_exec_path()]))
        if found is None:
            raise SetupError(
                f'could not find "{name}", the interpreter that matches the server\'s PL/Python',
                hint=f"Install it (Debian and Ubuntu: apt install {name}), or put its folder on PATH.",
            )
        return Path(found)
