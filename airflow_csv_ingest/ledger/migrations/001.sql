create table {ledger}.format (version integer not null);
insert into {ledger}.format values (0);

-- A feed and its table. The row outlives a change of the feed's name or of its origin.
create table {ledger}.feeds (
    id integer generated always as identity primary key,
    table_schema text not null,
    table_name text not null,
    name text not null,
    origin text not null,
    emptied_before bigint not null default 0,
    unique (table_schema, table_name, name)
);

create sequence {ledger}.load_ids;

create table {ledger}.loads (
    id bigint primary key default nextval({load_ids}),
    feed_id integer not null references {ledger}.feeds,
    feed text not null,
    file text not null,
    day date not null,
    rank text collate "C" not null,
    scope jsonb not null,
    constants jsonb not null,
    status text not null check (status in ('loaded', 'already_loaded', 'superseded', 'refused', 'failed')),
    mode text not null,
    path text not null,
    size bigint not null,
    sha256 text,
    definition text not null,
    columns text[] not null default array[]::text[],
    rows bigint not null,
    inserted bigint not null,
    updated bigint not null,
    unchanged bigint not null,
    superseded bigint not null,
    duplicates bigint not null,
    rejected bigint not null,
    deleted bigint not null,
    alarms text[] not null,
    notes text[] not null,
    error text,
    corrects bigint,
    replaced_by bigint,
    reload boolean not null,
    accepted_at timestamptz,
    claimed_by text,
    claimed_at timestamptz,
    published_at timestamptz,
    finished_at timestamptz not null default clock_timestamp(),
    seconds double precision not null
);
create index on {ledger}.loads (feed_id, day, rank);
create index on {ledger}.loads (feed_id, scope, day, rank);
create index on {ledger}.loads (feed_id, file, id);
create index on {ledger}.loads (feed_id, id);
create index on {ledger}.loads (sha256);
create index on {ledger}.loads (feed_id) where claimed_by is not null and published_at is null;

-- The last verdict on each path, so that a poll need not hash.
create table {ledger}.files (
    feed_id integer not null,
    path text not null,
    size bigint not null,
    stamp text not null,
    refused_by text,
    load_id bigint not null,
    primary key (feed_id, path)
);

-- Since when a path has had this size and time, for stores whose own times prove nothing.
create table {ledger}.sightings (
    feed_id integer not null,
    path text not null,
    stamp text not null,
    since timestamptz not null,
    primary key (feed_id, path)
);

-- Files put away on the strength of a pause alone. One that grows there was still being written.
create table {ledger}.moves (
    feed_id integer not null,
    path text not null,
    moved_to text not null,
    size bigint not null,
    moved_at timestamptz not null,
    primary key (feed_id, path)
);

-- No foreign key: rows are set aside before their load's own row is written.
create table {ledger}.rejects (
    load_id bigint not null,
    line bigint not null,
    column_name text,
    value text,
    reason text not null,
    raw text not null,
    primary key (load_id, line)
);

-- The keys that an upsert holds, as Parquet, in parts of about a million.
create table {ledger}.keys (
    id bigint generated always as identity primary key,
    load_id bigint not null,
    key text not null,
    count integer not null,
    low bytea not null,
    high bytea not null,
    parquet bytea not null
);
alter table {ledger}.keys alter parquet set storage external;
create index on {ledger}.keys (load_id);
