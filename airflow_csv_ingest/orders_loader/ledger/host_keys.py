"""The keys of SFTP servers. They are in the ledger so that a worker with a fresh home folder knows them too."""

from dataclasses import dataclass

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, literal, quoted, translated
from airflow_csv_ingest.orders_loader.ledger.book import Ledger
from airflow_csv_ingest.orders_loader.transaction import registered_ledger


@dataclass(frozen=True)
class HostKeys:
    """A host is spelled as in `known_hosts`, and a key is a line such as `ssh-ed25519 AAAA…`."""

    conn: Connection
    feed: Feed
    read_only: bool = False

    def read(self, host: str) -> str | None:
        with translated():
            ledger = Ledger.find_table(self.conn, self.feed)
            if ledger is None:
                return None
            found = ledger.query("select key from {ledger}.host_keys where host = $1", host).fetchone()
        return found.key if found else None

    def remember(self, host: str, key: str) -> str:
        """Keep the key unless the host has one, and return the one that counts."""
        if not self.read_only:
            with translated():
                ledger = registered_ledger(self.conn, self.feed)
                ledger.query(
                    "insert into {ledger}.host_keys (host, key) values ($1, $2) on conflict do nothing", host, key
                )
        return self.read(host) or key

    def replacing_sql(self, host: str, key: str) -> str:
        """Write the statement with which a person accepts a host's new key."""
        table = quoted(self.feed.target.ledger_schema, "host_keys")
        return f"update {table} set key = {literal(key)} where host = {literal(host)}"
