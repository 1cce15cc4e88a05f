-- Inference is a pure function of the lineage that the query's own SQL has read, so it needs no rights of its own.

CREATE OR REPLACE FUNCTION prdb.budget(OUT seconds float8, OUT memory_bytes bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    work_budget text := COALESCE(NULLIF(current_setting('prdb.work_budget', true), ''), '10s');
    max_memory text := COALESCE(NULLIF(current_setting('prdb.max_memory', true), ''), '1GB');
BEGIN
    seconds := extract(epoch FROM work_budget::interval);
    memory_bytes := pg_size_bytes(max_memory);
    IF seconds <= 0 OR memory_bytes <= 0 THEN
        RAISE data_exception;
    END IF;
EXCEPTION WHEN data_exception THEN
    RAISE invalid_parameter_value USING
        MESSAGE = 'invalid value for "prdb.work_budget" or "prdb.max_memory"',
        DETAIL = format('They are %L and %L.', work_budget, max_memory),
        HINT = 'Give a positive time such as ''30s'', and a positive size such as ''2GB''.';
END $$;
COMMENT ON FUNCTION prdb.budget IS 'The time and memory that inference may take: prdb.work_budget and prdb.max_memory.';

CREATE OR REPLACE FUNCTION prdb.python_feed(run bigint, batch bytea) RETURNS bigint LANGUAGE plpython3u STABLE AS $$
from prdb.server import inference
return inference.feed(run, batch)
$$;
COMMENT ON FUNCTION prdb.python_feed IS 'Internal: see prdb.feed.';

CREATE OR REPLACE FUNCTION prdb.feed(run bigint, batch bytea) RETURNS bigint
LANGUAGE sql STABLE RETURN prdb.or_raise(prdb.python_feed(run, batch));
COMMENT ON FUNCTION prdb.feed IS 'Internal: adds a batch of lineage to a run of inference, which NULL starts.';

CREATE OR REPLACE FUNCTION prdb.python_probabilities(run bigint) RETURNS float8[] LANGUAGE plpython3u STABLE STRICT AS $$
from prdb.server import inference
return inference.finish_probabilities(run)
$$;
COMMENT ON FUNCTION prdb.python_probabilities IS 'Internal: see prdb.finish_probabilities.';

CREATE OR REPLACE FUNCTION prdb.finish_probabilities(run bigint) RETURNS float8[]
LANGUAGE sql STABLE STRICT RETURN prdb.or_raise(prdb.python_probabilities(run));
COMMENT ON FUNCTION prdb.finish_probabilities IS 'Internal: the last step of prdb.probabilities.';

CREATE OR REPLACE AGGREGATE prdb.probabilities(bytea) (
    SFUNC = prdb.feed, STYPE = bigint, FINALFUNC = prdb.finish_probabilities, FINALFUNC_MODIFY = READ_WRITE);
COMMENT ON AGGREGATE prdb.probabilities(bytea) IS 'Internal: the probability of each answer, from batches of lineage.';

CREATE OR REPLACE FUNCTION prdb.python_formulas(run bigint) RETURNS jsonb LANGUAGE plpython3u STABLE STRICT AS $$
from prdb.server import inference
return inference.finish_formulas(run)
$$;
COMMENT ON FUNCTION prdb.python_formulas IS 'Internal: see prdb.finish_formulas.';

CREATE OR REPLACE FUNCTION prdb.finish_formulas(run bigint) RETURNS jsonb
LANGUAGE sql STABLE STRICT RETURN prdb.or_raise(prdb.python_formulas(run));
COMMENT ON FUNCTION prdb.finish_formulas IS 'Internal: the last step of prdb.formulas.';

CREATE OR REPLACE AGGREGATE prdb.formulas(bytea) (
    SFUNC = prdb.feed, STYPE = bigint, FINALFUNC = prdb.finish_formulas, FINALFUNC_MODIFY = READ_WRITE);
COMMENT ON AGGREGATE prdb.formulas(bytea) IS 'Internal: the formula of each answer as text, null if it cannot hold.';
