-- The tables that deletes from $1 (or, with $2, its updates) reach through foreign keys, and how many of their rows
-- this session has so far deleted or blanked. A partition counts for its partitioned table.
with recursive family as (
    select $1::regclass::oid as oid union select relid from pg_partition_tree($1)
), reached (oid, deletes) as (
    select conrelid, not $2 and confdeltype = 'c'
    from pg_constraint
    where confrelid in (table family)
      and case when $2 then confupdtype in ('n', 'd') else confdeltype in ('c', 'n', 'd') end
    union
    select conrelid, confdeltype = 'c'
    from reached join pg_constraint on confrelid = reached.oid
    where deletes and confdeltype in ('c', 'n', 'd')
)
select root::text as "table", root = $1::regclass as is_own, bool_or(deletes) as can_delete,
    coalesce(sum(pg_stat_get_xact_tuples_deleted(oid)) filter (where deletes), 0)::bigint as deleted,
    coalesce(sum(pg_stat_get_xact_tuples_updated(oid)) filter (where not deletes), 0)::bigint as blanked,
    current_setting('track_counts')::boolean as is_counted
from reached, coalesce(pg_partition_root(oid), oid::regclass) root
group by root
