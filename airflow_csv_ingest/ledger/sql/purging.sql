-- name: purge
-- A deleted key keeps a hash, so that a stale row still cannot bring it back.
with purged as (
    update {ledger}.loads
    set purged_at = now(),
        journal = null,
        error = case when error is not null then file || ': ' || %(erased)s end,
        error_for_sender = case when error_for_sender is not null then file || ': ' || %(erased)s end,
        alarms = case when cardinality(alarms) > 0 then array[%(erased)s::text] else alarms end,
        notes = array[]::text[]
    where feed_id = %(feed_id)s and day < %(before)s and purged_at is null
    returning id
), rejects as (
    delete from {ledger}.rejects where load_id in (table purged)
), keys as (
    delete from {ledger}.keys where load_id in (table purged)
), changes as (
    delete from {ledger}.changes where load_id in (table purged)
), inserted_keys as (
    delete from {ledger}.inserted_keys where load_id in (table purged)
), taken_keys as (
    delete from {ledger}.taken_keys where load_id in (table purged) or taken_from in (table purged)
), deleted_keys as (
    update {ledger}.deleted_keys set key = to_jsonb(sha256(convert_to(key::text, 'UTF8')))
    where feed_id = %(feed_id)s and load_id in (table purged)
), known_rows as (
    delete from {ledger}.known_rows where feed_id = %(feed_id)s and exists (table purged)
), known_row_parts as (
    delete from {ledger}.known_row_parts where feed_id = %(feed_id)s and exists (table purged)
)
select count(*) from purged

-- name: end_undo_over_purged_changes
-- A load cannot be undone once the changes of an undone load under its own are gone.
update {ledger}.loads l set journal = jsonb_set(journal, array['is_undo_ended_by_purge'], 'true')
where feed_id = any (%(table_feed_ids)s::integer[]) and status = 'loaded' and journal is not null and exists (
    select from {ledger}.loads under
    where under.feed_id = %(feed_id)s and under.day < %(before)s and under.status = 'undone'
      and under.journal ->> 'is_reverted' = 'false' and under.id < l.id and l.finished_at < under.undone_at)
