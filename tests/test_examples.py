import re
import subprocess

import pytest
from psycopg.conninfo import make_conninfo

from prdb.cli import demo

# Worked out from the scores in data.sql.
ANSWERS = [
    # shops online
    ("Raj Patel", 0.95),
    ("Ann Meyer", 1 - 0.4 * 0.5),
    ("Anne Meier", 1 - 0.7 * 0.8),
    ("Li Wei", 0.15),
    # is new
    ("zoe", 1),
    ("lee", 1 - 0.15),
    ("ann88", 1 - 0.5 - 0.2),
    ("ameyer", 1 - 0.6 - 0.3),
    ("rpatel", 1 - 0.95),
    # same person
    ("ameyer", 0.6 * 0.5 + 0.3 * 0.2),
    # may contact: either ann88 is hers and has not opted out, or it is not hers and ameyer is
    ("Raj Patel", 0.95 * 0.9),
    ("Ann Meyer", 0.5 * 0.3 + 0.5 * 0.6),
    ("Anne Meier", 0.2 * 0.3 + 0.8 * 0.3),
    ("Li Wei", 0.15),
]


@pytest.mark.parametrize("hook", [True, False])
def test_duplicate_customers(bindir, conninfo, hook):
    target = conninfo if hook else make_conninfo(conninfo, options="-c session_preload_libraries=")
    psql = [bindir / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", target]
    output = subprocess.check_output(psql, input=demo.psql_script(hook), text=True)
    rows = re.findall(r"(?m)^ (\w[\w ]*?) +\|(?:.*\|)? +([\d.]+)$", output)
    assert [(name, float(p)) for name, p in rows] == [(name, pytest.approx(p)) for name, p in ANSWERS]
    assert re.findall(r"route: (\w+)", output) == ["safe", "lineage"]
    assert re.search(r"(?m)^ +lineage *\n-+\n.*opt_outs.*ann88", output)
