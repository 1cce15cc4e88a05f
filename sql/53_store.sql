-- Saving a query's possible rows. No SET clauses: the query and the name mean what they would mean if typed.

CREATE OR REPLACE FUNCTION prdb.python_store(quoted_name text, query text) RETURNS boolean
LANGUAGE plpython3u STRICT AS $$
from prdb.server.model import store
return store.store(quoted_name, query)
$$;
COMMENT ON FUNCTION prdb.python_store IS 'Internal: see prdb.store.';

CREATE OR REPLACE FUNCTION prdb.store(name text, query text) RETURNS regclass
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.num_nulls(name, query) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the arguments of store must not be null';
    END IF;
    PERFORM prdb.or_raise(prdb.python_store(prdb.quoted_name(name), prdb.marker_free(query)));
    RETURN prdb.quoted_name(name)::pg_catalog.regclass;
END $$;
COMMENT ON FUNCTION prdb.store IS
    'Saves the possible rows of a query as a new uncertain table, tied by factors to the rows that they came from.';
