-- Making and ending observations.

CREATE OR REPLACE FUNCTION prdb.lock_observations() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Writers take turns, since whether a table is observed depends on all observations. Readers do not wait.
    LOCK TABLE prdb.observation IN SHARE ROW EXCLUSIVE MODE;
    PERFORM prdb.require_fresh_snapshot('prdb.observation');
END $$;
COMMENT ON FUNCTION prdb.lock_observations IS 'Internal: comes before each change to the observations.';
REVOKE ALL ON FUNCTION prdb.lock_observations FROM PUBLIC;

CREATE OR REPLACE FUNCTION prdb.create_observation(name text, observer prdb.own_role, path text) RETURNS regclass
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET prdb.follow_ddl = off AS $$
DECLARE
    object text := 'prdb.observation_' || replace(gen_random_uuid()::text, '-', '');
    fixed_settings text;
BEGIN
    PERFORM prdb.lock_observations();
    IF EXISTS (SELECT FROM prdb.observation AS known WHERE known.name = create_observation.name) THEN
        RAISE duplicate_object USING MESSAGE = format('observation "%s" already exists', name),
            HINT = 'Choose another name, or end that one with prdb.forget.';
    END IF;
    -- What the query means must not depend on the session of whoever asks.
    SELECT string_agg(format('SET %s FROM CURRENT', setting), ' ') INTO fixed_settings
    FROM unnest('{TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output, lc_monetary, lc_numeric,
                  lc_time, default_text_search_config}'::text[]) AS setting;
    EXECUTE format($sql$
        CREATE VIEW %1$s AS SELECT true AS holds;
        COMMENT ON VIEW %1$s IS %3$L;
        REVOKE ALL ON %1$s FROM %6$s;
        ALTER VIEW %1$s OWNER TO %2$I;
        CREATE FUNCTION %1$s() RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER
        SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET array_nulls = on
        SET transform_null_equals = off SET xmloption = content SET row_security = on %4$s
        RETURN prdb.evaluate_observation(%1$L::regclass, %5$L);
        COMMENT ON FUNCTION %1$s IS %3$L;
        GRANT EXECUTE ON FUNCTION %1$s TO PUBLIC;
        ALTER FUNCTION %1$s OWNER TO %2$I$sql$,
        object, observer, format('Internal: observation "%s".', name), fixed_settings, path, prdb.default_grantees());
    INSERT INTO prdb.observation VALUES (name, object::regclass, object);
    RETURN object::regclass;
END $$;
COMMENT ON FUNCTION prdb.create_observation IS
    'Internal: adds an observation that always holds, for its owner to fill in.';

CREATE OR REPLACE FUNCTION prdb.python_check_observation(query text) RETURNS boolean
LANGUAGE plpython3u STABLE STRICT AS $$
from prdb.server.model import observations
return observations.check(query)
$$;
COMMENT ON FUNCTION prdb.python_check_observation IS 'Internal: refuses a query that cannot be observed.';

CREATE OR REPLACE FUNCTION prdb.anchor() RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN true;
COMMENT ON FUNCTION prdb.anchor IS 'Internal: makes a view that calls it go with the extension.';

-- No SET clause: the query means what it would mean if typed.
CREATE OR REPLACE FUNCTION prdb.observe(name text, query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    plain text;
    definition regclass;
BEGIN
    IF pg_catalog.num_nulls(name, query) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the arguments of observe must not be null';
    ELSIF pg_catalog.length(name) NOT BETWEEN 1 AND 200 THEN
        RAISE invalid_name USING MESSAGE = 'the name of an observation must have 1 to 200 characters';
    END IF;
    plain := prdb.marker_free(query);
    PERFORM prdb.or_raise(prdb.python_check_observation(plain));
    definition := prdb.create_observation(name, current_user, pg_catalog.current_setting('search_path'));
    EXECUTE prdb.view_rule(definition, pg_catalog.format(
        'WITH prdb_source AS (%s) SELECT holds::boolean FROM prdb_source AS observed(holds) WHERE prdb.anchor()',
        plain));
    PERFORM prdb.require_observable(definition), prdb.follow_observations(ARRAY[definition]);
    -- A table that the observer may not read would fail every later query.
    EXECUTE pg_catalog.format('SELECT FROM %s WHERE false', definition);
END $$;
COMMENT ON FUNCTION prdb.observe IS 'Conditions all later answers on a Boolean query having a true row.';

CREATE OR REPLACE FUNCTION prdb.marker_free(query text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (prdb.or_raise(prdb.python_explain(query)))[1] OPERATOR(pg_catalog.<>) 'route: none' THEN
        RAISE grouping_error USING MESSAGE = 'the query must not hold a marker',
            HINT = 'It is run in each possible world, where there are no probabilities.';
    END IF;
    RETURN prdb.rewrite(query);
END $$;
COMMENT ON FUNCTION prdb.marker_free IS
    'Internal: one SELECT that writes nothing and has no marker, fit to be a subquery.';

CREATE OR REPLACE FUNCTION prdb.drop_observation(name text, caller prdb.own_role) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known prdb.observation;
BEGIN
    PERFORM prdb.lock_observations();
    SELECT * INTO known FROM prdb.observation WHERE observation.name = drop_observation.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('observation "%s" does not exist', name),
            HINT = 'The view prdb.observations lists them.';
    ELSIF NOT EXISTS (
        SELECT FROM pg_class
        WHERE oid = ANY (known.tables || known.definition) AND pg_has_role(caller, relowner, 'USAGE'))
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of observation "%s"', name),
            DETAIL = 'The owner of a table that it conditions may end it too.';
    END IF;
    DELETE FROM prdb.observation WHERE definition = known.definition;
    PERFORM prdb.flag_observed(known.tables);
    IF to_regprocedure(known.evaluator || '()') IS NOT NULL THEN
        EXECUTE format('DROP FUNCTION %s()', known.evaluator);
    END IF;
    EXECUTE format('DROP VIEW %s', known.definition);
END $$;
COMMENT ON FUNCTION prdb.drop_observation IS 'Internal: see prdb.forget.';

CREATE OR REPLACE FUNCTION prdb.forget(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM prdb.drop_observation(name, current_user);
END $$;
COMMENT ON FUNCTION prdb.forget IS 'Ends an observation.';

CREATE OR REPLACE VIEW prdb.observations AS
SELECT name COLLATE "default" AS name, pg_catalog.btrim(prdb.view_source(definition), E' \n') AS query, tables,
       relowner::regrole AS owner
FROM prdb.observation JOIN pg_catalog.pg_class ON oid = definition;
COMMENT ON VIEW prdb.observations IS
    'All observations, each with its query and the uncertain tables that it conditions.';
GRANT SELECT ON prdb.observations TO PUBLIC;
