-- Four contradictory components. Factors are numbered from 1, in this order.
CREATE TABLE r (id int PRIMARY KEY, p float8);
INSERT INTO r VALUES (1, 0.5), (2, 0.5), (3, 0.5), (4, 0.5);
-- uncertain: r
-- factor: r(1) = t 1
-- factor: r(1) = f 1
-- factor: r(1) r(2) = t t 1; t f 1; f t 1; f f 1
-- factor: r(2) r(3) = t t 1; f f 1
CREATE TABLE x (id int PRIMARY KEY, g int, p float8);
INSERT INTO x VALUES (1, 1, 0.25), (2, 1, 0.25), (3, 1, 0.25), (4, 2, 0.25);
-- uncertain: x exclusive by g
-- factor: x(1) x(2) = t t 1
CREATE TABLE c (id int PRIMARY KEY, color text);
INSERT INTO c VALUES (1, 'red'), (2, NULL), (3, NULL);
-- cells: c.color in red, blue
-- factor: c(1).color c(2).color = blue red 1; blue blue 1
CREATE TABLE odd (id int PRIMARY KEY);
INSERT INTO odd VALUES (1), (2), (3);
-- uncertain: odd by factors
-- factor: odd(1) odd(2) = t f 1; f t 1
-- factor: odd(2) odd(3) = t f 1; f t 1
-- factor: odd(3) odd(1) = t f 1; f t 1

-- # A and not A
SELECT prob() FROM r WHERE id = 1;
-- error: 22000 factors 1 and 2 contradict
-- hint: check_model

-- # a row that is only tied to them
SELECT prob() FROM r WHERE id = 3;
-- error: 22000 factors 1 and 2 contradict

-- # also in a condition
SELECT prob(given => EXISTS (SELECT FROM r WHERE id = 3)) FROM x WHERE id = 4;
-- error: 22000 factors 1 and 2 contradict

-- # the rest of the table goes on
SELECT id, prob() FROM r WHERE id = 4;
-- row: 4 | 0.5

-- # a factor against an exclusive group stops the whole group
SELECT prob() FROM x WHERE id = 3;
-- error: 22000 factor 5 holds in no

-- # and no other group
SELECT id, prob() FROM x WHERE g = 2;
-- row: 4 | 0.25

-- # a stored value that a factor does not list
SELECT color, prob() FROM c WHERE id = 2;
-- error: 22000 factor 6 holds in no

-- # that known cell is at fault too
SELECT color, prob() FROM c WHERE id = 1;
-- error: 22000 factor 6 holds in no

-- # a query that does not read the cells goes on
SELECT id, prob() FROM c WHERE id = 2;
-- row: 2 | 1

-- # a cycle that only search shows to be contradictory
SELECT prob() FROM odd WHERE id = 1;
-- error: 22000 factors 7, 8 and 9 contradict

-- # under bounds
SELECT prob_upper() FROM odd WHERE id = 1;
-- error: 22000 contradict

-- # under most_likely
SELECT most_likely() FROM odd WHERE id = 1;
-- error: 22000 contradict

-- # under sampled
SELECT sampled(1) FROM odd WHERE id = 1;
-- error: 22000 contradict

-- # under Gibbs sampling
SELECT prob(method => 'gibbs') FROM odd WHERE id = 1;
-- error: 22000 contradict

-- # under belief propagation
SELECT prob(method => 'bp') FROM odd WHERE id = 1;
-- error: 22000 contradict
