-- From pg_dump. Never edit or regenerate it: it stands for what users have stored.
CREATE SCHEMA csv_ingest;
CREATE TABLE csv_ingest.feeds (
    id integer NOT NULL,
    table_schema text NOT NULL,
    table_name text NOT NULL,
    name text NOT NULL,
    origin text NOT NULL,
    emptied_before bigint DEFAULT 0 NOT NULL
);
ALTER TABLE csv_ingest.feeds ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME csv_ingest.feeds_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE csv_ingest.files (
    feed_id integer NOT NULL,
    path text NOT NULL,
    size bigint NOT NULL,
    stamp text NOT NULL,
    refused_by text,
    load_id bigint NOT NULL
);
CREATE TABLE csv_ingest.format (
    version integer NOT NULL
);
CREATE TABLE csv_ingest.keys (
    id bigint NOT NULL,
    load_id bigint NOT NULL,
    key text NOT NULL,
    count integer NOT NULL,
    low bytea NOT NULL,
    high bytea NOT NULL,
    parquet bytea NOT NULL
);
ALTER TABLE ONLY csv_ingest.keys ALTER COLUMN parquet SET STORAGE EXTERNAL;
ALTER TABLE csv_ingest.keys ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME csv_ingest.keys_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE SEQUENCE csv_ingest.load_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE csv_ingest.loads (
    id bigint DEFAULT nextval('csv_ingest.load_ids'::regclass) NOT NULL,
    feed_id integer NOT NULL,
    feed text NOT NULL,
    file text NOT NULL,
    day date NOT NULL,
    rank text NOT NULL COLLATE pg_catalog."C",
    scope jsonb NOT NULL,
    constants jsonb NOT NULL,
    status text NOT NULL,
    mode text NOT NULL,
    path text NOT NULL,
    size bigint NOT NULL,
    sha256 text,
    definition text NOT NULL,
    columns text[] DEFAULT ARRAY[]::text[] NOT NULL,
    rows bigint NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    unchanged bigint NOT NULL,
    superseded bigint NOT NULL,
    duplicates bigint NOT NULL,
    rejected bigint NOT NULL,
    deleted bigint NOT NULL,
    alarms text[] NOT NULL,
    notes text[] NOT NULL,
    error text,
    corrects bigint,
    replaced_by bigint,
    reload boolean NOT NULL,
    accepted_at timestamp with time zone,
    claimed_by text,
    claimed_at timestamp with time zone,
    published_at timestamp with time zone,
    finished_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    seconds double precision NOT NULL,
    CONSTRAINT loads_status_check CHECK ((status = ANY (ARRAY['loaded'::text, 'already_loaded'::text, 'superseded'::text, 'refused'::text, 'failed'::text])))
);
CREATE TABLE csv_ingest.moves (
    feed_id integer NOT NULL,
    path text NOT NULL,
    moved_to text NOT NULL,
    size bigint NOT NULL,
    moved_at timestamp with time zone NOT NULL
);
CREATE TABLE csv_ingest.rejects (
    load_id bigint NOT NULL,
    line bigint NOT NULL,
    column_name text,
    value text,
    reason text NOT NULL,
    raw text NOT NULL
);
CREATE TABLE csv_ingest.sightings (
    feed_id integer NOT NULL,
    path text NOT NULL,
    stamp text NOT NULL,
    since timestamp with time zone NOT NULL
);
CREATE TABLE public.by_integer (
    k integer NOT NULL,
    v integer
);
CREATE TABLE public.by_many (
    t text NOT NULL,
    d date NOT NULL,
    n numeric NOT NULL,
    at timestamp with time zone NOT NULL,
    b boolean NOT NULL,
    v integer
);
CREATE TABLE public.by_uuid (
    k uuid NOT NULL,
    v integer
);
INSERT INTO csv_ingest.feeds OVERRIDING SYSTEM VALUE VALUES (1, 'public', 'by_integer', 'by_integer', 'b92989fd7a6a23db', 0);
INSERT INTO csv_ingest.feeds OVERRIDING SYSTEM VALUE VALUES (2, 'public', 'by_uuid', 'by_uuid', 'b92989fd7a6a23db', 0);
INSERT INTO csv_ingest.feeds OVERRIDING SYSTEM VALUE VALUES (3, 'public', 'by_many', 'by_many', 'b92989fd7a6a23db', 0);
INSERT INTO csv_ingest.format VALUES (1);
INSERT INTO csv_ingest.keys OVERRIDING SYSTEM VALUE VALUES (1, 1, 'k integer', 1, '\x8000000000000007', '\x8000000000000007', '\x504152311506150e150e5c150215001502150a15041500121c0000000201800204010e1504192c35001806736368656d611502001504250218036b6579001602191c191c26001c15041925060a1918036b6579150c1602163e163e2608491c1500150a1502003c290619260002000000163e16022608163e002820706172717565742d6370702d6172726f772076657273696f6e2032372e302e30191c1c0000007e00000050415231');
INSERT INTO csv_ingest.keys OVERRIDING SYSTEM VALUE VALUES (2, 2, 'k uuid', 1, '\x0b6c1c3e000040008000000000000007', '\x0b6c1c3e000040008000000000000007', '\x504152311506152e152e5c150215001502150c15041500121c000000020180010401200b6c1c3e0000400080000000000000071504192c35001806736368656d61150200150c250218036b6579001602191c191c26001c150c1925060c1918036b6579150c1602165e165e2608491c1500150c1502003c1620190619260002000000165e16022608165e002820706172717565742d6370702d6172726f772076657273696f6e2032372e302e30191c1c0000008000000050415231');
INSERT INTO csv_ingest.keys OVERRIDING SYSTEM VALUE VALUES (3, 3, 'at timestamptz, b boolean, d date, n numeric, t text', 1, '\x323032362d30312d33312031303a30303a30302e3530303030302b30303030007472756500323032362d30312d333100302e313530653100c3a9', '\x323032362d30312d33312031303a30303a30302e3530303030302b30303030007472756500323032362d30312d333100302e313530653100c3a9', '\x5041523115061582011582015c150215001502150c15041500121c00000002018001040174323032362d30312d33312031303a30303a30302e3530303030302b30303030007472756500323032362d30312d333100302e313530653100c3a91504192c35001806736368656d61150200150c250218036b657925004c1c0000001602191c191c26001c150c1925060c1918036b6579150c160216b60116b6012608491c1500150c1502003c167419061926000200000016b6011602260816b601002820706172717565742d6370702d6172726f772076657273696f6e2032372e302e30191c1c0000008a00000050415231');
INSERT INTO csv_ingest.loads VALUES (1, 1, 'by_integer', 't-2026-10-02.csv', '2026-10-02', 't-000000000000000000000000002026-000000000000000000000000000010-000000000000000000000000000002t-2026-10-02.csv', '{}', '{}', 'loaded', 'upsert', '/incoming/t-2026-10-02.csv', 15, 'bbab92c516c6f4d84a0aea7ab70c9e871b0ca31b6a188cbe04721e4221ff89c8', '42d698503c6b8781', '{k,v}', 2, 1, 0, 0, 0, 0, 1, 0, '{}', '{}', NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, '2027-01-04 12:07:34.503662+00', 0.043);
INSERT INTO csv_ingest.loads VALUES (2, 2, 'by_uuid', 't-2026-10-02.csv', '2026-10-02', 't-000000000000000000000000002026-000000000000000000000000000010-000000000000000000000000000002t-2026-10-02.csv', '{}', '{}', 'loaded', 'upsert', '/incoming/t-2026-10-02.csv', 85, '88c9083a2140f62c66a0146a65571e4405309b432807f655653e3dd391f0b47e', '72099842dc0f6959', '{k,v}', 2, 1, 0, 0, 0, 0, 1, 0, '{}', '{}', NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, '2027-01-04 12:07:34.520849+00', 0.013);
INSERT INTO csv_ingest.loads VALUES (3, 3, 'by_many', 't-2026-10-02.csv', '2026-10-02', 't-000000000000000000000000002026-000000000000000000000000000010-000000000000000000000000000002t-2026-10-02.csv', '{}', '{}', 'loaded', 'upsert', '/incoming/t-2026-10-02.csv', 104, '38eb1c70f6284b09f9b111f5cd627b6d817ef6035d6f097ab84da5c815a3f361', 'afbb5bef0c936d3f', '{t,d,n,at,b,v}', 2, 1, 0, 0, 0, 0, 1, 0, '{}', '{}', NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, '2027-01-04 12:07:34.545356+00', 0.021);
INSERT INTO csv_ingest.rejects VALUES (1, 3, 'v', 'oops', 'is not a number; if it stands for no value, add it to null_values', '8,oops');
INSERT INTO csv_ingest.rejects VALUES (2, 3, 'v', 'oops', 'is not a number; if it stands for no value, add it to null_values', '0b6c1c3e-0000-4000-8000-000000000008,oops');
INSERT INTO csv_ingest.rejects VALUES (3, 3, 'v', 'oops', 'is not a number; if it stands for no value, add it to null_values', 'é,2026-01-31,2,2026-01-31T10:00Z,no,oops');
INSERT INTO public.by_integer VALUES (7, 2);
INSERT INTO public.by_many VALUES ('é', '2026-01-31', 1.50, '2026-01-31 10:00:00.5+00', true, 2);
INSERT INTO public.by_uuid VALUES ('0b6c1c3e-0000-4000-8000-000000000007', 2);
SELECT pg_catalog.setval('csv_ingest.feeds_id_seq', 3, true);
SELECT pg_catalog.setval('csv_ingest.keys_id_seq', 3, true);
SELECT pg_catalog.setval('csv_ingest.load_ids', 3, true);
ALTER TABLE ONLY csv_ingest.feeds
    ADD CONSTRAINT feeds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY csv_ingest.feeds
    ADD CONSTRAINT feeds_table_schema_table_name_name_key UNIQUE (table_schema, table_name, name);
ALTER TABLE ONLY csv_ingest.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (feed_id, path);
ALTER TABLE ONLY csv_ingest.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY csv_ingest.loads
    ADD CONSTRAINT loads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY csv_ingest.moves
    ADD CONSTRAINT moves_pkey PRIMARY KEY (feed_id, path);
ALTER TABLE ONLY csv_ingest.rejects
    ADD CONSTRAINT rejects_pkey PRIMARY KEY (load_id, line);
ALTER TABLE ONLY csv_ingest.sightings
    ADD CONSTRAINT sightings_pkey PRIMARY KEY (feed_id, path);
ALTER TABLE ONLY public.by_integer
    ADD CONSTRAINT by_integer_pkey PRIMARY KEY (k);
ALTER TABLE ONLY public.by_many
    ADD CONSTRAINT by_many_pkey PRIMARY KEY (t, d, n, at, b);
ALTER TABLE ONLY public.by_uuid
    ADD CONSTRAINT by_uuid_pkey PRIMARY KEY (k);
CREATE INDEX keys_load_id_idx ON csv_ingest.keys USING btree (load_id);
CREATE INDEX loads_feed_id_day_rank_idx ON csv_ingest.loads USING btree (feed_id, day, rank);
CREATE INDEX loads_feed_id_file_id_idx ON csv_ingest.loads USING btree (feed_id, file, id);
CREATE INDEX loads_feed_id_id_idx ON csv_ingest.loads USING btree (feed_id, id);
CREATE INDEX loads_feed_id_idx ON csv_ingest.loads USING btree (feed_id) WHERE ((claimed_by IS NOT NULL) AND (published_at IS NULL));
CREATE INDEX loads_feed_id_scope_day_rank_idx ON csv_ingest.loads USING btree (feed_id, scope, day, rank);
CREATE INDEX loads_sha256_idx ON csv_ingest.loads USING btree (sha256);
ALTER TABLE ONLY csv_ingest.loads
    ADD CONSTRAINT loads_feed_id_fkey FOREIGN KEY (feed_id) REFERENCES csv_ingest.feeds(id);
