-- What runs in every world, and what runs once on the answers.
CREATE TABLE r (id int PRIMARY KEY, a int, c text, p float8);
INSERT INTO r VALUES (1, 1, 'x', 0.5), (2, 1, 'y', 0.2), (3, 2, 'x', 0.4), (4, 3, 'z', 0.9), (5, 4, 'w', 0);
-- uncertain: r
CREATE TABLE s (id int PRIMARY KEY, a int, p float8);
INSERT INTO s VALUES (1, 1, 0.5), (2, 2, 0.25);
-- uncertain: s
CREATE TABLE sure (a int);
INSERT INTO sure VALUES (1), (1), (2);

-- # an answer comes once, and not at all if impossible
SELECT a, prob() FROM r;
-- row: 1 | 0.6
-- row: 2 | 0.4
-- row: 3 | 0.9

-- # a Boolean query
SELECT prob() FROM r;
-- row: 0.976

-- # a Boolean query with no candidate row
SELECT prob() FROM r WHERE a = 9;
-- row: 0

-- # a Boolean query with only an impossible row
SELECT prob() FROM r WHERE a = 4;
-- row: 0

-- # a Boolean query with no FROM
SELECT prob();
-- row: 1

-- # a constant is an answer column
SELECT 'hit' AS what, prob() FROM r WHERE a = 9;
-- rows: none

-- # certain rows
SELECT a, prob() FROM sure;
-- row: 1 | 1
-- row: 2 | 1

-- # an aggregate over certain rows
SELECT a, count(*), prob() FROM sure GROUP BY a HAVING sum(a) = 2;

-- # without a marker the stored rows are read
SELECT count(*) FROM r;
-- row: 5
-- check: no oracle

-- # the marker may come first, and twice
SELECT prob(), a, prdb.prob() AS again FROM s;
-- row: 0.5 | 1 | 0.5
-- row: 0.25 | 2 | 0.25
-- check: no oracle

-- # different markers in one block
SELECT a, prob(), prob(method => 'ground'), lineage() FROM s;
-- row: 1 | 0.5 | 0.5 | s(1)
-- row: 2 | 0.25 | 0.25 | s(2)
-- check: no oracle

-- # a GROUP BY key that is not selected
SELECT prob() FROM r GROUP BY a;
-- row: 0.6
-- row: 0.4
-- row: 0.9
-- check: no oracle

-- # with such a key the query is not Boolean
SELECT prob() FROM r WHERE a = 9 GROUP BY a;
-- rows: none
-- check: no oracle

-- # such a key keeps equal rows apart
SELECT a, prob() FROM r WHERE a = 1 GROUP BY a, c;
-- row: 1 | 0.5
-- row: 1 | 0.2
-- check: no oracle

-- # GROUP BY a position, an alias and an expression
SELECT a % 2 AS odd, upper(c) AS big, length(c), prob() FROM r GROUP BY 1, big, length(c);

-- # GROUP BY a position after the marker
SELECT prob(), a FROM s GROUP BY 2;
-- row: 0.5 | 1
-- row: 0.25 | 2
-- check: no oracle

-- # GROUP BY prefers an input column to an alias
SELECT a % 2 AS a, prob() FROM r GROUP BY a;
-- row: 1 | 0.6
-- row: 0 | 0.4
-- row: 1 | 0.9
-- check: no oracle

-- # GROUP BY a primary key
SELECT id, c, prob() FROM r GROUP BY id;

-- # DISTINCT applies to the answers
SELECT DISTINCT prob() > 0.5 FROM r GROUP BY a;
-- row: t
-- row: f
-- check: no oracle

-- # DISTINCT ON applies to the answers
SELECT DISTINCT ON (c) c, a, prob() FROM r ORDER BY c, prob();
-- row: x | 2 | 0.4
-- row: y | 1 | 0.2
-- row: z | 3 | 0.9
-- check: no oracle, in order

-- # ORDER BY the marker, with LIMIT
SELECT a, prob() FROM r ORDER BY prob() DESC LIMIT 2;
-- row: 3 | 0.9
-- row: 1 | 0.6
-- check: no oracle, in order

-- # ORDER BY its column name, with OFFSET
SELECT a, prob() FROM r ORDER BY prob OFFSET 1;
-- row: 1 | 0.6
-- row: 3 | 0.9
-- check: no oracle, in order

-- # ORDER BY a position
SELECT a, prob() FROM r ORDER BY 2 FETCH FIRST ROW ONLY;
-- row: 2 | 0.4
-- check: no oracle

-- # LIMIT does not count impossible answers
SELECT a, prob() FROM r ORDER BY r.a DESC LIMIT 1;
-- row: 3 | 0.9
-- check: no oracle

-- # ORDER BY an expression of answer columns
SELECT a, prob() FROM r ORDER BY -a;
-- row: 3 | 0.9
-- row: 2 | 0.4
-- row: 1 | 0.6
-- check: no oracle, in order

-- # ORDER BY a key that is not selected
SELECT prob() FROM r GROUP BY c ORDER BY c DESC;
-- row: 0.9
-- row: 0.2
-- row: 0.7
-- check: no oracle, in order

-- # WITH TIES
SELECT c, a, prob() FROM r ORDER BY c FETCH FIRST 1 ROW WITH TIES;
-- row: x | 1 | 0.5
-- row: x | 2 | 0.4
-- check: no oracle

-- # a marker only in ORDER BY
SELECT c FROM r ORDER BY prob();
-- row: y
-- row: x
-- row: z
-- check: no oracle, in order

-- # a marker only in WHERE
SELECT a FROM r WHERE prob() > 0.55;
-- row: 1
-- row: 3
-- check: no oracle

-- # conjuncts of WHERE fall on both sides
SELECT a, prob() FROM r WHERE c <> 'z' AND prob() > 0.45 AND id < 9;
-- row: 1 | 0.6
-- check: no oracle

-- # a conjunct with a marker may use answer columns
SELECT a, prob() FROM r WHERE prob() > 0.8 OR a = 2;
-- row: 2 | 0.4
-- row: 3 | 0.9
-- check: no oracle

-- # a filter does not bring impossible answers back
SELECT a FROM r WHERE prob() < 0.5;
-- row: 2
-- check: no oracle

-- # conjuncts of HAVING fall on both sides
SELECT c, prob() FROM r GROUP BY c HAVING prob() > 0.5 AND c <> 'z';
-- row: x | 0.7
-- check: no oracle

-- # a Boolean query can be filtered away
SELECT prob() FROM r WHERE prob() > 0.99;
-- rows: none
-- check: no oracle

-- # expressions of markers and answer columns
SELECT a, prob() / a, CASE WHEN prob() >= 0.5 THEN 'likely' ELSE 'unlikely' END, 1 - prob() FROM s;
-- row: 1 | 0.5 | likely | 0.5
-- row: 2 | 0.125 | unlikely | 0.75
-- check: no oracle

-- # a computed answer column beside a marker
SELECT a + 1, prob() / (a + 1) FROM s;
-- row: 2 | 0.25
-- row: 3 | 1/12
-- check: no oracle

-- # a volatile function of a marker runs once, on the answers
SELECT a, prob() + 0 * random() FROM s;
-- row: 1 | 0.5
-- row: 2 | 0.25
-- check: no oracle

-- # round
SELECT c, round(prob() / 3, 3) AS chance FROM r WHERE prob() > 0.3 ORDER BY chance DESC LIMIT 10;
-- row: z | 0.3
-- row: x | 0.233
-- check: no oracle, in order

-- # a window ordered by a marker
SELECT a, rank() OVER (ORDER BY prob() DESC) FROM r;
-- row: 3 | 1
-- row: 1 | 2
-- row: 2 | 3
-- check: no oracle

-- # a window over a marker
SELECT c, a, prob() / sum(prob()) OVER (PARTITION BY c) FROM r WHERE c = 'x';
-- row: x | 1 | 5/9
-- row: x | 2 | 4/9
-- check: no oracle

-- # a named window
SELECT a, row_number() OVER by_chance FROM r WINDOW by_chance AS (ORDER BY prob());
-- row: 2 | 1
-- row: 1 | 2
-- row: 3 | 3
-- check: no oracle

-- # each branch of a set operation is a block
SELECT a, prob() FROM r WHERE a < 3 UNION ALL SELECT a, prob() FROM s UNION ALL SELECT id, p FROM r WHERE id = 5
ORDER BY 2;
-- row: 5 | 0
-- row: 2 | 0.25
-- row: 2 | 0.4
-- row: 1 | 0.5
-- row: 1 | 0.6
-- check: no oracle, in order

-- # EXCEPT between blocks is certain
SELECT a FROM r WHERE prob() > 0.3 EXCEPT SELECT a FROM s WHERE prob() > 0.3;
-- row: 2
-- row: 3
-- check: no oracle

-- # aggregates outside the block are ordinary
SELECT count(*), max(q) FROM (SELECT a, prob() AS q FROM r) answers;
-- row: 3 | 0.9
-- check: no oracle

-- # a block in a CTE, joined to stored rows
WITH answers AS (SELECT a, prob() AS q FROM r) SELECT s.id, q FROM s JOIN answers USING (a);
-- row: 1 | 0.6
-- row: 2 | 0.4
-- check: no oracle

-- # one CTE is uncertain inside a block and stored outside it
WITH w AS (SELECT a FROM r) SELECT (SELECT count(*) FROM w), (SELECT prob() FROM w WHERE a = 1);
-- row: 5 | 0.6
-- check: no oracle

-- # a nested block is a certain table
SELECT s.id, prob() FROM s JOIN (SELECT a, prob() AS q FROM r) answers USING (a) WHERE q > 0.5;
-- row: 1 | 0.5
-- check: no oracle

-- # also when it reads the same table
SELECT id, prob() FROM r WHERE a IN (SELECT a FROM r WHERE prob() < 0.7);
-- row: 1 | 0.5
-- row: 2 | 0.2
-- row: 3 | 0.4
-- check: no oracle

-- # a nested block as a scalar
SELECT id, prob() FROM r WHERE p > (SELECT prob() FROM s);
-- row: 4 | 0.9
-- check: no oracle

-- # a correlated Boolean block
SELECT n, (SELECT prob() FROM r WHERE a = n) FROM generate_series(0, 2) n;
-- row: 0 | 0
-- row: 1 | 0.6
-- row: 2 | 0.4
-- check: no oracle

-- # a block correlated with a stored row does not depend on its existence
SELECT id, (SELECT prob() FROM r peer WHERE peer.a = r.a AND peer.id <> r.id) FROM r WHERE id <= 3;
-- row: 1 | 0.2
-- row: 2 | 0.5
-- row: 3 | 0
-- check: no oracle

-- # a lateral block
SELECT s.id, best.* FROM s, LATERAL (SELECT c, prob() FROM r WHERE r.a = s.a ORDER BY 2 LIMIT 1) best;
-- row: 1 | y | 0.2
-- row: 2 | x | 0.4
-- check: no oracle

-- # a block correlated with an uncertain row of another block
SELECT s.id, prob() FROM s WHERE (SELECT prob() FROM r WHERE r.a = s.a) > 0.5;
-- row: 1 | 0.5
-- check: no oracle

-- # an outer column beside a marker
SELECT n, (SELECT prob() / n FROM s) FROM generate_series(1, 2) n;
-- row: 1 | 0.625
-- row: 2 | 0.3125
-- check: no oracle

-- # an answer column has the name of a column in a certain CTE
WITH w AS (SELECT a FROM sure) SELECT a, prob() FROM w;

-- # an answer column has the text of a constant in a certain CTE
WITH w AS (SELECT a FROM sure WHERE 'x' >= 'x') SELECT 'x' AS c, prob() FROM s JOIN w USING (a);

-- # a subquery beside a marker has its own columns
SELECT a, prob() / (SELECT count(*) FROM sure WHERE a = 1) FROM s;
-- row: 1 | 0.25
-- row: 2 | 0.125
-- check: no oracle

-- # and may use an answer column, and the block's CTE
WITH w AS (SELECT a FROM sure) SELECT a, prob() / (SELECT count(*) FROM w WHERE w.a = s.a) FROM s;
-- row: 1 | 0.25
-- row: 2 | 0.25
-- check: no oracle

-- # a constant answer column is not a position in ORDER BY
SELECT 2, a, prob() FROM s ORDER BY 2 DESC LIMIT 2;
-- row: 2 | 2 | 0.25
-- row: 2 | 1 | 0.5
-- check: no oracle, in order

-- # a subquery in LIMIT
SELECT a, prob() FROM r ORDER BY a LIMIT (SELECT max(a) FROM sure);
-- row: 1 | 0.6
-- row: 2 | 0.4
-- check: no oracle, in order

-- # a marker inside an aggregate
SELECT sum(prob()) FROM r;
-- error: 0A000|42803 aggregate
-- hint: \w

-- # a marker in GROUP BY
SELECT a FROM r GROUP BY a, prob();
-- error: 0A000|42803 GROUP BY
-- hint: \w

-- # a marker in GROUP BY, by position
SELECT a, prob() FROM r GROUP BY 1, 2;
-- error: 0A000|42803 GROUP BY
-- hint: \w

-- # a marker in ON
SELECT r.a FROM r JOIN s ON prob() > 0.5;
-- error: 0A000 prob|marker
-- hint: \w

-- # a marker beside a column that is no answer
SELECT a, prob() * id FROM r;
-- error: 0A000|42803|42P10 \bid\b
-- hint: \w

-- # a marker conjunct on a column that is no answer
SELECT a, prob() FROM r WHERE prob() > 0.5 OR id = 1;
-- error: 0A000|42803|42P10 \bid\b
-- hint: \w

-- # ORDER BY a column that is no answer
SELECT a, prob() FROM r ORDER BY id;
-- error: 0A000|42803|42P10 \bid\b
-- hint: \w

-- # an unknown method
SELECT prob(method => 'guess') FROM r;
-- error: 22023 guess

-- # a method that varies by row
SELECT c, prob(method => c) FROM r;
-- error: 0A000|22023 method
