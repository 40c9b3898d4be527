-- Queries for `status`, `rejects` and the board.

-- name: attempts_between
with attempts as (
    select *,
        status = 'loaded' and replaced_by is null as is_current,
        row_number() over (partition by day, file order by id desc) = 1 as is_latest
    from {ledger}.loads attempt
    where feed_id = %(feed_id)s and day between %(first_day)s and %(last_day)s
      and not (status = 'failed' and exists (
          select from {ledger}.loads loaded
          where loaded.feed_id = attempt.feed_id and loaded.file = attempt.file and loaded.day = attempt.day
            and loaded.sha256 = attempt.sha256 and loaded.status = 'loaded' and loaded.replaced_by is null)))
select day, file, by_arrival, status, error, rows, rejected,
    corrects is not null and not reload as is_correction,
    case when accepted_at is null and replaced_by is null then alarms else array[]::text[] end as open_alarms,
    case when status = 'already_loaded' then alarms[1] end as why_skipped,
    is_current, is_latest, id < %(emptied_before)s as table_emptied_since
from attempts
where is_latest or is_current
order by id

-- name: names_that_came
select distinct day, coalesce(parts[1], file) from {ledger}.loads
where feed_id = %(feed_id)s and day = any (%(days)s::date[]) and status in ('loaded', 'superseded', 'already_loaded')

-- name: first_and_latest_days
select (select min(day) from {ledger}.loads where feed_id = %(feed_id)s) as first_day,
    array (select distinct day from {ledger}.loads where feed_id = %(feed_id)s and status = 'loaded'
           order by day desc limit %(count)s) as latest_loaded_days

-- name: table_state
select to_regclass(%(table)s) is null as dropped,
    has_table_privilege(to_regclass(%(table)s), 'select') and not row_security_active(to_regclass(%(table)s)) as visible

-- name: recent_loads
select id, day, file, status, rows, inserted, updated, unchanged, superseded, duplicates, rejected, filtered, deleted,
    finished_at, error, alarms, notes
from {ledger}.loads
where feed_id = %(feed_id)s
order by id desc limit %(count)s

-- name: loads_with_rejects
select id from {ledger}.loads
where feed_id = %(feed_id)s and status = 'loaded' and replaced_by is null and rejected > 0
  and day = coalesce(%(day)s, day)
order by day desc, rank

-- name: rejected_rows
select day, coalesce(part, file) as file, load_id, coalesce(part_line, line) as line, column_name, value, reason, raw,
    line as position
from {ledger}.rejects join {ledger}.loads on id = load_id
where load_id = %(load_id)s and line > %(after_line)s
order by position limit %(count)s
