"""sshfs checks no host key by default. We do as OpenSSH's `StrictHostKeyChecking=accept-new` does."""

from pathlib import Path
from typing import Any


def ssh_options(pinned: str | None = None) -> dict[str, Any]:
    """With `pinned`, a public key as in a known_hosts line, no other key will do."""
    import asyncssh

    if pinned:
        return {"known_hosts": ([asyncssh.import_public_key(pinned)], [], [])}
    known = Path("~/.ssh/known_hosts").expanduser()

    class AcceptNew(asyncssh.SSHClient):
        def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
            """Asked only about a key that is not on file."""
            name = host if port == 22 else f"[{host}]:{port}"
            if known.exists() and any(asyncssh.match_known_hosts(str(known), host, addr, None if port == 22 else port)):
                return False
            known.parent.mkdir(mode=0o700, exist_ok=True)
            with known.open("a") as file:
                file.write(f"\n{name} {key.export_public_key().decode().strip()}\n")
            return True

    return {"known_hosts": str(known) if known.exists() else ([], [], []), "client_factory": AcceptNew}
