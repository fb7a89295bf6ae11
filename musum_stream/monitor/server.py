"""The web server's socket and thread."""

import errno
import os
import socket
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from time import monotonic, sleep

from musum_stream.errors import MusumError, OutputError
from musum_stream.logs import cause_of
from musum_stream.monitor.access import Token
from musum_stream.monitor.stats import Ending, RunStats
from musum_stream.monitor.status import StationView
from musum_stream.monitor.supervisor import Supervisor
from musum_stream.run import Run
from musum_stream.runtime.threads import Threads

try:
    import uvicorn

    from musum_stream.monitor.routes import Site
except ModuleNotFoundError as error:
    raise MusumError(
        f"--serve needs {error.name}. Install musum-stream with its web extra: "
        "pip install '.[web]' in a clone."
    ) from error

LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # a browser cannot open "every address"
GRACE_PERIOD = 1.0  # seconds for downloads that are under way to finish
LAST_POLL = 2.0  # seconds in which every open page polls again, and so learns that we are stopping


class Server:
    """Opens its port at once, so that a port in use is reported before any source is opened."""

    def __init__(self, host: str, port: int) -> None:
        self._host = host
        self._socket = _listen(host, port)
        self._site: Site | None = None
        self._exit = ExitStack()
        self._exit.enter_context(self._socket)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._exit:
            if self._site:
                _announce_end(self._site, cause_of(error) if error else None)

    def start(self, run: Run, stats: RunStats) -> str:
        """Begin to serve a run, and return the line that tells the user where."""
        stats.load_history(run.plan)
        return self._serve(StationView(run.name, run, stats), run.threads)

    def start_list(self, supervisor: Supervisor) -> str:
        return self._serve(supervisor, supervisor.threads)

    def _serve(self, shown: StationView | Supervisor, threads: Threads) -> str:
        token = Token()
        self._site = Site(token, shown)
        # No access log: it would hold the token.
        config = uvicorn.Config(
            self._site.app,
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
        )
        server = uvicorn.Server(config)
        if thread := threads.start("web server", partial(server.run, [self._socket])):
            self._exit.callback(thread.join, GRACE_PERIOD)
        self._exit.callback(setattr, server, "should_exit", True)
        address = _join(LOOPBACK_FOR.get(self._host, self._host), self._socket.getsockname()[1])
        return f"Live page: http://{address}/?token={token.shown}"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:  # the latter for a malformed host name
        if isinstance(error, OSError) and error.errno in (errno.EADDRINUSE, errno.EACCES):
            cause = f"{os.strerror(error.errno).lower()}. Choose another port"
        else:
            cause = "this computer has no such address. To use all that it has, give 0.0.0.0"
        raise OutputError(f"cannot serve on {_join(host, port)}: {cause}.") from error


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _announce_end(site: Site, cause: str | None) -> None:
    """Let open pages see that musum is stopping. Otherwise it would look like a crash."""
    for station in site.stations.values():
        if station.stats.ending is None:
            station.stats.end(cause)
    site.ending = Ending(datetime.now(UTC), cause)
    if monotonic() - site.last_polled < 2 * LAST_POLL:
        sleep(LAST_POLL)
