"""Trusting an SFTP server's key on first use and refusing a changed one, like OpenSSH's `accept-new`."""

import shlex
from pathlib import Path
from typing import Any

import asyncssh

from airflow_csv_ingest.arrival.store.ssh_login import SshLogin
from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.ledger.host_keys import HostKeys


class HostKeyCheck:
    """Checks one connection. A key in `~/.ssh/known_hosts` always counts; new ones go there if there is no ledger."""

    def __init__(self, login: SshLogin, ledger: HostKeys | None) -> None:
        self._ledger = ledger
        self._host = _host_name(login.host, login.port)
        self._file = Path("~/.ssh/known_hosts").expanduser()
        self._pinned = login.pinned_host_key()
        self._trusts_first_use = login.check_host_key and not self._pinned
        self._remembered = ledger.read(self._host) if ledger and self._trusts_first_use else None
        self._host_in_file = self._host
        self._in_file: list[Any] = []

    def options(self) -> dict[str, Any]:
        """Give the arguments for `asyncssh.connect`."""
        if self._pinned:
            return {"known_hosts": ([self._pinned], [], [])}
        if not self._trusts_first_use:
            return {"known_hosts": None}
        check = self

        class Client(asyncssh.SSHClient):
            def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
                """Judge a key that is not among the known ones."""
                return not check._in_file and not check._remembered

        return {"known_hosts": self._known_keys, "client_factory": Client}

    def remember(self, connection: asyncssh.SSHClientConnection) -> None:
        """Keep the key that the server has shown, if it is the first."""
        key = connection.get_server_host_key()
        if key is None or not self._trusts_first_use or self._remembered:
            return
        if self._ledger:
            self._remembered = self._ledger.remember(self._host, _as_line(key))
            if not self._in_file:
                self.require_known(key)  # another worker may have been first, and seen another key
        elif not self._in_file:
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            with self._file.open("a") as file:
                file.write(f"\n{self._host_in_file} {_as_line(key)}\n")

    def require_known(self, key: asyncssh.SSHKey | None) -> None:
        """Raise if the server had another key before, and say how to accept this one."""
        if key is None or key == self._pinned or key in self._in_file or _as_line(key) == self._remembered:
            return
        steps = []
        if self._pinned:
            steps.append(f"set the Connection's extra host_key to `{_as_line(key)}`")
        if self._ledger and self._remembered:
            steps.append(f"run `{self._ledger.replacing_sql(self._host, _as_line(key))}` in the target database")
        if self._in_file:
            command = shlex.join(["ssh-keygen", "-f", str(self._file), "-R", self._host_in_file])
            steps.append(f"run `{command}` on each machine that reads the feed")
        if steps:
            raise FeedError(
                f"the host key of {self._host} has changed, so this may be another server. Ask its owner whether "
                f"the key {key.get_fingerprint()} is right. If it is, {', and '.join(steps)}"
            )

    def _known_keys(self, host: str, address: str, port: int | None) -> tuple[Any, ...]:
        """Give AsyncSSH the trusted keys, the trusted authorities and the revoked keys of a host."""
        lines = self._file.read_bytes() if self._file.exists() else b""
        keys, authorities, revoked, *_ = asyncssh.match_known_hosts(lines, host, address, port)
        self._host_in_file = _host_name(host, port)  # `~/.ssh/config` may have given it another name
        self._in_file = [*keys, *authorities]
        remembered = [asyncssh.import_public_key(self._remembered)] if self._remembered else []
        return [*keys, *remembered], authorities, revoked


def _host_name(host: str, port: int | None) -> str:
    """Spell a host as `known_hosts` does."""
    return host.lower() if port in (None, 22) else f"[{host.lower()}]:{port}"


def _as_line(key: asyncssh.SSHKey) -> str:
    algorithm, data, *_ = key.export_public_key().decode().split()
    return f"{algorithm} {data}"
