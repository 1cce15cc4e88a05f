-- The arguments of markers. They are checked on the safe route too, which has no use for them.
CREATE TABLE r (id int PRIMARY KEY, p float8);
INSERT INTO r VALUES (1, 0.5), (2, 0.2);
-- uncertain: r

-- # errors of 0 ask for the exact value
SELECT prob(rel_error => 0), prob(abs_error => 0) FROM r a, r b WHERE a.id < b.id;
-- row: 0.1 | 0.1
-- check: no oracle

-- # NULL is an argument left out
SELECT prob(NULL, NULL, NULL, NULL), prob(rel_error => NULLIF(1, 1)) FROM r a, r b WHERE a.id < b.id;
-- row: 0.1 | 0.1
-- check: no oracle

-- # bounds on the safe route
SELECT prob_lower() <= 0.6, prob_upper() >= 0.6, (prob_bounds()).upper - (prob_bounds()).lower < 1e-8 FROM r;
-- row: t | t | t
-- check: no oracle

-- # a negative relative error
SELECT prob(rel_error => -0.1) FROM r a, r b WHERE a.id < b.id;
-- error: 22023 rel_error
-- hint: between

-- # a negative relative error on the safe route
SELECT prob(rel_error => -0.1) FROM r;
-- error: 22023 rel_error

-- # a relative error over 1
SELECT prob_lower(rel_error => 5) FROM r a, r b WHERE a.id < b.id;
-- error: 22023 rel_error

-- # an absolute error that is no number
SELECT prob(abs_error => 'NaN') FROM r a, r b WHERE a.id < b.id;
-- error: 22023 abs_error

-- # an absolute error that is no number on the safe route
SELECT prob_bounds(abs_error => 'NaN') FROM r;
-- error: 22023 abs_error

-- # an infinite absolute error
SELECT prob_upper(abs_error => 'Infinity') FROM r a, r b WHERE a.id < b.id;
-- error: 22023 abs_error

-- # a confidence of 0
SELECT prob(rel_error => 0.1, confidence => 0) FROM r a, r b WHERE a.id < b.id;
-- error: 22023 confidence

-- # a confidence in percent
SELECT prob(rel_error => 0.1, confidence => 95) FROM r;
-- error: 22023 confidence

-- # a negative timeout
SELECT prob_bounds(timeout => '-1 s') FROM r a, r b WHERE a.id < b.id;
-- error: 22023 timeout

-- # an unknown method
SELECT prob(method => 'magic') FROM r;
-- error: 22023 magic
-- hint: decay

-- # a sampler gives no certain bounds
SELECT prob_bounds(method => 'karp_luby') FROM r;
-- error: 22023 karp_luby

-- # nor does an estimate
SELECT prob_lower(method => 'gibbs') FROM r;
-- error: 22023 gibbs

-- # a method that is no constant
SELECT id, prob(method => id::text) FROM r;
-- error: 0A000 constant

-- # an error that differs between answers
SELECT a.id, prob(rel_error => a.id / 10.0) FROM r a, r b WHERE a.id <= b.id;
-- error: 0A000|42803 rel_error|argument

-- # a negative limit
SELECT a.id, prob() FROM r a, r b WHERE a.id <= b.id ORDER BY prob() DESC LIMIT -1;
-- error: 2201W negative

-- # a negative offset
SELECT a.id, prob() FROM r a, r b WHERE a.id <= b.id ORDER BY prob() DESC LIMIT 1 OFFSET -1;
-- error: 2201X negative

-- # round of an integer stays PostgreSQL's own
SELECT round(7, 2), round(9007199254740993, 0), pg_typeof(round(7::smallint, 1)), round(prob(), 2) FROM r;
-- row: 7.00 | 9007199254740993 | numeric | 0.6
-- check: no oracle
