-- PL/Python adds a traceback to every error. So prdb's Python functions return NULL when they fail, and SQL raises.

CREATE OR REPLACE FUNCTION prdb.last_failure(OUT state text, OUT message text, OUT detail text, OUT hint text)
LANGUAGE plpython3u STABLE AS $$
from prdb.server import boundary
return boundary.last_failure()
$$;
COMMENT ON FUNCTION prdb.last_failure IS 'Internal: why the last call into Python on this connection returned NULL.';

CREATE OR REPLACE FUNCTION prdb.raise(state text, message text, detail text, hint text) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF detail IS NULL AND hint IS NULL THEN
        RAISE USING ERRCODE = state, MESSAGE = message;
    ELSIF detail IS NULL THEN
        RAISE USING ERRCODE = state, MESSAGE = message, HINT = hint;
    ELSIF hint IS NULL THEN
        RAISE USING ERRCODE = state, MESSAGE = message, DETAIL = detail;
    END IF;
    RAISE USING ERRCODE = state, MESSAGE = message, DETAIL = detail, HINT = hint;
END $$;
COMMENT ON FUNCTION prdb.raise IS 'Internal: raises an error whose detail and hint may be NULL.';

CREATE OR REPLACE FUNCTION prdb.or_raise(result anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF result IS NULL THEN
        PERFORM prdb.raise(state, message, detail, hint) FROM prdb.last_failure();
    END IF;
    RETURN result;
END $$;
COMMENT ON FUNCTION prdb.or_raise IS 'Internal: the result of a call into Python, or its failure as an SQL error.';
