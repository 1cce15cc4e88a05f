-- Three small databases from Amol Deshpande's talk on PrDB, "Increasing the Representational Power and Scaling
-- Reasoning in Probabilistic Databases". It leaves nothing behind. Run it with:
--   prdb shell -f examples/correlated_rows/statements.sql
BEGIN;
CREATE SCHEMA correlated_rows;
SET LOCAL search_path = correlated_rows, prdb;
CREATE TABLE s (tid text PRIMARY KEY, a text, b int);
CREATE TABLE t (tid text PRIMARY KEY, b int, c text);
SAVEPOINT empty;

-- Independent rows. The join has a result if t1 exists along with s1 or s2: 0.4 * (1 - 0.4 * 0.5) = 0.32.
SELECT prdb.execute($$
    insert into S values ('s1', 'm', 1) uncertain('f 0.4; t 0.6');
    insert into S values ('s2', 'n', 1) uncertain('f 0.5; t 0.5');
    insert into T values ('t1', 1, 'p') uncertain('f 0.6; t 0.4');
$$) AS factors;
SELECT a, c, round(prob(), 3) AS chance FROM s JOIN t USING (b) ORDER BY a;
SELECT c, round(prob(), 3) AS chance FROM s JOIN t USING (b);
ROLLBACK TO empty;

-- One factor makes s2 and t1 exclude each other, so only s1 can join t1: 0.6 * 0.5 = 0.3.
SELECT prdb.execute($$
    insert into S values ('s1', 'm', 1) uncertain('f 0.4; t 0.6');
    insert into S values ('s2', 'n', 1) uncertain;
    insert into T values ('t1', 1, 'p') uncertain;
    insert factor 'f f 0.1; f t 0.5; t f 0.4; t t 0' in S, T on 's2.e', 't1.e';
$$) AS factors;
SELECT c, round(prob(), 3) AS chance FROM s JOIN t USING (b);
ROLLBACK TO empty;

-- A cell that depends on whether another table's row exists. It is 2 with 0.2 * 0.2 + 0.8 * 0.9 = 0.76.
SELECT prdb.execute($$
    insert into S values ('s1', 'm', 1) uncertain('f 0.2; t 0.8');
    insert into S values ('s2', 'n', 1) uncertain('f 0.2; t 0.8');
    insert into T values ('t1', uncertain, 'p');
    insert factor 'f 2 0.2; f 3 0.8; t 2 0.9; t 3 0.1' in S, T on 's1.e', 't1.B';
$$) AS factors;
SELECT b, round(prob(), 3) AS chance FROM t ORDER BY b;

-- Learning that the cell is 3 makes s1 less likely: 0.8 * 0.1 / 0.24. s2 has the same function, and is not affected.
UPDATE t SET b = 3;
SELECT tid, round(prob(), 3) AS chance FROM s ORDER BY tid;
ROLLBACK;
