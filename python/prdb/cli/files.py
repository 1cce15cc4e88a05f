"""Writing files that a running server may be reading."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from prdb.cli.console import step


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a free path beside the target. What is made there replaces the target, unless the block fails."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}-", dir=target.parent))
    try:
        yield scratch / "new"
        if target.is_dir() and not target.is_symlink():
            target.rename(scratch / "old")
        (scratch / "new").replace(target)
    finally:
        shutil.rmtree(scratch)


def write(target: Path, text: str) -> None:
    with staged(target) as path:
        path.write_text(text, encoding="utf-8")


def holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text(encoding="utf-8") == text


@contextmanager
def locked(path: Path, waiting: str = "Waiting for another prdb command") -> Iterator[None]:
    lock = FileLock(path, mode=0o600)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        with step(waiting):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def readable_by_all() -> Iterator[None]:
    """The server may run under another account than the installer, whose umask must not lock it out."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)
