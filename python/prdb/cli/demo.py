"""Runs the example in a scratch database, and prints each statement above its answer."""

import os
import re
import shlex
import subprocess

import click

from prdb.cli import databases, sources
from prdb.cli.console import SetupError
from prdb.cli.embedded import Server

EXAMPLE = sources.ROOT / "examples" / "duplicate_customers"

_MARKER = re.compile(r"\b(prob|lineage)\(")


def run(server: Server) -> None:
    database = f"prdb_demo_{os.getpid()}"
    try:
        databases.ensure(server.address, database)
        psql = [str(server.psql), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--pset=pager=off", "--file=-"]
        environment = {**os.environ, **server.address.environment(database)}
        if subprocess.run(psql, input=psql_script(server.has_hook).encode(), env=environment).returncode != 0:
            raise SetupError("the demo failed", hint=f'See the error above, and "{server.cluster.log}".')
    finally:
        databases.drop(server.address, database)
    click.echo("The server is still running. To load these tables and ask your own questions:")
    click.echo(f"  prdb shell -f {shlex.quote(str(EXAMPLE / 'data.sql'))} && prdb shell")
    click.echo("To stop it:\n  prdb stop")


def psql_script(has_hook: bool) -> str:
    """The example is paragraphs, each a comment and then SQL."""
    lines = []
    for name in "data.sql", "questions.sql":
        for paragraph in (EXAMPLE / name).read_text(encoding="utf-8").strip().split("\n\n"):
            typed = paragraph if has_hook else _without_hook(paragraph)
            lines += [*map(_echo, typed.splitlines()), r"\echo", typed]
    return "\n".join([*lines, ""])


def _without_hook(paragraph: str) -> str:
    comment = [line for line in paragraph.splitlines() if line.startswith("--")]
    query = "\n".join(paragraph.splitlines()[len(comment) :])
    if not _MARKER.search(query) or "$$" in query:  # in dollar quotes, it is already a function's argument
        return paragraph
    return "\n".join([*comment, "SELECT prdb.rewrite($$", query.removesuffix(";"), r"$$) \gexec"])


def _echo(line: str) -> str:
    return r"\echo '" + line.replace("\\", "\\\\").replace("'", "''") + "'"
