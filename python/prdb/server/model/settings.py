"""Settings that hold for a stretch of Python, as a function's SET clause would."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prdb.server.spi import prepared

# Keys are parsed as they were printed.
FOR_LOOKUPS = {
    "search_path": "pg_catalog, pg_temp",
    "array_nulls": "on",
    "IntervalStyle": "postgres",
    "lc_monetary": "C",
    "jit": "off",
    # The factor tables hide rows by policies. Where that is off, as in a restore, reading them would fail.
    "row_security": "on",
}


@contextmanager
def settings(values: Mapping[str, str]) -> Iterator[None]:
    """After an error, it is the rollback that restores them."""
    before = _swap(values)
    yield
    _swap(before)


def _swap(values: Mapping[str, str]) -> dict[str, str]:
    columns = ", ".join(
        f"pg_catalog.current_setting('{name}') AS old{n}, pg_catalog.set_config('{name}', ${n + 1}, true)"
        for n, name in enumerate(values)
    )
    row = prepared(f"SELECT {columns}", *["pg_catalog.text"] * len(values)).execute(list(values.values()))[0]
    return {name: row[f"old{n}"] for n, name in enumerate(values)}
