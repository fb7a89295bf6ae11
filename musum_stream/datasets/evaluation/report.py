"""Write an evaluation's files: two CSV tables, a figure, and an HTML page that shows them all."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from musum_stream.datasets.evaluation import figure
from musum_stream.datasets.evaluation.results import LOSSES, Results, format_p
from musum_stream.datasets.evaluation.significance import MAX_EXACT
from musum_stream.datasets.evaluation.tasks import SIGNIFICANT
from musum_stream.datasets.rows import Rows
from musum_stream.datasets.tables.table import write_table
from musum_stream.formats.files import atomic_write
from musum_stream.formats.html import render
from musum_stream.version import __version__


def write_report(
    paths: Sequence[Path], results: Results, facts: Mapping[str, str], rows: Rows
) -> None:
    """Write the results, the correlations, the figure and the page to these four paths."""
    for path, header, records in [
        (paths[0], list(results.full), rows),
        (paths[1], ["score", "loss", "rho", "p", "setups"], results.correlations),
    ]:
        write_table(path, header, ([row[column] for column in header] for row in records))
    page = _page(results, facts, rows).encode(errors="backslashreplace")
    for path, content in (paths[2], figure.all_as_png(results)), (paths[3], page):
        with atomic_write(path) as file:
            file.write(content)


def _page(results: Results, facts: Mapping[str, str], rows: Rows) -> str:
    filters: dict[str, Any] = {
        "p": format_p,
        "thousands": "{:,}".format,
        "digits": lambda value: f"{value:#.3g}".rstrip("."),
        "short_path": lambda path: PurePath(*PurePath(path).parts[-2:]),
        "svg": lambda panel: base64.b64encode(figure.panel_as_svg(panel, results)).decode(),
    }
    return render(
        __package__,
        "report.html",
        filters,
        results=results,
        facts=facts,
        rows=rows,
        figure=figure,
        losses=LOSSES,
        significant=SIGNIFICANT,
        max_exact=MAX_EXACT,
        version=__version__,
    )
