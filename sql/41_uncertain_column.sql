-- Declaring a column uncertain. As for rows, only the writers of the catalogue have the extension's rights.

CREATE OR REPLACE FUNCTION prdb.record_column(rel prdb.owned_table, column_name name, texts text[])
RETURNS prdb.column_declaration LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cells prdb.column_declaration;
    attempt integer := 0;
BEGIN
    PERFORM prdb.renew_declaration(rel);
    DELETE FROM prdb.column_declaration WHERE tbl = rel AND col = column_name;
    SELECT rel, column_name, texts, NULL, atttypid, atttypmod, collations[1],
           collations[1] IS NULL AND (typtype = 'e' OR pg_type.oid = ANY (
               '{bool, int2, int4, int8, text, varchar, bpchar, uuid, bytea, date, time, timestamp, timestamptz}'
               ::regtype[]))
    INTO STRICT cells
    FROM pg_attribute JOIN pg_type ON pg_type.oid = prdb.base_type(atttypid),
         prdb.column_signature(rel, ARRAY[column_name])
    WHERE attrelid = rel AND attname = column_name;
    -- A renamed column keeps its constraint, and long names are cut, so the plain name may be taken.
    WHILE texts IS NOT NULL AND (cells.domain_check IS NULL OR EXISTS (
        SELECT FROM prdb.column_declaration WHERE tbl = rel AND domain_check = cells.domain_check))
    LOOP
        cells.domain_check := concat(prdb.domain_prefix(), nullif(attempt, 0) || '_', column_name);
        attempt := attempt + 1;
    END LOOP;
    INSERT INTO prdb.column_declaration SELECT cells.*;
    UPDATE prdb.declaration SET spellings = prdb.spellings_in_use(declaration) WHERE tbl = rel;
    RETURN cells;
END $$;
COMMENT ON FUNCTION prdb.record_column IS 'Internal: adds a column to the catalogue, or replaces it there.';

CREATE OR REPLACE FUNCTION prdb.listed_values(rel prdb.owned_table, column_name name) RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT unnest(prdb.labels_at(sizes, labels, pos))
        FROM prdb.func JOIN (
            SELECT DISTINCT funcid, pos FROM prdb.factor_rv JOIN prdb.factor USING (fid)
            WHERE (rv).tbl = rel AND (rv).col = column_name) AS used USING (funcid));
END $$;
COMMENT ON FUNCTION prdb.listed_values IS 'Internal: all the values that factors list for the cells of a column.';

CREATE OR REPLACE FUNCTION prdb.require_separate_columns(rel regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clash record;
BEGIN
    SELECT col, CASE WHEN prdb.is_gate(col) THEN 'Names of this form are kept for prdb.store.'
                     WHEN col = prob THEN 'It holds the probabilities of the rows.'
                     WHEN col = ANY (exclusive_by) THEN 'It is part of the key of the exclusive groups.'
                     WHEN col = ANY (prdb.primary_key(rel)) THEN 'It is part of the primary key.' END AS reason
    INTO clash
    FROM prdb.column_declaration JOIN prdb.declaration USING (tbl) WHERE tbl = rel ORDER BY reason LIMIT 1;
    IF clash.reason IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('column "%s" of table "%s" cannot be uncertain', clash.col, prdb.table_label(rel)),
            DETAIL = clash.reason;
    END IF;
END $$;
COMMENT ON FUNCTION prdb.require_separate_columns IS
    'Internal: refuses an uncertain column that also names rows, groups them or gives their probability.';

CREATE OR REPLACE FUNCTION prdb.require_equality(rel regclass, column_name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM prdb.require_group_key(rel, ARRAY[column_name]);
EXCEPTION WHEN undefined_function THEN
    RAISE undefined_function USING
        MESSAGE = format('column "%s" of table "%s" cannot be uncertain', column_name, prdb.table_label(rel)),
        DETAIL = format('Its type %s has no equality.', prdb.declarable_column_type(rel, column_name));
END $$;
COMMENT ON FUNCTION prdb.require_equality IS 'Internal: refuses a column whose values cannot be told apart.';

CREATE OR REPLACE FUNCTION prdb.spell_domain(rel regclass, column_name name, texts text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 10000;
    named text := format('the domain of column "%s" of table "%s"', column_name, prdb.table_label(rel));
    spelled_texts text[];
    repeated text;
BEGIN
    IF array_ndims(texts) IS DISTINCT FROM 1 OR num_nulls(VARIADIC texts) > 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = named || ' must be a list of one or more values, none of them null';
    ELSIF cardinality(texts) > most THEN
        RAISE program_limit_exceeded USING MESSAGE = format('%s has more than %s values', named, most),
            HINT = 'Declare no domain, and let factors list the values of each cell.';
    END IF;
    SELECT array_agg(spelled ORDER BY place), min(given) FILTER (WHERE equals > 1) INTO spelled_texts, repeated
    FROM (SELECT *, count(*) OVER (PARTITION BY identity) AS equals
          FROM unnest(texts) WITH ORDINALITY AS listed(given, place)
          JOIN prdb.spell_values(rel, column_name, texts) USING (given)) AS counted;
    IF repeated IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s lists "%s" twice', named, left(repeated, 200));
    END IF;
    RETURN spelled_texts;
END $$;
COMMENT ON FUNCTION prdb.spell_domain IS 'Internal: the stored texts of a domain''s values; refuses a bad list.';

CREATE OR REPLACE FUNCTION prdb.declare_column(rel regclass, column_name name, texts text[], retyped boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model prdb.declaration := prdb.lock_declaration(rel);
    old_check name[] := ARRAY(SELECT domain_check FROM prdb.column_declaration WHERE tbl = rel AND col = column_name);
    cells prdb.column_declaration;
    changed text;
BEGIN
    PERFORM prdb.require_equality(rel, column_name);
    cells := prdb.record_column(rel, column_name, NULL);
    PERFORM prdb.require_separate_columns(rel);
    PERFORM prdb.drop_checks(member, '{}', old_check) FROM unnest(prdb.table_tree(rel)) AS member;
    IF texts IS NOT NULL THEN
        cells := prdb.record_column(rel, column_name, prdb.spell_domain(rel, column_name, texts));
        PERFORM prdb.add_domain_check(cells, member) FROM unnest(prdb.table_tree(rel)) AS member;
    END IF;
    IF model.has_factors THEN
        SELECT min(given) FILTER (WHERE given <> spelled OR given <> identity) INTO changed
        FROM prdb.spell_values(rel, column_name, prdb.listed_values(rel, column_name));
    END IF;
    IF retyped AND changed IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('cannot change the type of column "%s" of table "%s"', column_name, prdb.table_label(rel)),
            DETAIL = format(
                'Its factors list the value "%s", which the new type spells otherwise or equates with another.',
                            left(changed, 200)),
            HINT = 'Drop those factors first, and add them again afterwards.';
    END IF;
    PERFORM prdb.publish_declaration(rel);
END $$;
COMMENT ON FUNCTION prdb.declare_column IS 'Internal: declares a column, also anew after a change of its type.';

CREATE OR REPLACE FUNCTION prdb.uncertain_column(tbl regclass, col name, domain anycompatible DEFAULT NULL::text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF col IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the column must not be null';
    END IF;
    PERFORM prdb.declare_column(tbl, col, prdb.value_text(domain)::text[] COLLATE "C", retyped => false);
END $$;
COMMENT ON FUNCTION prdb.uncertain_column IS
    'Declares that each NULL in a column is a random variable. domain is an array of the values that it can take.';
