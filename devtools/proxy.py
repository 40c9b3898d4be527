"""A loopback proxy that counts round trips, delays them, limits the rate, cuts the connection, or goes silent."""

import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

from psycopg.conninfo import conninfo_to_dict, make_conninfo


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    delay = 0.0
    bits_per_second = None
    round_trips = 0
    cut_after_bytes = None
    """Cut once the client has sent this much on a connection."""
    cut_at_commit = False
    """Let the server have the COMMIT, and cut before its reply."""
    silent = False
    """Keep the connections open, but pass nothing on."""


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client, sent, client_spoke = self.server, self.request, 0, False
        with socket.create_connection(proxy.upstream) as server, suppress(OSError):
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if proxy.silent:
                    continue
                if proxy.bits_per_second:
                    time.sleep(8 * len(data) / proxy.bits_per_second)
                if source is server:
                    proxy.round_trips += client_spoke
                    time.sleep(proxy.delay * client_spoke)
                    client_spoke = False
                    client.sendall(data)
                    continue
                sent, client_spoke = sent + len(data), True
                if proxy.cut_after_bytes is not None and sent > proxy.cut_after_bytes:
                    return
                server.sendall(data)
                if proxy.cut_at_commit and data.endswith(b"COMMIT\0"):
                    server.recv(1 << 16)
                    return


@contextmanager
def proxy_to(dsn):
    """A proxy to PostgreSQL, with a `dsn` of its own."""
    target = conninfo_to_dict(dsn)
    with proxy_to_port(int(target.get("port", 5432)), target.get("host", "127.0.0.1")) as proxy:
        proxy.dsn = make_conninfo(dsn, host="127.0.0.1", port=proxy.port, sslmode="disable")
        yield proxy


@contextmanager
def proxy_to_port(port, host="127.0.0.1"):
    with Proxy(("127.0.0.1", 0), _Relay) as proxy:
        proxy.upstream = host, port
        proxy.port = proxy.server_address[1]
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
