CREATE TABLE full_group (id int PRIMARY KEY, g int, v int, p float8);
INSERT INTO full_group VALUES (1, 1, 1, 0.6), (2, 1, 2, 0.3), (3, 1, 2, 0.1);
-- uncertain: full_group exclusive by g
CREATE TABLE thirds (id int PRIMARY KEY, g int, p float8);
INSERT INTO thirds VALUES (1, 1, 0.3333334), (2, 1, 0.3333334), (3, 1, 0.3333334), (4, 2, 0.25);
-- uncertain: thirds exclusive by g
CREATE TABLE single (id int PRIMARY KEY, g int, p real);
INSERT INTO single SELECT n, 1, 1 / 3.0 FROM generate_series(1, 3) n;
-- uncertain: single exclusive by g
CREATE TABLE spelled (id int PRIMARY KEY, g numeric, h text, p numeric) PARTITION BY RANGE (id);
CREATE TABLE spelled_low PARTITION OF spelled FOR VALUES FROM (1) TO (2);
CREATE TABLE spelled_high (p numeric, h text, g numeric, id int NOT NULL);
ALTER TABLE spelled ATTACH PARTITION spelled_high DEFAULT;
INSERT INTO spelled VALUES (1, 1.0, NULL, 0.5), (2, 1.00, NULL, 0.2);
-- uncertain: spelled exclusive by g, h

-- # a full group is never empty
SELECT prob() WHERE NOT EXISTS (SELECT FROM full_group);
-- row: 0

-- # so an outer join to it is never padded
SELECT v, prob() FROM (VALUES (1)) one (g) LEFT JOIN full_group USING (g);
-- row: 1 | 0.6
-- row: 2 | 0.4

-- # an overfull group is rescaled, and its neighbour is not
SELECT id, prob() FROM thirds WHERE id >= 3;
-- row: 3 | 1/3
-- row: 4 | 0.25

-- # an overfull group is never empty
SELECT g, prob() FROM (SELECT generate_series(1, 2) AS g EXCEPT SELECT g FROM thirds) q;
-- row: 2 | 0.75

-- # thirds stored as real
SELECT prob() FROM single WHERE id = 1;
-- row: 1/3

-- # one row of a group implies that another is absent
SELECT prob() FROM full_group WHERE id = 1 AND NOT EXISTS (SELECT FROM full_group WHERE id = 2);
-- row: 0.6

-- # rows of one group joined to different rows of another
SELECT prob() FROM full_group JOIN single USING (id);
-- row: 1/3

-- # one exclusive row joined to two certain rows counts once
SELECT prob() FROM full_group JOIN (VALUES (1), (1)) twice (v) USING (v);
-- row: 0.6

-- # a group key is equal as in GROUP BY, across partitions
SELECT prob() FROM spelled;
-- row: 0.7

-- # also in a self-join
SELECT prob() FROM spelled a JOIN spelled b ON a.id < b.id;
-- row: 0

-- # a partition holds the same events as its root
SELECT prob() FROM spelled JOIN spelled_high USING (id);
-- row: 0.2

-- # two partitions share their groups
SELECT prob() FROM (SELECT id FROM spelled_low UNION ALL SELECT id FROM spelled_high) q;
-- row: 0.7

-- # ONLY a partitioned table is empty
SELECT prob() FROM ONLY spelled;
-- row: 0

-- # a group has one row at most, so it can be a scalar subquery
SELECT (SELECT v FROM full_group WHERE g = 1) + (SELECT id FROM thirds WHERE g = 2), prob();
-- row: 5 | 0.15
-- row: 6 | 0.1
-- row: NULL | 0.75
-- check: no oracle
