"""The evaluation's charts: a score or a loss against duration, with a line for each method."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from musum_stream.datasets.evaluation.results import LOSSES, Results
from musum_stream.datasets.evaluation.tasks import Task
from musum_stream.datasets.tables.table import Row

# Seven shapes and ten colours make seventy pairs. The page's legend has them as characters.
MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼", "*": "★", "P": "✚"}
PASS_COLOUR = "#14611b"
PANEL = 3.6, 2.8  # inches: as wide as a phone
STYLE: Any = {"svg.hashsalt": "musum", "text.parse_math": False, "font.size": 10.5}


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    marker: str
    rows: list[Row]


@dataclass(frozen=True)
class Panel:
    title: str
    column: str
    full: float | None = None  # the full clips' score; None in a panel of losses
    chance: float | None = None
    pass_mark: float | None = None
    chosen: Row | None = None  # the set-up that the verdict names


LOSS_PANELS = [Panel(f"{loss.title} in nats, geometric mean", loss.key) for loss in LOSSES]


def task_panels(task: Task, results: Results) -> list[Panel]:
    marks = task.pass_marks if task.beats_chance else {}
    return [
        Panel(
            f"{task.name}: {score.title}",
            task.column(score.key),
            full=task.full[score.key],
            chance=task.chance if score is task.main else None,
            pass_mark=marks.get(score),
            chosen=results.best(task),
        )
        for score in (task.transfer, task.main)
    ]


def lines_of(results: Results) -> list[Line]:
    rows = defaultdict(list)
    for row in results.summaries:
        rows[results.label(row)].append(row)
    colours = cycle(to_hex(colormaps["tab10"](number)) for number in range(10))
    return [
        Line(label, colour, marker, rows[label])
        for label, colour, marker in zip(rows, colours, cycle(MARKERS), strict=False)
    ]


def panel_as_svg(panel: Panel, results: Results) -> bytes:
    with rc_context(STYLE):
        figure = Figure(figsize=PANEL, layout="constrained")
        draw_panel(figure.add_subplot(), panel, lines_of(results))
        return _saved(figure, format="svg", metadata={"Date": None})


def all_as_png(results: Results) -> bytes:
    """Draw all the panels in two columns, with one legend below them."""
    panels = [panel for task in results.tasks for panel in task_panels(task, results)] + LOSS_PANELS
    lines = lines_of(results)
    width, rows = 2.8 * PANEL[0], math.ceil(len(panels) / 2)
    longest = max(len("chosen set-up"), *(len(line.label) for line in lines))
    columns = max(int(width / (0.8 + 0.095 * longest)), 1)
    height = 1.15 * PANEL[1] * rows + 0.24 * math.ceil((len(lines) + 4) / columns) + 0.1
    with rc_context(STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        handles: dict[object, Any] = {}
        for axes, panel in zip(figure.subplots(rows, 2).flat, panels, strict=True):
            draw_panel(axes, panel, lines)
            axes.set_title(panel.title, wrap=True, fontsize="medium")
            handles |= {line.get_label(): line for line in axes.lines}
        figure.legend(
            handles=[*handles.values()], loc="outside lower center", ncols=columns, frameon=False
        )
        return _saved(figure, format="png", dpi=110)


def draw_panel(axes: Axes, panel: Panel, lines: Sequence[Line]) -> None:
    is_loss = panel.full is None
    values = []
    for line in lines:
        rows = [row for row in line.rows if row[panel.column] or not is_loss]
        x, y = ([row[column] for row in rows] for column in ("duration", panel.column))
        axes.plot(x, y, label=line.label, color=line.colour, marker=line.marker, ms=5, lw=1.2)
        values += y
    for label, level, colour, dashes in [
        ("full clips", panel.full, "black", ":"),
        ("chance", panel.chance, "black", "--"),
        ("pass line", panel.pass_mark, PASS_COLOUR, "-."),
    ]:
        if level is not None:
            axes.axhline(level, color=colour, linestyle=dashes, linewidth=1, label=label)
    if panel.chosen:
        point = panel.chosen["duration"], panel.chosen[panel.column]
        axes.plot(*point, "o", ms=13, mfc="none", mec="black", label="chosen set-up", clip_on=False)

    if is_loss and values and (decades := math.log10(max(values) / min(values))) > 1:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=9)
        )
    else:
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], min_n_ticks=3))
    axes.yaxis.set_major_formatter("{x:.4g}")

    durations = sorted({row["duration"] for line in lines for row in line.rows})
    ticks = durations[:1]
    for duration in durations[1:]:  # labels must not run into each other
        if math.log(duration / ticks[-1]) > math.log(durations[-1] / durations[0]) / 9:
            ticks.append(duration)
    axes.set(xscale="log", xlabel="Summary, in seconds")
    axes.set_xlim(durations[0] / 1.15, durations[-1] * 1.15)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    for axis in axes.xaxis, axes.yaxis:
        axis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.25)


def _saved(figure: Figure, **options: Any) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # from a column's name
        figure.savefig(file, **options)
    return file.getvalue()
