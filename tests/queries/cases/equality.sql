-- Equal in SQL is not the same as spelled alike, and = between two types need not be transitive.
CREATE TABLE amounts (id int PRIMARY KEY, n numeric, f float8, span interval, p float8);
INSERT INTO amounts VALUES (1, 1.0, 0, '1 day', 0.5), (2, 1.00, '-0', '24 hours', 0.2), (3, 'NaN', 'NaN', NULL, 0.4);
-- uncertain: amounts
CREATE TABLE big (n bigint PRIMARY KEY, padded text UNIQUE NOT NULL, p float8);
INSERT INTO big VALUES (9007199254740992, 'a', 0.5), (9007199254740993, 'a ', 0.2);
-- uncertain: big
CREATE TABLE rough (f float8 PRIMARY KEY, fixed char(3), p float8);
INSERT INTO rough VALUES (9007199254740992, 'a', 0.4);
-- uncertain: rough
CREATE TABLE loose (v varchar PRIMARY KEY, p float8);
INSERT INTO loose VALUES ('a', 0.5), ('a ', 0.2);
-- uncertain: loose
CREATE TABLE docs (id int PRIMARY KEY, body json, at point, p float8);
INSERT INTO docs VALUES (1, '{"k": 1}', '(0,0)', 0.5), (2, '{"k":  1}', '(3,4)', 0.2);
-- uncertain: docs

-- # 1.0 and 1.00 are one answer, and so is NaN
SELECT n, prob() FROM amounts;

-- # 0 and -0 are one answer
SELECT f, prob() FROM amounts;

-- # a day and 24 hours are one answer
SELECT span, prob() FROM amounts;

-- # equal numbers may have different texts
SELECT n::text, prob() FROM amounts WHERE n = 1;
-- row: 1.0 | 0.5
-- row: 1.00 | 0.2

-- # also out of a subquery
SELECT scale(n), prob() FROM (SELECT n FROM amounts UNION ALL SELECT 7 FROM rough) q;

-- # also on the far side of a join
SELECT a.n::text, b.n::text, prob() FROM amounts a JOIN amounts b USING (n);

-- # also in a correlated subquery
SELECT id, prob() FROM amounts WHERE EXISTS (SELECT FROM docs WHERE docs.id = scale(n));
-- row: 1 | 0.25
-- row: 2 | 0.04

-- # EXCEPT compares numbers by value
SELECT n, prob() FROM (SELECT 1 AS n EXCEPT SELECT n FROM amounts) q;
-- row: 1 | 0.4

-- # two bigint keys equal one float8
SELECT prob() FROM big JOIN rough ON n = f;
-- row: 0.24

-- # the float8 as the answer
SELECT f, prob() FROM big JOIN rough ON n = f;

-- # the bigints as the answer
SELECT n, prob() FROM big JOIN rough ON n = f;

-- # a float8 constant does not pin a bigint key
SELECT prob() FROM big WHERE n = 9007199254740992::float8;
-- row: 0.6

-- # the same under negation
SELECT prob() FROM rough WHERE NOT EXISTS (SELECT FROM big WHERE n = f);
-- row: 0.16

-- # a union makes one float8 of two bigints
SELECT n, prob() FROM (SELECT n FROM big UNION SELECT f FROM rough) q;

-- # EXCEPT does too
SELECT n, prob() FROM (SELECT n FROM big EXCEPT SELECT f FROM rough) q;

-- # USING does too
SELECT n, prob() FROM big JOIN rough r (n) USING (n);

-- # two varchar keys equal one char(n)
SELECT prob() FROM loose JOIN rough ON v = fixed;
-- row: 0.24

-- # only one text key equals it
SELECT padded, prob() FROM big JOIN rough ON padded = fixed;
-- row: a | 0.2

-- # a cast to char(n) merges answers
SELECT v::char(2), prob() FROM loose;

-- # columns without equality are carried through a subquery
SELECT body ->> 'k', prob() FROM (SELECT * FROM docs) d;
-- row: 1 | 0.6

-- # and through an outer join
SELECT body::text, at <-> point '(0,0)', prob() FROM amounts LEFT JOIN docs USING (id);

-- # and through a full join
SELECT body::text, prob() FROM docs FULL JOIN amounts ON amounts.id = docs.id + 1;

-- # and through UNION ALL
SELECT body ->> 'k', prob() FROM (SELECT body FROM docs UNION ALL SELECT to_json(n) FROM big) d;

-- # and into a correlated subquery
SELECT id, prob() FROM docs WHERE NOT EXISTS (SELECT FROM amounts WHERE amounts.id > (body ->> 'k')::int);

-- # jsonb can be an answer
SELECT body::jsonb, prob() FROM docs;

-- # json cannot
SELECT body, prob() FROM docs;
-- error: 42883|0A000 json

-- # a column merged by USING has the common type, and its source keeps its own
SELECT n / 2 AS merged, d.n / 2 AS own, prob() FROM docs d (n) LEFT JOIN amounts USING (n);
