"""The server's routes. Under `musum watch`, the query parameter `station` chooses a station."""

import asyncio
import json
import math
import mimetypes
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlencode

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from musum_stream.archive.reader import Archive
from musum_stream.errors import MusumError, SilenceError, UsageError
from musum_stream.formats.html import render
from musum_stream.monitor.access import Token
from musum_stream.monitor.metrics import Metrics
from musum_stream.monitor.stats import STEPS, Ending
from musum_stream.monitor.status import Json, StationView, overview
from musum_stream.monitor.supervisor import Supervisor
from musum_stream.run.jobs import Window
from musum_stream.run.plan import Plan
from musum_stream.run.session import Session
from musum_stream.sources.files.dates import zone_of
from musum_stream.summary import Summary
from musum_stream.times import from_unix
from musum_stream.units import format_length

Endpoint: TypeAlias = Callable[[Request], Awaitable[Response]]

PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; media-src 'self' blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
MEDIA_TYPES = {".flac": "audio/flac", ".opus": "audio/ogg", ".ogg": "audio/ogg"}
# Windows' registry often calls these plain text, and a browser would then refuse to use them.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")


class Site:
    """The pages of one run, or of all the stations in a list."""

    def __init__(self, token: Token, shown: StationView | Supervisor) -> None:
        self.ending: Ending | None = None
        self.last_polled = -float("inf")  # by an open page
        self._token = token
        self._shown = shown
        self._is_list = isinstance(shown, Supervisor)
        self._requests = SummaryRequests()
        self._report_lock = asyncio.Lock()  # one report at a time, to bound their memory
        self.app = Starlette(
            routes=[
                Route("/", self._with_token(self._page)),
                Route("/now.json", self._with_token(self._now)),
                Route("/summary.wav", self._with_token(self._summary)),
                Route("/last", self._with_token(self._last_full)),
                Route("/report", self._with_token(self._report)),
                Route("/window", self._with_token(self._archived_summary)),
                Route("/metrics", self._metrics),
                Mount("/static", StaticFiles(packages=[("musum_stream.monitor", "static")])),
            ]
        )

    @property
    def stations(self) -> dict[str, StationView]:
        if isinstance(self._shown, StationView):
            return {self._shown.name: self._shown}
        is_stopping = self._shown.is_stopping and not self.ending
        stations = self._shown.stations.items()
        return {name: StationView(name, each, each.stats, is_stopping) for name, each in stations}

    def _with_token(self, endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            try:
                if advice := self._token.check(request.query_params.get("token", "")):
                    raise HTTPException(403, advice)
                response = await endpoint(request)
            except HTTPException as error:
                status, message, headers = error.status_code, error.detail, error.headers
                response = PlainTextResponse(message, status, headers)
                if endpoint in (self._page, self._report):
                    page = _error_page(request.query_params, status, message)
                    response = HTMLResponse(page, status, headers)
            for name, value in PRIVATE_HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded

    def _wants_list(self, request: Request) -> bool:
        return self._is_list and "station" not in request.query_params

    def _station(self, request: Request) -> StationView:
        stations = self.stations
        if self._wants_list(request):
            raise HTTPException(400, "Say which station, with &station=NAME.")
        name = request.query_params["station"] if self._is_list else next(iter(stations))
        if name not in stations:
            raise HTTPException(404, "This station is not in the list that musum is watching.")
        return stations[name]

    async def _page(self, request: Request) -> Response:
        return HTMLResponse(_html("stations" if self._wants_list(request) else "station"))

    async def _now(self, request: Request) -> Response:
        if (span := request.query_params.get("span", "short")) not in STEPS:
            raise HTTPException(400, f"span is one of {', '.join(STEPS)}.")
        self.last_polled, now = time.monotonic(), datetime.now(UTC)
        ending = self.ending
        state: Json = {
            "time": now,
            "is_list": self._is_list,
            "notice": self._shown.list_error if isinstance(self._shown, Supervisor) else None,
            "ending": ending and {"cause": ending.cause},
        }
        if self._wants_list(request):
            state["stations"] = overview(list(self.stations.values()), now)
        else:
            station = self._station(request)
            state |= station.details(now, span)
            state["has_report"] = bool(station.run.plan.archive and station.run.plan.name)
        # JSONResponse would fail on a file name that is not UTF-8.
        text = json.dumps(state, default=datetime.timestamp)
        return Response(text, media_type="application/json")

    async def _summary(self, request: Request) -> Response:
        try:
            summary = await self._requests.summary(self._station(request).run.session)
        except MusumError as error:
            raise HTTPException(503, f"No summary yet: {error}", {"Retry-After": "5"}) from error
        return _audio(summary.to_wav(), ".wav", summary.heard, [time.time()])

    async def _last_full(self, request: Request) -> Response:
        written = self._station(request).stats.last_full
        if written is None or written.path is None or written.period is None:
            raise HTTPException(404, "No window has finished yet.")
        try:
            data = await asyncio.to_thread(Path(written.path).read_bytes)
        except OSError as error:
            raise HTTPException(404, "That summary is no longer on disk.") from error
        suffix = os.path.splitext(written.path)[1].lower()
        suffix = suffix if suffix in MEDIA_TYPES else ".wav"
        return _audio(data, suffix, written.heard, written.period)

    async def _report(self, request: Request) -> Response:
        plan = self._station(request).run.plan
        async with self._report_lock:
            return await asyncio.to_thread(_report_page, plan, request.query_params)

    async def _archived_summary(self, request: Request) -> Response:
        plan, path = self._station(request).run.plan, request.query_params.get("path", "")
        return await asyncio.to_thread(_archived_file, plan, path)

    async def _metrics(self, request: Request) -> Response:
        metrics = Metrics(list(self.stations.values()), self._is_list)
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class SummaryRequests:
    """Makes one summary at a time. Simultaneous requests for a station share one result."""

    def __init__(self) -> None:
        self._making: dict[Session | None, asyncio.Future[Summary]] = {}
        self._lock = asyncio.Lock()

    async def summary(self, session: Session | None) -> Summary:
        if session not in self._making:
            self._making[session] = asyncio.create_task(self._make(session))
        # A client that disconnects must not cancel the summary for the others.
        return await asyncio.shield(self._making[session])

    async def _make(self, session: Session | None) -> Summary:
        try:
            async with self._lock:
                if not session or (summarizer := session.summarizer) is None:
                    raise SilenceError("no audio has arrived.")
                plan = session.plan
                return await asyncio.to_thread(
                    summarizer.summary,
                    plan.duration,
                    plan.method,
                    plan.seed,
                    embedder=plan.embedder,
                )
        finally:
            del self._making[session]


def _report_page(plan: Plan, query: Mapping[str, str]) -> Response:
    """Return the report, whose links to summaries carry the token and station in `query`."""
    from musum_stream.archive.report.page import CONTENT_POLICY
    from musum_stream.archive.report.report import report_page

    def link(path: str) -> str:
        return "window?" + urlencode({**_access(query), "path": path})

    zone = plan.zone
    with suppress(KeyError, UsageError):  # a browser may know a zone that this computer does not
        zone = zone_of(query["tz"])
    with _archive_of(plan) as (archive, name):
        if not len(archive.extents(name)):
            raise _report_not_ready(plan, zone)
        page = report_page(archive, name, link, _live_page(query), zone)
    policy = f"{CONTENT_POLICY}; frame-ancestors 'none'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


def _report_not_ready(plan: Plan, zone: tzinfo | None) -> HTTPException:
    end = Window.holding(now := time.time(), plan.window).end
    when = from_unix(end).astimezone(zone)
    message = (
        f"It will be ready by {when:%H:%M:%S %Z on %Y-%m-%d}, when the first window closes. "
        f"That is in {format_length(end - now)}."
    )
    return HTTPException(503, message, {"Retry-After": str(math.ceil(end - now))})


def _archived_file(plan: Plan, path: str) -> Response:
    """Return a file from the archive's folder, but only if it is this station's audio."""
    with _archive_of(plan) as (archive, name):
        file, window = archive.folder / path, archive.window_of(path)
        if not window or window["name"] != name:
            raise HTTPException(404, "This station's archive has no such summary.")
    return FileResponse(file, media_type="audio/flac", filename=file.name)


@contextmanager
def _archive_of(plan: Plan) -> Iterator[tuple[Archive, str]]:
    if plan.archive is None or plan.name is None:
        raise HTTPException(404, "This station has no archive, and so no report.")
    try:
        yield Archive(plan.archive), plan.name
    except MusumError as error:
        raise HTTPException(404, f"The archive cannot be read: {error}") from error


def _audio(data: bytes, suffix: str, heard: float, times: Sequence[float]) -> Response:
    """`times` are a finished window's start and end, or only the present for an open one."""
    stamps = "-".join(f"{from_unix(each):%Y%m%dT%H%M%SZ}" for each in times)
    headers = {
        "Content-Disposition": f'attachment; filename="summary-{stamps}{suffix}"',
        "Musum-Times": json.dumps(times),
        "Musum-Heard": f"{heard:.3f}",
    }
    return Response(data, headers=headers, media_type=MEDIA_TYPES.get(suffix, "audio/wav"))


def _error_page(query: Mapping[str, str], status: int, message: str) -> str:
    """Return a page with a way on: a form for the token, or else a link to the live page."""
    if status == 403:
        kept = {name: query[name] for name in ("station", "tz") if name in query}
        return _html(
            "message", heading="Enter the access token", message=message, back=None, kept=kept
        )
    heading = "There is no report yet" if status == 503 else "There is no report"
    return _html("message", heading=heading, message=message, back=_live_page(query))


def _live_page(query: Mapping[str, str]) -> str:
    return f"./?{urlencode(_access(query))}"


def _access(query: Mapping[str, str]) -> dict[str, str]:
    return {name: query[name] for name in ("token", "station") if name in query}


def _html(name: str, **values: object) -> str:
    return render("musum_stream.monitor", f"{name}.html", {}, **values)
