-- The catalogue of uncertain tables. It holds regclass values and column names, never raw OIDs or column numbers,
-- so that its rows mean the same after a dump and restore.

CREATE SEQUENCE prdb.declaration_version;
COMMENT ON SEQUENCE prdb.declaration_version IS 'Source of prdb.declaration.version; a value is never used twice.';

CREATE TABLE prdb.declaration (
    tbl regclass PRIMARY KEY,
    prob name,
    exclusive_by name[],
    version bigint NOT NULL,
    members regclass[] NOT NULL DEFAULT '{}',
    column_types regtype[],
    column_collations text[],
    group_checker text,
    groups_are_hashable boolean,
    CONSTRAINT exclusive_rows_have_probabilities CHECK (exclusive_by IS NULL OR prob IS NOT NULL)
);
COMMENT ON TABLE prdb.declaration IS
    'One row per table of uncertain rows; it holds for the table''s partitions too. See the view prdb.uncertain.';
COMMENT ON COLUMN prdb.declaration.tbl IS 'The table; never a partition.';
COMMENT ON COLUMN prdb.declaration.prob IS 'The column of probabilities; NULL if there is none.';
COMMENT ON COLUMN prdb.declaration.exclusive_by IS
    'The key of the exclusive groups; NULL for independent rows, empty if the whole table is one group.';
COMMENT ON COLUMN prdb.declaration.version IS 'Renewed at each change of meaning; a rename keeps it.';
COMMENT ON COLUMN prdb.declaration.members IS
    'The table and those of its partitions that carry the checks. Shows what an ALTER TABLE attached or detached.';
COMMENT ON COLUMN prdb.declaration.column_types IS
    'Types of prob and exclusive_by when the rows were last checked; NULL while ALTER TABLE rewrites the rows.';
COMMENT ON COLUMN prdb.declaration.column_collations IS
    'Their nondeterministic collations at that time, which decide what is one group.';
COMMENT ON COLUMN prdb.declaration.group_checker IS
    'Qualified name of the trigger function that sums exclusive groups with the rights of the table''s owner.';
COMMENT ON COLUMN prdb.declaration.groups_are_hashable IS
    'Whether the group key has a hash function. Without one, all writers of the table share one lock.';

-- No key: concurrent writers must be able to add the same fact without waiting for each other.
CREATE TABLE prdb.overfull (tbl regclass NOT NULL);
CREATE INDEX overfull_tbl ON prdb.overfull (tbl);
ALTER TABLE prdb.overfull REPLICA IDENTITY FULL;
COMMENT ON TABLE prdb.overfull IS
    'Tables in which an exclusive group has totalled over 1 + 1e-12. Queries rescale the groups of these alone.';

-- Unlogged and never dumped: a row matters only to transactions that overlap its writer.
CREATE UNLOGGED TABLE prdb.group_lock (
    tbl regclass,
    bucket integer,
    writer xid8 NOT NULL,
    PRIMARY KEY (tbl, bucket)
) WITH (fillfactor = 50);
COMMENT ON TABLE prdb.group_lock IS
    'Writers of exclusive groups take turns by updating the row of each group''s hash bucket.';

CREATE UNLOGGED TABLE prdb.running_update (
    writer xid8 NOT NULL,
    rel regclass NOT NULL,
    rows_deleted bigint NOT NULL,
    rows_changed bigint NOT NULL
);
CREATE INDEX running_update_writer ON prdb.running_update (writer);
COMMENT ON TABLE prdb.running_update IS
    'While a statement updates exclusive rows through a partitioned table: the session''s row counters at its start.';

-- A temporary table vanishes without an event, so its rows may linger here; a dump must leave them out.
SELECT pg_catalog.pg_extension_config_dump('prdb.declaration',
    $$WHERE tbl IN (SELECT oid FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't')$$);
SELECT pg_catalog.pg_extension_config_dump('prdb.overfull',
    $$WHERE tbl IN (SELECT oid FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't')$$);
SELECT pg_catalog.pg_extension_config_dump('prdb.declaration_version', '');

GRANT SELECT ON prdb.declaration, prdb.overfull, prdb.declaration_version TO PUBLIC;
