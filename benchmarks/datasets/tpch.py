"""TPC-H with a probability between 0.01 and 0.99 on each row. Nations and regions are certain."""

import random
import subprocess
from collections.abc import Iterator
from functools import partial

from benchmarks.datasets import Dataset, Uncertain, copy_in
from benchmarks.servers import Connection, program

COLUMNS = {
    "region": "r_regionkey int, r_name text, r_comment text",
    "nation": "n_nationkey int, n_name text, n_regionkey int, n_comment text",
    "supplier": """s_suppkey int, s_name text, s_address text, s_nationkey int, s_phone text, s_acctbal numeric,
        s_comment text""",
    "customer": """c_custkey int, c_name text, c_address text, c_nationkey int, c_phone text, c_acctbal numeric,
        c_mktsegment text, c_comment text""",
    "part": """p_partkey int, p_name text, p_mfgr text, p_brand text, p_type text, p_size int, p_container text,
        p_retailprice numeric, p_comment text""",
    "partsupp": "ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost numeric, ps_comment text",
    "orders": """o_orderkey int, o_custkey int, o_orderstatus text, o_totalprice numeric, o_orderdate date,
        o_orderpriority text, o_clerk text, o_shippriority int, o_comment text""",
    "lineitem": """l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int, l_quantity numeric,
        l_extendedprice numeric, l_discount numeric, l_tax numeric, l_returnflag text, l_linestatus text,
        l_shipdate date, l_commitdate date, l_receiptdate date, l_shipinstruct text, l_shipmode text, l_comment text""",
}
CERTAIN = ("region", "nation")

AFTER_COPY = """
    ALTER TABLE region ADD PRIMARY KEY (r_regionkey), DROP p;
    ALTER TABLE nation ADD PRIMARY KEY (n_nationkey), DROP p;
    ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
    ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
    ALTER TABLE part ADD PRIMARY KEY (p_partkey);
    ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
    ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
    ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber);
    CREATE INDEX ON orders (o_custkey);

    -- A part is bought from at most one of its four suppliers.
    CREATE TABLE sourcing AS
    SELECT ps_partkey AS partkey, ps_suppkey AS suppkey, ps_supplycost AS cost, p / 4 AS p FROM partsupp;
    ALTER TABLE sourcing ADD PRIMARY KEY (partkey, suppkey)"""


def tpch(scale: float) -> Dataset:
    independent = [Uncertain(table) for table in COLUMNS if table not in CERTAIN]
    schema = f"tpch_{scale:g}".replace(".", "_")
    return Dataset(schema, partial(_load, scale), [*independent, Uncertain("sourcing", exclusive_by="partkey")])


def _load(scale: float, connection: Connection) -> None:
    for table, columns in COLUMNS.items():
        not_null = ", ".join(f"{column} NOT NULL" for column in f"{columns}, p float8".split(","))
        connection.execute(f"CREATE TABLE {table} ({not_null})")
        copy_in(connection, table, _generate(table, scale), delimiter="|")
    connection.execute(AFTER_COPY)


def _generate(table: str, scale: float) -> Iterator[bytes]:
    uniform = random.Random(table).uniform
    command = [str(program("tpchgen-cli")), f"--scale-factor={scale}", f"--tables={table}", "--stdout", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
        assert generator.stdout
        while lines := generator.stdout.readlines(1 << 20):
            yield b"".join(b"%s%.6f\n" % (line[:-1], uniform(0.01, 0.99)) for line in lines)  # a line ends in "|"
    if generator.returncode:
        raise subprocess.CalledProcessError(generator.returncode, command)
