-- Uncertain columns and factors. Rows and values are named by text, which means the same after a dump and restore.

ALTER TABLE prdb.declaration
    ADD uncertain_rows boolean NOT NULL DEFAULT true,
    ADD has_factors boolean NOT NULL DEFAULT false,
    ADD observed boolean NOT NULL DEFAULT false,
    ADD key_columns name[],
    ADD spellings text[] NOT NULL DEFAULT '{}';
COMMENT ON TABLE prdb.declaration IS
    'One row per table with uncertain rows, an uncertain column or an observation. See the view prdb.uncertain.';
COMMENT ON COLUMN prdb.declaration.uncertain_rows IS 'Whether rows may be absent.';
COMMENT ON COLUMN prdb.declaration.has_factors IS
    'Set by the table''s first factor. Cleared when the table is declared again and has none left.';
COMMENT ON COLUMN prdb.declaration.observed IS 'Whether an observation reads the table.';
COMMENT ON COLUMN prdb.declaration.key_columns IS 'With has_factors: the primary key by which factors name the rows.';
COMMENT ON COLUMN prdb.declaration.spellings IS
    'The enum labels and composite shapes that the stored texts of keys and values rely on.';

CREATE TABLE prdb.column_declaration (
    tbl regclass,
    col name,
    domain text[],
    domain_check name,
    type regtype NOT NULL,
    typmod integer NOT NULL,
    loose_collation text,
    one_spelling boolean NOT NULL,
    PRIMARY KEY (tbl, col)
);
COMMENT ON TABLE prdb.column_declaration IS 'One row per uncertain column. See the view prdb.uncertain.';
COMMENT ON COLUMN prdb.column_declaration.domain IS 'The texts of the declared values, in their order; NULL if none.';
COMMENT ON COLUMN prdb.column_declaration.domain_check IS 'The constraint that keeps stored values in the domain.';
COMMENT ON COLUMN prdb.column_declaration.type IS 'The column''s type when it was declared; shows a later change.';
COMMENT ON COLUMN prdb.column_declaration.loose_collation IS 'Its collation at that time, if nondeterministic.';
COMMENT ON COLUMN prdb.column_declaration.one_spelling IS 'Whether equal values are sure to have equal texts.';

CREATE TYPE prdb.rv AS (tbl regclass, key text COLLATE "C", col name);
COMMENT ON TYPE prdb.rv IS
    'A random variable: a cell, or with col NULL a row''s existence. key is the array literal of the key''s texts.';

CREATE SEQUENCE prdb.factor_id;
COMMENT ON SEQUENCE prdb.factor_id IS 'Source of prdb.factor.fid.';
CREATE SEQUENCE prdb.func_id;
COMMENT ON SEQUENCE prdb.func_id IS 'Source of prdb.func.funcid; a value never changes its meaning.';

-- No foreign keys: their triggers would cost more than all else in adding a million factors.
CREATE TABLE prdb.func (
    funcid bigint PRIMARY KEY,
    func jsonb NOT NULL,
    digest bytea NOT NULL UNIQUE,
    sizes integer[] NOT NULL,
    labels text[] COLLATE "C" NOT NULL,
    entries bytea NOT NULL,
    weights bytea NOT NULL
);
COMMENT ON TABLE prdb.func IS 'The distinct functions of factors.';
COMMENT ON COLUMN prdb.func.func IS 'The combinations of positive weight: [[value''s text, ..., weight], ...].';
COMMENT ON COLUMN prdb.func.digest IS 'SHA-256 of the function in its one canonical spelling.';
COMMENT ON COLUMN prdb.func.sizes IS 'How many values each position lists.';
COMMENT ON COLUMN prdb.func.labels IS 'The texts of those values, position after position.';
COMMENT ON COLUMN prdb.func.entries IS
    'For each combination and position, a value''s number from 0: little-endian int32.';
COMMENT ON COLUMN prdb.func.weights IS 'The weight of each combination: little-endian float64.';

CREATE TABLE prdb.factor (
    fid bigint PRIMARY KEY,
    funcid bigint NOT NULL,
    arity integer NOT NULL,
    derived boolean NOT NULL
);
CREATE INDEX factor_funcid ON prdb.factor (funcid);
COMMENT ON TABLE prdb.factor IS 'One row per factor. Written by add_factor, add_factors, set_factor and drop_factor.';
COMMENT ON COLUMN prdb.factor.arity IS 'How many rows the factor has in prdb.factor_rv.';
COMMENT ON COLUMN prdb.factor.derived IS
    'Whether the factor only defines its last variable, and so goes with that variable without any refusal.';

CREATE TABLE prdb.factor_rv (
    fid bigint,
    rv prdb.rv NOT NULL,
    pos integer,
    part regclass NOT NULL,
    PRIMARY KEY (fid, pos)
);
-- On the fields, since the equality of whole records is not leakproof and so uses no index under row security.
CREATE INDEX factor_rv_row ON prdb.factor_rv (((rv).tbl), ((rv).key));
COMMENT ON TABLE prdb.factor_rv IS 'The variables of each factor.';
COMMENT ON COLUMN prdb.factor_rv.pos IS 'The variable''s position in the function, from 1.';
COMMENT ON COLUMN prdb.factor_rv.part IS 'The partition that holds the row, or else the table itself.';

-- sql/ adds the policies.
ALTER TABLE prdb.func ENABLE ROW LEVEL SECURITY;
ALTER TABLE prdb.factor ENABLE ROW LEVEL SECURITY;
ALTER TABLE prdb.factor_rv ENABLE ROW LEVEL SECURITY;

-- The next three tables hold a transaction's unfinished business, and it empties them before it commits.
CREATE UNLOGGED TABLE prdb.severed_rv (
    fid bigint NOT NULL,
    rv prdb.rv NOT NULL,
    part regclass NOT NULL,
    is_defined boolean NOT NULL,
    tables regclass[] NOT NULL,
    lost prdb.rv NOT NULL,
    lost_table name,
    cause text NOT NULL
);
CREATE INDEX severed_rv_fid ON prdb.severed_rv (fid);
CREATE INDEX severed_rv_row ON prdb.severed_rv (((rv).tbl), ((rv).key));
COMMENT ON TABLE prdb.severed_rv IS 'The surviving variables of factors that went with another of their variables.';

CREATE UNLOGGED TABLE prdb.key_change (
    tbl regclass NOT NULL,
    old_key text COLLATE "C" NOT NULL,
    new_key text COLLATE "C" NOT NULL,
    new_part regclass,
    stage text NOT NULL CHECK (stage IN ('announced', 'departed', 'arrived'))
);
CREATE INDEX key_change_old ON prdb.key_change (tbl, old_key);
CREATE INDEX key_change_new ON prdb.key_change (tbl, new_key);
COMMENT ON TABLE prdb.key_change IS 'Changes of key that factors have yet to follow.';

CREATE UNLOGGED TABLE prdb.factor_chore (
    writer xid8,
    funcid bigint,
    PRIMARY KEY (writer, funcid)
);
COMMENT ON TABLE prdb.factor_chore IS
    'Functions that may have lost their last factor. A row with funcid 0 sets off the checks at commit.';

CREATE UNLOGGED TABLE prdb.factor_writer (
    tbl regclass,
    slot integer,
    writer xid8 NOT NULL,
    PRIMARY KEY (tbl, slot)
) WITH (fillfactor = 50);
COMMENT ON TABLE prdb.factor_writer IS
    'Whoever adds a factor updates a row here, so that a transaction with an older snapshot can notice.';

SELECT pg_catalog.pg_extension_config_dump('prdb.column_declaration',
    $$WHERE tbl IN (SELECT oid FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't')$$);
SELECT pg_catalog.pg_extension_config_dump('prdb.factor_rv',
    $$WHERE part IN (SELECT oid FROM pg_catalog.pg_class WHERE relkind = 'r' AND relpersistence <> 't')$$);
SELECT pg_catalog.pg_extension_config_dump('prdb.factor',
    $$WHERE fid IN (SELECT fid FROM prdb.factor_rv JOIN pg_catalog.pg_class ON oid = part
                    WHERE relkind = 'r' AND relpersistence <> 't')$$);
SELECT pg_catalog.pg_extension_config_dump('prdb.func',
    $$WHERE funcid IN (SELECT funcid FROM prdb.factor JOIN prdb.factor_rv USING (fid)
                       JOIN pg_catalog.pg_class ON oid = part WHERE relkind = 'r' AND relpersistence <> 't')$$);
SELECT pg_catalog.pg_extension_config_dump('prdb.factor_id', '');
SELECT pg_catalog.pg_extension_config_dump('prdb.func_id', '');

GRANT SELECT ON prdb.column_declaration, prdb.func, prdb.factor, prdb.factor_rv, prdb.factor_id, prdb.func_id TO PUBLIC;
