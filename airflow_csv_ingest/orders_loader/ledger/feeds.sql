-- The rows of `feeds` that may belong to the table $1.$2 with the oid $3, or to the feed named $4 with the origin $5.
-- There is always one row, so that the format and the count of writes come back.
select version, (select coalesce(sum(writes), 0)::bigint from {ledger}.feeds) as all_writes, f.*
from {ledger}.format left join (
    select id, name, table_schema, table_name, emptied_before, baseline, adopted_through, expects_rows, writes,
        name = $4 or origin = $5 as is_this_feed,
        (table_schema, table_name) = ($1, $2) as has_this_name,
        coalesce(table_oid = $3 and ledger_oid = tableoid, false) as has_this_oid,
        not exists (
            select from pg_class c join pg_namespace n on n.oid = c.relnamespace
            where n.nspname = table_schema::name and c.relname = table_name::name) as name_is_gone
    from {ledger}.feeds
    where (table_schema, table_name) = ($1, $2) or table_oid = $3 or name = $4 or origin = $5
) f on true
order by name = $4 desc, id
