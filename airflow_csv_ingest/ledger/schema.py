"""Creating the ledger, and bringing an older one up to this release's format."""

from importlib.resources import files

import psycopg

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.postgres import Connection, literal, quoted, run

FORMAT_VERSION = 2


def setup_sql(schema: str, from_version: int = 0) -> str:
    """Return the statements that take the ledger in an existing schema to the current format."""
    names = {"ledger": quoted(schema), "load_ids": literal(quoted(schema, "load_ids"))}
    steps = [
        (files(__package__) / "migrations" / f"{version:03}.sql").read_text("utf-8").format(**names)
        for version in range(from_version + 1, FORMAT_VERSION + 1)
    ]
    return "\n".join([*steps, f"update {quoted(schema)}.format set version = {FORMAT_VERSION};\n"])


def administrator_sql(schema: str, role: str | None, from_version: int = 0) -> str:
    """Return the statements that create or upgrade the ledger, and let `role` use it."""
    grants = [
        "usage on schema",
        "select, insert, update, delete on all tables in schema",
        "usage on all sequences in schema",
    ]
    granted = [f"grant {grant} {quoted(schema)} to {quoted(role)};" for grant in grants] if role else []
    return "\n".join([f"create schema if not exists {quoted(schema)};", setup_sql(schema, from_version), *granted])


def require_known_format(schema: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise FeedError(
            f"the ledger in schema {schema} has format {version}, and this release knows up to {FORMAT_VERSION}. "
            "Upgrade airflow-csv-ingest"
        )


def migrate(conn: Connection, schema: str) -> None:
    """Create or upgrade the ledger. Of two first users, the one who gets the lock second finds the work done."""
    run(conn, "select pg_advisory_xact_lock(hashtextextended($1, 0))", f"csv_ingest ledger {schema}")
    found = run(
        conn,
        """select c.oid is not null as has_ledger from pg_namespace n
           left join pg_class c on c.relnamespace = n.oid and c.relname = 'format' where n.nspname = $1""",
        schema,
    ).fetchone()
    has_schema = found is not None
    version = 0
    if found and found[0]:
        [(version,)] = run(conn, f"select version from {quoted(schema)}.format")
    require_known_format(schema, version)
    if version == FORMAT_VERSION:
        return
    try:
        if not has_schema:
            run(conn, f"create schema {quoted(schema)}")
        run(conn, setup_sql(schema, version))
    except psycopg.errors.InsufficientPrivilege as error:
        cause = error.diag.message_primary
        if version:
            raise FeedError(
                f"this role may not upgrade the ledger in schema {schema} from format {version} ({cause}). Have its "
                f"owner run the output of `csv-ingest ledger-sql --from-format {version}`"
            ) from None
        raise FeedError(
            f"this role may not set up the ledger in schema {schema} ({cause}). Have an "
            "administrator run the output of `csv-ingest ledger-sql`, or set target.ledger_schema to a schema "
            "in which the role may create tables"
        ) from None
