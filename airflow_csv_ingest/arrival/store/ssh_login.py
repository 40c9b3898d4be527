"""Whom to log in as on an SFTP server, and with what. No message here quotes a key, a passphrase or a password."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import asyncssh
from fsspec.utils import infer_storage_options

from airflow_csv_ingest.errors import FeedError


@dataclass(frozen=True, repr=False)
class SshLogin:
    host: str
    port: int | None = None
    username: str | None = None
    password: str | None = None
    private_key: str | None = None
    key_file: str | None = None
    passphrase: str | None = None
    look_for_keys: bool = True
    """Whether to try the keys in `~/.ssh` and in an SSH agent, if no key is given."""
    host_key: str | None = None
    """The only key that the server may have."""
    check_host_key: bool = True
    connect_timeout: float | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        parts = infer_storage_options(url)
        if not parts.get("host"):
            raise FeedError("source.root names no host. Write sftp://user@host/folder, or set source.conn_id")
        return cls(parts["host"], parts.get("port"), parts.get("username"), parts.get("password"))

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.private_key, self.password, self.passphrase]))

    def options(self) -> dict[str, Any]:
        """Give the arguments for `asyncssh.connect`. What is left out comes from `~/.ssh/config`."""
        given = {"port": self.port, "username": self.username, "password": self.password}
        options: dict[str, Any] = {name: value for name, value in given.items() if value}
        if keys := self._client_keys():
            options["client_keys"] = keys
        elif not self.look_for_keys:
            options["client_keys"] = None
        return options

    def pinned_host_key(self) -> asyncssh.SSHKey | None:
        """Read `host_key`: base64 alone, or among the other words of a `.pub` file or a `known_hosts` line."""
        if not self.host_key:
            return None
        for word in self.host_key.split():
            try:
                data = base64.b64decode(word, validate=True)
                algorithm = data[4 : 4 + int.from_bytes(data[:4])].decode()  # the key begins with its own type
                return asyncssh.import_public_key(f"{algorithm} {word}")
            except ValueError:
                continue
        raise FeedError("the Connection's host_key is not a public key such as `ssh-ed25519 AAAA…`")

    def _client_keys(self) -> list[asyncssh.SSHKeyPair]:
        keys = []
        if self.private_key:
            text = self.private_key.replace("\\n", "\n")  # as it comes from JSON that was escaped twice
            keys += self._load_key("private_key", text.strip().encode() + b"\n")
        if self.key_file:
            # Given the certificate, Paramiko takes the key beside it. AsyncSSH goes the other way.
            keys += self._load_key("key_file", Path(self.key_file.removesuffix("-cert.pub")).expanduser())
        return keys

    def _load_key(self, extra: str, key: bytes | Path) -> list[asyncssh.SSHKeyPair]:
        """Read a private key. As in Paramiko, the password serves as the passphrase if there is none."""
        try:
            return list(asyncssh.load_keypairs([key], self.passphrase or self.password))
        except OSError as error:
            raise FeedError(f"the Connection's {extra} cannot be read: {error.strerror}") from None
        except ValueError:
            raise FeedError(
                f"the Connection's {extra} is not a private key, or private_key_passphrase is missing or wrong"
            ) from None
