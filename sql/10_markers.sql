-- A marker is replaced before it runs. COST 7777 is how the compiler and the parser hook know one.

CREATE OR REPLACE FUNCTION prdb.refuse_bare_marker(marker text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = pg_catalog.format('marker %s() was not rewritten', marker),
        DETAIL = 'The parser hook is off or not loaded, or the marker is in a place that it does not see.',
        HINT = 'Run the query with prdb.rewrite, prdb.create_view or prdb.query, or load the library prdb_hook.';
END $$;
COMMENT ON FUNCTION prdb.refuse_bare_marker IS 'Internal: the error of a marker that runs as a function.';

CREATE OR REPLACE FUNCTION prdb.prob(
    rel_error float8 DEFAULT NULL, abs_error float8 DEFAULT NULL, confidence float8 DEFAULT NULL,
    method text DEFAULT NULL, given boolean DEFAULT NULL, seed bigint DEFAULT NULL
) RETURNS float8 LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('prob');
END $$;
COMMENT ON FUNCTION prdb.prob IS 'Marker: the probability that the answer is in the result.';

CREATE OR REPLACE FUNCTION prdb.lineage(given boolean DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('lineage');
END $$;
COMMENT ON FUNCTION prdb.lineage IS 'Marker: the formula over stored rows under which the answer is in the result.';

CREATE OR REPLACE FUNCTION prdb.prob_bounds(
    rel_error float8 DEFAULT NULL, abs_error float8 DEFAULT NULL, timeout interval DEFAULT NULL,
    method text DEFAULT NULL, given boolean DEFAULT NULL
) RETURNS prdb.bounds
LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('prob_bounds');
END $$;
COMMENT ON FUNCTION prdb.prob_bounds IS 'Marker: a lower and an upper bound on the probability, both certain.';

CREATE OR REPLACE FUNCTION prdb.prob_lower(
    rel_error float8 DEFAULT NULL, abs_error float8 DEFAULT NULL, timeout interval DEFAULT NULL,
    method text DEFAULT NULL, given boolean DEFAULT NULL
) RETURNS float8
LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('prob_lower');
END $$;
COMMENT ON FUNCTION prdb.prob_lower IS 'Marker: the lower bound of prob_bounds.';

CREATE OR REPLACE FUNCTION prdb.prob_upper(
    rel_error float8 DEFAULT NULL, abs_error float8 DEFAULT NULL, timeout interval DEFAULT NULL,
    method text DEFAULT NULL, given boolean DEFAULT NULL
) RETURNS float8
LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('prob_upper');
END $$;
COMMENT ON FUNCTION prdb.prob_upper IS 'Marker: the upper bound of prob_bounds.';

CREATE OR REPLACE FUNCTION prdb.most_likely(given boolean DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('most_likely');
END $$;
COMMENT ON FUNCTION prdb.most_likely IS 'Marker: whether the answer is in the most likely world.';

CREATE OR REPLACE FUNCTION prdb.sampled(seed bigint DEFAULT NULL, given boolean DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql STABLE COST 7777 AS $$
BEGIN
    PERFORM prdb.refuse_bare_marker('sampled');
END $$;
COMMENT ON FUNCTION prdb.sampled IS 'Marker: whether the answer is in the world that the seed draws.';

CREATE OR REPLACE FUNCTION prdb.stored(cell anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
COMMENT ON FUNCTION prdb.stored IS 'Under a marker, the stored value of an uncertain column: NULL where it is unknown.';

CREATE OR REPLACE FUNCTION prdb.round(value float8, digits integer) RETURNS float8
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN pg_catalog.round(value::numeric, digits)::float8;
COMMENT ON FUNCTION prdb.round IS 'Rounds a probability, or any float8, to some digits after the point.';
