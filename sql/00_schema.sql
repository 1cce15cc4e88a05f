GRANT USAGE ON SCHEMA prdb TO PUBLIC;
COMMENT ON SCHEMA prdb IS 'Probabilistic queries on uncertain rows';
