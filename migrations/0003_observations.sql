-- Observations. Each is a view, so that PostgreSQL follows renames in it, guards drops and dumps it.

CREATE TABLE prdb.observation (
    name text COLLATE "C" PRIMARY KEY,
    definition regclass NOT NULL UNIQUE,
    evaluator text NOT NULL,
    tables regclass[] NOT NULL DEFAULT '{}'
);
COMMENT ON TABLE prdb.observation IS 'One row per observation. See the view prdb.observations.';
COMMENT ON COLUMN prdb.observation.definition IS 'The view that holds the query. It belongs to the observer.';
COMMENT ON COLUMN prdb.observation.evaluator IS
    'Qualified name of the function that evaluates it, with the observer''s rights and settings.';
COMMENT ON COLUMN prdb.observation.tables IS 'The uncertain tables that it conditions; never a partition.';

SELECT pg_catalog.pg_extension_config_dump('prdb.observation', '');
GRANT SELECT ON prdb.observation TO PUBLIC;
