"""Keys and messages, made by GnuPG itself."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from devtools.programs import program

PASSPHRASE = "pass phrase é"


class Keyring:
    """Has our keys `rsa` and `curve`, which is protected, and the keys of `vendor` and `stranger`."""

    def __init__(self, home):
        self.home = Path(home)
        (self.home / "gpg-agent.conf").write_text("s2k-count 65536\n")
        for name, algorithm in {"rsa": "default", "curve": "future-default"}.items():
            self.gpg("--quick-generate-key", name, algorithm, passphrase=PASSPHRASE if name == "curve" else "")
        for name in ("vendor", "stranger"):
            self.gpg("--quick-generate-key", name, "future-default", passphrase="")

    def gpg(self, *arguments, data=b"", passphrase=PASSPHRASE):
        options = ["--homedir", self.home, "--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase]
        return subprocess.run(
            [program("gpg"), *options, *arguments], input=data, capture_output=True, check=True
        ).stdout

    def stop_agent(self):
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "gpg-agent"], check=False)

    def encrypt(self, text, *options, to="curve"):
        return self.gpg(*options, "--recipient", to, "--encrypt", data=text.encode() if isinstance(text, str) else text)

    def export(self, name, *options):
        """The path of a file with the secret key. Of the vendor, it has the public key."""
        path = self.home / f"{name}{len(options)}.key"
        path.write_bytes(self.gpg(*options, "--export" if name == "vendor" else "--export-secret-keys", name))
        return str(path)


@contextmanager
def keyring():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        keyring = Keyring(home)
        try:
            yield keyring
        finally:
            keyring.stop_agent()
