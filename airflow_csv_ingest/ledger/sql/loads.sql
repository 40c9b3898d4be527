-- Queries on the table `loads`, which has a row for each attempt at a file.

-- name: record_load
with replaced as (
    update {ledger}.loads set replaced_by = %(id)s where id = %(corrects)s
)
insert into {ledger}.loads (
    id, feed_id, feed, mode, definition,
    file, day, hour, rank, arrival, by_arrival,
    path, parts, member, size, stamp, sha256, ends_with_line_end,
    fixed_values, constants, scope, bounds, columns, ignored_columns, window_from, window_to,
    rows, inserted, updated, unchanged, superseded, duplicates, rejected, filtered, deleted,
    status, corrects, alarms, notes, error, error_for_sender, seconds,
    reload, forced, adopted, accepted_at
) values (
    %(id)s, %(feed_id)s, %(feed)s, %(mode)s, %(config_hash)s,
    %(name)s, %(day)s, %(hour)s, %(rank)s, %(arrival)s, %(by_arrival)s,
    %(path)s, %(parts)s, %(member)s, %(size)s, %(version)s, %(sha256)s, %(ends_with_line_end)s,
    %(fixed_values)s, %(day_independent)s, %(scope)s, %(reach)s, %(columns)s, %(ignored_columns)s,
    %(window_from)s, %(window_to)s,
    %(rows)s, %(inserted)s, %(updated)s, %(unchanged)s, %(superseded)s, %(duplicates)s, %(rejected)s,
    %(filtered)s, %(deleted)s,
    %(status)s, %(corrects)s, %(alarms)s, %(notes)s, %(error)s, %(error_for_sender)s, %(seconds)s,
    %(reload)s, %(forced)s, %(adopted)s, case when %(accepted)s then now() end
)

-- name: same_failure
select id
from (select * from {ledger}.loads where feed_id = %(feed_id)s and file = %(name)s order by id desc limit 1) latest
where status = %(status)s and stamp = %(version)s and error = %(error)s and definition = %(config_hash)s

-- name: accept_alarms
update {ledger}.loads set accepted_at = now() where id = any (%(load_ids)s::bigint[]) and accepted_at is null

-- name: names_like
-- The loaded files of a day that have this name in any folder.
select distinct file from {ledger}.loads
where feed_id = %(feed_id)s and day = %(day)s and status = 'loaded' and constants = %(day_independent)s::jsonb
  and regexp_replace(file, '.*/', '') = regexp_replace(%(name)s, '.*/', '')

-- name: single_files
select file, sha256 from {ledger}.loads
where feed_id = %(feed_id)s and (day = %(day)s or file = any (%(names)s::text[]))
  and status = 'loaded' and replaced_by is null and parts is null and id >= %(emptied_before)s

-- name: sets_tried
select distinct parts from {ledger}.loads
where feed_id = %(feed_id)s and file = %(name)s and day = %(day)s and id >= %(since)s
  and status <> 'failed' and parts is not null

-- name: name_parts_of_rejects
update {ledger}.rejects
set part = (%(parts)s::text[])[width_bucket(line - 1, %(lines_before)s::bigint[])],
    part_line = line - (%(lines_before)s::bigint[])[width_bucket(line - 1, %(lines_before)s::bigint[])]
where load_id = %(load_id)s

-- name: supplied_under_format_1
select from {ledger}.loads
where feed_id = %(of_feed)s and day >= %(since)s and status = 'loaded' and stamp is null
  and columns && %(columns)s::text[]
limit 1

-- name: possible_former_feeds
-- Other feeds' files of this day, unless something tells those feeds from this one: a fixed value, the member
-- of a zip, or a day on which both have loaded, with a person's consent or under format 1.
select theirs.feed, theirs.file
from {ledger}.loads theirs
where theirs.feed_id = any (%(table_feed_ids)s::integer[]) and theirs.feed_id <> %(feed_id)s and theirs.day = %(day)s
  and theirs.status = 'loaded' and theirs.replaced_by is null and theirs.id >= %(emptied_before)s
  and theirs.mode = %(mode)s and (theirs.member <> %(member)s) is not true
  and theirs.constants || %(day_independent)s::jsonb = %(day_independent)s::jsonb || theirs.constants
  and not exists (
      select from {ledger}.loads one join {ledger}.loads other using (day, status)
      where one.feed_id = %(feed_id)s and other.feed_id = theirs.feed_id and status = 'loaded'
        and case when one.id > other.id then one.accepted_at is not null or one.stamp is null
                 else other.accepted_at is not null or other.stamp is null end)

-- name: fixed_values_of_day
select distinct fixed_values ->> %(column)s::text from {ledger}.loads
where feed_id = any (%(table_feed_ids)s::integer[]) and day = %(day)s and status = 'loaded'
  and fixed_values ->> %(column)s::text is not null

-- name: drop_rejects_of_refusals
delete from {ledger}.rejects where load_id in (
    select id from {ledger}.loads where feed_id = %(feed_id)s and file = %(name)s and day = %(day)s and status = 'refused')
