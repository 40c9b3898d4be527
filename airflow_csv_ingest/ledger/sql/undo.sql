-- Queries for `undo`.

-- name: loads_by_id
select unnest(%(ids)s::bigint[])

-- name: loads_of_a_day
select id from {ledger}.loads
where feed_id = %(feed_id)s and day = %(day)s and status in ('loaded', 'superseded', 'already_loaded') and not adopted

-- name: loads_of_a_version
-- A load, and those that have only applied the same bytes again, before it or after it.
with own as (
    select * from {ledger}.loads where id = %(load_id)s and feed_id = %(feed_id)s
), of_the_name as (
    select l.id, l.sha256 = own.sha256 as is_same from {ledger}.loads l join own using (feed_id, file, day)
    where l.status in ('loaded', 'superseded')
)
select id from of_the_name l
where exists (select from of_the_name where id = %(load_id)s)
  and not exists (
      select from of_the_name
      where not is_same and id between least(l.id, %(load_id)s) and greatest(l.id, %(load_id)s))

-- name: loads_behind_undone_ones
-- Those that came after a load which is undone, or is about to be, and may have yielded to it.
select id from {ledger}.loads l
where feed_id = any (%(table_feed_ids)s::integer[]) and status in ('loaded', 'superseded')
  and id >= %(emptied_before)s and id <> all (%(ids)s::bigint[])
  and exists (
      select from {ledger}.loads undone
      where undone.feed_id = any (%(table_feed_ids)s::integer[]) and undone.id < l.id
        and (undone.status = 'undone' or undone.id = any (%(ids)s::bigint[]))
        and (undone.day >= l.day or l.superseded > 0))

-- name: loads_written_over
-- Those that came after a load, and stand over it although they are not later in the order.
select id from {ledger}.loads
where feed_id = %(of_feed)s and id > %(load_id)s and status = 'loaded'
  and (file = %(name)s and day = %(day)s or id = %(replaced_by)s::bigint or forced and scope = %(scope)s::jsonb)

-- name: undone_loads_to_revert
select id from {ledger}.loads
where feed_id = any (%(table_feed_ids)s::integer[]) and status = 'undone' and journal ->> 'is_reverted' = 'false'
  and id between %(emptied_before)s and %(last_id)s

-- name: current_loads_of_a_day
select id from {ledger}.loads
where feed_id = %(feed_id)s and day = %(day)s and scope = %(scope)s::jsonb and status = 'loaded' and replaced_by is null

-- name: mark_undone
-- The load leaves the chain of corrections. One that has written is left for the next run to publish.
with undone as (
    update {ledger}.loads
    set status = 'undone', undone_at = now(),
        claimed_by = case when status = 'loaded' then 'left over' end, published_at = null
    where id = %(load_id)s
    returning id, corrects, replaced_by
), linked as (
    update {ledger}.loads l
    set corrects = case when l.corrects = undone.id then undone.corrects else l.corrects end,
        replaced_by = case when l.replaced_by = undone.id then undone.replaced_by else l.replaced_by end
    from undone
    where l.feed_id = %(feed_id)s and undone.id in (l.corrects, l.replaced_by)
)
delete from {ledger}.deleted_keys where feed_id = %(feed_id)s and load_id = %(load_id)s

-- name: note_taken_keys
insert into {ledger}.taken_keys (load_id, taken_from, all_but, parquet)
values (%(load_id)s, %(taken_from)s, %(all_but)s, %(parquet)b)

-- name: taken_keys
select taken_from, status = 'undone' as is_undone, all_but,
    array_remove(array_agg(parquet), null) as parquets
from {ledger}.taken_keys t join {ledger}.loads l on l.id = taken_from
where load_id = %(load_id)s
group by 1, 2, 3

-- name: key_signature
select key from {ledger}.keys where load_id = %(load_id)s limit 1

-- name: drop_keys
delete from {ledger}.keys where load_id = %(load_id)s
