CREATE TYPE prdb.bounds AS (lower float8, upper float8);
COMMENT ON TYPE prdb.bounds IS 'What prob_bounds returns: the probability lies between the two, for certain.';

CREATE TYPE prdb.results AS (numbers float8[], texts jsonb);
COMMENT ON TYPE prdb.results IS 'Internal: what prdb.solve returns.';
