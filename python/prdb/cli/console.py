"""What the commands say while they work, and when they fail. It all goes to stderr; stdout is for results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


class SetupError(click.ClickException):
    """A failure that the user can mend: what went wrong, and the way out."""

    def __init__(self, message: str, *, hint: str, detail: str = "") -> None:
        parts = [message, f"DETAIL: {detail.strip()}" if detail.strip() else "", f"HINT: {hint}"]
        super().__init__("\n".join(filter(None, parts)))


def note(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    """Announce a long step, with a running clock on a terminal."""
    console = Console(stderr=True)
    started = time.monotonic()
    if console.is_terminal:
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True) as progress:
            progress.add_task(title)
            yield
    else:
        note(f"{title} ...")
        yield
    note(f"{title}: {time.monotonic() - started:.1f} s")
