-- name: history
-- The loads that bear on one file, each under the name of its field in `History`.
-- Each is found by index, however long the history. Planning is most of the time, so each branch gives only an id.
with of_name as not materialized (
    select id, status, adopted, sha256 = %(sha256)s or sha256 is null and stamp = %(version)s as same_bytes
    from {ledger}.loads
    where feed_id = %(feed_id)s and file = %(name)s and (day = %(day)s or not %(dated)s)
), last_of_name as (
    select id from of_name where status in ('loaded', 'superseded') order by id desc limit 1
), of_scope as not materialized (
    select id, day, hour, rank from {ledger}.loads
    where feed_id = %(feed_id)s and status = 'loaded' and replaced_by is null and scope = %(scope)s::jsonb
), later as not materialized (
    -- This is the order of deliveries.
    select * from {ledger}.loads
    where feed_id = any (%(table_feed_ids)s::integer[]) and status = 'loaded' and day >= %(day)s and case
        when day > %(day)s then true
        when feed_id <> %(feed_id)s then
            (array_position(%(modes_in_order)s::text[], mode), rank, feed)
            > (array_position(%(modes_in_order)s::text[], %(mode)s::text), %(rank)s, %(feed)s)
        when by_arrival or %(by_arrival)s then arrival > %(arrival)s
        else rank > %(rank)s end
), found (role, id) as (
    values
    ('last_of_name', (table last_of_name)),
    ('adopted', (select id from of_name where adopted order by id desc limit 1)),
    ('first_attempt', (
        select id from of_name where same_bytes and id >= coalesce((table last_of_name), 0) order by id limit 1)),
    ('last_verdict', (select id from of_name where same_bytes and status <> 'failed' order by id desc limit 1)),
    ('last_skipped', (select id from of_name where same_bytes and status = 'already_loaded' order by id desc limit 1)),
    ('undone', (
        -- Once a name without a date has brought other bytes, the undone ones may rightly come again on another day.
        select case when status = 'undone' then id end from {ledger}.loads l
        where sha256 = %(sha256)s and feed_id = %(feed_id)s and status in ('loaded', 'superseded', 'undone')
          and constants = %(day_independent)s::jsonb
          and (day = %(day)s or not %(dated)s and not exists (
              select from {ledger}.loads
              where feed_id = %(feed_id)s and file = %(name)s and id > l.id and status = 'loaded' and not reload))
        order by id desc limit 1)),
    ('same_content', (
        select id from {ledger}.loads
        where sha256 = %(sha256)s and constants = %(day_independent)s::jsonb
          and (status = 'loaded' and replaced_by is null and rows > 0 or adopted and by_arrival)
          and (feed_id = %(feed_id)s
               or mode = any (%(insert_only_modes)s::text[]) and feed_id = any (%(table_feed_ids)s::integer[]))
        order by id desc limit 1)),
    ('of_another_period', coalesce(
        (select id from {ledger}.loads
         where feed_id = %(feed_id)s and file = %(name)s and day <> %(day)s and status = 'loaded' and not by_arrival
           and %(dated)s
         order by id desc limit 1),
        (select id from {ledger}.loads
         where feed_id = %(feed_id)s and day between %(day)s and %(last_day)s and status = 'loaded' and not by_arrival
           and (day > %(day)s or (hour is null) <> (%(hour)s::smallint is null))
         limit 1))),
    ('same_day', (
        select id from of_scope
        where day = %(day)s and (%(hour)s::smallint is null or hour = %(hour)s::smallint)
        order by day desc, rank desc limit 1)),
    ('previous', (
        select id from of_scope
        where (day, rank) < (%(day)s, %(rank)s) and id not in (select id from later where day = %(day)s)
        order by day desc, rank desc limit 1))
    union all
    (select 'recent', id from of_scope where day < %(day)s order by day desc, rank desc limit 28)
    union all
    -- A later load matters where it can touch the file's rows, or the file its rows. One can touch the other's rows
    -- unless its bounds contradict the other's fixed values. Two sets of values contradict each other exactly if
    -- merging them gives another result the other way round.
    select 'later', l.id
    from later l,
        lateral (
            select array[%(reach)s::jsonb, %(fixed_values)s::jsonb, coalesce(bounds, scope), fixed_values] as spelled
        ) spelled,
        lateral (select case when %(ignores_case)s then lower(spelled::text)::jsonb[] else spelled end as sets) folded,
        lateral (
            select sets[1] as our_bounds, sets[2] as our_values, sets[3] as their_bounds, sets[4] as their_values
        ) named
    where l.id >= %(emptied_before)s
      and (mode <> all (%(key_history_modes)s::text[]) or purged_at is not null
           or exists (select from {ledger}.keys where load_id = l.id))
      -- Bounds are null where format 1 did not keep a day column. In that mode, another day means other rows.
      and not (bounds is null and mode = %(mode)s and day <> %(day)s)
      and (%(mode)s <> all (%(insert_only_modes)s::text[]) and our_bounds || their_values = their_values || our_bounds
           or mode <> all (%(insert_only_modes)s::text[]) and their_bounds || our_values = our_values || their_bounds)
)
select role, l.* from found, lateral (
    select id, feed_id, file, day, rank, arrival, by_arrival, status, mode, size, sha256, columns, ignored_columns,
        parts, fixed_values, scope, bounds as reach,
        rows, inserted + updated + unchanged as rows_in_table, inserted, superseded, rejected,
        ends_with_line_end, alarms, window_from, window_to,
        accepted_at is not null as accepted,
        replaced_by is null and status = 'loaded' as is_current,
        purged_at is not null as is_purged,
        finished_at > now() - interval '1 hour' as in_the_last_hour,
        case when role = 'later' then (select key from {ledger}.keys where load_id = found.id limit 1) end
            as key_signature
    from {ledger}.loads where id = found.id offset 0) l
order by day desc, rank desc, l.id desc
