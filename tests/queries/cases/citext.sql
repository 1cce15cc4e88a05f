CREATE EXTENSION citext;
CREATE TABLE mail (id int PRIMARY KEY, address citext, p float8);
INSERT INTO mail VALUES (1, 'Ann', 0.5), (2, 'ANN', 0.2);
-- uncertain: mail
CREATE TABLE one_mail (id int PRIMARY KEY, address citext, p float8);
INSERT INTO one_mail VALUES (1, 'Ann', 0.5), (2, 'ANN', 0.2);
-- uncertain: one_mail exclusive by address
CREATE TABLE exact (address text PRIMARY KEY, p float8);
INSERT INTO exact VALUES ('ann', 0.4), ('Ann', 0.3);
-- uncertain: exact

-- # spellings are one answer
SELECT address, prob() FROM mail;

-- # spellings are one exclusive group
SELECT prob() FROM one_mail;
-- row: 0.7

-- # a join ignores case
SELECT prob() FROM mail JOIN one_mail USING (address);
-- row: 0.42

-- # against text it does not
SELECT id, prob() FROM mail JOIN exact ON mail.address = exact.address;
-- row: 1 | 0.15

-- # a text key is no key as citext
SELECT id, prob() FROM mail JOIN exact ON mail.address = exact.address::citext;
-- row: 1 | 0.29
-- row: 2 | 0.116

-- # EXCEPT ignores case
SELECT prob() FROM (SELECT address FROM mail EXCEPT SELECT address FROM one_mail) q;
-- row: 0.18

-- # a correlated subquery may tell spellings apart
SELECT id, prob() FROM mail WHERE NOT EXISTS (SELECT FROM exact WHERE exact.address = mail.address::text);
