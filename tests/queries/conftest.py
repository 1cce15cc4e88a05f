from contextlib import ExitStack
from functools import cache

import psycopg
import pytest

from tests.oracle.model import Database


@pytest.fixture(scope="session")
def loaded(new_database):
    """Connects to a database made from an oracle `Database`. Tests share it, so they must only read."""
    with ExitStack() as cleanup:

        @cache
        def loaded(database):
            connection = cleanup.enter_context(psycopg.connect(new_database(), autocommit=True, prepare_threshold=None))
            connection.execute("SET statement_timeout = '60s'")
            try:
                connection.execute(database.script())
            except (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile) as error:
                if not error.diag.message_primary.startswith(("extension", "ICU", "could not open extension")):
                    raise
                pytest.skip(f"this server lacks something: {error.diag.message_primary}")
            return connection

        yield loaded


@pytest.fixture
def scratch(loaded):
    """A connection whose backend has its imports and kernels loaded already. What the test does is rolled back."""
    connection = loaded(Database("SELECT", ()))
    with connection.transaction(force_rollback=True):
        yield connection
