"""S3, SFTP and FTP servers on loopback."""

import asyncio
import logging
import os
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import asyncssh

from devtools.airflow import NO_CLOUD
from devtools.processes import free_port, running


@contextmanager
def s3_server(log, checks_keys=False):
    """moto's. Gives its URL; `log` gets a line for each request. With `checks_keys`, it knows no key at all."""
    env = os.environ | NO_CLOUD | ({"INITIAL_NO_AUTH_ACTION_COUNT": "0"} if checks_keys else {})
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with running(command, log, port, env=env):
        yield f"http://127.0.0.1:{port}"


def s3_client(url):
    import boto3

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
    return boto3.client("s3", endpoint_url=url, **keys)


@dataclass
class Sftp:
    port: int
    host_key: str
    password: str = "s3cret-word"
    client_key: asyncssh.SSHKey | None = None
    """The user may also log in with this one."""
    bytes_read: int = 0
    disk_hangs: bool = False
    """Answer keepalives, but no request to read."""
    hung_reads: int = 0
    unreadable: set = field(default_factory=set)
    """The paths of folders that the user may not list."""
    connections: set = field(default_factory=set)


@contextmanager
def sftp_server(folder, port=None, key_type="ssh-ed25519"):
    """AsyncSSH's, serving `folder` as its root to the user `vendor`."""
    key = asyncssh.generate_private_key(key_type)
    sftp = Sftp(port or free_port(), key.export_public_key().decode().strip())

    class Login(asyncssh.SSHServer):
        def connection_made(self, connection):
            sftp.connections.add(self)

        def connection_lost(self, error):
            sftp.connections.discard(self)

        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("vendor", sftp.password)

        def public_key_auth_supported(self):
            return True

        def validate_public_key(self, username, key):
            return username == "vendor" and bool(sftp.client_key) and key.public_data == sftp.client_key.public_data

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=os.fsencode(os.path.realpath(folder)))

        def scandir(self, path):
            if os.fsdecode(path) in sftp.unreadable:
                raise asyncssh.SFTPPermissionDenied("Permission denied")
            return super().scandir(path)

        async def read(self, file, offset, size):
            sftp.hung_reads += sftp.disk_hangs
            while sftp.disk_hangs:
                await asyncio.sleep(0.05)
            data = super().read(file, offset, size)
            sftp.bytes_read += len(data)
            return data

    async def listen():
        options = {"server_host_keys": [key], "server_factory": Login, "sftp_factory": Files, "reuse_address": True}
        return await asyncssh.listen("127.0.0.1", sftp.port, **options)

    async def close():
        listener.close()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    listener = asyncio.run_coroutine_threadsafe(listen(), loop).result(30)
    try:
        yield sftp
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result(30)


@dataclass
class Ftp:
    port: int
    password: str = "s3cret-word"


@contextmanager
def ftp_server(folder, without=()):
    """pyftpdlib's, serving `folder` as its root to the user `vendor`. It lacks the commands in `without`."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0.001

    Handler.proto_cmds = {name: about for name, about in FTPHandler.proto_cmds.items() if name not in without}
    Handler.authorizer.add_user("vendor", Ftp.password, str(folder), perm="elradfmw")
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.serve_forever(timeout=0.01, blocking=False, handle_exit=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield Ftp(server.address[1])
    finally:
        stop.set()
        thread.join()
