-- Each probability is checked by a CHECK constraint: it is the cheapest check, and no setting turns it off.
-- It sits on the leaves of a partitioned table, not on the parent, so that any table can still be attached.
-- The planner inlines these functions; calling them makes DROP EXTENSION take the constraints along.

CREATE OR REPLACE FUNCTION prdb.is_probability(p float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN p IS NOT NULL AND p >= 0 AND p <= 1;  -- NaN is greater than every number
COMMENT ON FUNCTION prdb.is_probability(float8) IS 'Whether a number is in [0, 1]; false for NULL and NaN.';

CREATE OR REPLACE FUNCTION prdb.is_probability(p numeric) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN p IS NOT NULL AND (p >= 5e-324 OR p = 0) AND p <= 1;
COMMENT ON FUNCTION prdb.is_probability(numeric) IS
    'Whether a number is in [0, 1] and within the range of double precision; false for NULL and NaN.';

CREATE OR REPLACE FUNCTION prdb.is_probability(p anyelement) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RAISE datatype_mismatch USING
        MESSAGE = pg_catalog.format('a column of type %s cannot hold probabilities', pg_catalog.pg_typeof(p)),
        HINT = 'Call prdb.certain on the table before changing the type of its probability column.';
END $$;
COMMENT ON FUNCTION prdb.is_probability(anyelement) IS 'Internal: explains why ALTER COLUMN TYPE must keep to numbers.';

CREATE OR REPLACE FUNCTION prdb.probability_constraint() RETURNS name
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'prdb_probability_between_0_and_1'::name;
COMMENT ON FUNCTION prdb.probability_constraint IS 'Internal: the name of the constraint on probabilities.';

CREATE OR REPLACE FUNCTION prdb.row_label(whole_row text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN pg_catalog.length(whole_row) > 500 THEN pg_catalog.left(whole_row, 500) || '...)' ELSE whole_row END;
COMMENT ON FUNCTION prdb.row_label IS 'Internal: a row or a key, cut to fit a message.';

CREATE OR REPLACE FUNCTION prdb.refuse_bad_probability(rel regclass, prob name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bad_value text;
    bad_row text;
BEGIN
    EXECUTE format(
        'SELECT t.%2$I::text, concat(ROW(t.*)) FROM %1$s AS t WHERE NOT prdb.is_probability(t.%2$I) LIMIT 1',
        prdb.table_sql(rel), prob)
    INTO bad_value, bad_row;
    IF bad_row IS NOT NULL THEN
        RAISE check_violation USING
            MESSAGE = format('column "%s" of table "%s" holds %s, which is not a probability',
                             prob, prdb.table_label(rel), coalesce(left(bad_value, 40), 'NULL')),
            DETAIL = format('Failing row contains %s.', prdb.row_label(bad_row)),
            HINT = 'Give every row a number from 0 to 1.',
            TABLE = prdb.table_label(rel), COLUMN = prob;
    END IF;
END $$;
COMMENT ON FUNCTION prdb.refuse_bad_probability IS
    'Internal: raises an error that names a row with a bad probability, if any.';

CREATE OR REPLACE FUNCTION prdb.add_probability_check(leaf regclass, prob name, scan boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    -- A table made with LIKE may have a constraint of this name already.
    EXECUTE format(
        'ALTER TABLE %1$s DROP CONSTRAINT IF EXISTS %2$I, ADD CONSTRAINT %2$I CHECK (prdb.is_probability(%3$I)) %4$s',
        prdb.table_sql(leaf), prdb.probability_constraint(), prob, CASE WHEN NOT scan THEN 'NOT VALID' END);
EXCEPTION WHEN check_violation THEN
    PERFORM prdb.refuse_bad_probability(leaf, prob);
    RAISE;  -- row security hides the row
END $$;
COMMENT ON FUNCTION prdb.add_probability_check IS
    'Internal: constrains later rows and, with scan, checks the present ones.';
