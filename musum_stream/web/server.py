"""The web server's socket, token and thread."""

import os
import secrets
import socket
import threading

import uvicorn

from musum_stream.errors import OutputError
from musum_stream.run import Event, Run
from musum_stream.web.history import History
from musum_stream.web.routes import make_app

HOST = "127.0.0.1"


class Server:
    """Takes its port at once, so that one in use is found before any listening starts."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise OutputError(f"cannot serve on port {port}: {cause}. Choose another.") from error
        self._history = History()
        self._server: uvicorn.Server | None = None

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *error: object) -> None:
        if self._server is None:
            self._socket.close()
        else:
            self._server.should_exit = True

    def start(self, run: Run) -> str:
        """Begin to serve, and return the line that tells the user where."""
        fixed_token = os.environ.get("MUSUM_TOKEN")
        token = fixed_token or secrets.token_urlsafe(18)
        app = make_app(run, token, self._history)
        # No access log: it would hold the token.
        config = uvicorn.Config(
            app, log_config=None, log_level="error", access_log=False, lifespan="off", ws="none"
        )
        self._server = uvicorn.Server(config)
        serve = self._server.run
        threading.Thread(target=serve, args=[[self._socket]], name="musum-web", daemon=True).start()
        port = self._socket.getsockname()[1]
        # A token that the user chose lasts, so it stays out of logs.
        return f"Live page: http://{HOST}:{port}/?token={'$MUSUM_TOKEN' if fixed_token else token}"

    def record(self, event: Event) -> None:
        self._history.record(event)
