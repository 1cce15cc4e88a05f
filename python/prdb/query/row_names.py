"""The texts by which factors and lineage name rows and values, as SQL expressions."""

from prdb.query.catalog import Relation
from prdb.query.quoting import quote_literal, quote_name

# Their text depends on no setting.
_PLAIN_FAMILIES = ("number", "text", "bool", "uuid")


def value_text_sql(value: str, family: str | None) -> str:
    return f"{value}::pg_catalog.text" if family in _PLAIN_FAMILIES else f"prdb.value_text({value})"


def key_sql(table: Relation, alias: str) -> str:
    """The key of the row `alias`: the texts of its primary key, or else its table and place, as an array literal."""
    texts = [
        value_text_sql(f"{alias}.{quote_name(name)}", table.attribute(name).type.family) + ' COLLATE pg_catalog."C"'
        for name in table.root.primary_key
    ]
    place = [f"prdb.value_text({alias}.tableoid::pg_catalog.regclass)", f"{alias}.ctid::pg_catalog.text"]
    return f"(ARRAY[{', '.join(texts or place)}]::pg_catalog.text)"


def domain_sql(table: Relation, column: str, key: str) -> str | None:
    """The texts of an unknown cell's values, as an SQL array; None if no cell of the column has any."""
    declared, column_type = table.cells[column], table.attribute(column).type
    if declared is None and column_type.family == "bool":
        declared = ["false", "true"]
    if declared is not None:
        return f"ARRAY[{', '.join(map(quote_literal, declared))}]::pg_catalog.text[]"
    if (column_type.family or "").startswith("enum "):
        return f"pg_catalog.enum_range(NULL::{column_type.name})::pg_catalog.text[]"
    if table.declaration and table.declaration.has_factors:
        return f"prdb.cell_values({table.regclass}, {key}, {quote_literal(column)})"
    return None


def record_sql(text: str) -> str:
    """A text as a record on the wire."""
    return f"pg_catalog.record_send(ROW(pg_catalog.convert_to({text}, 'UTF8')))"
