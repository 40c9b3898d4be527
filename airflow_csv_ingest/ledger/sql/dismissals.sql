-- Queries on the table `dismissals`.

-- name: dismiss
insert into {ledger}.dismissals (feed_id, first_day, last_day, who, why)
values (%(feed_id)s, %(first_day)s, %(last_day)s, %(who)s, %(why)s)

-- name: close_alarms
update {ledger}.loads set accepted_at = now()
where feed_id = %(feed_id)s and day between coalesce(%(first_day)s::date, '-infinity') and %(last_day)s
  and cardinality(alarms) > 0 and accepted_at is null and replaced_by is null and status <> 'undone'

-- name: dismissals
select first_day, last_day, who, why, dismissed_at from {ledger}.dismissals where feed_id = %(feed_id)s order by id desc
