CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE folded (id int PRIMARY KEY, name text COLLATE any_case, p float8);
INSERT INTO folded VALUES (1, 'Ann', 0.5), (2, 'ANN', 0.2);
-- uncertain: folded
CREATE TABLE one_folded (id int PRIMARY KEY, name text COLLATE any_case, p float8);
INSERT INTO one_folded VALUES (1, 'Ann', 0.5), (2, 'ANN', 0.2);
-- uncertain: one_folded exclusive by name
CREATE TABLE exact (name text PRIMARY KEY, p float8);
INSERT INTO exact VALUES ('ann', 0.4), ('Ann', 0.3);
-- uncertain: exact
CREATE TABLE indexed (name text COLLATE any_case NOT NULL, p float8);
CREATE UNIQUE INDEX ON indexed (name COLLATE "C");
INSERT INTO indexed VALUES ('ann', 0.5), ('ANN', 0.5);
-- uncertain: indexed

-- # spellings are one answer
SELECT name, prob() FROM folded;

-- # unless the query asks for another collation
SELECT name COLLATE "C", prob() FROM folded;
-- row: Ann | 0.5
-- row: ANN | 0.2

-- # a collation in the query merges keys
SELECT name COLLATE any_case, prob() FROM exact;

-- # spellings are one exclusive group
SELECT prob() FROM one_folded a, one_folded b WHERE a.id < b.id;
-- row: 0

-- # a key is no key under the other side's collation
SELECT id, prob() FROM folded JOIN exact ON folded.name = exact.name;
-- row: 1 | 0.29
-- row: 2 | 0.116

-- # the same as a Boolean query
SELECT prob() FROM exact JOIN folded USING (name);
-- row: 0.348

-- # the same under negation
SELECT prob() FROM exact WHERE NOT EXISTS (SELECT FROM folded WHERE folded.name = exact.name);
-- row: 0.232

-- # a constant under a collation does not pin a key
SELECT prob() FROM exact WHERE name = 'ANN' COLLATE any_case;
-- row: 0.58

-- # a unique index under another collation is no key
SELECT name, prob() FROM indexed;

-- # a set operation takes the collation of its branches
SELECT name, prob() FROM (SELECT name FROM exact EXCEPT SELECT name FROM folded) q;

-- # ORDER BY keeps the answer's collation
SELECT name COLLATE "und-x-icu" AS name, prob() FROM exact ORDER BY 1;
-- row: ann | 0.4
-- row: Ann | 0.3
-- check: no oracle, in order
