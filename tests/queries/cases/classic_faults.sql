-- Small inputs on which probabilistic databases tend to go wrong.
CREATE TABLE r (id int PRIMARY KEY, x int, p float8);
INSERT INTO r VALUES (1, 7, 0.5), (2, 7, 0.2);
-- uncertain: r
CREATE TABLE either (id int PRIMARY KEY, x int, p float8);
INSERT INTO either VALUES (1, 7, 0.5), (2, 7, 0.2);
-- uncertain: either exclusive by x
CREATE TABLE fifth (x int PRIMARY KEY, p float8);
INSERT INTO fifth VALUES (7, 0.2);
-- uncertain: fifth
CREATE TABLE a (id int PRIMARY KEY, p float8);
INSERT INTO a VALUES (1, 0.5);
-- uncertain: a
CREATE TABLE b (id int PRIMARY KEY, p float8);
INSERT INTO b VALUES (1, 0.5);
-- uncertain: b
CREATE VIEW sevens AS SELECT x FROM r;

-- # independent rows
SELECT x, prob() FROM r;
-- row: 7 | 0.6
-- check: safe

-- # exclusive rows
SELECT x, prob() FROM either;
-- row: 7 | 0.7
-- check: safe

-- # two rows of one exclusive group never meet
SELECT prob() FROM either e, either f WHERE e.id < f.id;
-- row: 0

-- # a table except itself has no answer
SELECT x, prob() FROM (SELECT x FROM r EXCEPT SELECT x FROM r) nothing JOIN fifth USING (x);
-- rows: none

-- # a table except itself is 0 as a Boolean query
SELECT prob() FROM (SELECT x FROM r EXCEPT SELECT x FROM r) nothing JOIN fifth USING (x);
-- row: 0

-- # a disjunction of negations
SELECT prob() WHERE NOT EXISTS (SELECT FROM a) OR NOT EXISTS (SELECT FROM b);
-- row: 0.75

-- # a condition or its negation
SELECT prob() WHERE EXISTS (SELECT FROM r) OR NOT EXISTS (SELECT FROM r);
-- row: 1

-- # a CTE used twice
WITH w AS (SELECT x FROM r) SELECT x, prob() FROM w JOIN w again USING (x);
-- row: 7 | 0.6

-- # a materialized CTE used twice
WITH w AS MATERIALIZED (SELECT x FROM r) SELECT prob() FROM w WHERE x NOT IN (SELECT x FROM w);
-- row: 0

-- # a view used twice
SELECT x, prob() FROM sevens JOIN sevens again USING (x);
-- row: 7 | 0.6

-- # a view and its table
SELECT id, prob() FROM sevens JOIN r USING (x);
-- row: 1 | 0.5
-- row: 2 | 0.2

-- # a CTE hides the table of its name
WITH r AS (SELECT id FROM a) SELECT id, prob() FROM r;
-- row: 1 | 0.5

-- # a CTE reads the table that it hides
WITH r AS (SELECT id FROM r WHERE id = 2) SELECT id, prob() FROM r;
-- row: 2 | 0.2

-- # a qualified name passes a CTE by
WITH r AS (SELECT 9 AS id) SELECT id, prob() FROM public.r;

-- # a CTE does not reach into a view
WITH r AS (SELECT 9 AS x) SELECT x, prob() FROM sevens;
-- row: 7 | 0.6

-- # a certain recursive CTE with the name of an uncertain table
WITH RECURSIVE r (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM r WHERE id < 3)
SELECT id, prob() FROM r LEFT JOIN a USING (id) WHERE a.p IS NULL;
-- row: 1 | 0.5
-- row: 2 | 1
-- row: 3 | 1

-- # that table is untouched
SELECT id, p FROM r;
-- row: 1 | 0.5
-- row: 2 | 0.2
-- check: no oracle

-- # the probability column is an ordinary column
SELECT p, prob() FROM r WHERE p > 0.3;
-- row: 0.5 | 0.5
