-- Evaluating observations, and keeping track of the tables that they condition.

CREATE OR REPLACE FUNCTION prdb.relations_under(definition regclass)
RETURNS TABLE (relation regclass, is_uncertain boolean, is_owned boolean, is_temporary boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT root, EXISTS (SELECT FROM prdb.declaration WHERE tbl = root AND uncertain_rows)
                          OR EXISTS (SELECT FROM prdb.column_declaration WHERE tbl = root),
        pg_has_role((SELECT relowner FROM pg_class WHERE oid = definition), relowner, 'USAGE'), relpersistence = 't'
    FROM prdb.objects_under(definition) AS used, prdb.root_of(used.object) AS root,
        LATERAL (SELECT * FROM pg_class WHERE oid = root OFFSET 0) AS class
    WHERE used.catalogue = 'pg_class'::regclass;
END $$;
COMMENT ON FUNCTION prdb.relations_under IS
    'Internal: the views and whole tables that a view reads at any depth, and whether its owner owns them.';

CREATE OR REPLACE FUNCTION prdb.require_observable(definition regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    used record;
BEGIN
    FOR used IN SELECT * FROM prdb.relations_under(definition) ORDER BY relation LOOP
        IF used.is_uncertain AND NOT used.is_owned THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('must be owner of table "%s" to observe it', prdb.table_label(used.relation)),
                DETAIL = 'An observation changes everybody''s answers.';
        ELSIF used.is_temporary THEN
            RAISE feature_not_supported USING
                MESSAGE = format('an observation cannot read the temporary relation "%s"',
                                 prdb.table_label(used.relation)),
                HINT = 'To condition a single query, use given => with its marker.';
        ELSIF NOT used.is_uncertain AND used.relation <> definition
              AND (SELECT relkind FROM pg_class WHERE oid = used.relation) = 'v' AND prdb.has_marker(used.relation) THEN
            RAISE grouping_error USING MESSAGE = 'the query must not hold a marker',
                DETAIL = format('View "%s" has one.', prdb.table_label(used.relation));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION prdb.require_observable IS
    'Internal: raises an error if a view''s owner may not observe its query.';

CREATE OR REPLACE FUNCTION prdb.may_run(definition regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT has_table_privilege(definition, 'SELECT') OR NOT EXISTS (
        SELECT FROM prdb.relations_under(definition)
        WHERE relation <> definition AND (NOT has_table_privilege(relation, 'SELECT') OR row_security_active(relation)))
$$;
COMMENT ON FUNCTION prdb.may_run IS 'Internal: whether the current role may read a view, or else all that it reads.';

CREATE OR REPLACE FUNCTION prdb.python_report_observation(source text) RETURNS boolean
LANGUAGE plpython3u STABLE STRICT AS $$
from prdb.server.model import observations
return observations.report(source)
$$;
COMMENT ON FUNCTION prdb.python_report_observation IS 'Internal: see prdb.evaluate_observation.';

CREATE OR REPLACE FUNCTION prdb.evaluate_observation(definition regclass, observers_path text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM prdb.require_observable(definition);
    -- The observer's schemas are for the bodies of the functions that the query calls.
    PERFORM set_config('search_path',
        concat_ws(', ', prdb.view_search_path(definition), nullif(observers_path, ''), 'pg_temp'), true);
    RETURN prdb.or_raise(prdb.python_report_observation(prdb.view_source(definition)));
END $$;
COMMENT ON FUNCTION prdb.evaluate_observation IS
    'Internal: hands the lineage of an observation to the query that is loading its model.';

CREATE OR REPLACE FUNCTION prdb.flag_observed(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member regclass;
    wanted boolean;
BEGIN
    FOR member IN SELECT oid FROM pg_class WHERE oid = ANY (tables) ORDER BY oid LOOP
        wanted := EXISTS (SELECT FROM prdb.observation WHERE member = ANY (observation.tables));
        IF wanted <> EXISTS (SELECT FROM prdb.declaration WHERE tbl = member AND observed) THEN
            PERFORM prdb.set_observed(member, wanted);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION prdb.flag_observed IS
    'Internal: notes in the declarations of these tables whether they are observed.';
REVOKE ALL ON FUNCTION prdb.flag_observed FROM PUBLIC;

-- A table that the observer does not own is never added, so nobody can condition it by having read it while it was
-- certain. One that changes hands stays: dropping the observation in silence would change answers.
CREATE OR REPLACE FUNCTION prdb.follow_observations(definitions regclass[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known prdb.observation;
    conditioned regclass[];
BEGIN
    FOR known IN SELECT * FROM prdb.observation WHERE definition = ANY (definitions) ORDER BY name LOOP
        conditioned := ARRAY(
            SELECT relation FROM prdb.relations_under(known.definition)
            WHERE is_uncertain AND NOT is_temporary AND (is_owned OR relation = ANY (known.tables)) ORDER BY relation);
        IF NOT (conditioned @> known.tables AND conditioned <@ known.tables) THEN
            PERFORM prdb.lock_observations();
            UPDATE prdb.observation SET tables = conditioned WHERE definition = known.definition;
            PERFORM prdb.flag_observed(known.tables || conditioned);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION prdb.follow_observations IS
    'Internal: finds anew which tables the observations among these views condition. Harmless, so open to all.';

CREATE OR REPLACE FUNCTION prdb.forget_dropped_observations(dropped oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    released regclass[];
BEGIN
    IF EXISTS (SELECT FROM prdb.observation WHERE definition = ANY (dropped)) THEN
        PERFORM prdb.lock_observations();
        WITH gone AS (DELETE FROM prdb.observation WHERE definition = ANY (dropped) RETURNING tables)
        SELECT array_agg(member) INTO released FROM gone, unnest(tables) AS member;
        PERFORM prdb.flag_observed(released);
    END IF;
END $$;
COMMENT ON FUNCTION prdb.forget_dropped_observations IS 'Internal: ends the observations whose views were dropped.';
REVOKE ALL ON FUNCTION prdb.forget_dropped_observations FROM PUBLIC;
