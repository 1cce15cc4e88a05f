import pytest

from tests.ways.shop import create_shop


@pytest.fixture
def shop(db):
    """A superuser's connection to a database with the tables of `shop.py`, declared."""
    create_shop(db)
    return db
