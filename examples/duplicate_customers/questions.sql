-- Which customers also shop online? Ann Meyer may own either of two accounts: likelier than each score says.
SELECT name, round(prob(), 3) AS shops_online
FROM customers JOIN matches ON customer = id
ORDER BY shops_online DESC;

-- Which accounts are new people, who should get a welcome voucher?
SELECT login, round(prob(), 3) AS is_new
FROM accounts a
WHERE NOT EXISTS (SELECT FROM matches m WHERE m.login = a.login)
ORDER BY is_new DESC;

-- Has anybody signed up twice?
SELECT a.login, b.login AS duplicate, round(prob(), 3) AS same_person
FROM matches a JOIN matches b ON a.customer = b.customer AND a.login < b.login;

-- Whom may the online campaign reach? Those who have an account, and have not opted out under any of theirs.
-- The same matches speak for and against, so multiplying the two probabilities would be wrong.
SELECT name, round(prob(), 3) AS may_contact
FROM customers JOIN matches ON customer = id
WHERE id NOT IN (SELECT customer FROM matches JOIN opt_outs USING (login))
ORDER BY may_contact DESC;

-- Why is Ann Meyer in doubt? lineage() names the rows that her answer rests on.
SELECT lineage()
FROM customers JOIN matches ON customer = id
WHERE id NOT IN (SELECT customer FROM matches JOIN opt_outs USING (login)) AND name = 'Ann Meyer';

-- prdb chooses how to compute each query. The first one became plain arithmetic in SQL.
SELECT prdb.explain($$ SELECT name, prob() FROM customers JOIN matches ON customer = id $$);

-- The campaign needed inference on the lineage. Both are exact.
SELECT prdb.explain($$
    SELECT name, prob() FROM customers JOIN matches ON customer = id
    WHERE id NOT IN (SELECT customer FROM matches JOIN opt_outs USING (login))
$$);
