-- Queries on the table `feeds`, which has a row for each feed and its table.

-- name: locate_table
-- The table as spelled, else as PostgreSQL would fold its name, else where it would be created.
-- The ledger's state comes from the catalog, since a query of a missing table or column would end the transaction.
select schema, name, oid, (
    select case when bool_or(attname = 'writes') then 'current' when count(*) > 0 then 'older' else 'missing' end
    from pg_attribute
    join pg_class c on c.oid = attrelid
    join pg_namespace n on n.oid = c.relnamespace
    where n.nspname = %(ledger_schema)s and c.relname in ('format', 'feeds')
      and exists (select from pg_class where relnamespace = n.oid and relname = 'format')
) as ledger_state, case when %(lock)s then
    pg_advisory_xact_lock(hashtextextended(lower(concat_ws('.', 'csv_ingest', schema, name)), 0)) is not null
end as is_locked
from (
    select coalesce(n.nspname, %(schema)s::text, current_schema()) as schema,
           coalesce(c.relname, %(name)s::text) as name,
           c.oid
    from (select concat_ws('.', quote_ident(%(schema)s::text), quote_ident(%(name)s::text)) as spelled) given
    left join pg_class c on c.oid = coalesce(to_regclass(spelled), to_regclass(lower(spelled)))
    left join pg_namespace n on n.oid = c.relnamespace
) found

-- name: related_feeds
-- The rows that may belong to this table or to this feed. There is always one, so that the version comes back.
select version, (select coalesce(sum(writes), 0)::bigint from {ledger}.feeds) as all_writes, f.*
from {ledger}.format left join (
    select id, name, table_schema, table_name, emptied_before, baseline, adopted_through, expects_rows, writes,
        name = %(feed)s or origin = %(source_hash)s as is_this_feed,
        (table_schema, table_name) = (%(schema)s, %(name)s) as has_this_name,
        coalesce(table_oid = %(oid)s and ledger_oid = tableoid, false) as has_this_oid,
        not exists (
            select from pg_class c join pg_namespace n on n.oid = c.relnamespace
            where n.nspname = table_schema::name and c.relname = table_name::name) as name_is_gone
    from {ledger}.feeds
    where (table_schema, table_name) = (%(schema)s, %(name)s) or table_oid = %(oid)s
       or name = %(feed)s or origin = %(source_hash)s
) f on true
order by name = %(feed)s desc, id

-- name: register_feed
-- Enters the feed, or follows a change of its name, its source or its table's name. Also draws the next load's id.
with followed as (
    update {ledger}.feeds
    set table_schema = %(schema)s,
        table_name = %(name)s,
        name = case when id = %(feed_id)s then %(feed)s else name end,
        origin = case when id = %(feed_id)s then %(source_hash)s else origin end
    where id = any (%(table_feed_ids)s::integer[])
      and ((table_schema, table_name) <> (%(schema)s, %(name)s)
           or id = %(feed_id)s and (name, origin) <> (%(feed)s, %(source_hash)s))
), entered as (
    insert into {ledger}.feeds (table_schema, table_name, name, origin)
    select %(schema)s, %(name)s, %(feed)s, %(source_hash)s where %(feed_id)s = 0
    on conflict (table_schema, table_name, name) do update set origin = excluded.origin
    returning id
)
select coalesce((table entered), %(feed_id)s), nextval(%(load_ids)s)

-- name: count_write
update {ledger}.feeds
set writes = writes + (id = %(feed_id)s)::int,
    expects_rows = %(expects_rows)s,
    table_oid = to_regclass(%(table)s),
    ledger_oid = tableoid
where id = any (%(table_feed_ids)s::integer[])

-- name: mark_emptied
update {ledger}.feeds set emptied_before = %(load_id)s, baseline = null
where id = any (%(table_feed_ids)s::integer[])

-- name: raise_baseline
update {ledger}.feeds set baseline = greatest(baseline, %(day)s)
where id = any (%(table_feed_ids)s::integer[])

-- name: adopt
-- Files after that day may load after all, if an earlier `adopt` had marked them.
with adopted as (
    update {ledger}.feeds set adopted_through = %(through)s where id = %(feed_id)s
), freed as (
    update {ledger}.loads set adopted = false
    where feed_id = %(feed_id)s and adopted and day > %(through)s
    returning id
)
delete from {ledger}.files where feed_id = %(feed_id)s and load_id in (table freed)
