"""The compiler's entry points, with a cache for each connection."""

import sys
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import plpy

from prdb.errors import LimitExceeded, PrdbError, Unsupported
from prdb.query import literals
from prdb.query.compiler import Compiled, compile_query
from prdb.query.syntax import MAX_NESTING
from prdb.server.boundary import sql_errors
from prdb.server.catalog import ServerCatalog
from prdb.server.spi import prepared

MAX_QUERY_LENGTH = 1_000_000
_CACHED_QUERIES = 200
_FRAMES_PER_LEVEL = 12


@dataclass(frozen=True)
class _Entry:
    parts: list[str | int]
    fingerprint_query: str
    fingerprint: bytes


_cache: OrderedDict[object, _Entry] = OrderedDict()


@sql_errors
def compile(query: str, parameter_types: Sequence[str], keep_source: bool, only_select: bool = False) -> str:
    template, constants = literals.take_out(query)
    key = (template, tuple(parameter_types), keep_source, only_select)
    entry = _cache.get(key)
    if entry and _fingerprint(entry.fingerprint_query) == entry.fingerprint:
        _cache.move_to_end(key)
        return literals.put_back(entry.parts, constants)
    types = dict(enumerate(parameter_types, 1))
    catalog = ServerCatalog()
    try:
        sql = _compile(template.text, catalog, types | dict(template.types), keep_source, only_select).sql
    except (PrdbError, plpy.SPIError) as error:
        if not constants or isinstance(error, plpy.spiexceptions.QueryCanceled):
            raise
        # The query may be valid only with its constants, and an error should show them.
        return _compile(query, catalog, types, keep_source, only_select).sql
    parts: list[str | int] = literals.split(sql) if constants else [sql]
    if fingerprint_query := catalog.fingerprint_query():
        _cache[key] = _Entry(parts, fingerprint_query, _fingerprint(fingerprint_query))
        if len(_cache) > _CACHED_QUERIES:
            _cache.popitem(last=False)
    return literals.put_back(parts, constants)


@sql_errors
def explain(query: str) -> list[str]:
    compiled = _compile(query, ServerCatalog(), {}, keep_source=False, only_select=True)
    return compiled.explanation or ["route: none", "reason: the query has no marker, so it reads the stored rows"]


def _fingerprint(query: str) -> bytes:
    fingerprint: bytes = prepared(query).execute()[0]["fingerprint"]
    return fingerprint


def _compile(
    query: str, catalog: ServerCatalog, types: dict[int, str], keep_source: bool, only_select: bool
) -> Compiled:
    if len(query) > MAX_QUERY_LENGTH:
        raise LimitExceeded(
            f"query is longer than {MAX_QUERY_LENGTH} characters", hint="Pass long lists as an array parameter."
        )
    conforming = "SELECT pg_catalog.current_setting('standard_conforming_strings') = 'on' AS conforming"
    if "\\" in query and not prepared(conforming).execute()[0]["conforming"]:
        raise Unsupported("a query with a backslash needs standard_conforming_strings", hint="Set it to on.")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * MAX_NESTING))
    return compile_query(query, catalog, types, keep_source=keep_source, only_select=only_select)
