-- The few earlier loads that bear on the file $1 of the day $2, each found by index, however long the history.
-- $3 rank, $4 scope, $5 constants, $6 sha256, $7 whether the name is dated, $8 and $9 the table.
-- Planning is most of its time, so each branch gives only an id.
with neighbours as (select id from {ledger}.feeds where table_schema = $8 and table_name = $9),
named as not materialized (
    select id, status, sha256 from {ledger}.loads where feed_id = {feed_id} and file = $1 and (day = $2 or not $7)),
current as not materialized (
    select id, day, rank from {ledger}.loads
    where feed_id = {feed_id} and status = 'loaded' and replaced_by is null and scope = $4::jsonb),
found (role, id) as (
    values
    ('own', (select id from named where status in ('loaded', 'superseded') order by id desc limit 1)),
    ('echo', (select id from named where status = 'already_loaded' and sha256 = $6 order by id desc limit 1)),
    ('outdated', (select id from named where status = 'loaded' and sha256 = $6 order by id desc limit 1)),
    ('twin', (
        select id from {ledger}.loads
        where sha256 = $6 and status = 'loaded' and replaced_by is null and rows > 0 and constants = $5::jsonb
          and (feed_id = {feed_id} or mode = 'append' and feed_id in (table neighbours)) order by id desc limit 1)),
    ('sibling', (select id from current where day = $2 order by day desc, rank desc limit 1)),
    ('latest', (select id from current order by day desc, rank desc limit 1)),
    ('previous', (select id from current where (day, rank) < ($2, $3) order by day desc, rank desc limit 1)),
    ('last_write', (
        select max(l.id) from neighbours, lateral (
            select id from {ledger}.loads
            where feed_id = neighbours.id and status = 'loaded' and inserted + updated + unchanged + deleted > 0
            order by id desc limit 1) l)),
    ('later', (
        select l.id from neighbours, lateral (
            select id from {ledger}.loads
            where feed_id = neighbours.id and status = 'loaded' and (day, rank) >= ($2, $3)
              and (feed_id <> {feed_id} or (day, rank) > ($2, $3))
            order by day desc, rank desc limit 1) l limit 1))
    union all
    (select 'recent', id from current where day < $2 order by day desc, rank desc limit 28)
)
