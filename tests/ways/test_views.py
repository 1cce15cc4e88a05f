"""Views follow whatever their plans rely on, and keep all that their users gave them."""

import threading
import time

import pytest
from psycopg import errors

from tests.ways.shop import (
    ADD_TWIN,
    CERTAIN,
    CHANGES,
    CITIES,
    DROP_KEY,
    EXCLUSIVE,
    IDS,
    IDS_WITH_TWIN,
    INDEPENDENT,
    PAIRS,
    answers,
    create_view,
    value,
)

MAKE_EXCLUSIVE = CHANGES[0][0]
RENAMES = """
    ALTER TABLE shop RENAME city TO "the (city"; ALTER TABLE shop RENAME p TO chance;
    ALTER TABLE shop RENAME TO "Sto're"; CREATE SCHEMA elsewhere; ALTER TABLE "Sto're" SET SCHEMA elsewhere;
    CREATE TABLE shop (city text, p float8)"""
RENAMED = "elsewhere.\"Sto''re\""


def test_names_options_comments_and_dependents_are_kept(shop):
    shop.execute(f"""
        CREATE VIEW v (place, chance) WITH (security_barrier) AS {CITIES} WHERE city <> 'a)''"';
        ALTER VIEW v RENAME chance TO "How likely"; COMMENT ON VIEW v IS 'Cities';
        CREATE VIEW above AS SELECT place, "How likely" FROM v""")
    shop.execute(MAKE_EXCLUSIVE)
    assert answers(shop, "TABLE above") == EXCLUSIVE
    kept = "SELECT reloptions, obj_description(oid, 'pg_class') FROM pg_class WHERE oid = 'v'::regclass"
    assert shop.execute(kept).fetchone() == (["security_barrier=true"], "Cities")


def test_a_marker_view_on_a_marker_view(shop):
    create_view(shop, "v", CITIES)
    create_view(shop, "w", "SELECT item, prob() FROM sale, v WHERE city = 'Oslo' AND v.prob > 0.65")
    assert answers(shop, "TABLE w") == {}
    shop.execute(MAKE_EXCLUSIVE)
    assert answers(shop, "TABLE w") == {"tea": 0.75, "jam": 0.1}


@pytest.mark.parametrize("query", [CITIES, PAIRS])
@pytest.mark.parametrize("kind", ["VIEW", "TEMP VIEW", "MATERIALIZED VIEW"])
def test_renames_and_then_a_declaration(shop, kind, query):
    shop.execute(f"CREATE {kind} v AS {query}")
    shop.execute(RENAMES)
    shop.execute(f"ALTER {kind.removeprefix('TEMP')} v RENAME TO w")
    for change, expected in [("SELECT", INDEPENDENT), (f"SELECT certain('{RENAMED}')", CERTAIN)]:
        shop.execute(change)
        if kind == "MATERIALIZED VIEW":
            shop.execute("REFRESH MATERIALIZED VIEW w")
        assert answers(shop, "TABLE w") == expected


def test_materialized_views_refresh_together_and_concurrently(shop):
    shop.execute(f"""
        CREATE MATERIALIZED VIEW m AS SELECT city::varchar(9) COLLATE "POSIX" AS city, prob() FROM shop WITH NO DATA;
        CREATE MATERIALIZED VIEW n AS {CITIES} WHERE id > 1;
        CREATE UNIQUE INDEX ON n (city)""")
    shop.execute("SELECT certain('shop'); REFRESH MATERIALIZED VIEW m; REFRESH MATERIALIZED VIEW CONCURRENTLY n")
    assert answers(shop, "TABLE m") == CERTAIN
    assert answers(shop, "TABLE n") == CERTAIN
    assert value(shop, "SELECT COLLATION FOR (city) FROM m") == '"POSIX"'


@pytest.mark.parametrize(
    "drop", ["DROP INDEX by_id", "DROP INDEX CONCURRENTLY by_id", "DO $$ BEGIN DROP INDEX by_id; END $$"]
)
def test_a_dropped_unique_index(shop, drop):
    shop.execute(f"{DROP_KEY}; CREATE UNIQUE INDEX by_id ON shop (id)")
    create_view(shop, "v", IDS)
    shop.execute(drop)
    shop.execute(ADD_TWIN)
    assert answers(shop, "TABLE v") == IDS_WITH_TWIN


def test_a_key_dropped_with_the_settings_of_a_restore(shop):
    create_view(shop, "v", IDS)
    shop.execute("SET search_path = ''; SET check_function_bodies = off; SET session_replication_role = replica")
    shop.execute("ALTER TABLE public.shop DROP CONSTRAINT shop_pkey")
    shop.execute(f"RESET ALL; {ADD_TWIN}")
    assert answers(shop, "TABLE v") == IDS_WITH_TWIN


def test_a_dropped_not_null(shop):
    shop.execute(f"{DROP_KEY}; ALTER TABLE shop ADD UNIQUE (id)")
    create_view(shop, "v", IDS)
    shop.execute("ALTER TABLE shop ALTER id DROP NOT NULL; INSERT INTO shop VALUES (NULL, 'a', 0.5), (NULL, 'b', 0.5)")
    assert answers(shop, "TABLE v") == {1: 0.5, 2: 0.2, 3: 0.9, None: 0.75}


def test_partitions(shop):
    shop.execute("""
        CREATE TABLE whole (LIKE shop) PARTITION BY LIST (city);
        CREATE TABLE part (LIKE shop); INSERT INTO part SELECT * FROM shop;
        SELECT uncertain_rows('whole', prob => 'p')""")
    create_view(shop, "of_whole", "SELECT city, prob() FROM whole")
    create_view(shop, "of_part", "SELECT city, prob() FROM part")
    for change, whole, part in [
        ("ALTER TABLE whole ATTACH PARTITION part DEFAULT", INDEPENDENT, INDEPENDENT),
        ("SELECT uncertain_rows('whole', prob => 'p', exclusive_by => '{city}')", EXCLUSIVE, EXCLUSIVE),
        ("ALTER TABLE whole DETACH PARTITION part", {}, CERTAIN),
    ]:
        shop.execute(change)
        assert answers(shop, "TABLE of_whole") == whole
        assert answers(shop, "TABLE of_part") == part


def test_a_child_table_voids_its_parent_s_key(shop):
    shop.execute("CREATE TABLE manager (shop int PRIMARY KEY, name text); INSERT INTO manager VALUES (1, 'Ann')")
    create_view(shop, "v", "SELECT id, prob() FROM shop JOIN manager ON manager.shop = id")
    shop.execute("CREATE TABLE deputy () INHERITS (manager); INSERT INTO deputy VALUES (1, 'Bo')")
    assert answers(shop, "TABLE v") == {1: 0.5}


def test_a_source_that_no_longer_compiles_raises_its_error_until_it_does(shop):
    function = "CREATE OR REPLACE FUNCTION wanted(id int) RETURNS boolean LANGUAGE sql {} RETURN {}"
    shop.execute(function.format("IMMUTABLE", "id > 1"))
    create_view(shop, "v", CITIES + " WHERE wanted(id)")
    warnings = []
    shop.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    shop.execute(function.format("VOLATILE", "random() < 0.5"))
    assert warnings == ['view "public.v" now raises an error when it is read']
    with pytest.raises(errors.FeatureNotSupported, match="wanted"):
        shop.execute("SELECT count(*) FROM v")
    shop.execute(MAKE_EXCLUSIVE)
    shop.execute(function.format("IMMUTABLE", "true"))
    assert answers(shop, "TABLE v") == EXCLUSIVE


def test_what_a_view_uses_cannot_be_dropped_unawares(shop):
    shop.execute("CREATE VIEW shops AS TABLE shop")
    create_view(shop, "v", "SELECT city, prob() FROM shops")
    with pytest.raises(errors.DependentObjectsStillExist):
        shop.execute("DROP VIEW shops")
    shop.execute("DROP TABLE shop CASCADE")
    assert value(shop, "SELECT to_regclass('v')") is None


def test_dropping_the_extension_takes_the_views_and_leaves_the_tables(shop):
    create_view(shop, "v", CITIES)
    shop.execute("DROP EXTENSION prdb CASCADE")
    assert value(shop, "SELECT to_regclass('v')") is None
    assert value(shop, "SELECT count(*) FROM shop") == 3


@pytest.mark.parametrize("query", [CITIES, PAIRS])
def test_a_change_that_leaves_the_plan_alone_does_not_wait_for_readers(shop, connect, query):
    create_view(shop, "v", query)
    reader = connect()
    reader.execute("BEGIN; TABLE v")
    shop.execute("SET lock_timeout = '2s'; ALTER TABLE shop SET (fillfactor = 90); CREATE INDEX ON shop (city)")
    assert answers(shop, "TABLE v") == INDEPENDENT


def test_a_change_that_cannot_lock_a_view_is_undone(shop, connect):
    create_view(shop, "v", CITIES)
    blocker = connect()
    blocker.execute("BEGIN; SELECT lock_views('shop')")
    with pytest.raises(errors.LockNotAvailable):
        shop.execute(f"SET LOCAL lock_timeout = '50ms'; {MAKE_EXCLUSIVE}")
    blocker.execute("ROLLBACK")
    assert answers(shop, "TABLE v") == INDEPENDENT


def test_a_changer_with_an_old_snapshot_does_not_bake_an_old_plan(shop, connect):
    create_view(shop, "v", CITIES)
    late = connect()
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.execute(MAKE_EXCLUSIVE)
    with pytest.raises(errors.SerializationFailure):
        late.execute("SELECT refresh_views('shop')")
    late.execute("ROLLBACK")
    assert answers(shop, "TABLE v") == EXCLUSIVE


def test_a_changer_with_an_old_snapshot_does_not_miss_a_new_view(shop, connect):
    late = connect()
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    create_view(shop, "v", IDS)
    with pytest.raises(errors.SerializationFailure):
        late.execute(DROP_KEY)


def test_a_view_is_not_made_from_a_key_that_only_an_old_snapshot_has(shop, connect):
    late = connect()
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.execute(DROP_KEY)
    with pytest.raises(errors.SerializationFailure):
        create_view(late, "v", IDS)


def test_busy_readers_neither_fail_nor_deadlock_with_declarations(shop, connect):
    create_view(shop, "v", CITIES)
    stop, seen, failures = threading.Event(), set(), []

    def read(connection, query):
        try:
            while not stop.is_set():
                seen.add(round(dict(connection.execute(query).fetchall())["Oslo"], 9))
        except errors.Error as error:
            failures.append(error)

    readers = [threading.Thread(target=read, args=(connect(), query)) for query in ["TABLE v", CITIES]]
    for reader in readers:
        reader.start()
    try:
        for change, _ in CHANGES * 3:
            shop.execute(change)
            time.sleep(0.03)
    finally:
        stop.set()
        for reader in readers:
            reader.join()
    assert failures == []
    assert seen and seen <= {0.6, 0.7, 1}
