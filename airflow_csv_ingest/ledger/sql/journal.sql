-- Queries on `loads.journal`, and on the tables `changes`, `inserted_keys`, `taken_keys` and `own_writes`.

-- name: save_journal_header
update {ledger}.loads set journal = %(header)s where id = %(load_id)s

-- name: note_own_writes
insert into {ledger}.own_writes (load_id, ledger_oid) values (%(load_id)s, %(own_writes)s::regclass)

-- name: add_inserted_keys
insert into {ledger}.inserted_keys (load_id, key_hashes, keys, lines)
values (%(load_id)s, %(fingerprints)b, %(keys)b, %(lines)b)

-- name: inserted_key_parts
select id from {ledger}.inserted_keys where load_id = %(load_id)s and position(%(hash)b in key_hashes) > 0 order by id

-- name: inserted_keys
select key_hashes as fingerprints, keys, lines from {ledger}.inserted_keys where id = %(id)s

-- name: drop_expired_changes
-- An undone load's changes may lie under those of later loads, so they stay until these have expired.
with expired as (
    update {ledger}.loads l set journal = null
    where feed_id = %(feed_id)s and journal is not null and finished_at < now() - %(undo_for)s
      and (undone_at is null or not exists (
          select from {ledger}.loads over_it
          where feed_id = any (%(table_feed_ids)s::integer[]) and status = 'loaded' and journal is not null
            and over_it.id > l.id and over_it.finished_at < l.undone_at))
    returning id
), changes as (
    delete from {ledger}.changes where load_id = any (array (table expired))
), inserted_keys as (
    delete from {ledger}.inserted_keys where load_id = any (array (table expired))
), taken_keys as (
    delete from {ledger}.taken_keys where load_id = any (array (table expired))
)
delete from {ledger}.own_writes where load_id = any (array (table expired))

-- name: drop_changes
with changes as (
    delete from {ledger}.changes where load_id = %(load_id)s
)
delete from {ledger}.inserted_keys where load_id = %(load_id)s

-- name: text_styles
select datestyle, intervalstyle from {ledger}.changes where load_id = %(load_id)s limit 1

-- name: own_text_styles
select current_setting('datestyle'), current_setting('intervalstyle')

-- name: set_text_styles
select set_config('datestyle', %(datestyle)s, true), set_config('intervalstyle', %(intervalstyle)s, true)

-- name: journaled_loads
select id, feed_id, feed, file, path, day, hour, rank, arrival, by_arrival, status, mode, sha256, columns,
    fixed_values, scope, bounds as reach, window_from, window_to, superseded, rejected, replaced_by, forced,
    accepted_at is not null as accepted,
    purged_at is not null as is_purged,
    stamp is null as is_of_format_1,
    not exists (
        select from {ledger}.loads newer
        where (newer.feed_id, newer.file, newer.day) = (l.feed_id, l.file, l.day) and newer.id > l.id
          and newer.status in ('loaded', 'superseded')) as is_the_latest_of_its_name,
    case when status = 'undone' or feed_id <> %(feed_id)s or finished_at >= now() - %(undo_for)s then journal end
        as journal
from {ledger}.loads l
where id = any (%(ids)s::bigint[])
order by id

-- name: loads_with_changes
select id from {ledger}.loads
where feed_id = any (%(table_feed_ids)s::integer[]) and journal is not null

-- name: changes_of_a_key
select load_id, lines[place], keys[place], old_rows[place], new_rows[place]
from {ledger}.changes, unnest(array_positions(key_hashes, %(hash)s::integer)) place
where load_id = any (%(load_ids)s::bigint[])
order by id
