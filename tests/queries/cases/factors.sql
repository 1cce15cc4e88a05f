-- Factors over rows. Each group of tables is a model of its own.
CREATE TABLE s (id text PRIMARY KEY, b int);
INSERT INTO s VALUES ('s1', 1), ('s2', 1), ('s3', 2);
-- uncertain: s by factors
-- factor: s('s1') s('s2') = f f 1; f t 2; t f 3; t t 4
CREATE TABLE r (id int PRIMARY KEY, p float8);
INSERT INTO r VALUES (1, 0.5), (2, 0.2), (3, 0);
-- uncertain: r
CREATE TABLE x (id int PRIMARY KEY, g int, p float8);
INSERT INTO x VALUES (1, 1, 0.5), (2, 1, 0.25), (3, 1, 0.125);
-- uncertain: x exclusive by g
-- factor: r(1) x(1) = f f 1; t t 3
-- factor: r(2) r(3) = f f 1; t f 4; t t 1000
CREATE TABLE pair (a numeric, c text, PRIMARY KEY (c, a));
INSERT INTO pair VALUES (1.50, 'x y'), (2, 'x y');
-- uncertain: pair by factors
-- factor: pair('x y', 1.5) pair('x y', 2.0) = t f 1; f t 3

-- # weights are normalised, and a row that no factor names exists
SELECT id, prob() FROM s;
-- row: s1 | 0.7
-- row: s2 | 0.6
-- row: s3 | 1
-- check: bounds, worlds

-- # a projection that would be safe without the factor
SELECT b, prob() FROM s;
-- row: 1 | 0.9
-- row: 2 | 1

-- # a join that would be safe without the factor
SELECT prob() FROM r JOIN x USING (id) WHERE id = 1;
-- row: 0.75

-- # a probability column is one more factor, and a weight cannot raise a row of 0
SELECT id, prob() FROM r;
-- row: 1 | 0.75
-- row: 2 | 0.5

-- # a factor on one row of a group moves the others
SELECT id, prob() FROM x WHERE id > 1;
-- row: 2 | 0.125
-- row: 3 | 0.0625
-- check: bounds, worlds

-- # and the chance of none
SELECT prob() WHERE NOT EXISTS (SELECT FROM x);
-- row: 0.0625

-- # an answer that only a factor rules out does not come back
SELECT r.id, x.id, prob() FROM r, x WHERE r.id = 1;
-- row: 1 | 1 | 0.75

-- # nor does one that is ruled out through a group
SELECT x.id, prob() FROM x JOIN r ON r.id = 1 WHERE x.id = 2;
-- rows: none

-- # as a Boolean query it is 0
SELECT prob() FROM x JOIN r ON r.id = 1 WHERE x.id = 2;
-- row: 0
-- check: bounds

-- # a composite key is found by value, however it is spelled
SELECT a, prob() FROM pair;
-- row: 1.50 | 0.25
-- row: 2 | 0.75
-- check: no oracle

-- # there is no safe plan under a factor
SELECT b, prob(method => 'safe') FROM s;
-- error: 0A000 safe

-- # a query without a marker reads the stored rows
SELECT count(*) FROM s;
-- row: 3
-- check: no oracle
