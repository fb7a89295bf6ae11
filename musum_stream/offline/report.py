"""The files of an evaluation: its tables, its figure, and a page that holds them all."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from musum_stream import __version__
from musum_stream.offline.figure import draw
from musum_stream.offline.results import Results
from musum_stream.offline.table import write_table
from musum_stream.offline.verdict import RULES, verdicts
from musum_stream.store.files import atomic_write

RESULTS, CORRELATIONS, FIGURE, PAGE = FILES = (
    "results.csv",
    "correlations.csv",
    "figure.png",
    "report.html",
)
TITLES = {
    "kl": "KL",
    "kl_geometric": "KL, geometric mean",
    "kl_raw": "Raw KL",
    "accuracy": "Accuracy",
    "wilcoxon_p": "p, confusion matrices",
    "wilcoxon_p_tracks": "p, tracks",
    "accuracy_full_trained": "Accuracy, full-trained",
    "agreement": "Agreement",
    "mse": "MSE",
    "r2": "R²",
    "mse_full_trained": "MSE, full-trained",
    "r2_full_trained": "R², full-trained",
}


def write_report(results: Results, folder: Path) -> None:
    for name, header, rows in [
        (RESULTS, list(results.full), [results.full, *results.summaries]),
        (CORRELATIONS, ["score", "loss", "rho", "p"], results.correlations()),
    ]:
        write_table(folder / name, header, ([row[column] for column in header] for row in rows))
    png = draw(results)
    page = _page(results, png).encode(errors="backslashreplace")
    for name, content in [(FIGURE, png), (PAGE, page)]:
        with atomic_write(folder / name) as file:
            file.write(content)


def _page(results: Results, png: bytes) -> str:
    columns = [column for column in TITLES if results.full.get(column) is not None]
    ranked = sorted(results.summaries, key=lambda row: (row["duration"], row["kl_geometric"]))
    setups = [
        [results.label(row), f"{row['duration']:.4g} s", *(row[column] for column in columns)]
        for row in [results.full, *ranked]
    ]
    correlations = [
        [TITLES[row["score"]], TITLES[row["loss"]], row["rho"], row["p"]]
        for row in results.correlations()
    ]
    left_out = [
        f"{path.parent.name}/{path.name} was left out: {why}"
        for path, why in results.failures.items()
    ]
    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.substitute(
        version=__version__,
        tracks=results.full["tracks"],
        verdicts=_list(verdicts(results) or ["No task was named, so only the loss was measured."]),
        rules=escape(RULES),
        notes=_list(results.notes + left_out or ["Nothing was missing."]),
        figure=base64.b64encode(png).decode(),
        setups=_table(["Method", "Duration", *map(TITLES.__getitem__, columns)], setups),
        correlations=_table(["Score", "Loss", "ρ", "p"], correlations)
        if correlations
        else "<p>This needs a task, and three set-ups whose scores differ.</p>",
    )


def _list(sentences: Iterable[str]) -> str:
    return f"<ul>{_each('li', sentences)}</ul>"


def _table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    body = "\n".join(f"<tr>{_each('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{_each('th', header)}</tr></thead><tbody>{body}</tbody></table>"


def _each(tag: str, values: Iterable[str | float]) -> str:
    texts = (value if isinstance(value, str) else f"{value:#.3g}".rstrip(".") for value in values)
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
