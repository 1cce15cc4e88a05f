-- Recursion over exclusive edges, factors and cells.
CREATE TABLE weather (kind text PRIMARY KEY, p float8);
INSERT INTO weather VALUES ('rain', 0.4), ('snow', 0.1);
-- uncertain: weather
CREATE TABLE brings (cause text PRIMARY KEY, effect text, p float8);
INSERT INTO brings VALUES ('snow', 'rain', 0.2), ('rain', 'snow', 0.1);
-- uncertain: brings
CREATE TABLE turn (a int, b int, p float8, PRIMARY KEY (a, b));
INSERT INTO turn VALUES (1, 2, 0.5), (1, 3, 0.25), (2, 1, 0.5), (2, 3, 0.5);
-- uncertain: turn exclusive by a
CREATE TABLE bridge (a int PRIMARY KEY, b int);
INSERT INTO bridge VALUES (1, 2), (2, 3);
-- uncertain: bridge by factors
-- factor: bridge(1) bridge(2) = t t 3; t f 1; f t 4
CREATE TABLE person (id int PRIMARY KEY, boss int);
INSERT INTO person VALUES (1, NULL), (2, 3), (3, 3);
-- cells: person.boss in 1, 2, 3

-- # rain and snow bring each other
WITH RECURSIVE falls (kind) AS (SELECT kind FROM weather UNION SELECT effect FROM falls JOIN brings ON cause = kind)
SELECT kind, prob() FROM falls;
-- row: rain | 0.412
-- row: snow | 0.136

-- # one way out of each node
WITH RECURSIVE r (node) AS (SELECT 1 UNION SELECT b FROM r JOIN turn ON a = node) SELECT node, prob() FROM r;
-- row: 1 | 1
-- row: 2 | 0.5
-- row: 3 | 0.5
-- check: bounds

-- # a walk cannot leave a node by two ways
WITH RECURSIVE walk (node, steps) AS (
    SELECT 1, 0 UNION ALL SELECT b, steps + 1 FROM walk JOIN turn ON a = node WHERE steps < 4)
SELECT steps, prob() FROM walk WHERE node = 3;
-- row: 1 | 0.25
-- row: 2 | 0.25

-- # UNION ALL ends in every world, though the possible rows have a cycle
WITH RECURSIVE r (node) AS (
    SELECT 1 UNION ALL SELECT t.b FROM r JOIN turn t ON t.a = node
    WHERE t.b <> 1 OR NOT EXISTS (SELECT FROM turn WHERE a = 1 AND b = 2))
SELECT node, prob() FROM r;

-- # edges that a factor ties
WITH RECURSIVE r (node) AS (SELECT 1 UNION SELECT b FROM r JOIN bridge ON a = node) SELECT node, prob() FROM r;
-- row: 1 | 1
-- row: 2 | 0.5
-- row: 3 | 0.375
-- check: bounds, worlds

-- # edges that are cells
WITH RECURSIVE above (id) AS (SELECT boss FROM person WHERE id = 1 UNION SELECT boss FROM above JOIN person USING (id))
SELECT id, prob() FROM above;
-- row: 1 | 0.33333333333333
-- row: 2 | 0.33333333333333
-- row: 3 | 0.66666666666667
