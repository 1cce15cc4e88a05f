-- Reading and writing the text of marker views. Each has the form
--
--     WITH prdb_source AS (<the user's query>) SELECT * FROM <what gives the answers> AS prdb_answers(<columns>)
--
-- The CTE never runs. Because it is part of the view, PostgreSQL follows renames in it, guards drops and dumps it.

CREATE OR REPLACE FUNCTION prdb.has_marker(relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_rewrite AS rule
        JOIN pg_depend AS use ON use.classid = 'pg_rewrite'::regclass AND use.objid = rule.oid
        JOIN pg_proc AS called ON use.refclassid = 'pg_proc'::regclass AND called.oid = use.refobjid
        WHERE rule.ev_class = relation AND rule.rulename = '_RETURN'
            AND called.pronamespace = 'prdb'::regnamespace AND called.procost = 7777);
END $$;
COMMENT ON FUNCTION prdb.has_marker(oid) IS 'Internal: whether a view or materialized view calls a marker.';

CREATE OR REPLACE FUNCTION prdb.objects_under(relation oid) RETURNS TABLE (catalogue oid, object oid)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE used(catalogue, object) AS (
        SELECT 'pg_class'::regclass::oid, relation
        UNION
        SELECT next.* FROM used, LATERAL (
            SELECT use.refclassid, use.refobjid FROM pg_rewrite AS rule
            JOIN pg_depend AS use ON use.classid = 'pg_rewrite'::regclass AND use.objid = rule.oid
            WHERE used.catalogue = 'pg_class'::regclass AND rule.ev_class = used.object AND rule.rulename = '_RETURN'
                AND (used.object = relation OR (SELECT relkind FROM pg_class WHERE oid = used.object) = 'v')
            OFFSET 0) AS next)
    TABLE used;
END $$;
COMMENT ON FUNCTION prdb.objects_under(oid) IS 'Internal: a view and all that it uses, through any depth of views.';

CREATE OR REPLACE FUNCTION prdb.view_search_path(relation oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    -- PostgreSQL prints USING, IS DISTINCT FROM and NULLIF without their operator, so that must be on the path.
    RETURN (
        SELECT concat_ws(', ', 'pg_catalog',
            string_agg(DISTINCT (SELECT oprnamespace::regnamespace::text FROM pg_operator WHERE oid = object), ', '))
        FROM prdb.objects_under(relation) WHERE catalogue = 'pg_operator'::regclass);
END $$;
COMMENT ON FUNCTION prdb.view_search_path(oid) IS 'Internal: the schemas of the operators that a view uses.';

CREATE OR REPLACE FUNCTION prdb.source_in(definition text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rest text := substring(definition FROM $re$^\s*WITH (?:RECURSIVE )?prdb_source AS \((.*)$re$);
    tokens text[] := '{}';
    token text;
    depth integer := 1;
BEGIN
    -- PostgreSQL prints neither comments nor dollar quotes, so only these two kinds of quote can hide a bracket.
    FOR token IN SELECT (regexp_matches(rest, $re$'[^']*'|"[^"]*"|[^'"()]+|[()]$re$, 'g'))[1] LOOP
        depth := depth + CASE token WHEN '(' THEN 1 WHEN ')' THEN -1 ELSE 0 END;
        IF depth = 0 THEN
            RETURN array_to_string(tokens, '');
        END IF;
        tokens := array_append(tokens, token);
    END LOOP;
    RETURN rtrim(definition, ';');
END $$;
COMMENT ON FUNCTION prdb.source_in(text) IS
    'Internal: the user''s query within pg_get_viewdef''s text; all of it if the view was never compiled.';

-- Names are printed for the caller's search_path, so this sets none.
CREATE OR REPLACE FUNCTION prdb.view_source(relation oid) RETURNS text
LANGUAGE sql STABLE
SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
    SELECT prdb.source_in(pg_catalog.pg_get_viewdef(relation))
$$;
COMMENT ON FUNCTION prdb.view_source(oid) IS 'The query that a marker view was made from, with today''s names.';

CREATE OR REPLACE FUNCTION prdb.comparable_text(relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET quote_all_identifiers = off AS $$
    -- PostgreSQL 16 and later print this prefix after CREATE RULE, but not after the CREATE VIEW of a restore.
    SELECT replace(pg_get_viewdef(relation), ' prdb_answers.', ' ')
$$;
COMMENT ON FUNCTION prdb.comparable_text(regclass) IS
    'Internal: a text that is equal for marker views with equal plans.';

CREATE OR REPLACE FUNCTION prdb.column_list(relation oid, item text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(
        format(item, quote_ident(attname),
               format_type(atttypid, atttypmod) || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '')),
        ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0
$$;
COMMENT ON FUNCTION prdb.column_list(oid, text) IS
    'Internal: a view''s columns, each through a format() of its name and its type.';

CREATE OR REPLACE FUNCTION prdb.view_text(source text, answers text, columns text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(columns, '') = '' THEN
        RAISE EXCEPTION 'a view with a marker needs at least one column' USING ERRCODE = 'feature_not_supported',
            HINT = 'Add prob() to the select list.';
    END IF;
    RETURN format('WITH prdb_source AS (%s) SELECT * FROM %s AS prdb_answers(%s)', source, answers, columns);
END $$;
COMMENT ON FUNCTION prdb.view_text(text, text, text) IS 'Internal: the stored query of a marker view.';
