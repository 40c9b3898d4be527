-- name: host_key
select key from {ledger}.host_keys where host = %(host)s

-- name: remember_host_key
insert into {ledger}.host_keys (host, key) values (%(host)s, %(key)s) on conflict do nothing
