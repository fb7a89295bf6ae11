"""`musum watch`."""

import os
import signal
import sys
from contextlib import ExitStack

import click

from musum_stream.cli.controls import Controls
from musum_stream.cli.options import command


@command
@click.argument("stations", metavar="FILE")
def watch(stations: str, serve: tuple[str, int] | None, as_json: bool) -> None:
    """Watch many stations in one process, into one archive, with alerts.

    FILE lists the stations in TOML. Its keys are the options of summarize, with _ for -. Keys at
    the top apply to every station, and ${NAME} is an environment variable. SIGHUP reads the list
    again. Ctrl-C or SIGTERM writes every open window, and ends.

    \b
    Example:
      archive = "archive"
      notify = ["ntfys://ntfy.example/${TOPIC}"]
      [stations.jazz]
      source = "https://radio.example/jazz.mp3"
      dead_air = "30s"
    """
    controls = Controls(expect_live=True)
    hangups: list[int] = []
    if os.name == "posix":
        signal.signal(signal.SIGHUP, lambda number, _: hangups.append(number))
    from musum_stream.cli.reporter import Reporter
    from musum_stream.monitor.supervisor import Supervisor
    from musum_stream.runtime.allocator import share_arenas

    share_arenas()
    with ExitStack() as stack:
        if serve is not None:
            from musum_stream.monitor.server import Server

            server = stack.enter_context(Server(*serve))
        name = f"{stations} and the files that it names"
        supervisor = controls.open(name, lambda: Supervisor(stations))
        if os.name == "posix":
            signal.signal(signal.SIGHUP, lambda *_: supervisor.reload())
        if hangups:  # the list may have changed just after it was read
            supervisor.reload()
        reporter = stack.enter_context(Reporter(stations, as_json, controls))
        if serve is not None:
            reporter.say(server.start_list(supervisor))
        count = len(supervisor.stations)
        reporter.say(f"Watching {count} station{'s' * (count > 1)}.")
        for station, event in supervisor:
            if station is None:
                reporter.report(event)
            else:
                reporter.report_station(station.name, station.stats, event)
    if supervisor.has_failed:
        sys.exit(1)
