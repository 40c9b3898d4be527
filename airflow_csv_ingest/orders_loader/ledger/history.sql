-- The earlier loads that bear on one file, each found by index, however long the history.
-- Planning is most of its time, so each branch gives only an id.
with file as not materialized (
    select $1::text as name, $2::date as day, $3::text collate "C" as rank, $4::bigint as arrival,
        $5::boolean as by_arrival, $6::boolean as dated, $7::text as sha256, $8::text as stamp, $9::text as mode,
        $10::jsonb as scope, $11::jsonb as constants, $12::jsonb as fixed_values, $13::jsonb as bounds
), named as not materialized (
    select l.id, status, adopted, l.sha256 = file.sha256 or l.sha256 is null and l.stamp = file.stamp as same_bytes
    from {ledger}.loads l, file
    where feed_id = {feed_id} and l.file = file.name and (l.day = file.day or not file.dated)
), own as (
    select id from named where status in ('loaded', 'superseded') order by id desc limit 1
), current as not materialized (
    select id, day, rank from {ledger}.loads
    where feed_id = {feed_id} and status = 'loaded' and replaced_by is null and scope = $10::jsonb
), later as not materialized (
    -- The order of deliveries. On one day, the files of different feeds go from the whole table to single rows.
    select l.* from {ledger}.loads l, file
    where feed_id in ({table_feed_ids}) and status = 'loaded' and l.day >= file.day and case
        when l.day > file.day then true
        when feed_id <> {feed_id} then
            (array_position($14::text[], l.mode), l.rank, l.feed) > (array_position($14, file.mode), file.rank, $15)
        when l.by_arrival or file.by_arrival then l.arrival > file.arrival
        else l.rank > file.rank end
), found (role, id) as (
    values
    ('own', (table own)),
    ('echo', (select id from named where same_bytes and status = 'already_loaded' order by id desc limit 1)),
    ('adopted', (select id from named where adopted order by id desc limit 1)),
    ('first_attempt', (
        select id from named where same_bytes and id >= coalesce((table own), 0) order by id limit 1)),
    ('last_verdict', (select id from named where same_bytes and status <> 'failed' order by id desc limit 1)),
    ('twin', (
        select id from {ledger}.loads
        where sha256 = $7 and (status = 'loaded' and replaced_by is null and rows > 0 or adopted and by_arrival)
          and constants = $11::jsonb and (feed_id = {feed_id} or mode = 'append' and feed_id in ({table_feed_ids})) order by id desc limit 1)),
    ('sibling', (select id from current where day = $2 order by day desc, rank desc limit 1)),
    ('previous', (
        select id from current where (day, rank) < ($2, $3) and id not in (select id from later where day = $2)
        order by day desc, rank desc limit 1))
    union all
    (select 'recent', id from current where day < $2 order by day desc, rank desc limit 28)
    union all
    -- A later load does not matter where neither it nor the file can touch the other's rows. Two sets of values
    -- differ in a column exactly if merging them gives another result the other way round.
    select 'later', l.id from later l, file, lateral (
        select v[1] as bounds, v[2] as fixed_values, v[3] as their_bounds, v[4] as their_fixed_values from (
            select array[file.bounds, file.fixed_values, coalesce(l.bounds, l.scope), l.fixed_values] as spelled) s,
        -- $17: some of these columns, such as citext ones, ignore the case of letters.
        lateral (select case when $17 then lower(spelled::text)::jsonb[] else spelled end as v) folded) v
    where l.id >= $16
      and (l.mode <> 'upsert' or exists (select from {ledger}.keys where load_id = l.id))
      and not (l.bounds is null and file.mode = 'replace_day' and l.day <> file.day)
      and (file.mode <> 'append' and v.bounds || their_fixed_values = their_fixed_values || v.bounds
           or l.mode <> 'append' and their_bounds || v.fixed_values = v.fixed_values || their_bounds)
)
select role, l.* from found, lateral (
    select id, feed_id, file, day, rank, arrival, by_arrival, status, mode, size, sha256, columns, ignored_columns,
        fixed_values, bounds, rows, inserted + updated + unchanged as held, superseded, ends_with_line_end, alarms,
        accepted_at is not null as accepted,
        replaced_by is null and status = 'loaded' as current,
        finished_at > now() - interval '1 hour' as in_the_last_hour,
        case when role = 'later' then (select key from {ledger}.keys where load_id = found.id limit 1) end as key
    from {ledger}.loads where id = found.id offset 0) l
