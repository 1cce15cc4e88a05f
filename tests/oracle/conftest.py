import psycopg
import pytest


@pytest.fixture(scope="session")
def connection(new_database):
    """For random examples, each of which empties its schema first. One backend loads the kernels once."""
    with psycopg.connect(new_database(), autocommit=True, prepare_threshold=None) as connection:
        yield connection
