from psycopg import errors

from tests.declarations.helpers import refusal, value

SAME = "f f 1; t t 1"


def make_rows(connection, name="t", key="PRIMARY KEY", partitioned=False):
    """Uncertain rows 1, 2, 3 and 11, with an uncertain column c. Partitions split at 10."""
    connection.execute(f"CREATE TABLE {name} (id int {key}, c text) {'PARTITION BY RANGE (id)' * partitioned}")
    if partitioned:
        connection.execute(f"""
            CREATE TABLE {name}_low PARTITION OF {name} FOR VALUES FROM (MINVALUE) TO (10);
            CREATE TABLE {name}_high (c text, id int NOT NULL);
            ALTER TABLE {name} ATTACH PARTITION {name}_high FOR VALUES FROM (10) TO (100)""")
    connection.execute(f"""
        INSERT INTO {name} VALUES (1), (2), (3), (11);
        SELECT prdb.uncertain_rows('{name}'), prdb.uncertain_column('{name}', 'c')""")


def label_rows(connection, name="t"):
    """Gives each cell a factor whose one value is the row's present key."""
    connection.execute(f"SELECT add_factor(ARRAY[rv('{name}', id, 'c')], id || ' 1') FROM {name}")


def labels(connection, name="t"):
    """From each labelled row's key to its label. Checks that every variable's row is where it says."""
    astray = f"""SELECT count(*) FROM factor_rv WHERE (rv).tbl = '{name}'::regclass AND NOT EXISTS (
        SELECT FROM {name} t WHERE ARRAY[id::text]::text = (rv).key AND t.tableoid = part)"""
    assert value(connection, astray) == 0
    rows = connection.execute(f"SELECT id, cell_values('{name}', ARRAY[id::text]::text, 'c')::int[] FROM {name}")
    return {key: label for key, listed in rows for label in listed or ()}


def tie(connection, one="rv('t', 1)", other="rv('t', 2)"):
    return value(connection, f"SELECT add_factor(ARRAY[{one}, {other}], '{SAME}')")


def counts(connection):
    """Of variables, factors and functions."""
    tables = ("factor_rv", "factor", "func")
    return tuple(value(connection, f"SELECT count(*) FROM prdb.{table}") for table in tables)


def severs(connection, statement):
    return refusal(connection, statement, errors.ForeignKeyViolation)
