-- For a late file of the day $1, the loads that a snapshot, theirs or its own, puts in its way.
-- $2 scope, $3 constants, $4 and $5 the table.
with later as (
    select l.id, feed_id, mode, scope, constants, day from {ledger}.feeds f join {ledger}.loads l on feed_id = f.id
    where table_schema = $4 and table_name = $5 and day > $1 and status = 'loaded' and replaced_by is null),
found (role, id) as (
    values
    ('later_snapshot', (select id from later where mode = 'snapshot' and scope <@ $3::jsonb order by day desc limit 1)),
    ('later_of_another_feed', (
        select id from later where feed_id <> {feed_id} and constants || $2::jsonb = $2::jsonb || constants
        order by day limit 1))
)
