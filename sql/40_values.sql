-- The values that an uncertain column can take: reading them from text, and keeping stored ones in the domain.

CREATE OR REPLACE FUNCTION prdb.typed_sql(cells prdb.column_declaration, text_sql text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('%s::%s', text_sql, format_type(cells.type, cells.typmod)) || coalesce(
        (SELECT ' COLLATE ' || attcollation::regcollation FROM pg_attribute
         WHERE attrelid = cells.tbl AND attname = cells.col AND attcollation <> 0), '');
END $$;
COMMENT ON FUNCTION prdb.typed_sql IS 'Internal: SQL that reads a text as a value of an uncertain column.';

-- Texts are read under the caller's settings, as a constant in an INSERT would be.
CREATE OR REPLACE FUNCTION prdb.spell_values(rel regclass, column_name name, texts text[])
RETURNS TABLE (given text, spelled text, identity text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cells prdb.column_declaration;
    fits boolean;
    declared text;
BEGIN
    SELECT * INTO cells FROM prdb.column_declaration WHERE tbl = rel AND col = column_name;
    -- The commonest cases need no query of their own.
    IF column_name IS NULL OR cardinality(texts) <= 100 AND texts <@ cells.domain
       OR cells.domain IS NULL AND cells.one_spelling AND cells.type = ANY ('{bool, int4, text}'::regtype[]) THEN
        FOREACH given IN ARRAY texts LOOP
            CASE coalesce(cells.type, 'bool')
                WHEN 'bool'::regtype THEN spelled := given::boolean::text;
                WHEN 'int4'::regtype THEN spelled := given::integer::text;
                ELSE spelled := given;
            END CASE;
            identity := spelled;
            RETURN NEXT;
        END LOOP;
        RETURN;
    END IF;
    -- A cast would cut a string or round a number to the column's size, so compare with the unsized value.
    FOR given, spelled, fits, identity, declared IN EXECUTE format(
        'SELECT unnest(array_agg(given) FILTER (WHERE is_given)), unnest(array_agg(spelled) FILTER (WHERE is_given)),
                unnest(array_agg(%s) FILTER (WHERE is_given)), min(spelled), min(given) FILTER (WHERE NOT is_given)
         FROM (SELECT *, prdb.value_text(value) COLLATE "C" AS spelled
               FROM (SELECT *, %s AS value
                     FROM (SELECT unnest($1), true UNION ALL SELECT unnest($2), false) AS texts(given, is_given)
                     OFFSET 0) AS typed) AS spelled
         GROUP BY value',
        prdb.equality_sql(cells.type, 'value', 'given::' || format_type(prdb.base_type(cells.type), -1)),
        prdb.typed_sql(cells, 'given'))
    USING texts COLLATE "default", cells.domain
    LOOP
        IF NOT fits THEN
            RAISE data_exception USING MESSAGE = format(
                'value "%s" is too long or too precise for type %s',
                left(given, 200), format_type(cells.type, cells.typmod));
        ELSIF cells.domain IS NOT NULL AND declared IS NULL THEN
            RAISE data_exception USING MESSAGE = format(
                'value "%s" is not in the domain %s', left(given, 200), prdb.row_label(cells.domain::text));
        END IF;
        spelled := coalesce(declared, spelled);
        RETURN NEXT;
    END LOOP;
EXCEPTION WHEN data_exception OR check_violation THEN
    RAISE invalid_parameter_value USING
        MESSAGE = format('%s of table "%s" cannot take a listed value: %s',
                         coalesce('column "' || column_name || '"', 'the existence of a row'),
                         prdb.table_label(rel), SQLERRM);
END $$;
COMMENT ON FUNCTION prdb.spell_values IS
    'Internal: how each text is stored as a value of a column or of existence, and a text that equal values share.';

-- The planner inlines this; calling it makes DROP EXTENSION take the constraints along.
CREATE OR REPLACE FUNCTION prdb.in_domain(listed boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN listed;
COMMENT ON FUNCTION prdb.in_domain IS 'Internal: marks the constraint that keeps a column in its declared domain.';

CREATE OR REPLACE FUNCTION prdb.domain_prefix() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'prdb_domain_of_';
COMMENT ON FUNCTION prdb.domain_prefix IS 'Internal: how the names of the constraints on domains start.';

CREATE OR REPLACE FUNCTION prdb.domain_test_sql(cells prdb.column_declaration) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base regtype := prdb.base_type(cells.type);
    stored text := format('%I::%s', cells.col, format_type(base, -1));
BEGIN
    IF (SELECT typarray FROM pg_type WHERE oid = base) <> 0 THEN
        RETURN prdb.equality_sql(base, stored, format('ANY (%L::%s[])', cells.domain, format_type(base, -1)));
    END IF;
    -- There are no arrays of arrays.
    RETURN (SELECT string_agg(prdb.equality_sql(base, stored, format('%L::%s', value, format_type(base, -1))), ' OR ')
            FROM unnest(cells.domain) AS value);
END $$;
COMMENT ON FUNCTION prdb.domain_test_sql IS 'Internal: SQL that is false for a value outside a column''s domain.';

CREATE OR REPLACE FUNCTION prdb.add_domain_check(cells prdb.column_declaration, member regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning SET prdb.follow_ddl = off AS $$
DECLARE
    bad_value text;
    bad_row text;
BEGIN
    IF cells.domain IS NOT NULL AND (SELECT relkind FROM pg_class WHERE oid = member) = 'r' THEN
        EXECUTE format(
            'ALTER TABLE %1$s DROP CONSTRAINT IF EXISTS %2$I, ADD CONSTRAINT %2$I CHECK (prdb.in_domain(%3$s))',
                       prdb.table_sql(member), cells.domain_check, prdb.domain_test_sql(cells));
    END IF;
EXCEPTION WHEN check_violation THEN
    EXECUTE format('SELECT t.%I::text, concat(ROW(t.*)) FROM %s AS t WHERE NOT (%s) LIMIT 1',
                   cells.col, prdb.table_sql(member), prdb.domain_test_sql(cells))
    INTO bad_value, bad_row;
    IF bad_row IS NULL THEN
        RAISE;  -- row security hides the row
    END IF;
    RAISE check_violation USING
        MESSAGE = format('column "%s" of table "%s" holds "%s", which is not in its domain',
                         cells.col, prdb.table_label(member), left(bad_value, 200)),
        DETAIL = format('Failing row contains %s.', prdb.row_label(bad_row)),
        HINT = 'Add the value to the domain, or set the cell to NULL.',
        TABLE = prdb.table_label(member), COLUMN = cells.col;
END $$;
COMMENT ON FUNCTION prdb.add_domain_check IS
    'Internal: keeps the present and later rows of a leaf in a declared domain.';

CREATE OR REPLACE FUNCTION prdb.spellings_in_use(model prdb.declaration) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE used(type) AS (
            SELECT atttypid FROM pg_attribute
            WHERE attrelid = model.tbl AND (attname = ANY (model.key_columns) OR attname IN (
                SELECT col FROM prdb.column_declaration
                WHERE tbl = model.tbl AND (model.has_factors OR domain IS NOT NULL)))
            UNION
            SELECT inner_type
            FROM used JOIN pg_type ON oid = used.type, LATERAL (
                VALUES (typbasetype), (typelem)
                UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
                UNION ALL SELECT rngsubtype FROM pg_range WHERE used.type IN (rngtypid, rngmultitypid)
            ) AS parts(inner_type)
        )
        -- Numbered, since two types may have a label in common.
        SELECT format('%s %s', row_number() OVER (PARTITION BY fact), fact)
        FROM used, LATERAL (
            SELECT format('the label "%s"', enumlabel) FROM pg_enum WHERE enumtypid = used.type
            UNION ALL
            SELECT format('a composite type of %s attributes', count(*))
            FROM pg_type JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 AND NOT attisdropped
            WHERE pg_type.oid = used.type GROUP BY typrelid
        ) AS facts(fact)
        ORDER BY 1);
END $$;
COMMENT ON FUNCTION prdb.spellings_in_use IS
    'Internal: what ALTER TYPE must keep, if the stored texts of a table''s keys and values are to stay readable.';
