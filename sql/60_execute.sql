-- No search_path is set: the statements name tables as the caller's own SQL would.

CREATE OR REPLACE FUNCTION prdb.python_execute(statements text) RETURNS bigint[] LANGUAGE plpython3u AS $$
from prdb.server import statements as runner
return runner.execute(statements)
$$;
COMMENT ON FUNCTION prdb.python_execute IS 'Internal: see prdb.execute.';

CREATE OR REPLACE FUNCTION prdb.execute(statements text) RETURNS bigint[]
LANGUAGE sql RETURN prdb.or_raise(prdb.python_execute(statements));
COMMENT ON FUNCTION prdb.execute IS
    'Runs "insert into ... uncertain" and "insert factor" statements, all or none. Returns the ids of the new factors.';
