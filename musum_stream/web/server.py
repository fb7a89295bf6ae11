"""The web server's socket, token and thread."""

import os
import secrets
import socket
import threading
from contextlib import ExitStack

import uvicorn

from musum_stream.errors import OutputError
from musum_stream.run import Event, Run
from musum_stream.web.history import History
from musum_stream.web.routes import make_app

HOST = "127.0.0.1"
PARTING_SECONDS = 1.0  # for downloads that are under way


class Server:
    """Takes its port at once, so that one in use is found before any listening starts."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise OutputError(f"cannot serve on port {port}: {cause}. Choose another.") from error
        self._history = History()
        self._exit = ExitStack()
        self._exit.enter_context(self._socket)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def start(self, run: Run) -> str:
        """Begin to serve, and return the line that tells the user where."""
        fixed_token = os.environ.get("MUSUM_TOKEN")
        token = fixed_token or secrets.token_urlsafe(18)
        app = make_app(run, token, self._history)
        # No access log: it would hold the token.
        config = uvicorn.Config(
            app, log_config=None, log_level="error", access_log=False, lifespan="off", ws="none"
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[self._socket]], daemon=True)
        thread.start()
        self._exit.callback(thread.join, PARTING_SECONDS)
        self._exit.callback(setattr, server, "should_exit", True)
        port = self._socket.getsockname()[1]
        # A token that the user chose lasts, so it stays out of logs.
        return f"Live page: http://{HOST}:{port}/?token={'$MUSUM_TOKEN' if fixed_token else token}"

    def record(self, event: Event) -> None:
        self._history.record(event)
