-- The few earlier loads that bear on the file $1 of the day $2, each found by index, however long the history.
-- $3 rank, $4 scope, $5 constants, $6 sha256, $7 whether the name is dated, $8 and $9 the table.
with ours as not materialized (select * from {ledger}.loads where feed_id = {feed_id}),
current as not materialized (select * from ours where status = 'loaded' and replaced_by is null and scope = $4::jsonb),
neighbours as (select id from {ledger}.feeds where table_schema = $8 and table_name = $9),
found as (
    (select 'own' as role, * from ours
     where file = $1 and (day = $2 or not $7) and status in ('loaded', 'superseded') order by id desc limit 1)
    union all
    (select 'echo', * from ours
     where file = $1 and (day = $2 or not $7) and status = 'already_loaded' and sha256 = $6 order by id desc limit 1)
    union all
    (select 'outdated', * from ours
     where file = $1 and (day = $2 or not $7) and status = 'loaded' and sha256 = $6 order by id desc limit 1)
    union all
    (select 'twin', * from {ledger}.loads
     where sha256 = $6 and status = 'loaded' and replaced_by is null and rows > 0 and constants = $5::jsonb
       and (feed_id = {feed_id} or mode = 'append' and feed_id in (table neighbours)) order by id desc limit 1)
    union all
    (select 'sibling', * from current where day = $2 order by day desc, rank desc limit 1)
    union all
    (select 'latest', * from current order by day desc, rank desc limit 1)
    union all
    (select 'previous', * from current where (day, rank) < ($2, $3) order by day desc, rank desc limit 1)
    union all
    (select 'recent', * from current where day < $2 order by day desc, rank desc limit 28)
    union all
    (select 'last_write', l.* from neighbours, lateral (
        select * from {ledger}.loads
        where feed_id = neighbours.id and status = 'loaded' and inserted + updated + unchanged + deleted > 0
        order by id desc limit 1) l order by l.id desc limit 1)
    union all
    (select 'later', l.* from neighbours, lateral (
        select * from {ledger}.loads
        where feed_id = neighbours.id and status = 'loaded' and (day, rank) >= ($2, $3)
          and (feed_id <> {feed_id} or (day, rank) > ($2, $3))
        order by day desc, rank desc limit 1) l limit 1)
)
select role, id, file, day, rank, status, sha256, columns, rows, inserted + updated + unchanged as held, alarms,
       accepted_at is not null as accepted, replaced_by is null and status = 'loaded' as current
from found
