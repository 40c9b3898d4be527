"""The keys of SFTP servers. They are in the ledger so that a worker with a fresh home folder knows them too."""

from dataclasses import dataclass

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.postgres import Connection, literal, quoted, translated


@dataclass(frozen=True)
class HostKeys:
    """A host is spelled as in `known_hosts`, and a key is a line such as `ssh-ed25519 AAAA…`."""

    conn: Connection
    feed: Feed
    read_only: bool = False

    def read(self, host: str) -> str | None:
        """Return the key that the ledger has for a host."""
        with translated():
            ledger = Ledger.find_any(self.conn, self.feed)
            keys = ledger.run("host_key", host=host).fetchall() if ledger else []
        return keys[0][0] if keys else None

    def remember(self, host: str, key: str) -> str:
        """Keep the key unless the host has one, and return the one that counts."""
        if not self.read_only:
            with translated():
                Ledger.find_or_create(self.conn, self.feed).run("remember_host_key", host=host, key=key)
        return self.read(host) or key

    def replacing_sql(self, host: str, key: str) -> str:
        """Write the statement with which a person accepts a host's new key."""
        table = quoted(self.feed.target.ledger_schema, "host_keys")
        return f"update {table} set key = {literal(key)} where host = {literal(host)}"
