-- Names stay names, whatever they look like.
CREATE SCHEMA "My Schema";
CREATE TABLE "My Schema"."Odd ""Table""; --" ("Key" int PRIMARY KEY, "select" text, "a.b" int, "100% {x} $1\" int, p real);
INSERT INTO "My Schema"."Odd ""Table""; --" VALUES (1, 'it''s', 1, 5, 0.5), (2, 'it''s', 2, 5, 0.25);
-- uncertain: "My Schema"."Odd ""Table""; --" exclusive by select, 100% {x} $1\
CREATE TABLE "größe" ("名前" text, n int, p float8, PRIMARY KEY (n, "名前"));
INSERT INTO "größe" VALUES ('a) OR (b', 1, 0.5), ('"é", \', 2, 0.25);
-- uncertain: "größe"
CREATE TABLE r (id int PRIMARY KEY, gone int, q int, c0 int, c1 int, root int, lineage text, prob int, p float8);
ALTER TABLE r DROP COLUMN gone;
INSERT INTO r VALUES (1, 1, 2, 3, 4, 'l', 5, 0.5), (2, 1, 2, 3, 4, 'l', 6, 0.2);
-- uncertain: r
CREATE TABLE "My Schema".r (id int, q int);
INSERT INTO "My Schema".r VALUES (1, 8), (3, 9);
CREATE FUNCTION "My Schema".prob() RETURNS float8 IMMUTABLE RETURN 0.125;
CREATE TABLE a_table_whose_name_is_as_long_as_postgresql_lets_a_name_be_0123
    (a_column_whose_name_is_as_long_as_postgresql_lets_a_name_be_012 int, p float8);
INSERT INTO a_table_whose_name_is_as_long_as_postgresql_lets_a_name_be_0123 VALUES (1, 0.5);
-- uncertain: a_table_whose_name_is_as_long_as_postgresql_lets_a_name_be_0123
CREATE VIEW renamed ("Id", "two words") AS SELECT id, q FROM r;
CREATE VIEW layered WITH (security_barrier) AS SELECT "two words" FROM renamed WHERE "Id" > 0;

-- # quoted names
SELECT "select", "100% {x} $1\", prob() FROM "My Schema"."Odd ""Table""; --" WHERE "a.b" > 0;
-- row: it's | 5 | 0.75

-- # quoted aliases
SELECT "a b"."Key" AS "x""y", "A B"."Key" AS "prob()x", 1 AS "'", prob()
FROM "My Schema"."Odd ""Table""; --" "a b" LEFT JOIN "My Schema"."Odd ""Table""; --" "A B" ON "A B"."a.b" > 1;
-- row: 1 | NULL | 1 | 0.5
-- row: 2 | 2 | 1 | 0.25
-- check: no oracle

-- # names and keys beyond ASCII
SELECT "名前", prob() FROM größe;

-- # the longest names
SELECT x.*, prob() FROM a_table_whose_name_is_as_long_as_postgresql_lets_a_name_be_0123 x
NATURAL JOIN a_table_whose_name_is_as_long_as_postgresql_lets_a_name_be_0123;

-- # columns named like markers and like generated names
SELECT q, c0, c1, root, lineage, r.prob, prob() FROM r;

-- # aliases like generated names
WITH t1 AS (SELECT id FROM r), prdb_source AS (SELECT id FROM r WHERE id = 2)
SELECT t0.id AS p, t2.id AS q, prob() FROM t1 t0 LEFT JOIN prdb_source t2 USING (id);

-- # one table name in two schemas
SELECT public.r.id, "My Schema".r.q, prob() FROM public.r JOIN "My Schema".r ON public.r.id = "My Schema".r.id;

-- # a function of the marker's name in another schema is no marker
SELECT id, "My Schema".prob () FROM r;
-- row: 1 | 0.125
-- row: 2 | 0.125
-- check: no oracle

-- # a marker in a string or a comment is text
SELECT 'prob (); $$', /* lineage() */ PRDB . "prob" ( ) FROM r -- lineage()
WHERE id = 1;
-- row: prob (); $$ | 0.5
-- check: no oracle

-- # an inner alias hides an outer one
SELECT id, prob() FROM r WHERE NOT EXISTS (SELECT FROM "My Schema".r JOIN größe ON n = r.id WHERE r.q = c0 * 4);

-- # an inner CTE hides an outer one
WITH w AS (SELECT id FROM r)
SELECT id, prob() FROM w WHERE id NOT IN (WITH w AS (SELECT id + 1 AS id FROM w) SELECT id FROM w);

-- # a correlated CTE
SELECT id, prob() FROM r WHERE EXISTS (WITH w AS (SELECT n FROM größe WHERE n >= id) SELECT FROM w, w v WHERE w.n < v.n);

-- # views on views, with their own column names
SELECT *, prob() FROM layered;

-- # column aliases on a table
SELECT x, y, c0, prob() FROM r AS t (x, y);

-- # column aliases that swap names, one of them the probability's
SELECT p, prob() FROM größe AS t (n, p, "名前");

-- # column aliases on a CTE and a subquery
WITH w (x) AS (SELECT id, q FROM r) SELECT y, q, prob() FROM (SELECT * FROM w) t (y);

-- # an alias on a join
SELECT j.x, j.n, prob() FROM (r JOIN größe ON n = id) AS j (x);

-- # one column name twice
SELECT a.id, b.id, prob() FROM r a, r b;

-- # star skips a dropped column
SELECT *, prob() FROM r;

-- # star over USING puts the merged column first
SELECT *, prob() FROM "My Schema".r t FULL JOIN r USING (q, id);

-- # star over a subquery with one name twice
SELECT *, prob() FROM (SELECT a.id, b.id FROM r a JOIN r b USING (q)) t;

-- # TABLE and VALUES as branches
SELECT *, prob() FROM (TABLE renamed EXCEPT VALUES (1, 1)) t;

-- # a whole row as an answer
SELECT r, prob() FROM r;

-- # a whole row in functions
SELECT to_jsonb(t), row_to_json(t.*)::text, (t).id, prob() FROM r t;

-- # a whole row of a subquery
SELECT to_jsonb(t), prob() FROM (SELECT id, q AS "Q" FROM r) t;

-- # a whole row of a view
SELECT renamed, prob() FROM renamed;

-- # a whole row is NULL on the outer side
SELECT t.id, r IS NULL AS unmatched, r::text, prob() FROM "My Schema".r t LEFT JOIN r USING (id);

-- # the fields of a row
SELECT (t).*, prob() FROM größe t;

-- # system columns
SELECT tableoid::regclass, ctid, prob() FROM r;

-- # a set-returning function in FROM
SELECT n, prob() FROM r, generate_series(1, id) n;
-- row: 1 | 0.6
-- row: 2 | 0.2

-- # a set-returning function in the select list
SELECT generate_series(1, id), prob() FROM r;
-- row: 1 | 0.6
-- row: 2 | 0.2

-- # a set-returning function that repeats a value
SELECT id, x, prob() FROM (SELECT id, unnest(ARRAY[q, q, id]) AS x FROM r) t;

-- # a set-returning function that returns nothing
SELECT prob() FROM (SELECT generate_series(2, id) FROM r) t;
-- row: 0.2

-- # a set-returning function under NOT EXISTS
SELECT prob() WHERE NOT EXISTS (SELECT generate_series(2, id) FROM r);
-- row: 0.8

-- # set-returning functions in step
SELECT generate_series(1, id) AS x, unnest(ARRAY[7, 8, 9]) AS y, prob() FROM r;

-- # WITH ORDINALITY on the outer side of a join
SELECT id, u.*, prob() FROM r LEFT JOIN LATERAL generate_series(5, id * 4) WITH ORDINALITY u (x, place) ON place < 3;

-- # ROWS FROM, and functions with named columns
SELECT x, y, key, value, prob()
FROM r, ROWS FROM (unnest(ARRAY[id]), generate_series(1, 2)) t (x, y), jsonb_each_text(jsonb_build_object('k', q));

-- # a function with a column definition list
SELECT x, prob() FROM r, jsonb_to_record(jsonb_build_object('x', q)) AS t (x int);

-- # a subquery's own column that could capture the alias of USING is refused
SELECT id, prob() FROM r FULL JOIN "My Schema".r t USING (id) AS merged
WHERE NOT EXISTS (SELECT FROM r other WHERE id = merged.id + 1);
-- error: 0A000 USING
