"""The web server's socket and thread."""

import os
import socket
import threading
import time
from contextlib import ExitStack

import uvicorn

from musum_stream.errors import MusumError, OutputError, without_secrets
from musum_stream.run import Event, Run
from musum_stream.run.tally import Tally
from musum_stream.web.access import Token
from musum_stream.web.board import Health, Listening, Watched
from musum_stream.web.routes import Site

HOST = "127.0.0.1"
PARTING_SECONDS = 1.0  # for downloads that are under way
FAREWELL_SECONDS = 2.0  # in which every open page asks again, and so learns of the end


class Server:
    """Takes its port at once, so that one in use is found before any listening starts.

    `start` serves one run. With `is_list`, `serve` serves the stations that `show` is given.
    """

    def __init__(self, port: int, is_list: bool = False) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise OutputError(f"cannot serve on port {port}: {cause}. Choose another.") from error
        self._token = Token()
        self.site = Site(self._token, is_list)
        self._tally = Tally()
        self._exit = ExitStack()
        self._exit.enter_context(self._socket)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._exit:
            cause = None if error is None else cause_of(error)
            for station in self.site.stations.values():
                station.end(cause)
            self.site.ending = Health("failed" if cause else "finished", None, cause)
            if time.monotonic() - self.site.last_asked < 2 * FAREWELL_SECONDS:
                time.sleep(FAREWELL_SECONDS)

    def start(self, run: Run, tally: Tally | None = None) -> str:
        self.show(run.source.name, run, tally or self._tally)
        return self.serve()

    def record(self, event: Event) -> None:
        self._tally.record(event)

    def show(self, name: str, run: Listening, tally: Tally) -> Watched:
        watched = Watched(name, run, tally)
        self.site.stations = self.site.stations | {name: watched}
        return watched

    def serve(self) -> str:
        """Begin to serve, and return the line that tells the user where."""
        # No access log: it would hold the token.
        config = uvicorn.Config(
            self.site.app,
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[self._socket]], daemon=True)
        thread.start()
        self._exit.callback(thread.join, PARTING_SECONDS)
        self._exit.callback(setattr, server, "should_exit", True)
        port = self._socket.getsockname()[1]
        return f"Live page: http://{HOST}:{port}/?token={self._token.shown}"


def cause_of(error: BaseException) -> str:
    if isinstance(error, MusumError):
        return without_secrets(str(error))
    return "an unexpected error" if isinstance(error, Exception) else "it was interrupted"
