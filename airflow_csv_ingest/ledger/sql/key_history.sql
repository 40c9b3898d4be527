-- Queries on the table `keys`, which has the keys that each load holds, in parts.

-- name: key_parts
select id, load_id, count, low, high, null::bytea as parquet, true as can_shrink
from {ledger}.keys where load_id = any (%(load_ids)s::bigint[])
order by load_id desc

-- name: earlier_key_parts
-- The parts of the load that is corrected, of the delivery before it, and of the last one with a like name.
-- A fix by hand yields to the vendor's files, so it takes none of their keys.
select k.id, load_id, count, low, high,
    case when length(parquet) < 1e6 then parquet end as parquet,
    columns <@ %(columns)s::text[] as can_shrink
from {ledger}.keys k join {ledger}.loads l on l.id = load_id
where key = %(signature)s
  and load_id = any (array[%(corrects)s::bigint, %(previous)s::bigint, (
      select id from {ledger}.loads
      where feed_id = %(feed_id)s and file = any (%(names_on_earlier_days)s::text[]) and status = 'loaded'
      order by id desc limit 1)])
  and (load_id = %(corrects)s
       or count <= %(most_keys)s and low <= %(high)s and high >= %(low)s
          and columns <@ %(columns)s::text[] and by_arrival = %(by_arrival)s)

-- name: shrinkable_key_parts
select k.id, load_id, count, low, high, null::bytea as parquet, true as can_shrink
from {ledger}.keys k join {ledger}.loads l on l.id = load_id
where load_id = %(previous)s and key = %(signature)s
  and columns <@ %(columns)s::text[] and by_arrival = %(by_arrival)s

-- name: key_part_contents
select id, parquet from {ledger}.keys where id = any (%(ids)s::bigint[])

-- name: store_key_parts
with deleted as (
    delete from {ledger}.keys where id = any (%(delete)s::bigint[])
), taken_over as (
    update {ledger}.keys set load_id = %(load_id)s where id = any (%(take_over)s::bigint[])
)
insert into {ledger}.keys (key, load_id, count, low, high, parquet)
select %(signature)s, * from unnest(
    %(load_ids)s::bigint[], %(counts)s::integer[], %(lows)b::bytea[], %(highs)b::bytea[], %(parquets)b::bytea[])
