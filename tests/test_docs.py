"""Runs the ```sql blocks of each page, in order, in one psql session on a new database.

A ```text block right after one is its output. The "(N rows)" footers may be left out, and a line "..." stands for any
lines. An error fails the test unless the page shows it. SQL that should not run is fenced as ```pgsql.
"""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])

EXAMPLE = re.compile(r"^( *)```sql\n(?P<sql>.*?)^\1```\n(?:\s*^\1```text\n(?P<shown>.*?)^\1```$)?", re.M | re.S)
END_OF_BLOCK = "-- end of block --"


def significant_lines(output, indent=""):
    lines = (line.removeprefix(indent).rstrip() for line in output.splitlines())
    return [line for line in lines if line and not re.fullmatch(r"\(\d+ rows?\)", line)]


def agrees(shown, printed):
    pattern = "".join(r"(?:.*\n)*" if line.strip() == "..." else re.escape(line) + r"\n" for line in shown)
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in printed)) is not None


def faults(page, bindir, conninfo):
    examples = list(EXAMPLE.finditer(page))
    script = "".join(f"{example['sql']};\n\\echo '{END_OF_BLOCK}'\n" for example in examples)
    psql = [bindir / "psql", "--no-psqlrc", "--quiet", "--set=SHOW_CONTEXT=never", conninfo]
    session = subprocess.run(psql, input=script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    *outputs, rest = session.stdout.split(f"{END_OF_BLOCK}\n")
    found = [] if len(outputs) == len(examples) else [f"psql stopped after {len(outputs)} blocks:\n{rest}"]
    for example, output in zip(examples, outputs, strict=False):
        printed = significant_lines(output)
        shown = significant_lines(example["shown"] or "...", example[1])
        hidden = [line for line in printed if re.match(r"(ERROR|FATAL|invalid command)\b", line) and line not in shown]
        if hidden or not agrees(shown, printed):
            line = page.count("\n", 0, example.start()) + 1
            found.append(f"line {line}:\n{example['sql']}printed:\n{output}shown:\n{example['shown'] or ''}")
    return found


@pytest.mark.parametrize("path", [p for p in PAGES if "```sql" in p.read_text()], ids=lambda path: path.name)
def test_page_shows_what_psql_prints(path, bindir, conninfo):
    found = faults(path.read_text(), bindir, conninfo)
    assert not found, "\n\n".join(found)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("sql", "shown", "is_right"),
    [
        ("SELECT 1 AS a;", " a\n---\n 1", True),
        ("SELECT 1 AS a;", " a\n---\n 2", False),
        ("SELECT 1 AS a UNION ALL SELECT 2", " a\n---\n 1", False),
        ("SELECT 1 AS a UNION ALL SELECT 2", " a\n...\n 2\n(2 rows)", True),
        ("SELECT 1 / 0;", "ERROR:  division by zero", True),
        ("SELECT 1 / 0;", "...", False),
        ("SELECT 1 / 0;", None, False),
        ("SELECT 'unfinished", None, False),
    ],
)
def test_wrong_pages_are_caught(sql, shown, is_right, bindir, conninfo):
    page = f"```sql\n{sql}\n```\n" + (f"\n```text\n{shown}\n```\n" if shown else "")
    assert (faults(page, bindir, conninfo) == []) == is_right
