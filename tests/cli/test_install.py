"""`prdb install`, into a linked copy of the PostgreSQL under test."""

import pytest

from prdb import __version__
from prdb.cli import library
from prdb.cli.cluster import Cluster
from tests.private_server import linked_copy

pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture
def postgres(server, folder):
    return linked_copy(server.base, folder / "postgresql")


@pytest.fixture
def install(postgres, server):
    return ["install", "--pg-config", postgres.bindir / "pg_config", "--server-user", server.account.name]


def test_install_without_and_then_with_a_compiler(prdb, install, postgres, server, folder):
    assert "no C compiler" in prdb(*install, CC="no-such-compiler").stderr
    installed = library.location(postgres)
    assert installed.name == __version__
    assert list(installed.glob("prdb/query/__pycache__/*.pyc"))
    assert list(installed.glob("packages/numpy/__pycache__/*.pyc"))
    kernels = {path: path.stat().st_mtime_ns for path in installed.rglob("*.nb[ic]")}
    assert kernels

    cluster = Cluster(postgres, folder / "data", server.account)
    cluster.create(durable=False)
    address = cluster.start({})
    try:
        with address.connect("postgres") as db:
            db.execute("CREATE EXTENSION prdb CASCADE")
            db.execute("CREATE TABLE edge AS SELECT i, i + 1 AS j, 0.001::float8 AS p FROM generate_series(1, 50000) i")
            db.execute("SELECT uncertain_rows('edge', prob => 'p')")
            query = "SELECT prob() FROM edge a JOIN edge b ON a.j = b.i"
            answer = db.execute("SELECT * FROM prdb.query(%s) AS t(p float8)", [query]).fetchone()[0]
            assert answer == pytest.approx(two_in_a_row(50_000, 0.001), rel=1e-9)
            db.execute("DO $$ import sys; assert 'numba' in sys.modules $$ LANGUAGE plpython3u")
        assert {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb[ic]")} == kernels

        again = prdb(*install)
        assert again.stderr == ""
        with address.connect("postgres") as db:
            db.execute("LOAD 'prdb_hook'")
            assert db.execute(query).fetchone()[0] == pytest.approx(answer, rel=1e-9)
    finally:
        cluster.stop("immediate")


def two_in_a_row(n, p):
    last_absent, last_present = 1.0, 0.0
    for _ in range(n):
        last_absent, last_present = (last_absent + last_present) * (1 - p), last_absent * p
    return 1 - last_absent - last_present


def test_a_server_without_plpython_is_refused(prdb, install, postgres):
    (postgres.pkglibdir / "plpython3.so").unlink()
    assert f"postgresql-plpython3-{postgres.major}" in prdb.refusal(*install)
    assert not list(postgres.extension_folder.glob("prdb*"))


def test_a_failed_package_download_installs_nothing(prdb, install, postgres, folder):
    message = prdb.refusal(*install, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(folder))
    assert "could not install the Python packages" in message
    assert not list(postgres.extension_folder.glob("prdb*"))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "could not run"),
        ("echo hello", "does not answer as pg_config does"),
        (r"printf 'PostgreSQL 14.9\n/a\n/b\n/c\n/d\n/e\n'", "PostgreSQL 14.9 is not supported"),
    ],
)
def test_a_wrong_pg_config_is_refused(prdb, folder, script, message):
    if script:
        (folder / "pg_config").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "pg_config").chmod(0o755)
    assert message in prdb.refusal("install", "--pg-config", folder / "pg_config")


def test_an_unknown_account_is_refused(prdb, install):
    assert 'no account "no-such-account"' in prdb.refusal(*install, "--server-user", "no-such-account")
