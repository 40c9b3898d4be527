"""Decrypting a file and verifying its signature, with GnuPG."""

import bz2
import codecs
import fcntl
import hashlib
import io
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, BinaryIO

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed.pgp import PgpKeys

HEAD_BYTES = 64
_PIPE_BYTES = 1 << 20
_TAIL_BYTES = 4096
# The armour, or the first packet of a message: its tag, its length and its version (RFC 9580, 4.2 and 5.1).
_START_OF_A_MESSAGE = re.compile(
    rb"(?s)(\xef\xbb\xbf)?\s*-----BEGIN PGP |\x84.\x03|\x85..\x03|\xc1..?[\x03\x06]|[\x8c\xc3][\x04-\x7f][\x04-\x06]"
    rb"|\xa3[\x01-\x03]|[\x90\xc4]\x0d\x03"
)
# By the tag of a compressed packet and its algorithm.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\xa3\x01": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    b"\xa3\x02": zlib.decompressobj,
    b"\xa3\x03": bz2.BZ2Decompressor,
}
_END_MARK = b"-----END PGP "
_END_OF_THE_ARMOUR = re.compile(rb"-----END PGP [A-Z ]+-----\s*\x1a?\Z")
# Nothing of the user's own set-up counts, and no key is fetched from anywhere.
_OPTIONS = ["--no-options", "--disable-dirmngr", "--no-auto-key-retrieve", "--trust-model", "always"]
_OPTIONS += ["--pinentry-mode", "loopback", "--no-symkey-cache"]
_AGENT_OPTIONS = "s2k-count 65536\ndisable-scdaemon\n"  # or the agent spends half a second on timing this machine
_BAD_PASSPHRASE = 11  # GnuPG's error code, in the low 16 bits of a status line's
_SIGNATURE_WANTED = "but source.pgp.signed_by asks for a valid signature"
_ASK_AGAIN = "Ask for it again"


def is_pgp(head: bytes) -> bool:
    """Tell from its first `HEAD_BYTES` whether a file is encrypted, signed or armoured."""
    return bool(_START_OF_A_MESSAGE.match(head))


class Decryption:
    """Decrypts a file when it is first opened, into a temporary file that has no name."""

    def __init__(self, open_sent: Callable[[], BinaryIO], keys: Callable[[], PgpKeys]) -> None:
        self._open_sent = open_sent
        self._keys = cache(keys)
        self._plain: IO[bytes] | None = None
        self.sha256: str | None = None
        """Of the plain text, once there is one. Hashing it on the way costs no time."""

    def open(self, is_encrypted: bool, largest: int) -> BinaryIO:
        """Open the plain text, which may have `largest` bytes. Each caller has a position of its own."""
        if not is_encrypted:
            if self._keys().signers is not None:
                raise ValidationError(f"is not signed, {_SIGNATURE_WANTED}")
            return self._open_sent()
        if self._plain is None:
            self._plain = self._decrypt(largest)
        return io.BufferedReader(_SharedFile(self._plain.fileno()))

    def close(self) -> None:
        if self._plain:
            self._plain.close()

    def _decrypt(self, largest: int) -> IO[bytes]:
        keys = self._keys()
        with ExitStack() as on_failure:
            plain = on_failure.enter_context(tempfile.TemporaryFile())
            with _gnupg() as gpg, self._open_sent() as encrypted:
                _require_only_a_message(encrypted)
                signers = _import_keys(gpg, keys)
                run = _run(gpg, encrypted, plain, keys, largest)
            if run.size > largest:
                raise ValidationError(
                    f"decrypts to over {largest:,} bytes, past source.max_size or max_compression_ratio"
                )
            if run.failed:
                raise _failure(run.statuses, keys)
            _require_a_trusted_message(gpg, run.statuses, signers)
            with self._open_sent() as encrypted:
                _require_nothing_after_the_compression(encrypted)
            if is_pgp(os.pread(plain.fileno(), HEAD_BYTES, 0)):
                raise ValidationError("holds a second PGP message. Ask the sender to sign and encrypt in one step")
            on_failure.pop_all()
        self.sha256 = run.sha256
        return plain


@dataclass(frozen=True)
class _Run:
    """What GnuPG has written, and its status lines. Its other output may quote the file, so it is not kept."""

    failed: bool
    statuses: list[tuple[str, str]]
    size: int
    sha256: str


def _run(gpg: Any, encrypted: BinaryIO, plain: IO[bytes], keys: PgpKeys, largest: int) -> _Run:
    """Decrypt into `plain`. The library's own call has pipes so small that GnuPG often waits for us."""
    if re.search(r"[\r\n\0]", keys.passphrase or ""):
        raise FeedError("source.pgp: the passphrase holds a line end")
    options = ["--max-output", str(largest + _PIPE_BYTES), *([] if keys.signers else ["--skip-verify"])]
    command = gpg.make_args([*options, "--decrypt"], passphrase=bool(keys.passphrase))
    digest = hashlib.sha256()
    with tempfile.TemporaryFile() as log, ThreadPoolExecutor(1) as thread:
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log) as process:
            assert process.stdin and process.stdout
            _enlarge(process.stdin)
            _enlarge(process.stdout)
            sending = thread.submit(_send, keys.passphrase, encrypted, process.stdin)
            while block := os.read(process.stdout.fileno(), _PIPE_BYTES):
                plain.write(block)
                digest.update(block)
        failed = not sending.result() or process.returncode != 0
        log.seek(0)
        statuses = re.findall(r"(?m)^\[GNUPG:\] (\w+) ?(.*)", log.read().decode("latin-1"))
    plain.flush()
    return _Run(failed, statuses, plain.tell(), digest.hexdigest())


def _enlarge(pipe: IO[bytes]) -> None:
    with suppress(AttributeError, OSError):  # only Linux can, and within a quota
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _send(passphrase: str | None, encrypted: BinaryIO, pipe: IO[bytes]) -> bool:
    """Give GnuPG its input, and tell whether it has taken all of it."""
    try:
        with pipe:
            if passphrase:
                pipe.write(f"{passphrase}\n".encode())
            shutil.copyfileobj(encrypted, pipe)
    except BrokenPipeError:
        return False
    return True


class _SharedFile(io.RawIOBase):
    """Reads an open file without moving its position."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: os.fstat(self._descriptor).st_size}
        if starts[whence] + offset < 0:
            raise OSError("cannot seek before the start")
        self._position = starts[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count


@contextmanager
def _gnupg() -> Iterator[Any]:
    """Give GnuPG a home of its own, which only this user can read. The home and its agent end with the block."""
    try:
        import gnupg
    except ImportError:
        raise FeedError("source.pgp needs the extra `pgp`: pip install 'airflow-csv-ingest[pgp]'") from None
    with tempfile.TemporaryDirectory(prefix="csv-ingest-", ignore_cleanup_errors=True) as home:
        Path(home, "gpg-agent.conf").write_text(_AGENT_OPTIONS)
        try:
            gpg = gnupg.GPG(gnupghome=home, options=_OPTIONS)
            gpg.encoding = "latin-1"
        except (OSError, ValueError):
            raise FeedError("source.pgp needs the program gpg, of GnuPG 2.2 or later") from None
        try:
            yield gpg
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], capture_output=True, check=False)


def _require_only_a_message(file: BinaryIO) -> None:
    """GnuPG passes over any text before and after the armour."""
    head = file.read(HEAD_BYTES)
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    is_binary = head[:1] >= b"\x80" and not head.startswith(codecs.BOM_UTF8)
    if not is_binary and not (is_pgp(head) and _END_OF_THE_ARMOUR.search(file.read()) and _count_armours(file) == 1):
        raise ValidationError(f"is cut short, or has more than its one PGP message. {_ASK_AGAIN}")
    file.seek(0)


def _count_armours(file: BinaryIO) -> int:
    file.seek(0)
    count = 0
    tail = b""
    while block := file.read(_PIPE_BYTES):
        text = tail + block
        count += text.count(_END_MARK)
        tail = text[1 - len(_END_MARK) :]
    return count


def _require_nothing_after_the_compression(file: BinaryIO) -> None:
    """A message that is not encrypted may be one compressed packet with no length. GnuPG ignores what follows that."""
    file.seek(0)
    new_decompressor = _DECOMPRESSORS.get(file.read(2))
    if new_decompressor is None:
        return
    decompressor = new_decompressor()
    while not decompressor.eof and (block := file.read(_TAIL_BYTES)):
        decompressor.decompress(block)
    if decompressor.unused_data or file.read(1):
        raise ValidationError(f"has more after its PGP message. {_ASK_AGAIN}")


def _import_keys(gpg: Any, keys: PgpKeys) -> set[str]:
    """Import all keys, and return the fingerprints of those that may sign."""
    signers = set(gpg.import_keys(keys.signers).fingerprints) if keys.signers else set()
    if keys.signers is not None and not signers:
        raise FeedError("source.pgp.signed_by holds no public key")
    if keys.secret_key is not None and not gpg.import_keys(keys.secret_key).sec_imported:
        raise FeedError("source.pgp: the key is no secret key. Export it with gpg --export-secret-keys")
    return signers


def _require_a_trusted_message(gpg: Any, statuses: list[tuple[str, str]], signers: set[str]) -> None:
    """Refuse what GnuPG has read without an error, but is no message or lacks the signature that the feed wants."""
    status = dict(statuses)
    result = gpg.result_map["crypt"](gpg)
    for name, text in statuses:
        result.handle_status(name, text)
    if "PLAINTEXT" not in status:
        raise ValidationError("is no PGP message. If it is a key or a signature, list it in source.exclude")
    if signers and not result.valid:
        problem = "is not signed" if "NEWSIG" not in status else "is signed with a key that has expired or is revoked"
        raise ValidationError(f"{problem}, {_SIGNATURE_WANTED}")
    if signers and result.pubkey_fingerprint not in signers:
        raise ValidationError("is signed with another key than those of source.pgp.signed_by")


def _failure(statuses: list[tuple[str, str]], keys: PgpKeys) -> FeedError | ValidationError:
    status = dict(statuses)
    codes = {int(code) & 0xFFFF for name, text in statuses if name == "ERROR" for code in re.findall(r" (\d+)", text)}
    has_our_key = "KEY_CONSIDERED" in status or "NEED_PASSPHRASE_SYM" in status
    was_opened = "DECRYPTION_KEY" in status or "PLAINTEXT" in status
    if _BAD_PASSPHRASE in codes or (has_our_key and not was_opened and not keys.passphrase):
        return FeedError("source.pgp: the passphrase is wrong or missing")
    if "NO_SECKEY" in status and not was_opened:
        return ValidationError(f"is encrypted for the key {status['NO_SECKEY']}, which source.pgp does not have")
    if "BADSIG" in status:
        return ValidationError(f"was altered after it was signed. {_ASK_AGAIN}")
    if "NO_PUBKEY" in status:
        return ValidationError(f"is signed with the key {status['NO_PUBKEY']}, which is not in source.pgp.signed_by")
    if "EXPKEYSIG" in status or "REVKEYSIG" in status:
        return ValidationError("is signed with a key that has expired or is revoked. Renew source.pgp.signed_by")
    return ValidationError(f"is cut short, altered, or not one PGP message with integrity protection. {_ASK_AGAIN}")
