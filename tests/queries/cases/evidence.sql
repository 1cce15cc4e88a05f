-- An observation, and stored queries that it reaches.
CREATE TABLE cause (id text PRIMARY KEY, p float8);
INSERT INTO cause VALUES ('rain', 0.5), ('hose', 0.2), ('frost', 0.1);
-- uncertain: cause
CREATE TABLE lawn (id int PRIMARY KEY, state text);
INSERT INTO lawn VALUES (1, NULL);
-- cells: lawn.state in mud, grass
-- factor: cause('rain') lawn(1).state = t mud 0.75; t grass 0.25; f grass 1
-- observe: wet = EXISTS (SELECT FROM cause WHERE id <> 'frost')
-- store: both_causes = SELECT 1 AS n FROM cause a, cause b WHERE a.id = 'rain' AND b.id = 'hose'
-- store: dry = SELECT state FROM lawn WHERE NOT EXISTS (SELECT FROM both_causes)

-- # an observation conditions its rows, and no other
SELECT id, prob() FROM cause;
-- row: rain | 0.83333333333333
-- row: hose | 0.33333333333333
-- row: frost | 0.1
-- check: bounds, worlds

-- # it reaches a table that it does not read through a factor
SELECT state, prob() FROM lawn;
-- row: mud | 0.625
-- row: grass | 0.375

-- # an answer that it rules out does not come back
SELECT state, prob() FROM lawn WHERE NOT EXISTS (SELECT FROM cause WHERE id <> 'frost');
-- rows: none

-- # explaining away
SELECT id, prob(given => EXISTS (SELECT FROM lawn WHERE state = 'mud')) FROM cause WHERE id = 'hose';
-- row: hose | 0.2

-- # a condition that it rules out
SELECT prob(given => NOT EXISTS (SELECT FROM cause)) FROM lawn;
-- error: 22000 probability 0

-- # a stored row is the event that it came from
SELECT cause.id, prob() FROM both_causes, cause;
-- row: rain | 0.16666666666667
-- row: hose | 0.16666666666667
-- row: frost | 0.016666666666667
-- check: bounds

-- # a stored row never lacks its sources
SELECT prob() FROM both_causes WHERE NOT EXISTS (SELECT FROM cause WHERE id = 'hose');
-- row: 0

-- # a table stored from a stored table
SELECT dry.state, lawn.state, prob() FROM lawn LEFT JOIN dry ON true;
-- check: bounds, worlds
