"""S3 and SFTP servers on loopback."""

import asyncio
import os
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import asyncssh

from devtools.airflow import NO_CLOUD
from devtools.processes import free_port, running


@contextmanager
def s3_server(log):
    """moto's. Gives its URL; `log` gets a line for each request."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with running(command, log, port, env=os.environ | NO_CLOUD):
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
    bytes_read: int = 0


@contextmanager
def sftp_server(folder, port=None):
    """AsyncSSH's, serving `folder` as its root to the user `vendor`."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    sftp = Sftp(port or free_port(), key.export_public_key().decode().strip())

    class Login(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("vendor", sftp.password)

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=os.fsencode(folder))

        def read(self, file, offset, size):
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
