-- After each INSERT or UPDATE of exclusive rows, a statement trigger locks the groups that it changed and sums them.
--
-- A lock is an update of the group's hash bucket in prdb.group_lock. At READ COMMITTED the second writer waits, then
-- sums in a snapshot that has the first one's rows. With a fixed snapshot it gets a serialization failure instead.
--
-- The sum must see all rows, whoever writes, and may run code of the table's owner. So each table has its own trigger
-- function, a SECURITY DEFINER that belongs to that owner.

CREATE OR REPLACE FUNCTION prdb.bucket_count() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1024;
COMMENT ON FUNCTION prdb.bucket_count IS 'Internal: how many locks the groups of one table share; a power of two.';

CREATE OR REPLACE FUNCTION prdb.bulk_rows() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 4 * prdb.bucket_count();
COMMENT ON FUNCTION prdb.bulk_rows IS
    'Internal: so many rows touch nearly every bucket, so a statement locks them all.';

-- One scan beats a join once the new rows are about a tenth of a narrow table: one for every 500 bytes.
CREATE OR REPLACE FUNCTION prdb.rows_worth_a_scan(rel regclass) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT greatest(sum(pg_relation_size(member)) / 500, prdb.bulk_rows())
            FROM prdb.declaration, unnest(members) AS member WHERE tbl = prdb.root_of(rel));
END $$;
COMMENT ON FUNCTION prdb.rows_worth_a_scan IS 'Internal: after writing this many rows, a statement sums all groups.';

CREATE OR REPLACE FUNCTION prdb.lock_groups(rel prdb.owned_table, hashes integer[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT relpersistence FROM pg_class WHERE oid = rel) <> 't' THEN
        -- In order, so that two statements cannot deadlock.
        INSERT INTO prdb.group_lock AS held
        SELECT DISTINCT rel, hash & (prdb.bucket_count() - 1), pg_current_xact_id()
        FROM unnest(hashes) AS hash ORDER BY 2
        ON CONFLICT (tbl, bucket) DO UPDATE SET writer = excluded.writer WHERE held.writer <> excluded.writer;
    END IF;
    RETURN hashes <> '{}';
END $$;
COMMENT ON FUNCTION prdb.lock_groups IS
    'Internal: locks the groups with these hashes until commit; false if there are none.';

CREATE OR REPLACE FUNCTION prdb.key_is_hashable(tbl regclass, exclusive_by name[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    col name;
BEGIN
    FOREACH col IN ARRAY exclusive_by LOOP
        EXECUTE format('SELECT hash_record(ROW((NULL::%s).%I))', prdb.table_sql(tbl), col);
    END LOOP;
    RETURN true;
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION prdb.key_is_hashable IS 'Internal: whether the types of these columns have hash functions.';

CREATE OR REPLACE FUNCTION prdb.write_check_steps(rel regclass, operation text, row_count bigint, sum_all boolean)
RETURNS text[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model prdb.declaration := prdb.declaration_of(rel);
    rows_escaped boolean := false;
    changed text;
    weights text;
    hashes text;
BEGIN
    IF model.exclusive_by IS NULL THEN
        RETURN '{}';
    END IF;
    IF (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = model.tbl) <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('exclusive groups of table "%s" must be checked as its owner',
                             prdb.table_label(model.tbl)),
            HINT = 'The owner can repair the checks by calling prdb.uncertain_rows again.';
    END IF;
    IF cardinality(model.members) > 1 THEN
        PERFORM prdb.require_trusted_partitions(model);
    END IF;
    IF operation = 'UPDATE' AND (SELECT relkind FROM pg_class WHERE oid = rel) = 'p' THEN
        rows_escaped := prdb.rows_escaped_update(model.tbl, rel, row_count);
    END IF;

    IF rows_escaped OR sum_all THEN
        weights := prdb.weights_sql(model, prdb.table_sql(model.tbl));
    ELSIF row_count = 0 THEN
        RETURN '{}';
    ELSE
        changed := prdb.weights_sql(model, 'prdb_new_rows');
        IF operation = 'UPDATE' THEN
            changed := changed || ' EXCEPT ALL ' || prdb.weights_sql(model, 'prdb_old_rows');
        END IF;
        weights := prdb.touched_weights_sql(model, changed);
    END IF;

    IF rows_escaped OR row_count >= prdb.bulk_rows() THEN
        hashes := 'SELECT generate_series(1, prdb.bucket_count())';
    ELSIF model.groups_are_hashable THEN
        hashes := format('SELECT hash_record(ROW(%s)) FROM (%s) AS changed', prdb.key_list(model, '%s'), changed);
    ELSE
        hashes := format('SELECT 0 FROM (%s) AS changed', changed);
    END IF;
    RETURN format('SELECT prdb.lock_groups(%s::regclass, ARRAY(%s))', model.tbl::oid, hashes) || prdb.total_check_steps(
        model, weights, CASE WHEN rows_escaped THEN prdb.table_sql(model.tbl) ELSE 'prdb_new_rows' END,
        inserted => operation = 'INSERT');
END $$;
COMMENT ON FUNCTION prdb.write_check_steps IS
    'Internal: the steps that check one statement''s writes to exclusive rows.';

-- The function's body goes into users' dumps, so it knows nothing but how to run steps.
CREATE OR REPLACE FUNCTION prdb.provide_group_checker(rel regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checker text;
    owner regrole;
BEGIN
    SELECT group_checker, relowner INTO checker, owner
    FROM prdb.declaration JOIN pg_class ON oid = tbl
    WHERE tbl = rel AND group_checker IS NOT NULL AND NOT pg_is_other_temp_schema(relnamespace);
    IF NOT FOUND OR EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure(checker || '()') AND proowner = owner) THEN
        RETURN;
    END IF;
    -- Replacing also undoes whatever settings an earlier owner gave it.
    EXECUTE format($sql$
        CREATE OR REPLACE FUNCTION %1$s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
        SET search_path = pg_catalog, pg_temp SET row_security = off
        SET work_mem = '64MB' SET jit = off SET max_parallel_workers_per_gather = 0
        SET plan_cache_mode = force_generic_plan AS $body$
        DECLARE
            enough bigint := prdb.rows_worth_a_scan(TG_RELID);
            row_count bigint := (SELECT count(*) FROM (SELECT FROM prdb_new_rows LIMIT enough) AS counted);
            step text;
            go_on boolean;
            bad_group text;
        BEGIN
            FOREACH step IN ARRAY prdb.write_check_steps(TG_RELID, TG_OP, row_count, row_count = enough) LOOP
                EXECUTE step INTO go_on, bad_group;
                EXIT WHEN go_on IS NOT TRUE;
            END LOOP;
            IF bad_group IS NOT NULL THEN
                PERFORM prdb.refuse_group(TG_RELID, bad_group);
            END IF;
            RETURN NULL;
        END $body$;
        COMMENT ON FUNCTION %1$s IS 'Internal: checks the exclusive groups of one table, as its owner.';
        REVOKE ALL ON FUNCTION %1$s FROM PUBLIC;
        ALTER FUNCTION %1$s DEPENDS ON EXTENSION prdb;
        ALTER FUNCTION %1$s OWNER TO %2$s$sql$, checker, owner);
END $$;
COMMENT ON FUNCTION prdb.provide_group_checker IS
    'Internal: sees to it that a table''s trigger function exists and belongs to its owner. Harmless, so open to all.';

CREATE OR REPLACE FUNCTION prdb.group_triggers() RETURNS name[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{prdb_check_inserted_groups, prdb_check_updated_groups}'::name[];
COMMENT ON FUNCTION prdb.group_triggers IS 'Internal: the names of the triggers on exclusive rows.';

CREATE OR REPLACE FUNCTION prdb.keep_triggers_enabled(member regclass, names name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    actions text;
    disabled boolean;
BEGIN
    SELECT string_agg(format('ENABLE ALWAYS TRIGGER %I', tgname), ', '), bool_or(tgenabled <> 'O')
    INTO actions, disabled
    FROM pg_trigger WHERE tgrelid = member AND tgname = ANY (names) AND tgenabled <> 'A';
    IF actions IS NOT NULL THEN
        EXECUTE format('ALTER TABLE ONLY %s %s', prdb.table_sql(member), actions);
    END IF;
    IF disabled THEN
        PERFORM prdb.warn_checks_stay(member);
    END IF;
END $$;
COMMENT ON FUNCTION prdb.keep_triggers_enabled IS
    'Internal: makes these triggers fire under every session_replication_role.';

-- Every partition needs its own: a statement trigger fires only for the table that the statement names.
CREATE OR REPLACE FUNCTION prdb.add_group_triggers(model prdb.declaration, member regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM prdb.provide_group_checker(model.tbl);
    EXECUTE format(
        'CREATE OR REPLACE TRIGGER %3$I AFTER INSERT ON %1$s
         REFERENCING NEW TABLE AS prdb_new_rows EXECUTE FUNCTION %2$s();
         CREATE OR REPLACE TRIGGER %4$I AFTER UPDATE ON %1$s
         REFERENCING OLD TABLE AS prdb_old_rows NEW TABLE AS prdb_new_rows EXECUTE FUNCTION %2$s()',
        prdb.table_sql(member), model.group_checker, (prdb.group_triggers())[1], (prdb.group_triggers())[2]);
    IF (SELECT relkind FROM pg_class WHERE oid = member) = 'p' THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER %I BEFORE UPDATE ON %s EXECUTE FUNCTION prdb.note_update_start()',
                       prdb.movement_trigger(), prdb.table_sql(member));
    END IF;
    PERFORM prdb.keep_triggers_enabled(member, prdb.group_triggers() || prdb.movement_trigger());
END $$;
COMMENT ON FUNCTION prdb.add_group_triggers IS 'Internal: has later writes to a table or partition checked.';
