"""The commands are tested as users get them: from a wheel, outside the checkout, with a home of their own."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from prdb.cli import sources


class Command:
    def __init__(self, program, home):
        self.program = program
        self.home = home

    def attempt(self, *arguments, **environment):
        environment = {**os.environ, "PRDB_HOME": str(self.home), **environment}
        # A strict umask must not lock the server's account out of what is installed.
        options = {"env": environment, "cwd": "/", "umask": 0o077, "capture_output": True, "text": True}
        return subprocess.run([self.program, *map(str, arguments)], stdin=subprocess.DEVNULL, **options)

    def __call__(self, *arguments, **environment):
        result = self.attempt(*arguments, **environment)
        assert result.returncode == 0, result.stderr
        return result

    def refusal(self, *arguments, **environment):
        result = self.attempt(*arguments, **environment)
        assert result.returncode == 1, result.stderr
        assert "HINT: " in result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr


def open_folder():
    """Unlike pytest's own, a folder that the server's account can enter."""
    with tempfile.TemporaryDirectory(prefix="prdb-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


folder = pytest.fixture(open_folder, name="folder")
session_folder = pytest.fixture(open_folder, name="session_folder", scope="session")


@pytest.fixture(scope="session")
def prdb(session_folder):
    environment = session_folder / "venv"
    venv.create(environment, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", session_folder, sources.ROOT], check=True)
    (wheel,) = session_folder.glob("*.whl")
    subprocess.run([*pip, "--python", environment / "bin" / "python", "install", "--no-deps", wheel], check=True)
    # The dependencies are borrowed. The checkout is not: Python reads no .pth file in a folder that one has added.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    command = Command(environment / "bin" / "prdb", session_folder / "home")
    yield command
    command("stop")


@pytest.fixture
def data(prdb, folder):
    """A place for a data folder, whose server is stopped after the test."""
    path = folder / "data"
    yield path
    prdb("stop", "--data", path)
