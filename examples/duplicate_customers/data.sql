-- A shop has customers in its loyalty scheme, and accounts on its web site. Some are the same people.
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
INSERT INTO customers VALUES (1, 'Ann Meyer'), (2, 'Anne Meier'), (3, 'Raj Patel'), (4, 'Li Wei');
CREATE TABLE accounts (login text PRIMARY KEY);
INSERT INTO accounts VALUES ('ameyer'), ('ann88'), ('rpatel'), ('lee'), ('zoe');

-- A record matcher has scored the likely pairs. An account belongs to at most one customer,
-- so the rows of one login exclude each other. What their scores leave over means "nobody we know".
CREATE TABLE matches (login text, customer int, score float8, PRIMARY KEY (login, customer));
INSERT INTO matches VALUES
    ('ameyer', 1, 0.6), ('ameyer', 2, 0.3), ('ann88', 1, 0.5), ('ann88', 2, 0.2), ('rpatel', 3, 0.95), ('lee', 4, 0.15);
SELECT uncertain_rows('matches', prob => 'score', exclusive_by => '{login}');

-- A classifier has read the support mail for requests to stop advertising. Its verdicts are independent.
CREATE TABLE opt_outs (login text PRIMARY KEY, confidence float8);
INSERT INTO opt_outs VALUES ('ann88', 0.7), ('rpatel', 0.1);
SELECT uncertain_rows('opt_outs', prob => 'confidence');
