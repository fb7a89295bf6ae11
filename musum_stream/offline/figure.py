"""The evaluation's figure: loss and task scores against duration, a line for each method."""

import io
import math
from collections import defaultdict

from matplotlib import colormaps
from matplotlib.figure import Figure

from musum_stream.methods import DEFAULT_METHOD
from musum_stream.offline.results import Results

PANELS = {
    "kl_geometric": "Log-mel KL in nats, geometric mean",
    "kl_raw_geometric": "Raw-sample KL in nats, geometric mean",
    "accuracy": "Accuracy, trained on summaries",
    "agreement": "Agreement with full clips",
    "r2": "R², trained on summaries",
    "r2_full_trained": "R², trained on full clips",
}
MARKERS = "osD^v<>PX"


def draw(results: Results) -> bytes:
    """Return a PNG."""
    panels = [column for column in PANELS if results.full.get(column) is not None]
    lines = defaultdict(list)
    for row in results.summaries:
        lines[results.label(row)].append(row)
    durations = sorted({row["duration"] for row in results.summaries})
    colours = colormaps["tab10"]

    height = len(panels) // 2
    legend_height = 0.25 * math.ceil(len(lines) / 4)
    figure = Figure(figsize=(10, 3.3 * height + legend_height), layout="constrained")
    for axes, column in zip(figure.subplots(height, 2).flat, panels, strict=True):
        for i, (label, rows) in enumerate(lines.items()):
            axes.plot(
                [row["duration"] for row in rows],
                [row[column] or math.nan if "kl" in column else row[column] for row in rows],
                label=label,
                color=colours(i % colours.N),
                marker=MARKERS[i % len(MARKERS)],
                markersize=4,
                linestyle=["-", "--", "-."][i // colours.N % 3],
                linewidth=2.5 if rows[0]["method"] == DEFAULT_METHOD else 1,
            )
        if column in results.scores:
            axes.axhline(results.full[column], color="black", linestyle=":", label="full clips")
        elif any(row[column] for row in results.summaries):
            axes.set_yscale("log")
        axes.set(title=PANELS[column], xlabel="Summary, in seconds", xscale="log")
        axes.set_xticks(durations, [f"{duration:g}" for duration in durations])
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)

    png = io.BytesIO()
    figure.savefig(png, dpi=110)
    return png.getvalue()
