-- All that a load needs to know about the table $1.$2, in one round trip.
with recursive target as (
    select c.* from pg_class c join pg_namespace n on n.oid = c.relnamespace where n.nspname = $1 and c.relname = $2
), columns as (
    select a.* from pg_attribute a where attrelid = (select oid from target) and attnum > 0 and not attisdropped
), types (oid, inner_type) as (
    select distinct 0::oid, atttypid from columns
    union
    select t.oid, case
        when typtype = 'd' then typbasetype
        when typcategory = 'A' then typelem
        when typtype in ('r', 'm') then (select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid))
    end
    from types, lateral (select * from pg_type where oid = types.inner_type offset 0) t
), family as (
    select oid from target union select relid from target, pg_partition_tree(oid)
)
select
    relkind in ('r', 'p') as is_table,
    row_security_active(oid) as row_security,
    has_table_privilege(oid, 'select') as is_readable,
    exists (select from pg_rewrite where ev_class = target.oid)
        or exists (select from pg_trigger where tgrelid = any (array (table family)) and not tgisinternal)
        as has_triggers_or_rules,
    (select array[bool_or(confdeltype in ('c', 'n', 'd')), bool_or(confupdtype in ('n', 'd'))] from pg_constraint
     where confrelid = any (array (table family))) as referential_actions,
    relkind = 'r' and relhassubclass as has_children,
    exists (select from pg_constraint where contypid = any (array (select oid from types)) and contypid <> 0
            and not convalidated) as has_unvalidated_domain,
    scale(0::money::numeric) as money_scale,
    (select json_agg(json_build_object(
        'number', attnum, 'name', attname, 'type', atttypid, 'typmod', atttypmod,
        'sql', format_type(atttypid, atttypmod), 'not_null', attnotnull, 'has_default', atthasdef,
        'identity', attidentity,
        'constant_default', (select adbin::text !~ 'FUNCEXPR|SQLVALUEFUNCTION' from pg_attrdef
                             where (adrelid, adnum) = (attrelid, attnum)),
        'generated', attgenerated <> '',
        'comment', case when atttypid = 'text'::regtype then col_description(attrelid, attnum) end,
        'collation', (select oid::regcollation::text from pg_collation where oid = attcollation and not collisdeterministic)
    ) order by attnum) from columns) as columns,
    (select json_object_agg(oid, (select json_build_object(
        'name', typname, 'kind', typtype, 'builtin', typnamespace = 'pg_catalog'::regnamespace, 'inner', inner_type,
        'inner_typmod', typtypmod, 'inner_sql', format_type(inner_type, typtypmod), 'bare_sql', format_type(oid, -1),
        'not_null', typnotnull, 'has_default', typdefaultbin is not null,
        'labels', case when typtype = 'e' then
            array (select enumlabel from pg_enum where enumtypid = types.oid order by enumsortorder) end
    ) from pg_type where oid = types.oid)) from types) as types,
    (select json_agg(json_build_object(
        'columns', (indkey::int2[])[0:indnkeyatts - 1], 'primary', indisprimary, 'unique', indisunique
    )) from pg_index where indrelid = target.oid and indisvalid and indpred is null
        and pg_index_column_has_property(indexrelid, 1, 'orderable')) as indexes,
    (select json_agg(json_build_object(
        'name', format('%s.%I', connamespace::regnamespace, conname), 'deferred', condeferred,
        'is_foreign_key', contype = 'f'
    )) from pg_constraint
        where condeferrable and array[conrelid, confrelid] && array (table family)) as deferrable,
    (select json_agg(array[conkey, confkey]) from pg_constraint
     where conrelid = target.oid and confrelid = target.oid) as self_references
from target
