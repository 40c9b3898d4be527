-- Beside a publication of all tables, only a table with a replica identity can be updated.
alter table {ledger}.format add primary key (version);

alter table {ledger}.feeds
    -- The table's oid, by which a renamed table is known. A restore changes all oids, so it counts only while this
    -- table's own oid is still ledger_oid.
    add table_oid oid,
    add ledger_oid oid,
    -- The table had rows before its first load. A file of an earlier day could overwrite them.
    add baseline date,
    add adopted_through date,
    -- The last load left rows in the table, so if it is empty, someone else has emptied it.
    add expects_rows boolean not null default false,
    -- Rises with each load and adoption. Its sum over all feeds tells whether anything has changed.
    add writes bigint not null default 0;

update {ledger}.feeds f set
    writes = (select count(*) from {ledger}.loads where feed_id = f.id and status = 'loaded'),
    expects_rows = coalesce((
        select inserted + updated + unchanged > 0 and id >= f.emptied_before from {ledger}.loads
        where status = 'loaded' and inserted + updated + unchanged + deleted > 0 and feed_id in (
            select id from {ledger}.feeds where (table_schema, table_name) = (f.table_schema, f.table_name))
        order by id desc limit 1), false),
    -- A first load that met rows shows that the table had some before.
    baseline = (
        select case when (array_agg(updated + unchanged + deleted order by id))[1] > 0 then min(day) end
        from {ledger}.loads where status = 'loaded' and feed_id in (
            select id from {ledger}.feeds where (table_schema, table_name) = (f.table_schema, f.table_name))),
    ledger_oid = tableoid,
    table_oid = (
        select c.oid from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where n.nspname = f.table_schema and c.relname = f.table_name);

alter table {ledger}.loads
    -- The id of the first attempt at this version of the file.
    add arrival bigint,
    -- Its place within the day is that of its arrival, not of its name.
    add by_arrival boolean not null default false,
    -- Null for a load of format 1.
    add stamp text,
    -- The values that all its rows have, and those of them outside which it could change no row.
    -- Format 1 did not keep the day column, so the bounds of its replace_day loads are null.
    add fixed_values jsonb,
    add bounds jsonb,
    -- The feed's source.member.
    add member text,
    -- The days that a window has replaced.
    add window_from date,
    add window_to date,
    -- The files of a set. Null for a delivery that is one file.
    add parts text[],
    -- Given where the period of the feed is an hour.
    add hour smallint,
    add filtered bigint not null default 0,
    add ignored_columns text[] not null default array[]::text[],
    add ends_with_line_end boolean not null default false,
    add forced boolean not null default false,
    add adopted boolean not null default false,
    -- The error as the file's sender may see it.
    add error_for_sender text,
    -- What it takes to read its changes, while those are kept.
    add journal jsonb,
    add undone_at timestamptz,
    add purged_at timestamptz,
    drop constraint loads_status_check,
    add check (status in ('loaded', 'already_loaded', 'superseded', 'refused', 'failed', 'undone'));
create index on {ledger}.loads (feed_id, finished_at) where journal is not null;

update {ledger}.loads set
    by_arrival = rank ~ '^~[0-9]+$',
    arrival = case when rank ~ '^~[0-9]+$' then substr(rank, 2)::bigint else id end,
    fixed_values = constants || scope,
    bounds = case when mode = 'snapshot' then scope when mode <> 'replace_day' then jsonb_build_object() end;

alter table {ledger}.loads alter arrival set not null, alter fixed_values set not null;

-- For a refusal that depends on the database: it lapses when the sum of feeds.writes is another.
alter table {ledger}.files add refused_at_writes bigint;

-- A row now stands for a file that has been copied to moved_to. It is removed once it has had this stamp for an hour.
alter table {ledger}.moves add stamp text not null default '';

-- The version with which each key was deleted, for feeds that have target.version.
create table {ledger}.deleted_keys (
    feed_id integer not null,
    key jsonb not null,
    version text not null,
    load_id bigint not null,
    primary key (key, feed_id, load_id)
);

-- A feed's last large load within these bounds. While the table has these counts, it has that load's rows unchanged.
create table {ledger}.known_rows (
    feed_id integer not null,
    bounds jsonb not null,
    -- How many such loads in a row have skipped no rows.
    misses integer not null,
    -- Null while no rows are known.
    load_id bigint,
    signature text,
    traits jsonb,
    xmin_counts jsonb,
    xor_of_second_halves bigint,
    primary key (feed_id, bounds)
);

-- Those rows: a hash in two halves of 8 bytes, a key in Parquet, and a bit that is set while the row is still known.
create table {ledger}.known_row_parts (
    id bigint generated always as identity primary key,
    feed_id integer not null,
    bounds jsonb not null,
    first_halves bytea not null,
    second_halves bytea not null,
    keys bytea not null,
    is_current bytea not null
);
alter table {ledger}.known_row_parts
    alter first_halves set storage external, alter second_halves set storage external, alter keys set storage external;
create index on {ledger}.known_row_parts (feed_id);

-- What a load has changed, a few thousand rows at a time. Each array has an item for each change. A row is in the
-- text form of a record, with the columns that `loads.journal` lists.
create table {ledger}.changes (
    load_id bigint not null,
    -- Null for a delete.
    lines bigint[] not null,
    key_hashes integer[] not null,
    keys text[] not null,
    old_rows text[] not null,
    new_rows text[] not null,
    datestyle text not null default current_setting('datestyle'),
    intervalstyle text not null default current_setting('intervalstyle'),
    id bigint generated always as identity primary key
);
create index on {ledger}.changes (load_id);
alter table {ledger}.changes alter key_hashes set storage external;
do $lz4$
begin
    alter table {ledger}.changes
        alter lines set compression lz4, alter keys set compression lz4,
        alter old_rows set compression lz4, alter new_rows set compression lz4;
exception when feature_not_supported then
    null;
end $lz4$;

-- The rows that a load has copied straight into the table: their keys and lines as Parquet, and 4 bytes to search by.
create table {ledger}.inserted_keys (
    id bigint generated always as identity primary key,
    load_id bigint not null,
    key_hashes bytea not null,
    keys bytea not null,
    lines bytea not null
);
create index on {ledger}.inserted_keys (load_id);
alter table {ledger}.inserted_keys alter key_hashes set storage external, alter keys set storage external;

-- Which of a load's keys an earlier one had before it: those in `parquet`, or with `all_but` all others.
create table {ledger}.taken_keys (
    id bigint generated always as identity primary key,
    load_id bigint not null,
    taken_from bigint not null,
    all_but boolean not null,
    parquet bytea
);
create index on {ledger}.taken_keys (load_id);

-- A row of the target table was written by a load or an undo if it has the `xmin` of one of these. They are never
-- updated. A restore changes every `xmin`, so one counts only while this table's oid is still ledger_oid.
create table {ledger}.own_writes (
    id bigint generated always as identity primary key,
    load_id bigint not null,
    ledger_oid oid not null
);
create index on {ledger}.own_writes (load_id);

create table {ledger}.host_keys (
    host text primary key,
    key text not null,
    first_seen timestamptz not null default now()
);

-- When a path last got another verdict. It tells that a loaded file was put back after a refused correction.
alter table {ledger}.files add judged_at timestamptz;

-- A person has closed the problems that these days had at that time.
create table {ledger}.dismissals (
    id bigint generated always as identity primary key,
    feed_id integer not null,
    -- Null for all days through last_day.
    first_day date,
    last_day date not null,
    who text not null,
    why text not null,
    dismissed_at timestamptz not null default clock_timestamp()
);
create index on {ledger}.dismissals (feed_id);

-- The uploads that the last look at the source found, and that have had no verdict.
create table {ledger}.unloaded_files (
    feed_id integer not null,
    path text not null,
    day date not null,
    stamp text not null,
    waits_for text,
    changed_at timestamptz not null,
    arrived_at timestamptz not null,
    primary key (feed_id, path)
);

-- What the last search for a day's files has seen.
create table {ledger}.searches (
    feed_id integer not null,
    day date not null,
    explanation text not null,
    primary key (feed_id, day)
);

-- The DAG runs that have dealt with a day.
create table {ledger}.runs (
    feed_id integer not null,
    day date not null,
    dag_id text not null,
    run_id text not null,
    -- The last of its tasks that had something to say. Null while it has not started.
    task_id text,
    -- For a run from the board: the button, and who pressed it.
    button text,
    who text,
    noted_at timestamptz not null default clock_timestamp(),
    primary key (feed_id, day, dag_id, run_id)
);

-- Whoever could use the ledger can use the new tables too.
do $grants$
declare
    granted record;
    new_table text;
    new_tables text[] := array['dismissals', 'unloaded_files', 'searches', 'runs',
        'deleted_keys', 'host_keys', 'known_rows', 'known_row_parts',
        'changes', 'inserted_keys', 'taken_keys', 'own_writes'];
    ledger regnamespace := (select relnamespace from pg_class where oid = {load_ids}::regclass);
begin
    for granted in
        select privilege_type, case when grantee = 0 then 'public' else grantee::regrole::text end as role
        from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        where relnamespace = ledger and relname = 'feeds'
    loop
        foreach new_table in array new_tables loop
            execute format('grant %s on %s.%I to %s', granted.privilege_type, ledger, new_table, granted.role);
        end loop;
    end loop;
end $grants$;

-- In a set of parts, `line` counts on from each part to the next.
alter table {ledger}.rejects add part text, add part_line bigint;
