CREATE TABLE l (id int PRIMARY KEY, x int, y int, p float8);
INSERT INTO l VALUES (1, 1, 1, 0.5), (2, NULL, 1, 0.4), (3, 2, NULL, 1);
-- uncertain: l
CREATE TABLE m (id int PRIMARY KEY, x int UNIQUE, y int, p float8);
INSERT INTO m VALUES (1, 1, 2, 0.2), (2, NULL, 2, 0.3);
-- uncertain: m
CREATE TABLE n (id int PRIMARY KEY, x int UNIQUE, y int, p float8);
INSERT INTO n VALUES (1, NULL, 2, 0.6), (2, NULL, NULL, 0.7), (3, 1, 2, 0.1);
-- uncertain: n

-- # NOT IN
SELECT x, prob() FROM l WHERE x NOT IN (SELECT x FROM m);
-- row: 1 | 0.28
-- row: 2 | 0.7
-- row: NULL | 0.224

-- # NOT EXISTS
SELECT x, prob() FROM l WHERE NOT EXISTS (SELECT FROM m WHERE m.x = l.x);
-- row: 1 | 0.4
-- row: 2 | 1
-- row: NULL | 0.4
-- check: safe

-- # EXCEPT
SELECT x, prob() FROM (SELECT x FROM l EXCEPT SELECT x FROM m) q;
-- row: 1 | 0.4
-- row: 2 | 1
-- row: NULL | 0.28
-- check: safe

-- # INTERSECT matches NULL with NULL
SELECT x, prob() FROM (SELECT x FROM l INTERSECT SELECT x FROM m) q;
-- row: 1 | 0.1
-- row: NULL | 0.12

-- # IN has three values
SELECT x IN (SELECT x FROM m) AS found, prob() FROM l WHERE id = 3;
-- row: f | 0.7
-- row: NULL | 0.3

-- # ALL holds of no rows
SELECT id, x > ALL (SELECT x FROM m) AS above, prob() FROM l;

-- # a row is NOT IN once any field differs
SELECT id, prob() FROM l WHERE (x, y) NOT IN (SELECT x, y FROM n);

-- # rows compared by order
SELECT id, (x, y) < ANY (SELECT x, y FROM n) AS below, prob() FROM l;

-- # a nullable unique column is no key for its NULLs
SELECT x, prob() FROM n;
-- row: 1 | 0.1
-- row: NULL | 0.88

-- # nor under IS NOT DISTINCT FROM
SELECT l.id, prob() FROM l JOIN n ON n.x IS NOT DISTINCT FROM l.x;
-- row: 1 | 0.05
-- row: 2 | 0.352

-- # chained left joins
SELECT m.id, n.id, prob() FROM l LEFT JOIN m ON m.x = l.x LEFT JOIN n ON n.y = m.y WHERE l.id = 1;
-- row: 1 | 1 | 0.06
-- row: 1 | 3 | 0.01
-- row: 1 | NULL | 0.036
-- row: NULL | NULL | 0.4

-- # a left join on what the last one left NULL
SELECT l.id, n.id, prob() FROM l LEFT JOIN m ON m.x = l.x LEFT JOIN n ON n.y IS NOT DISTINCT FROM m.y;

-- # a left join to a join
SELECT l.id, n.id, prob() FROM l LEFT JOIN (m JOIN n USING (y)) ON m.x = l.x;

-- # chained full joins merge their column
SELECT x, prob() FROM l FULL JOIN m USING (x) FULL JOIN n USING (x);

-- # a right join after a left join
SELECT l.id, m.id, n.id, prob() FROM l LEFT JOIN m USING (x) RIGHT JOIN n ON n.y = m.y;

-- # a constant turns NULL on the outer side
SELECT l.id, one, filled, prob() FROM l LEFT JOIN (SELECT x, 1 AS one, coalesce(y, 0) AS filled FROM m) q USING (x);

-- # a key turns NULL on the outer side
SELECT m.id, prob() FROM l LEFT JOIN m USING (x);

-- # a NOT NULL column turns NULL under NOT IN
SELECT id, prob() FROM n WHERE id NOT IN (SELECT m.id FROM l LEFT JOIN m USING (x) WHERE l.id < 3);

-- # a left join on false
SELECT l.id, m.id, prob() FROM l LEFT JOIN m ON false;

-- # a full join on false
SELECT l.id, m.id, prob() FROM l FULL JOIN m ON false;

-- # a lateral left join
SELECT l.id, q.total, prob() FROM l LEFT JOIN LATERAL (SELECT l.y + n.y AS total FROM n WHERE n.id >= l.id) q ON true;

-- # division: for all, as two negations
SELECT l.id, prob() FROM l WHERE NOT EXISTS (
    SELECT FROM m WHERE NOT EXISTS (SELECT FROM n WHERE n.y = m.y AND n.id >= l.id));

-- # an untyped NULL takes its type from the other branch
SELECT x, prob() FROM (SELECT NULL AS x FROM m UNION SELECT x FROM l) q;

-- # an untyped literal takes its type from the other branch
SELECT x, prob() FROM (SELECT x FROM l EXCEPT SELECT '1' FROM m) q;
