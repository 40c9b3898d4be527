"""`source.pgp`: where the keys for encrypted and signed files are."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import Field, field_validator, model_validator

from airflow_csv_ingest.feed.validation import KeyProblem, Section


class Pgp(Section):
    """The keys for files that are encrypted or signed. This needs the extra `pgp`, and the program `gpg`."""

    key_file: str | None = None
    """Our secret key, as `gpg --export-secret-keys` writes it. The path is absolute, or relative to the feed file."""
    passphrase: str | None = Field(default=None, repr=False)
    """That of the key, or of files that were encrypted with a passphrase alone. Write it as `${VAR}`."""
    signed_by: str | None = None
    """A file with the sender's public keys. Each delivery must then be signed with one of them."""
    conn_id: str | None = None
    """An Airflow Connection that holds these. Its password is the passphrase. Its extras are `private_key` (the text)
    or `key_file`, and `signed_by` (the text or a path)."""

    @field_validator("key_file", "signed_by")
    @classmethod
    def _only_a_path(cls, path: str | None) -> str | None:
        if path and "-----BEGIN" in path:
            raise ValueError("give the path of a file, not the key itself. A Connection can hold the key")
        return path

    @model_validator(mode="after")
    def _names_a_key(self) -> Self:
        if not (self.key_file or self.passphrase or self.signed_by or self.conn_id):
            raise KeyProblem((), "needs key_file, passphrase, signed_by or conn_id")
        return self


@dataclass(frozen=True)
class PgpKeys:
    """The keys themselves, binary or armoured."""

    secret_key: bytes | None = field(default=None, repr=False)
    passphrase: str | None = field(default=None, repr=False)
    signers: bytes | None = field(default=None, repr=False)
