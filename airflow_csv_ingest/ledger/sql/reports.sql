-- Queries for `status`, `rejects` and the board.

-- name: attempts
with days as (
    select unnest(%(days)s::date[]) as day
    union
    select day from {ledger}.loads
    where feed_id = %(feed_id)s and (
        %(with_troubled_days)s and (
            status in ('refused', 'failed', 'undone')
            or cardinality(alarms) > 0 and (accepted_at is null or status = 'already_loaded'))
        or %(with_days_of_bad_rows)s and rejected > 0)
), attempts as (
    select *,
        status = 'loaded' and replaced_by is null as is_current,
        row_number() over (partition by day, file, status = 'undone' order by id desc) = 1 as is_latest
    from {ledger}.loads attempt
    where feed_id = %(feed_id)s and day = any (array (table days))
      and not (status = 'failed' and exists (
          select from {ledger}.loads loaded
          where loaded.feed_id = attempt.feed_id and loaded.file = attempt.file and loaded.day = attempt.day
            and loaded.sha256 = attempt.sha256 and loaded.status = 'loaded' and loaded.replaced_by is null)))
select id, day, file, coalesce(parts[1], file), rank, by_arrival, status, error, rows, rejected,
    corrects is not null and not reload as is_correction,
    reload,
    case when cardinality(alarms) > 0 and replaced_by is null then alarms end as alarms,
    accepted_at is not null as is_accepted,
    is_current,
    id < %(emptied_before)s as table_emptied_since,
    case when error is null then false else exists (
        select from {ledger}.loads loaded
        join {ledger}.files verdict on (verdict.feed_id, verdict.load_id) = (loaded.feed_id, loaded.id)
        where loaded.feed_id = attempts.feed_id and loaded.file = attempts.file and loaded.day = attempts.day
          and loaded.status = 'loaded' and loaded.replaced_by is null
          and verdict.path in (loaded.path, loaded.file, attempts.path) and verdict.judged_at > attempts.finished_at
    ) end as original_is_back,
    coalesce(undone_at, finished_at) as ended_at
from attempts
where is_latest or is_current
order by id

-- name: names_that_came
select distinct day, coalesce(parts[1], file) from {ledger}.loads
where feed_id = %(feed_id)s and day = any (%(days)s::date[])
  and (status in ('loaded', 'superseded') or status = 'already_loaded' and (adopted or cardinality(alarms) > 0))

-- name: days_with_every_hour
select array (
    select day from {ledger}.loads
    where feed_id = %(feed_id)s and day = any (%(days)s::date[]) and status in ('loaded', 'superseded')
    group by day having count(distinct hour) = 24)

-- name: loaded_days
select min(day) as first_day, array_agg(distinct day order by day) filter (where status <> 'undone') as loaded_days
from {ledger}.loads
where feed_id = %(feed_id)s and status in ('loaded', 'superseded', 'undone')

-- name: table_state
select to_regclass(%(table)s) is null as dropped,
    has_table_privilege(to_regclass(%(table)s), 'select') and not row_security_active(to_regclass(%(table)s)) as visible

-- name: list_loads
select id, day, file, status, rows, inserted, updated, unchanged, superseded, duplicates, rejected, filtered, deleted,
    finished_at, error, alarms, notes, replaced_by, accepted_at is not null as is_accepted,
    case when rejected > 0 then (select count(*) from {ledger}.rejects where load_id = id) else 0 end as rejects_kept
from {ledger}.loads
where feed_id = %(feed_id)s
  and (%(day)s::date is null or day = %(day)s)
  and (%(status)s::text is null or status = %(status)s)
  and (%(ids)s::bigint[] is null or id = any (%(ids)s))
  and (%(before)s::bigint is null or id < %(before)s)
order by id desc limit %(count)s

-- name: rejected_rows
select day, coalesce(part, file) as file, load_id, coalesce(part_line, line) as line, column_name, value, reason, raw,
    line as position
from {ledger}.rejects join {ledger}.loads on id = load_id
where feed_id = %(feed_id)s and load_id = %(load_id)s and line > %(after_line)s
order by position limit %(count)s
