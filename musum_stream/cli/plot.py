"""The picture that `musum compare --plot` draws."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from musum_stream.cli.console import printable
from musum_stream.core.features import BANDS, TO_DB, mel_edges
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import UsageError
from musum_stream.formats.files import atomic_write

FORMATS = ("png", "svg", "pdf")
COLUMNS = 1200
RANGE_DB = 80
TICKS = np.arange(0, BANDS, 5)


def image_format(path: str) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise UsageError(f"cannot write {path}: a plot is .png, .svg or .pdf.")
    return suffix


def plot_comparison(path: str, panels: list[tuple[str, Snapshot]]) -> None:
    """Draw titled snapshots, of which the first is the original."""
    titles = [printable(title).replace("$", r"\$") for title, _ in panels]  # $ would start maths
    snapshots = [snapshot for _, snapshot in panels]
    original = snapshots[0]
    labels = [f"{hz:,.0f}" for hz in mel_edges(original.settings.target_sr, BANDS)[TICKS + 1]]
    loudest = float(np.percentile(original.frames.features, 99.9)) * TO_DB

    heights = [1.9 * len(panels), 3.6]
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    rows = top.subplots(len(panels))
    for axes, title, snapshot in zip(rows, titles, snapshots, strict=True):
        image = _spectrogram(axes, snapshot, loudest)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set_yticks(TICKS, labels)
        axes.set_ylabel("Hz")
    rows[-1].set_xlabel("Seconds")
    top.colorbar(image, ax=rows, label="Mel power (dB)", pad=0.01)

    means, spreads = bottom.subplots(1, 2)
    for number, snapshot in enumerate(snapshots):
        style = {"color": "0.75", "linewidth": 6} if number == 0 else {"marker": "."}
        means.plot(snapshot.model.mean * TO_DB, **style)
        spreads.plot(np.sqrt(np.diag(snapshot.model.covariance)) * TO_DB, **style)
    for axes, title in (means, "Mean of each band"), (spreads, "Standard deviation of each band"):
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set(xlabel="Band centre (Hz)", ylabel="dB", xticks=TICKS, xticklabels=labels)
        axes.grid(alpha=0.3)
    spreads.set_ylim(0, spreads.get_ylim()[1] * 1.1)
    bottom.legend(means.lines, titles, loc="outside lower center", ncols=3, frameon=False)

    with atomic_write(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=image_format(path), dpi=110)


def _spectrogram(axes: Axes, snapshot: Snapshot, loudest: float) -> AxesImage:
    """Draw the reservoir's frames at their times, so that any length takes fixed memory."""
    frames, frame_seconds = snapshot.frames, snapshot.settings.frame_seconds
    length = snapshot.heard + snapshot.missed
    moments = (np.arange(COLUMNS) + 0.5) * length / COLUMNS
    latest = np.maximum(np.searchsorted(frames.times, moments) - 1, 0)
    decibels = frames.features[latest] * TO_DB
    # If the reservoir is only a sample, a moment is silent only when it is far from any frame.
    stride = snapshot.model.count / len(frames)
    reach = frame_seconds * (1.001 if stride == 1 else 12 * stride)
    decibels[np.abs(moments - frames.times[latest]) > reach] = loudest - RANGE_DB
    return axes.imshow(
        decibels.T,
        origin="lower",
        aspect="auto",
        extent=(0, length, -0.5, BANDS - 0.5),
        cmap="magma",
        vmin=loudest - RANGE_DB,
        vmax=loudest,
        interpolation="nearest",
    )
