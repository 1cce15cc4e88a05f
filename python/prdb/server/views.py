"""What the stored query of a materialized view needs and SQL cannot find out: the columns of a SELECT."""

import plpy

from prdb.server.boundary import sql_errors

_DEFINITIONS = """
SELECT pg_catalog.string_agg(pg_catalog.concat(
    pg_catalog.quote_ident(name), ' ', pg_catalog.format_type(type, modifier), ' COLLATE ' || collation_name), ', ')
FROM ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($2), pg_catalog.unnest($3), pg_catalog.unnest($4))
    AS columns(name, type, modifier, collation_name)
"""


@sql_errors
def describe_columns(query: str) -> str:
    """The query's columns as a column definition list. Reads no rows."""
    empty = f"SELECT * FROM ({query}) AS answers LIMIT 0"
    result = plpy.execute(empty)
    names, types = result.colnames(), result.coltypes()
    plan = plpy.prepare(_DEFINITIONS, ["text[]", "oid[]", "integer[]", "text[]"])
    row = plan.execute([names, types, result.coltypmods(), _collations(empty, types)])[0]
    return str(row["string_agg"] or "")


def _collations(empty: str, types: list[int]) -> list[str | None]:
    plan = plpy.prepare("SELECT oid FROM pg_catalog.pg_type WHERE oid = ANY ($1) AND typcollation <> 0", ["oid[]"])
    collatable = {int(row["oid"]) for row in plan.execute([types])}
    columns = {f"c{position}": type_ for position, type_ in enumerate(types)}
    if not columns:
        return []
    found = ", ".join(f"COLLATION FOR ({name})" if type_ in collatable else "NULL" for name, type_ in columns.items())
    # The outer join supplies one row of NULLs, which have their columns' collations.
    result = plpy.execute(
        f"SELECT ARRAY[{found}] AS names FROM (SELECT) AS one"
        f" LEFT JOIN ({empty}) AS answers({', '.join(columns)}) ON true"
    )
    return list(result[0]["names"])
