"""The pages."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any, TypeAlias

import numpy as np
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from musum_stream.core.features import BANDS, TO_DB, mel_edges
from musum_stream.core.gaussian import Gaussian
from musum_stream.errors import SilenceError
from musum_stream.run import Run
from musum_stream.web.history import STEPS, History
from musum_stream.web.metrics import Metrics

Endpoint: TypeAlias = Callable[[Request], Awaitable[Response]]

PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def make_app(run: Run, token: str, history: History) -> Starlette:
    page = (files("musum_stream.web") / "page.html").read_text("utf-8")
    maker = SummaryMaker(run)

    def private(endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            if secrets.compare_digest(_key(request.query_params.get("token", "")), _key(token)):
                response = await endpoint(request)
            else:
                response = PlainTextResponse("Add ?token= and the token that musum printed.", 403)
            response.headers.update(PRIVATE)
            return response

        return guarded

    async def index(request: Request) -> Response:
        return HTMLResponse(page)

    async def now(request: Request) -> Response:
        if (span := request.query_params.get("span", "short")) not in STEPS:
            return PlainTextResponse(f"span is one of {', '.join(STEPS)}.", 400)
        state = {
            "source": run.source.name,
            "heard": run.heard,
            "status": history.status.to_dict() if history.status else None,
            "series": history.series(span),
            "events": history.events(),
            "spectra": _spectra(run),
            "gaps": history.counts["gap"],
            "missed": history.missed,
            "dead_air": history.is_dead_air,
        }
        # JSONResponse would fail on a file name that is not UTF-8.
        return Response(json.dumps(state), media_type="application/json")

    async def summary(request: Request) -> Response:
        try:
            wav = await maker.wav()
        except SilenceError as error:
            return PlainTextResponse(f"No summary yet: {error}", 503, {"Retry-After": "5"})
        download = {"Content-Disposition": 'attachment; filename="summary.wav"'}
        return Response(wav, headers=download, media_type="audio/wav")

    async def prometheus(request: Request) -> Response:
        return Response(generate_latest(Metrics(run, history)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Starlette(
        routes=[
            Route("/", private(index)),
            Route("/now.json", private(now)),
            Route("/summary.wav", private(summary)),
            Route("/metrics", prometheus),
            Mount("/static", StaticFiles(packages=[("musum_stream.web", "static")])),
        ]
    )


class SummaryMaker:
    """Requests that come while a summary is being made share it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._making: asyncio.Future[bytes] | None = None

    async def wav(self) -> bytes:
        if self._making is None or self._making.done():
            self._making = asyncio.create_task(asyncio.to_thread(self._make))
        return await asyncio.shield(self._making)  # one client leaving must not cancel the rest

    def _make(self) -> bytes:
        plan = self._run.plan
        if (summarizer := self._run.summarizer) is None:
            raise SilenceError("no audio has arrived.")
        return summarizer.summary(plan.duration, plan.method, plan.seed).to_wav()


def _key(token: str) -> bytes:
    """A + that is pasted into an address arrives as a space."""
    return token.replace(" ", "+").encode(errors="replace")


def _spectra(run: Run) -> dict[str, Any] | None:
    summarizer = run.summarizer
    if summarizer is None or not (model := summarizer.model).count:
        return None
    latest = summarizer.latest
    return {
        "hz": mel_edges(summarizer.settings.target_sr, BANDS)[1:-1].tolist(),
        "stream": _bands(model),
        "summary": _bands(latest.model) if latest else None,
    }


def _bands(model: Gaussian) -> dict[str, list[float]]:
    spread = np.sqrt(np.diag(model.covariance))
    return {"mean": (model.mean * TO_DB).tolist(), "spread": (spread * TO_DB).tolist()}
