import pytest

from tests.evidence.helpers import CHAIN


@pytest.fixture
def chain(db):
    db.execute(CHAIN)
    return db


@pytest.fixture
def owner(db, connect, role):
    """The connection of an ordinary role that owns the tables of the chain."""
    name = role("owner")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
    connection = connect(user=name)
    connection.execute(CHAIN)
    return connection


@pytest.fixture
def reader(connect, role):
    """The connection of a role with no rights yet."""
    return connect(user=role("reader"))
