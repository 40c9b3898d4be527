-- Queries on the tables `known_rows` and `known_row_parts`.

-- name: known_rows
select load_id, window_from, window_to, signature, traits, xmin_counts, xor_of_second_halves, (
    select coalesce(sum(length(first_halves)) / 8, 0)::bigint from {ledger}.known_row_parts p
    where (p.feed_id, p.bounds) = (k.feed_id, k.bounds)) as hash_count
from {ledger}.known_rows k join {ledger}.loads l on l.id = load_id
where k.feed_id = %(feed_id)s and k.bounds = %(bounds)s::jsonb

-- name: known_row_parts
select id, first_halves, keys, is_current from {ledger}.known_row_parts
where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
order by id

-- name: second_halves
-- Joining the empty string makes the server read the value once, and not for each place.
select string_agg(substring(halves from 8 * place + 1 for 8), '' order by place)
from (select second_halves || '' as halves from {ledger}.known_row_parts where id = %(id)s offset 0) part,
    unnest(string_to_array(%(places)s, ',')::integer[]) place

-- name: add_known_rows
insert into {ledger}.known_row_parts (feed_id, bounds, first_halves, second_halves, keys, is_current)
values (%(feed_id)s, %(bounds)s, %(first_halves)b, %(second_halves)b, %(keys)b, %(is_current)b)

-- name: save_known_rows
with deleted as (
    delete from {ledger}.known_row_parts
    where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb and id <> all (%(kept)s::bigint[])
), updated as (
    update {ledger}.known_row_parts p set is_current = kept.is_current
    from unnest(%(kept)s::bigint[], %(flags)b::bytea[]) kept (id, is_current)
    where p.id = kept.id and p.is_current <> kept.is_current
)
update {ledger}.known_rows
set load_id = %(load_id)s, signature = %(signature)s, traits = %(traits)s, xmin_counts = %(xmin_counts)s,
    xor_of_second_halves = %(xor_of_second_halves)s, misses = case when %(has_skipped)s then 0 else misses end
where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb

-- name: count_a_miss
insert into {ledger}.known_rows as k (feed_id, bounds, misses) values (%(feed_id)s, %(bounds)s, 1)
on conflict (feed_id, bounds) do update set misses = k.misses + 1
returning misses

-- name: forget_known_rows
with parts as (
    delete from {ledger}.known_row_parts where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
)
update {ledger}.known_rows set load_id = null, traits = null, xmin_counts = null
where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
