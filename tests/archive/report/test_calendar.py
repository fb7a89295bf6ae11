"""The calendar in Chromium, in awkward zones and with windows of other lengths."""

import csv
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cards import BEGIN, archive, record, report

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86400
SPRING, AUTUMN = datetime(2026, 3, 28, tzinfo=UTC), datetime(2026, 10, 24, tzinfo=UTC)
# The middle of each square on the screen, and whether it is painted as lost.
SQUARES = """svg => JSON.parse(svg.dataset.boxes).map(([x, y, width, height]) => {
    const middle = new DOMPoint(x + width / 2, y + height / 2);
    const { x: left, y: top } = middle.matrixTransform(svg.getScreenCTM());
    return [left, top, svg.querySelector(".lost").isPointInFill(middle)];
})"""


def open_calendar(page, begin, window, zone, step=None, lost=None):
    """Show three days with a recording in each window, except the one numbered `lost`."""
    step = step or window
    first = -(-begin.timestamp() // window) * window - BEGIN.timestamp()
    for number in set(range(3 * DAY // step)) - {lost}:
        record(Path("card"), int(first) + number * step, 0.6)
    archive("card", "archive", window=window)
    report(Path("archive"), tz=zone)
    page.goto(Path("report.html").absolute().as_uri())
    with open("report.csv", newline="", encoding="utf-8") as file:
        return [datetime.fromisoformat(row["start"]) for row in csv.DictReader(file)]


def chosen(page):
    return page.inner_text(".panel h4")


@pytest.mark.parametrize(
    ("begin", "window", "zone", "lost"),
    [
        (BEGIN, HOUR, "UTC+5:45", 42),  # it lies across midnight
        (AUTUMN, HOUR, "Europe/Lisbon", 25),  # the second 01:00
        (SPRING, 3 * HOUR, "America/St_Johns", 11),
        (SPRING, 2 * HOUR, "Europe/Lisbon", 12),
    ],
)
def test_each_window_has_one_square(begin, window, zone, lost, page, folder):
    starts = open_calendar(page, begin, window, zone, lost=lost)
    squares = page.locator(".calendar svg").evaluate(SQUARES)
    assert [is_lost for *_, is_lost in squares] == [n == lost for n in range(len(starts))]
    for number in 0, lost - 1, lost, lost + 1, len(starts) - 1:
        page.mouse.click(*squares[number][:2])
        assert f"{starts[number].day} {starts[number]:%b %Y, %H:%M}" in chosen(page)
        assert ("lost" in page.inner_text(".facts")) == (number == lost)


@pytest.mark.parametrize(
    ("begin", "downwards"),
    [(SPRING, ["00:00", "02:00", "03:00"]), (AUTUMN, ["00:00", "01:00 WEST", "01:00 WET"])],
)
def test_the_arrow_keys_go_on_past_a_clock_change(begin, downwards, page, folder):
    open_calendar(page, begin, HOUR, "Europe/Lisbon")

    def press(key):
        page.locator(".calendar svg").press(f"Arrow{key}")
        return chosen(page)

    assert press("Down").startswith("Sat")
    assert [press(key)[:3] for key in ("Right", "Right", "Left")] == ["Sun", "Mon", "Sun"]
    while press("Up").startswith("Sun"):
        pass
    assert [press("Down").split(", ")[1].split(" to ")[0] for _ in downwards] == downwards


def test_short_windows_share_a_square_that_shows_the_worst(page, folder):
    open_calendar(page, BEGIN, 120, "UTC+5:30", step=6 * HOUR, lost=5)
    squares = page.locator(".calendar svg").evaluate(SQUARES)
    [place] = [place for *place, is_lost in squares if is_lost]
    page.mouse.click(*place)
    assert chosen(page) == "Mon 4 May 2026, 11:30 to 11:32"
