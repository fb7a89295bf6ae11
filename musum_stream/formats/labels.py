"""Lists of times that sound editors open: Raven's selection tables and Audacity's label tracks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

# Neither format can quote a tab or a line break.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
FORMULA = re.compile(r' *[=+\-@"]')  # a spreadsheet would not take what begins so as plain text


@dataclass(frozen=True, slots=True)
class Label:
    """A range of times, in seconds, and of frequencies."""

    start: float
    end: float
    low_hz: float
    high_hz: float
    text: str
    score: float | None = None  # only a highlight has one
    file: str | None = None
    offset: float | None = None  # the seconds into that file at which it starts
    time: datetime | None = None  # by the clock


RAVEN_COLUMNS: dict[str, Callable[[Label], str]] = {
    "View": lambda label: "Spectrogram 1",
    "Channel": lambda label: "1",
    "Begin Time (s)": lambda label: f"{label.start:.6f}",
    "End Time (s)": lambda label: f"{label.end:.6f}",
    "Low Freq (Hz)": lambda label: f"{label.low_hz:.1f}",
    "High Freq (Hz)": lambda label: f"{label.high_hz:.1f}",
    "Begin Path": lambda label: _cell(label.file or "", "./"),
    "File Offset (s)": lambda label: "" if label.offset is None else f"{label.offset:.6f}",
    "Time": lambda label: label.time.isoformat(timespec="milliseconds") if label.time else "",
    "Score": lambda label: "" if label.score is None else f"{label.score:.1f}",
    "Annotation": lambda label: _cell(label.text),
}


def raven_table(labels: Sequence[Label]) -> str:
    """Return a selection table. An optional column is there only if some label has a value for it.

    Raven places a selection by `start` in a sound that is already open. If the table is opened as
    a "sound selection table", it opens the files itself, and uses `file` and `offset` instead.

    >>> raven_table([Label(1, 2.5, 300, 900, "a call")]).splitlines()[1].split("\\t")
    ['1', 'Spectrogram 1', '1', '1.000000', '2.500000', '300.0', '900.0', 'a call']
    """
    some = labels or [Label(0, 0, 0, 0, "-")]
    columns = {name: cell for name, cell in RAVEN_COLUMNS.items() if any(map(cell, some))}
    lines = [
        "\t".join([str(number), *(cell(label) for cell in columns.values())]) + "\n"
        for number, label in enumerate(labels, 1)
    ]
    return "".join(["\t".join(["Selection", *columns]) + "\n", *lines])


def audacity_labels(labels: Sequence[Label]) -> str:
    """Return a label track. A highlight's frequencies follow it, in the "extended" format.

    Audacity has no column for a file, so the text names it.
    """
    lines = []
    for label in labels:
        place = f", {label.file} at {label.offset or 0:.2f} s" if label.file else ""
        lines.append(f"{label.start:.6f}\t{label.end:.6f}\t{_cell(label.text + place)}\n")
        if label.score is not None:
            lines.append(f"\\\t{label.low_hz:.6f}\t{label.high_hz:.6f}\n")
    return "".join(lines)


def _cell(text: str, prefix: str = "'") -> str:
    """Keep a user's text in one cell, and put `prefix` before it if it could be a formula."""
    return prefix * bool(FORMULA.match(text)) + UNPRINTABLE.sub("?", text)
