-- A row that MERGE moves to another partition is in no transition table of the UPDATE trigger, and a row trigger
-- would make COPY several times slower. So we compare the session's row counters before and after each statement that
-- updates a partitioned table. If it changed more rows than the trigger was shown, all groups are summed.

CREATE OR REPLACE FUNCTION prdb.movement_trigger() RETURNS name
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'prdb_note_update_start'::name;
COMMENT ON FUNCTION prdb.movement_trigger IS 'Internal: the name of the trigger that helps to notice moved rows.';

CREATE OR REPLACE FUNCTION prdb.row_counters(rel regclass, OUT deleted bigint, OUT changed bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT sum(deletes), sum(deletes + pg_stat_get_xact_tuples_updated(member)) INTO deleted, changed
    FROM unnest(prdb.table_tree(rel)) AS member, pg_stat_get_xact_tuples_deleted(member) AS deletes;
END $$;
COMMENT ON FUNCTION prdb.row_counters IS
    'Internal: the session''s counts of rows deleted, and deleted or updated, in a tree.';

CREATE OR REPLACE FUNCTION prdb.note_update_start() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (TG_NAME, TG_WHEN, TG_OP, TG_LEVEL) = (prdb.movement_trigger(), 'BEFORE', 'UPDATE', 'STATEMENT')
       AND (prdb.declaration_of(TG_RELID)).exclusive_by IS NOT NULL
       AND current_setting('track_counts')::boolean AND NOT current_setting('transaction_read_only')::boolean
    THEN
        INSERT INTO prdb.running_update SELECT pg_current_xact_id(), TG_RELID, * FROM prdb.row_counters(TG_RELID);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION prdb.note_update_start IS 'Internal: trigger that saves the row counters before an update.';

CREATE OR REPLACE FUNCTION prdb.rows_escaped_update(tbl prdb.owned_table, target regclass, rows_shown bigint)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    start record;
BEGIN
    -- Statements nest, and the innermost started with the highest count.
    SELECT ctid, rows_deleted, rows_changed INTO start
    FROM prdb.running_update WHERE writer = pg_current_xact_id() AND rel = target AND prdb.root_of(target) = tbl
    ORDER BY rows_changed DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN true;
    END IF;
    DELETE FROM prdb.running_update WHERE ctid = start.ctid;
    RETURN (SELECT deleted > start.rows_deleted AND changed - start.rows_changed > rows_shown
            FROM prdb.row_counters(target));
END $$;
COMMENT ON FUNCTION prdb.rows_escaped_update IS
    'Internal: whether the statement that is ending may have moved rows that its trigger was not shown.';
