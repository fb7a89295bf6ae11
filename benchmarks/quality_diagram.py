"""Draw the method page's picture of a swap: python -m benchmarks.quality_diagram OUT.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

from musum_stream.core.render import fade_in
from musum_stream.core.settings import Settings
from musum_stream.methods.refined.select import FADE
from musum_stream.methods.refined.views import SHORT_WINDOW, Framing

SETTINGS = Settings()
FRAME = SETTINGS.frame_length
MS = 1000 / SETTINGS.target_sr
ROWS = {
    "model,\nlevel": Framing(FRAME, per_frame=1),
    "detail": Framing(SHORT_WINDOW, per_frame=4),
    "timbre,\nharmony": Framing(SETTINGS.snippet_length, per_frame=2),
}
CHANGED = {"facecolor": "#1f77b433", "edgecolor": "tab:blue"}
UNCHANGED = {"facecolor": "none", "edgecolor": "silver"}


def main(path: str) -> None:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    gains, *rows = figure.subplots(1 + len(ROWS), sharex=True)
    envelope = np.concatenate([fade_in(FADE), np.ones(FRAME - FADE), fade_in(FADE)[::-1]])
    for slot in range(-3, 4):
        times = (slot * FRAME - FADE // 2 + np.arange(len(envelope))) * MS
        gains.fill_between(times, envelope, **(UNCHANGED if slot else CHANGED))
    for slot, name in enumerate(["neighbour", "new frame", "neighbour"], -1):
        gains.text((slot + 0.5) * FRAME * MS, 0.4, name, ha="center")
    gains.set_title("One swap: the crossfaded frames, and the windows that are analysed again")

    for row, framing in zip(rows, ROWS.values(), strict=True):
        numbers = np.arange(-3 * framing.per_frame, 4 * framing.per_frame)
        for number, start in zip(numbers, framing.starts(numbers, FRAME), strict=True):
            style = CHANGED | {"zorder": 2} if number in framing.touched() else UNCHANGED
            times = (start + np.arange(framing.size)) * MS
            row.fill_between(times, np.hanning(framing.size), **style)

    for row, label in zip([gains, *rows], ["gain", *ROWS], strict=True):
        row.set_ylabel(label, rotation=0, ha="right", va="center")
        row.set(yticks=[], xlim=(-100, 150), ylim=(0, 1.1))
        row.spines[["left", "top", "right"]].set_visible(False)
    rows[-1].set_xlabel("Time from the start of the slot (ms)")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    main(sys.argv[1])
