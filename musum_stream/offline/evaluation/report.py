"""The files of an evaluation: its tables, its figure, and a page that holds them all."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template

from musum_stream import __version__
from musum_stream.offline.evaluation.figure import (
    MARKERS,
    Line,
    Panel,
    all_as_png,
    lines_of,
    panel_as_svg,
)
from musum_stream.offline.evaluation.results import LOSSES, PASSED, Results, format_p
from musum_stream.offline.evaluation.significance import MOST_EXACT
from musum_stream.offline.evaluation.tasks import SIGNIFICANT, Classification, Task
from musum_stream.offline.rows import Rows
from musum_stream.offline.tables.table import Row, write_table
from musum_stream.store.files import atomic_write

LOSS_PANELS = [Panel(f"{loss.title} in nats, geometric mean", loss.key) for loss in LOSSES]
DIRECTIONS = {-1: " ▼\u00a0worse", 0: "", 1: " ▲\u00a0better"}


class Html(str):
    """Markup. Any other text is escaped on its way into the page."""


def write_report(
    paths: Sequence[Path], results: Results, facts: Mapping[str, str], rows: Rows
) -> None:
    """Write the results, the correlations, the figure and the page to these four paths."""
    for path, header, records in [
        (paths[0], list(results.full), rows),
        (paths[1], ["score", "loss", "rho", "p", "setups"], results.correlations),
    ]:
        write_table(path, header, ([row[column] for column in header] for row in records))
    panels = [panel for task in results.tasks for panel in _panels(task)]
    png = all_as_png([*panels, *LOSS_PANELS], lines_of(results))
    page = _page(results, facts, rows).encode(errors="backslashreplace")
    for path, content in (paths[2], png), (paths[3], page):
        with atomic_write(path) as file:
            file.write(content)


def _page(results: Results, facts: Mapping[str, str], rows: Rows) -> str:
    notes = rows.notes + [
        f"{PurePath(*PurePath(track).parts[-2:])} was left out: {why}"
        for track, why in rows.failures.items()
    ]
    if more := rows.failed - len(rows.failures):
        notes.append(f"{more:,} more were left out.")
    verdicts = rows.verdicts or ["No task was named, so only the loss was measured."]
    is_luck = len(results.summaries) > 1 and any(map(results.best, results.tasks))
    luck = "The best of many set-ups is partly luck: confirm it with another seed."
    body = [
        _tag("ul", *(_tag("li", verdict) for verdict in verdicts), id="verdict"),
        _aside(luck) if is_luck else "",
        _facts(facts),
        *(_task_section(results, task) for task in results.tasks),
        _loss_section(results),
        _section("Notes", _tag("ul", *(_tag("li", note) for note in notes), id="notes"))
        if notes
        else "",
        _aside(f"Made by musum-stream {__version__}."),
    ]
    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.substitute(table=escape(facts["Table"]), body="\n".join(body))


def _panels(task: Task) -> list[Panel]:
    main, transfer = task.main, task.transfer
    return [
        Panel(
            f"{task.name}: {main.title}", task.column(main.key), task.full[main.key], task.chance
        ),
        Panel(f"{task.name}: {transfer.title}", task.column(transfer.key), task.full[transfer.key]),
    ]


def _task_section(results: Results, task: Task) -> Html:
    is_classes = isinstance(task, Classification)
    tested, groups = int(task.tested.sum()), len(set(task.groups))
    tracks = f"{len(task.tracks):,}" + f", in {groups:,} groups" * (groups < len(task.tracks))
    one_split = f"one split: {len(task.tracks) - tested:,} to train on, {tested:,} to test"
    facts = {
        "Tracks": tracks,
        "Classes": str(len(set(task.labels))) if is_classes else "",
        "Folds": str(len(task.tests)) if len(task.tests) > 1 else one_split,
        "Model": task.default_model if task.estimator is None else repr(task.estimator),
        "Full clips": f"{task.full[task.main.key]:.3f}, where chance is {task.chance:.3f} "
        f"({format_p(task.full['chance_p'])})",
    }
    best = results.best(task)
    explanation = [
        task.rule if task.beats_chance else "",
        f"{task.main.title} is that of a model trained on summaries. A full-trained model learns "
        "from full clips. Both are tested on held-out summaries.",
        "Agreement is how often the latter gives a summary its clip's class." * is_classes,
        "p compares each track's result with its full clip's, by Wilcoxon's signed-rank test, "
        f"and is marked where it is under {SIGNIFICANT}.",
        "Trust it before the paper's p, which compares confusion matrices and can hardly find a "
        "loss, since their differences sum to zero." * is_classes,
    ]
    verdict = results.verdict(task)
    return _section(
        task.name,
        _tag("p", verdict[0].upper() + verdict[1:], class_="verdict"),
        _facts(facts),
        _charts(_panels(task), lines_of(results)),
        _table(
            [
                "Set-up",
                "Result",
                task.main.title,
                "p",
                *(score.title for score in (task.transfer, *task.others)),
                *["The paper's p"] * is_classes,
            ],
            (
                _task_row(results, task, row, row is best)
                for row in _ranked(results, task.column(task.transfer.key), -1)
            ),
        ),
        _aside(" ".join(filter(None, explanation))),
        _correlations(results, task),
    )


def _task_row(results: Results, task: Task, row: Row, is_best: bool) -> Html:
    def figure(key: str) -> Html:
        value = row[task.column(key)]
        return _tag("td", _digits(value) if key.startswith("mse") else f"{value:.3f}")

    def p_value(key: str, direction: int = 0) -> Html:
        text = "" if row is results.full else _bare_p(row[task.column(key)])
        return _tag("td", text + DIRECTIONS[direction], class_="marked" * bool(direction))

    result = row[task.column("verdict")] or ""
    kind = "passed" if result == PASSED else "failed" * result.startswith("failed")
    return _tag(
        "tr",
        _setup_name(results, row),
        _tag("td", result, class_=f"result {kind}"),
        figure(task.main.key),
        p_value("wilcoxon_p_tracks", task.direction(row)),
        *(figure(score.key) for score in (task.transfer, *task.others)),
        p_value("wilcoxon_p") if isinstance(task, Classification) else "",
        class_="best" * is_best,
    )


def _correlations(results: Results, task: Task) -> Html:
    scores = {task.column(score.key): score.title for score in (task.main, task.transfer)}
    losses = {loss.key: loss.title for loss in LOSSES}
    found = [
        row for row in results.correlations if row["score"] in scores and row["loss"] in losses
    ]
    if not (found and task.beats_chance):
        return Html()
    count = found[0]["setups"]
    rows = (
        _tag(
            "tr",
            _tag("th", f"{scores[row['score']]} and {losses[row['loss']]}", scope="row"),
            _tag("td", f"{row['rho']:.2f}"),
            _tag("td", _bare_p(row["p"])),
        )
        for row in found
    )
    how = "exact" if count <= MOST_EXACT else "from random shuffles"
    return _tag(
        "div",
        _tag("h3", "Does the loss predict the scores?"),
        _table(["Between", "ρ", "p"], rows),
        _aside(f"Spearman's rank correlation over {count} set-ups. p is {how}."),
    )


def _loss_section(results: Results) -> Html:
    has_whole = any(row["kept_whole"] for row in results.summaries)

    def cells(row: Row) -> list[str]:
        losses = [_digits(row[loss.key]) if row[loss.key] else "none" for loss in LOSSES]
        share = f"{row['seconds'] / results.full['seconds']:.0%}"
        return [*losses, share, *[f"{row['kept_whole']:,}"] * has_whole]

    rows = (
        _tag("tr", _setup_name(results, row), *(_tag("td", cell) for cell in cells(row)))
        for row in _ranked(results, LOSSES[0].key, 1)[1:]
    )
    header = ["Set-up", *(loss.title for loss in LOSSES), "Share of the audio"]
    whole = " A clip that is no longer than its summary is kept whole, and left out of the means."
    return _section(
        "Loss",
        _charts(LOSS_PANELS, lines_of(results)),
        _table(header + ["Clips kept whole"] * has_whole, rows),
        _aside(
            "Each KL is in nats, as the geometric mean over tracks. Lower is better."
            + whole * has_whole
        ),
    )


def _ranked(results: Results, column: str, sign: int) -> list[Row]:
    """Return the full clips' row, and the others from the shortest and the best."""
    ranked = sorted(results.summaries, key=lambda row: (row["duration"], sign * row[column]))
    return [results.full, *ranked]


def _setup_name(results: Results, row: Row) -> Html:
    name = (
        "full clips" if row is results.full else f"{row['duration']:g}\u00a0s {results.label(row)}"
    )
    return _tag("th", name.replace("+", "\u200b+"), scope="row")


def _charts(panels: Sequence[Panel], lines: Sequence[Line]) -> Html:
    def chart(panel: Panel) -> Html:
        svg = base64.b64encode(panel_as_svg(panel, lines)).decode()
        description = escape(f"{panel.title}, against the summary's length")
        image = Html(f'<img src="data:image/svg+xml;base64,{svg}" alt="{description}">')
        return _tag("figure", _tag("figcaption", panel.title), image)

    keys = [(MARKERS[line.marker], line.colour, line.label) for line in lines]
    if panels[0].full is not None:
        keys += [("····", "black", "full clips"), ("– –", "black", "chance")]
    legend = (
        _tag("li", _tag("span", sign, style=f"color: {colour}"), f" {label}")
        for sign, colour, label in keys
    )
    return _tag("div", *map(chart, panels), _tag("ul", *legend, class_="legend"), class_="charts")


def _digits(value: float) -> str:
    return f"{value:#.3g}".rstrip(".")


def _bare_p(p: float) -> str:
    return format_p(p).removeprefix("p ").removeprefix("= ")


def _section(title: str, *content: str) -> Html:
    return _tag("section", _tag("h2", title), *content)


def _facts(facts: Mapping[str, str]) -> Html:
    pairs = (
        _tag("div", _tag("dt", name), _tag("dd", fact)) for name, fact in facts.items() if fact
    )
    return _tag("dl", *pairs)


def _aside(text: str) -> Html:
    return _tag("p", text, class_="aside")


def _table(header: Sequence[str], rows: Iterable[Html]) -> Html:
    head = _tag("thead", _tag("tr", *(_tag("th", title, scope="col") for title in header)))
    return _tag("div", _tag("table", head, _tag("tbody", *rows)), class_="wide", tabindex="0")


def _tag(name: str, *content: str, **attributes: str) -> Html:
    inner = "".join(each if isinstance(each, Html) else escape(each) for each in content)
    pairs = (f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value)
    return Html(f"<{name}{''.join(pairs)}>{inner}</{name}>")
