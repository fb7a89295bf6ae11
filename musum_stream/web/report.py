"""A station's report and its archived summaries. These functions block, so call them in threads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, Response

from musum_stream.errors import MusumError
from musum_stream.run.plan import Plan
from musum_stream.store.archive import Archive


def report(plan: Plan, query: Mapping[str, str]) -> Response:
    """Return the report, whose links to summaries carry the token and station in `query`."""
    from musum_stream.offline.archive_report.page import CONTENT_POLICY
    from musum_stream.offline.archive_report.report import report_page

    def link(path: str) -> str:
        return "window?" + urlencode({**query, "path": path})

    with _archive_of(plan) as (archive, name):
        page = report_page(archive, name, link)
    policy = f"{CONTENT_POLICY}; frame-ancestors 'none'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


def archived_summary(plan: Plan, path: str) -> Response:
    """Return a file from the archive's folder, but only if it is a summary of this station."""
    with _archive_of(plan) as (archive, name):
        file = archive.folder / path
        if not any(window["path"] == str(file) for window in archive.windows(name)):
            raise HTTPException(404, "This station's archive has no such summary.")
    return FileResponse(file, media_type="audio/flac", filename=file.name)


@contextmanager
def _archive_of(plan: Plan) -> Iterator[tuple[Archive, str]]:
    if plan.archive is None or plan.name is None:
        raise HTTPException(404, "This station has no archive, and so no report.")
    try:
        yield Archive(plan.archive), plan.name
    except MusumError as error:
        raise HTTPException(404, f"There is no report yet: {error}") from error
