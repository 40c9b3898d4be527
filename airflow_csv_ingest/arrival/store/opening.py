"""Choosing the kind of store for a feed's root, and connecting to it."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow_csv_ingest.arrival.store.base import Store
from airflow_csv_ingest.arrival.store.failures import refuses_credentials, translated
from airflow_csv_ingest.arrival.store.local import LocalStore
from airflow_csv_ingest.arrival.store.mounts import network_mount_of
from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.ledger.host_keys import HostKeys
from airflow_csv_ingest.postgres import Connection

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.store.ssh_login import SshLogin

SFTP_SCHEMES = ("sftp://", "ssh://")


def open_store(
    feed: Feed,
    conn: Connection | None = None,
    read_only: bool = False,
    *,
    filesystem: Callable[[], Any] | None = None,
    ssh_login: "Callable[[], SshLogin] | None" = None,
) -> Store:
    """Open a feed's root. The caller closes it.

    With `conn`, an SFTP server's key is checked against the ledger, and kept there unless `read_only`.
    `filesystem` and `ssh_login` say how to reach a remote root, where the URL alone does not.
    """
    root = feed.root
    shown = redacted(feed.source.root)
    if is_local(root):
        return LocalStore(root.rpartition("://")[2], shown if "${" in shown else root)
    if re.search(r"://[^/:]*:(?!\d+/).*[/#?\[\]].*@", root):  # its library would quote a part of it
        raise FeedError("source.root: a password with / # ? [ or ] cannot stand in a URL. Use source.conn_id")
    secrets = tuple(re.findall(r"://[^/:]*:([^/]+)@", root))
    with translated(shown, secrets, _needs_a_person):
        if root.startswith(SFTP_SCHEMES):
            host_keys = HostKeys(conn, feed, read_only) if conn else None
            return _open_sftp(root, shown, ssh_login, host_keys)
        return _open_filesystem(root, shown, secrets, filesystem)


def is_local(root: str) -> bool:
    return "://" not in root or root.startswith(("file://", "local://"))


def server_of(feed: Feed) -> str:
    """Name what serves a feed's files, without touching it. Feeds with one server are likely to hang together."""
    if feed.source.conn_id:
        return feed.source.conn_id
    try:
        root = feed.root
        if is_local(root):
            return network_mount_of(root.rpartition("://")[2]) or root
        return urlsplit(root).netloc.rpartition("@")[2]
    except (FeedError, ValueError):  # opening it will say what is wrong
        return feed.name


def _open_sftp(root: str, shown: str, login: "Callable[[], SshLogin] | None", host_keys: HostKeys | None) -> Store:
    from fsspec.utils import infer_storage_options

    from airflow_csv_ingest.arrival.store.sftp import SftpStore
    from airflow_csv_ingest.arrival.store.ssh_login import SshLogin

    folder = re.sub(r"^/~(?=/|$)", ".", infer_storage_options(root)["path"])  # the home folder, as in curl
    return SftpStore(login() if login else SshLogin.from_url(root), host_keys, folder, shown)


def _open_filesystem(root: str, shown: str, secrets: tuple[str, ...], filesystem: Callable[[], Any] | None) -> Store:
    import fsspec

    if filesystem:
        fs = filesystem()
        fs.clear_instance_cache()  # fsspec would keep each one for ever, and providers give no way to skip that
    else:
        fs, _ = fsspec.url_to_fs(root, skip_instance_cache=True)
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    store_class = _store_class(protocols)
    return store_class(fs, fs._strip_protocol(root), shown, secrets)


def _store_class(protocols: Iterable[str]) -> Callable[[Any, str, str, tuple[str, ...]], Store]:
    """Choose the store for an fsspec filesystem. A new kind of store gets a line here."""
    from airflow_csv_ingest.arrival.store import buckets
    from airflow_csv_ingest.arrival.store.filesystem import FsspecStore
    from airflow_csv_ingest.arrival.store.ftp import FtpStore

    by_protocol: dict[str, type[FsspecStore | FtpStore]] = {
        "s3": buckets.S3Store,
        "gs": buckets.GoogleStore,
        "abfs": buckets.AzureStore,
        "oss": buckets.BucketStore,
        "ftp": FtpStore,
    }
    for protocol in protocols:
        if protocol in by_protocol:
            return by_protocol[protocol]
    return FsspecStore


def _needs_a_person(error: Exception) -> bool:
    """Judge an error while connecting. A ValueError is about the URL or an option, as for an unknown protocol."""
    from airflow_csv_ingest.arrival.store.ftp import refuses_login

    return isinstance(error, ValueError) or refuses_login(error) or refuses_credentials(error)
