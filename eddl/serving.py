"""The web server of the manager and of the live view, which runs until a signal comes."""

import ipaddress
import os
import signal
import socket
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from eddl.errors import BadInput, require

MOST_CONNECTIONS = 256
GRACE_SECONDS = 5


class Server:
    """A web server. It listens from the start, so that a bad address is found before all else."""

    def __init__(
        self, host: str, port: int, certificate: str | None = None, key: str | None = None
    ) -> None:
        self.host, self._certificate, self._key = host, certificate, key
        require(certificate or not key, "--tls-key needs --tls-cert.")
        if certificate:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(certificate, key, password="")
            except OSError as error:
                raise BadInput(
                    f"Cannot load the certificate {certificate} and its key ({error}). "
                    "Both must be PEM files, with no password."
                ) from error
        is_six = ":" in host
        try:
            self._socket = socket.create_server(
                (host, port),
                family=socket.AF_INET6 if is_six else socket.AF_INET,
                backlog=MOST_CONNECTIONS,
            )
        except (OSError, OverflowError, TypeError) as error:
            number = getattr(error, "errno", None) or 0
            raise BadInput(
                f"Cannot listen on {host}, port {port}: "
                f"{os.strerror(number) if number > 0 else error}. Change --host or --port."
            ) from error
        scheme, name = "https" if certificate else "http", f"[{host}]" if is_six else host
        self.url = f"{scheme}://{name}:{self._socket.getsockname()[1]}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def run(self, application: Any, banner: str, work: AbstractContextManager[Any]) -> None:
        """Print the banner and serve until a signal comes, with `work` going on meanwhile.

        No signal breaks into the start or the end of `work`, so none leaves a training behind.
        """
        import uvicorn
        from starlette.responses import JSONResponse

        async def limited(scope: Any, receive: Any, send: Any) -> None:
            """Uvicorn's own limit answers in plain text."""
            answer = application
            if len(server.server_state.connections) > MOST_CONNECTIONS:
                message = f"The server has over {MOST_CONNECTIONS} connections. Try again."
                answer = JSONResponse({"error": message}, 503, {"Connection": "close"})
            await answer(scope, receive, send)

        config = uvicorn.Config(
            limited,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,  # or a client could choose the address that is recorded
            server_header=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
        )
        server = uvicorn.Server(config)
        with _stopping(server), self._socket:
            print(banner, flush=True)
            with work:
                server.run([self._socket])


@contextmanager
def _stopping(server: Any) -> Iterator[None]:
    """Uvicorn's own handlers would heed an ignored SIGINT, and would skip our tidying up."""
    server.capture_signals = nullcontext
    numbers = signal.SIGINT, signal.SIGHUP
    wanted = [each for each in numbers if signal.getsignal(each) != signal.SIG_IGN]  # nohup
    wanted.append(signal.SIGTERM)
    for number in wanted:
        signal.signal(number, server.handle_exit)
    try:
        yield
    finally:  # the program is ending, and one more signal would only spoil its exit code
        for number in wanted:
            signal.signal(number, signal.SIG_IGN)
