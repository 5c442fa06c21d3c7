"""The two ends of a timed TCP transfer. `receive ADDRESS`, or `send ADDRESS PORT`."""

import select
import socket
import time
from contextlib import suppress

from eddl.cluster.hosts.remote import serve, tell
from eddl.errors import EddlError

SECONDS = 1.0
TIMEOUT_SECONDS = 10
BLOCK_BYTES = 1 << 16


def receive(address: str) -> None:
    """Tell the port, then the Mbps of each sender in turn, until the caller hangs up."""
    with socket.create_server((address, 0)) as server:
        tell(server.getsockname()[1])
        while 0 not in select.select([0, server.fileno()], [], [])[0]:
            with server.accept()[0] as connection, suppress(OSError):
                connection.settimeout(TIMEOUT_SECONDS)
                connection.recv(BLOCK_BYTES)  # the clock starts with the flow
                began, size = time.monotonic(), 0
                while (seconds := time.monotonic() - began) < SECONDS:
                    size += len(connection.recv(BLOCK_BYTES))
                tell(size * 8 / seconds / 1e6)


def send(address: str, port: str) -> None:
    try:
        connection = socket.create_connection((address, int(port)), TIMEOUT_SECONDS)
    except OSError as error:
        raise EddlError(f"it cannot connect to {address} ({error.strerror or error})") from error
    # The receiver ends the transfer by closing.
    with connection, suppress(ConnectionError):
        while True:
            connection.sendall(bytes(BLOCK_BYTES))
    tell("sent")


if __name__ == "__main__":
    serve(lambda end, *arguments: (send if end == "send" else receive)(*arguments))
