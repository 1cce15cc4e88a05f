\echo Use "CREATE EXTENSION prdb CASCADE" or "ALTER EXTENSION prdb UPDATE" to load this file. \quit

-- Whoever may create objects in the schema could replace or shadow functions that superusers call.
DO $$
BEGIN
    IF EXISTS (
        SELECT
        FROM pg_catalog.pg_namespace AS n,
             pg_catalog.aclexplode(coalesce(n.nspacl, pg_catalog.acldefault('n', n.nspowner))) AS acl
        WHERE n.nspname = 'prdb'
          AND (acl.privilege_type = 'CREATE' AND acl.grantee NOT IN (SELECT oid FROM pg_catalog.pg_roles WHERE rolsuper)
               OR n.nspowner NOT IN (SELECT oid FROM pg_catalog.pg_roles WHERE rolsuper))
    ) THEN
        RAISE EXCEPTION 'schema "prdb" can be changed by a role that is not a superuser'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Rename that schema, or give it to a superuser and revoke CREATE on it from other roles.';
    END IF;
END
$$;

CREATE TABLE IF NOT EXISTS prdb.migration (name text PRIMARY KEY, checksum text NOT NULL);
COMMENT ON TABLE prdb.migration IS 'The migrations that this database has run';
