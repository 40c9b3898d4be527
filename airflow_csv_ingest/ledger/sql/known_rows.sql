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
insert into {ledger}.known_rows
values (%(feed_id)s, %(bounds)s, %(load_id)s, %(signature)s, %(traits)s, %(xmin_counts)s, %(xor_of_second_halves)s)
on conflict (feed_id, bounds) do update
set load_id = excluded.load_id, signature = excluded.signature, traits = excluded.traits,
    xmin_counts = excluded.xmin_counts, xor_of_second_halves = excluded.xor_of_second_halves

-- name: forget_known_rows
with parts as (
    delete from {ledger}.known_row_parts where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
)
delete from {ledger}.known_rows where feed_id = %(feed_id)s and bounds = %(bounds)s::jsonb
