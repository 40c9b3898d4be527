-- Queries for telling downstream DAGs of each load once.

-- name: open_alarms
select file || ': ' || unnest(alarms) from {ledger}.loads
where id = any (%(load_ids)s::bigint[]) and accepted_at is null and replaced_by is null and status <> 'undone'
order by id

-- name: defer
update {ledger}.loads set claimed_by = 'left over' where id = any (%(load_ids)s::bigint[]) and published_at is null

-- name: unpublished
select id, day from {ledger}.loads
where (id = any (%(load_ids)s::bigint[]) or feed_id = %(feed_id)s and claimed_by = 'left over')
  and status = 'loaded' and published_at is null

-- name: claim_loads
update {ledger}.loads set claimed_by = %(run)s, claimed_at = now()
where (id = any (%(load_ids)s::bigint[])
       or feed_id = %(feed_id)s and claimed_by in (%(run)s, 'left over') and published_at is null)
  and published_at is null
  and (status = 'undone'
       or status = 'loaded' and day <> all (%(held_days)s::date[])
          and (cardinality(alarms) = 0 or accepted_at is not null))
  and (coalesce(claimed_by, %(run)s) in (%(run)s, 'left over') or claimed_at < now() - interval '10 minutes')
returning id as load_id, file, day::text, status,
    rows, inserted, updated, unchanged, superseded, duplicates, rejected, filtered, deleted

-- name: confirm_loads
update {ledger}.loads set published_at = now()
where feed_id = %(feed_id)s and claimed_by = %(run)s and published_at is null
