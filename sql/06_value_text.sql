-- Values and keys are named by a text that no session's settings can change.

CREATE OR REPLACE FUNCTION prdb.text_under_fixed_settings(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, MDY' SET TimeZone = 'UTC' SET IntervalStyle = postgres
SET extra_float_digits = 1 SET bytea_output = hex SET lc_monetary = 'C' AS $$
BEGIN
    IF pg_typeof(value)::oid < 16384 THEN
        RETURN value::text;
    ELSIF prdb.base_type(pg_typeof(value))::oid < 16384 THEN
        RETURN value::text;
    END IF;
    -- A user's type may have a user's cast, which must not run in a trigger with the extension's rights.
    RETURN format('%s', value);
END $$;
COMMENT ON FUNCTION prdb.text_under_fixed_settings IS 'Internal: see prdb.value_text.';

-- The planner inlines this, which spares the commonest types the cost of the settings.
CREATE OR REPLACE FUNCTION prdb.value_text(value anyelement) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN pg_catalog.pg_typeof(value) OPERATOR(pg_catalog.=) ANY (
                    '{int, pg_catalog.text, bigint, varchar, boolean, pg_catalog.uuid, numeric}'::pg_catalog.regtype[])
                THEN value::pg_catalog.text ELSE prdb.text_under_fixed_settings(value) END COLLATE pg_catalog."default"
$$;
COMMENT ON FUNCTION prdb.value_text IS 'The text by which factors and domains name a value, whatever the settings.';
