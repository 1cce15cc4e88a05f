"""Markdown tables with their verdicts, and the page that holds them."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

MISSED = "**missed**"
WRONG = "**wrong**"
FAILED = "**failed**"
NOTHING = "-"


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, *cells: str) -> None:
        progress(" | ".join(cells))
        self.rows.append([*cells, *[NOTHING] * (len(self.columns) - len(cells))])

    def markdown(self) -> str:
        rows = [self.columns, ["---"] * len(self.columns), *self.rows]
        lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
        return "\n\n".join([f"**{self.title}**", "\n".join(lines), *self.notes])


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.1f}x" if ratio >= 10 else f"{ratio:.2f}x"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else MISSED}"


def ratio_at_most(ratio: float, limit: float) -> str:
    return f"{times(ratio)} ({verdict(f'≤ {limit:g}x', ratio <= limit)})"


def failure(error: Exception) -> str:
    return f"{FAILED}: {str(error).splitlines()[0]}"


def write_section(page: Path, name: str, text: str) -> None:
    """Replaces what stands between the page's two marks for `name`. A new section goes at the end."""
    start, end = f"<!-- results: {name} -->", f"<!-- end: {name} -->"
    section = f"{start}\n\n{text}\n\n{end}"
    old = page.read_text() if page.exists() else ""
    new, found = re.subn(f"{re.escape(start)}.*?{re.escape(end)}", lambda _: section, old, flags=re.DOTALL)
    page.write_text(new if found else f"{old}\n{section}\n")
