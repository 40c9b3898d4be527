-- The other tables that a delete from $1 reaches through foreign keys, and how many of their rows this session has so
-- far deleted or blanked. A partition counts for its partitioned table.
with recursive reached (oid, deletes) as (
    select oid, true from pg_class where oid = $1::regclass or oid in (select relid from pg_partition_tree($1))
    union
    select conrelid, confdeltype = 'c'
    from reached join pg_constraint on confrelid = reached.oid
    where deletes and contype = 'f' and confdeltype in ('c', 'n', 'd')
), counted as (
    select coalesce(pg_partition_root(oid), oid::regclass) as root,
        case when deletes then pg_stat_get_xact_tuples_deleted(oid) else pg_stat_get_xact_tuples_updated(oid) end as rows,
        deletes
    from reached
)
select root::text as name,
    coalesce(sum(rows) filter (where deletes), 0)::bigint as deleted,
    coalesce(sum(rows) filter (where not deletes), 0)::bigint as blanked,
    current_setting('track_counts')::boolean as is_counted
from counted
where root <> $1::regclass
group by root
