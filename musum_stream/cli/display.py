"""What a terminal shows while a run goes on."""

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from musum_stream.alerts.kinds import KINDS
from musum_stream.cli.console import printable
from musum_stream.cli.wording import number, where
from musum_stream.monitor.stats import RunStats
from musum_stream.run import Run
from musum_stream.units import format_time

WIDTH = 30
BARS = "▁▂▃▄▅▆▇█"
QUIETEST = -70  # dBFS at the left end of the meter
LEAST_DRIFT = 1e-4  # below this, the last 30 s are still the whole stream, so it means nothing


class Display(Live):
    """A progress bar for a file; for a live source, its level, faults, gaps and summaries."""

    def __init__(self, run: Run, stats: RunStats) -> None:
        self._run = run
        self._stats = stats
        super().__init__(
            console=Console(stderr=True),
            refresh_per_second=2 if run.source.live else 8,
            transient=True,
            redirect_stdout=False,
        )

    def start(self, refresh: bool = False) -> None:
        super().start(refresh)
        # Rich hides the cursor, which would stay hidden after Ctrl-Z, a forced quit or a kill.
        self.console.show_cursor()

    def say(self, message: str) -> None:
        with suppress(OSError):  # the terminal has gone, and the summary is still to be written
            self.console.print(Text(message), soft_wrap=True)

    def get_renderable(self) -> RenderableType:
        return self._live_panel() if self._run.source.live else self._progress()

    def _progress(self) -> RenderableType:
        run = self._run
        done = run.source.progress
        if run.plan.stop_after:
            done = max(done or 0, run.heard / run.plan.stop_after)
        row = Table.grid(padding=(0, 1))
        row.add_row(
            _plain(run.source.name[-WIDTH:]),
            ProgressBar(None if done is None else 1, done or 0, width=30),
            f"{format_time(run.heard)} heard",
        )
        return row

    def _live_panel(self) -> RenderableType:
        title = Text.assemble("Listening to ", (printable(self._run.source.name), "bold"))
        stats = self._stats
        if (now := stats.status) is None:
            return title
        _, _, kls, drifts = stats.series("short", WIDTH)[-WIDTH:].T
        drifts = np.where(drifts < LEAST_DRIFT, np.nan, drifts)
        drift = now.drift if now.drift and now.drift >= LEAST_DRIFT else None
        gaps, written = stats.counts["gap"], stats.written
        rows = Table.grid(padding=(0, 2))
        rows.add_column(style="dim", no_wrap=True)
        if stats.title:
            rows.add_row("Playing", _plain(stats.title))
        rows.add_row(
            "Heard", Text.assemble(format_time(now.heard), "  ", _plain(now.trouble, "red"))
        )
        rows.add_row("Level", _meter(now.level) + f" {now.level:.0f} dBFS")
        faults = [f"{KINDS[fault.kind].label} ({fault.cause})" for fault in now.faults]
        rows.add_row("Faults", _plain("; ".join(faults), "red") if faults else "none")
        rows.add_row("Gaps", f"{gaps}, {format_time(stats.missed)}" if gaps else "none")
        rows.add_row("Drift", _figure(drifts, drift, "how unusual the last 30 s are"))
        if not self._run.plan.chosen.keeps_rare:
            subject = "the summary" if written else "a draft"
            rows.add_row("Loss", _figure(kls, now.kl, f"of {subject}; lower is better"))
        last = written and f"{where(written[-1].path)} at {written[-1].time.astimezone():%H:%M:%S}"
        rows.add_row("Wrote", _plain(last or "nothing yet"))
        return Group(
            title, rows, Text("Enter writes a summary now. Ctrl-C writes it and ends.", "dim")
        )


def _plain(text: str | None, style: str = "") -> Text:
    return Text(printable(text or ""), style)


def _meter(level: float) -> Text:
    lit = round(WIDTH * min(max(1 - level / QUIETEST, 0), 1))
    return Text.assemble(
        ("█" * lit, "red" if level > -6 else "green"), ("·" * (WIDTH - lit), "dim")
    )


def _figure(history: Iterable[float], value: float | None, meaning: str) -> Text:
    return Text.assemble(_sparkline(history), f" {number(value)} ", (meaning, "dim"))


def _sparkline(values: Iterable[float]) -> Text:
    """Draw values on a log scale that spans at least a factor of two, so that noise stays flat."""
    logs = [math.log2(max(value, 1e-3)) for value in values if not math.isnan(value)]
    low = min(logs, default=0)
    span = max(max(logs, default=0) - low, 1)
    bars = "".join(BARS[round((value - low) / span * (len(BARS) - 1))] for value in logs)
    return Text.assemble((bars.ljust(WIDTH), "cyan"))
