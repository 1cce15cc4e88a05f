-- A mistake in the query reads as it would without the marker.
CREATE TABLE r (id int PRIMARY KEY, a int, c text, p float8);
INSERT INTO r VALUES (1, 1, 'x', 0.5), (2, 0, 'y', 0.2);
-- uncertain: r
CREATE TABLE s (id int PRIMARY KEY, a int, p float8);
INSERT INTO s VALUES (1, 1, 0.3);
-- uncertain: s

-- # a syntax error
SELECT a, prob() FROM r WHERE AND a = 1;
-- error: as PostgreSQL

-- # a query cut short
SELECT a, prob() FROM r WHERE (a = 1;
-- error: as PostgreSQL

-- # an unclosed string
SELECT a, prob() FROM r WHERE c = 'é;
-- error: as PostgreSQL

-- # an unknown table
SELECT a, prob() FROM missing;
-- error: as PostgreSQL

-- # an unknown schema
SELECT a, prob() FROM missing.r;
-- error: as PostgreSQL

-- # an unknown column
SELECT missing, prob() FROM r;
-- error: as PostgreSQL

-- # an unknown qualified column
SELECT prob() FROM r WHERE r.missing = 1;
-- error: as PostgreSQL

-- # an unknown alias
SELECT q.a, prob() FROM r;
-- error: as PostgreSQL

-- # an unknown column in USING
SELECT prob() FROM r JOIN s USING (c);
-- error: as PostgreSQL

-- # an ambiguous column
SELECT a, prob() FROM r, s;
-- error: as PostgreSQL

-- # one alias twice
SELECT prob() FROM r, r;
-- error: as PostgreSQL

-- # a sibling without LATERAL
SELECT prob() FROM r, (SELECT FROM s WHERE s.a = r.a) q;
-- error: as PostgreSQL

-- # an unknown function
SELECT missing(a), prob() FROM r;
-- error: as PostgreSQL

-- # an unknown type
SELECT a::missing, prob() FROM r;
-- error: as PostgreSQL

-- # no such operator
SELECT prob() FROM r JOIN s ON r.c = s.a;
-- error: as PostgreSQL

-- # WHERE that is not Boolean
SELECT prob() FROM r WHERE a;
-- error: as PostgreSQL

-- # a column outside GROUP BY
SELECT c, prob() FROM r GROUP BY a;
-- error: as PostgreSQL

-- # branches of different widths
SELECT prob() FROM (SELECT a, id FROM r UNION SELECT a FROM s) q;
-- error: as PostgreSQL

-- # IN with too many columns
SELECT prob() FROM r WHERE a IN (SELECT a, id FROM s);
-- error: as PostgreSQL

-- # too many column aliases
SELECT prob() FROM s q (w, x, y, z);
-- error: as PostgreSQL

-- # a position past the select list
SELECT a, prob() FROM r ORDER BY 5;
-- error: as PostgreSQL

-- # a bad literal
SELECT prob() FROM r WHERE a = 'one';
-- error: as PostgreSQL

-- # an error in a possible world
SELECT 1 / a, prob() FROM r;
-- error: as PostgreSQL

-- # CASE still guards a division
SELECT CASE WHEN a <> 0 THEN 1 / a END AS inverse, prob() FROM r;

-- # a filter still guards a division
SELECT 1 / a AS inverse, prob() FROM r WHERE a <> 0 AND NOT EXISTS (SELECT FROM s WHERE s.id = r.id);

-- # an unknown argument of a marker
SELECT prob(speed => 1) FROM r;
-- error: 42883|22023 speed
