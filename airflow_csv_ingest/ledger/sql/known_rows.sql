-- Queries on the tables `known_rows` and `known_row_parts`.

-- name: known_rows
select load_id, window_from, window_to, signature, traits, row_count, checksum, (
    select coalesce(sum(length(hashes)), 0)::bigint from {ledger}.known_row_parts p
    where (p.feed_id, p.bounds) = (k.feed_id, k.bounds)) as hash_bytes
from {ledger}.known_rows k join {ledger}.loads l on l.id = load_id
where k.feed_id = %(feed_id)s and k.bounds = %(bounds)s::jsonb

-- name: known_row_parts
select id, hashes, keys, is_current from {ledger}.known_row_parts
where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
order by id

-- name: add_known_rows
insert into {ledger}.known_row_parts (feed_id, bounds, hashes, keys, is_current)
values (%(feed_id)s, %(bounds)s, %(hashes)b, %(keys)b, %(is_current)b)

-- name: save_known_rows
with deleted as (
    delete from {ledger}.known_row_parts
    where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb and id <> all (%(kept)s::bigint[])
), updated as (
    update {ledger}.known_row_parts p set is_current = kept.is_current
    from unnest(%(kept)s::bigint[], %(flags)b::bytea[]) kept (id, is_current)
    where p.id = kept.id and p.is_current <> kept.is_current
)
insert into {ledger}.known_rows
values (%(feed_id)s, %(bounds)s, %(load_id)s, %(signature)s, %(traits)s, %(row_count)s, %(checksum)s)
on conflict (feed_id, bounds) do update
set load_id = excluded.load_id, signature = excluded.signature, traits = excluded.traits,
    row_count = excluded.row_count, checksum = excluded.checksum

-- name: forget_known_rows
with parts as (
    delete from {ledger}.known_row_parts where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
)
delete from {ledger}.known_rows where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
