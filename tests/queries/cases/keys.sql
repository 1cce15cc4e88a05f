-- What makes a chain safe, and what only looks as if it did.
CREATE TABLE r (x int PRIMARY KEY, p float8);
INSERT INTO r VALUES (1, 0.5), (2, 0.4);
-- uncertain: r
CREATE TABLE t (y int PRIMARY KEY, p float8);
INSERT INTO t VALUES (1, 0.3), (2, 0.8);
-- uncertain: t
CREATE TABLE keyed (x int PRIMARY KEY, y int, p float8);
INSERT INTO keyed VALUES (1, 1, 0.6), (2, 1, 0.7);
-- uncertain: keyed
CREATE TABLE s (id int PRIMARY KEY, x int, y int, p float8);
CREATE UNIQUE INDEX ON s (x) WHERE y = 2;
CREATE UNIQUE INDEX ON s (y, (id + 1));
CREATE INDEX ON s (x);
INSERT INTO s VALUES (1, 1, 1, 0.6), (2, 1, 2, 0.7), (3, 2, 1, 0.9);
-- uncertain: s
CREATE TABLE sure (x int, y int);
INSERT INTO sure VALUES (1, 1), (1, 1), (1, 2), (2, 1);
CREATE TABLE parent (x int PRIMARY KEY, y int);
CREATE TABLE child () INHERITS (parent);
INSERT INTO parent VALUES (1, 1), (2, 1);
INSERT INTO child VALUES (1, 1), (1, 2);

-- # a key makes a chain safe
SELECT prob() FROM r JOIN keyed USING (x) JOIN t USING (y);
-- row: 0.1488
-- check: safe

-- # a certain end makes a chain safe
SELECT prob() FROM r JOIN s USING (x) JOIN sure ON sure.y = s.y;
-- check: safe

-- # an answer column makes a chain safe
SELECT y, prob() FROM r JOIN s USING (x) JOIN t USING (y);
-- check: safe

-- # a constant makes a chain safe
SELECT prob() FROM r JOIN s USING (x) JOIN t USING (y) WHERE x = 1;
-- check: safe

-- # partial, expression and plain indexes are no keys
SELECT prob() FROM r JOIN s USING (x) JOIN t USING (y);

-- # a certain middle does not make a chain safe
SELECT prob() FROM r JOIN sure USING (x) JOIN t USING (y);

-- # a function of a key is no key
SELECT x / 5 AS bucket, prob() FROM r;
-- row: 0 | 0.7

-- # a function of a column does not bind it
SELECT y / 5 AS bucket, prob() FROM r JOIN s USING (x) JOIN t USING (y);

-- # an equality under OR does not bind
SELECT prob() FROM r JOIN s USING (x) JOIN t USING (y) WHERE x = 1 OR y = 1;

-- # duplicates in a certain table do not count twice
SELECT x, prob() FROM r JOIN sure USING (x);
-- row: 1 | 0.5
-- row: 2 | 0.4
-- check: safe

-- # a parent's key does not hold for its children
SELECT x, prob() FROM r JOIN parent USING (x);
-- row: 1 | 0.5
-- row: 2 | 0.4

-- # nor does it make a chain safe
SELECT prob() FROM r JOIN parent USING (x) JOIN t USING (y);

-- # one negated row shared by many
SELECT prob() FROM s WHERE NOT EXISTS (SELECT FROM t WHERE t.y = s.y);
-- check: safe

-- # an inequality join
SELECT prob() FROM r JOIN t ON x <= y;

-- # a union of overlapping selections
SELECT prob() FROM (SELECT id FROM s WHERE x = 1 UNION SELECT id FROM s WHERE y = 1) q;
-- row: 0.988

-- # forcing the safe route where there is one
SELECT prob(method => 'safe') FROM r JOIN keyed USING (x) JOIN t USING (y);
-- row: 0.1488
-- check: no oracle

-- # forcing the safe route where there is none
SELECT prob(method => 'safe') FROM r JOIN s USING (x) JOIN t USING (y);
-- error: 0A000|22023 safe
